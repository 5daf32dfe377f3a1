"""Store the library's images, tables and uploaded slides under their digests.

Callers that write hold the library's lock.
"""

import hashlib
import os
import re
import shutil
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path, PureWindowsPath

from thyroboard.cases.schema import Case, SlideReference
from thyroboard.errors import InputError
from thyroboard.paths import (
    ensure_private_directory,
    get_home,
    link_or_copy,
    retry_while_in_use,
    write_atomically,
)

DIGEST_PATTERN = re.compile(r"[0-9a-f]{64}")


def get_file_path(digest: str) -> Path:
    return get_home() / "library" / "files" / digest


def get_slide_path(digest: str, suffix: str) -> Path:
    """Return a path in the slide's own directory, since OpenSlide reads DICOM siblings."""
    return (get_home() / "library" / "slides" / digest / f"slide{suffix}").absolute()


def locate_stored_slide(reference: SlideReference) -> Path | None:
    """Return a stored slide's path in the current home, or None for a slide stored elsewhere."""
    path = PureWindowsPath(reference.path)  # parses both separators
    is_in_library = path.parts[-4:-2] == ("library", "slides")
    if is_in_library and DIGEST_PATTERN.fullmatch(path.parent.name):
        return get_slide_path(path.parent.name, path.suffix)
    return None


def get_paths(case: Case) -> dict[str, Path]:
    """Return the path of every stored file and slide of `case`, by its SHA-256."""
    paths = {digest: get_file_path(digest) for digest in case.all_files}
    for result in case.iter_results():
        if result.slide and (path := locate_stored_slide(result.slide)):
            paths[path.parent.name] = path
    return paths


def get_used_digests(case: Case) -> set[str]:
    """Return the digests of the case's stored files, and of the inputs that key the cache."""
    slide_digests = {result.slide.digest for result in case.iter_results() if result.slide}
    return case.digests | get_paths(case).keys() | slide_digests


def list_digests() -> set[str]:
    return {path.name for path in _iterate_stored() if DIGEST_PATTERN.fullmatch(path.name)}


def has_files() -> bool:
    return any(DIGEST_PATTERN.fullmatch(path.name) for path in _iterate_stored())


def hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def is_intact(digest: str, path: Path) -> bool:
    try:
        return hash_file(path) == digest
    except OSError:
        return False


def store_file(digest: str, content: bytes) -> None:
    """Store `content`, replacing a damaged copy."""
    path = ensure_private_directory("library/files") / digest
    if is_intact(digest, path):
        return
    if not path.exists():
        mark_for_collection([digest])
    write_atomically(path, content, durably=True)
    link_backup(digest, path)


def store_slide(digest: str, source: Path) -> Path:
    """Store the slide at `source`, replacing a damaged copy, and return its path."""
    path = get_slide_path(digest, source.suffix.lower())
    if path.exists() and (path.samefile(source) or is_intact(digest, path)):
        return path
    if not path.parent.exists():
        mark_for_collection([digest])
    ensure_private_directory(f"library/slides/{digest}")
    link_or_copy(source, path)
    link_backup(digest, path)
    return path


def link_backup(digest: str, path: Path) -> None:
    """Add a second hard link, which takes no space and outlives the removal of `path`."""
    with suppress(OSError, InputError):  # `path` is missing, or the file system has no hard links
        link = ensure_private_directory("library/backup/files") / digest
        if link.exists():
            if link.samefile(path) or not is_intact(digest, path):
                return
            link.unlink()
        link.hardlink_to(path)


def restore_from_backup(digest: str, path: Path) -> bool:
    link = _get_backup_path(digest)
    if not is_intact(digest, link):
        return False
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    link_or_copy(link, path)
    return True


def mark_for_collection(digests: Iterable[str]) -> None:
    """Record files that are to be deleted unless a case uses them once the write has ended.

    No other file is ever deleted. The markers are empty files, so that they outlive a crash.
    """
    with suppress(OSError, InputError):  # deleting must work on a full disk
        for digest in filter(DIGEST_PATTERN.fullmatch, digests):
            (ensure_private_directory("library/unconfirmed") / digest).touch()


def list_marked() -> set[str]:
    return {path.name for path in (get_home() / "library" / "unconfirmed").glob("*")}


def clear_marks() -> None:
    for path in (get_home() / "library" / "unconfirmed").glob("*"):
        path.unlink()


def delete_files(digests: Iterable[str]) -> None:
    for digest in filter(DIGEST_PATTERN.fullmatch, digests):
        for path in (get_file_path(digest), _get_backup_path(digest)):
            with suppress(FileNotFoundError):
                retry_while_in_use(path.unlink)
        with suppress(FileNotFoundError):
            retry_while_in_use(shutil.rmtree, get_slide_path(digest, "").parent)


def delete_partial_files() -> None:
    for path in (get_home() / "library" / "files").glob("*.partial"):
        path.unlink()


def _get_backup_path(digest: str) -> Path:
    return get_home() / "library" / "backup" / "files" / digest


def _iterate_stored() -> Iterable[Path]:
    # `Path.glob` lists a whole directory before it yields, which is slow in a large library.
    for name in ("files", "slides"):
        with suppress(FileNotFoundError), os.scandir(get_home() / "library" / name) as entries:
            yield from map(Path, entries)


_UPLOAD_MISSING = "Not saved: the uploaded slide has been closed or replaced. Upload it again."


def is_in_drafts(reference: SlideReference) -> bool:
    drafts_directory = (get_home() / "drafts").resolve()
    return bool(reference.path) and Path(reference.path).resolve().is_relative_to(drafts_directory)


def store_uploads(case: Case, stored: Case | None) -> Case:
    """Store every slide of `case` that is in a draft, and return `case` with the new paths.

    Raises
    ------
    InputError
        If an upload no longer exists, unless `stored`, the saved version, already refers to it.
    """
    saved_references = [result.slide for result in stored.iter_results()] if stored else []

    def store_upload(reference: SlideReference) -> Path | None:
        path = locate_stored_slide(reference)
        if path is None and not is_in_drafts(reference):
            return None
        if path is None and _has_expected_slide(reference):
            upload = Path(reference.path)
            path = store_slide(hash_file(upload), upload)
        if not (path and path.exists()) and reference not in saved_references:
            raise InputError(_UPLOAD_MISSING)
        return path

    return _replace_paths(case, store_upload)


def resolve_paths(case: Case) -> Case:
    """Point stored slides at the current home, since a library can be moved or copied."""
    return _replace_paths(case, locate_stored_slide)


def _has_expected_slide(reference: SlideReference) -> bool:
    """Return whether the path still holds this slide, since a later upload can reuse it."""
    from thyroboard.io.slides import open_slide

    try:
        return open_slide(Path(reference.path)).digest == reference.digest
    except InputError:
        return False


def _replace_paths(case: Case, get_path: Callable[[SlideReference], Path | None]) -> Case:
    for nodule_key, nodule in case.nodules.items():
        for key, result in nodule.results.items():
            path = get_path(result.slide) if result.slide else None
            if result.slide and path and str(path) != result.slide.path:
                reference = result.slide.model_copy(update={"path": str(path)})
                updated = result.model_copy(update={"slide": reference})
                case = case.with_results(nodule_key, {key: updated})
    return case
