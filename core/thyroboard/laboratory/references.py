"""Index a directory of diagnosed reference images, such as a teaching set, for lookup."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from thyroboard.cases.database import connect_database
from thyroboard.cases.intake import infer_image_kind
from thyroboard.errors import InputError
from thyroboard.io.files import get_file_version
from thyroboard.io.images import encode_jpeg
from thyroboard.laboratory.embedding import embed_study, get_embedding_version
from thyroboard.paths import ensure_private_directory, get_home
from thyroboard.runtime.cache import build_cache_key
from thyroboard.runtime.distributed import map_distributed
from thyroboard.runtime.parallel import Progress
from thyroboard.schema.assessment import ImageKind
from thyroboard.schema.source import Scale
from thyroboard.schema.study import Study, confirm_image_kinds
from thyroboard.training.cohort import Choices, read_cohort
from thyroboard.ultrasound.api import build_hint_corrections, open_scan
from thyroboard.ultrasound.localization import locate_nodule
from thyroboard.ultrasound.recipes.network import NODULE_RECIPE
from thyroboard.ultrasound.scans import Scan, replace_scans

_BATCH_SIZE = 50  # images in a transaction
# Previews have a table of their own, so that a lookup reads only the vectors.
SCHEMA = """
CREATE TABLE IF NOT EXISTS directory (path TEXT PRIMARY KEY);
CREATE TABLE IF NOT EXISTS images (
    name TEXT PRIMARY KEY, file_version TEXT, patient TEXT, diagnosis TEXT,
    kind TEXT, embedding_version TEXT, generated INTEGER, digest TEXT, vector BLOB);
CREATE TABLE IF NOT EXISTS previews (
    name TEXT PRIMARY KEY REFERENCES images ON DELETE CASCADE, jpeg BLOB);
"""


class ReferenceDirectory(NamedTuple):
    path: Path
    image_count: int
    outdated_count: int  # of images that another release embedded, which are not searched

    def describe_counts(self) -> str:
        text = f"{self.image_count:,} images"
        if self.outdated_count:
            text += f", of which {self.outdated_count:,} must be indexed again after an upgrade"
        return text


class IndexReport(NamedTuple):
    image_count: int  # now in the index
    embedded_count: int  # new or changed
    failures: dict[str, str]  # why an image is not indexed, by its name


class ReferenceRow(NamedTuple):
    index_path: Path
    name: str
    patient: str
    digest: str
    vector: bytes


def index_directory(
    directory: Path,
    kind: ImageKind | None = None,
    choices: Choices | None = None,
    progress: Progress | None = None,
) -> IndexReport:
    """Embed the new and changed images of `directory`, and drop those that are gone."""
    directory = directory.expanduser().resolve()
    if not directory.exists():
        raise InputError("There is no such directory.")
    # This recipe's reader takes every image format, and masks beside the images.
    cohort = read_cohort(directory, NODULE_RECIPE, choices or Choices())
    if cohort.cells is not None:
        raise InputError("This table has no column of image files.")
    named = {entry["name"]: entry for entry in cohort.entries.to_dict("records")}
    failures = {name: "It has no diagnosis." for name, own in named.items() if not own["diagnosis"]}
    entries = {name: entry for name, entry in named.items() if name not in failures}
    versions = {name: _compute_file_version(entry, kind) for name, entry in entries.items()}
    ensure_private_directory("references")
    with _open_index(get_index_path(directory), recreate=True) as database:
        database.execute("INSERT OR IGNORE INTO directory VALUES (?)", (str(directory),))
        stored = database.execute("SELECT name, file_version, kind, embedding_version FROM images")
        outdated = [
            (name,)
            for name, version, own_kind, embedding_version in stored.fetchall()
            if (version, embedding_version)
            != (versions.get(name), get_embedding_version(ImageKind(own_kind)))
        ]
        database.execute("BEGIN")
        database.executemany("DELETE FROM images WHERE name = ?", outdated)
        indexed = {name for (name,) in database.execute("SELECT name FROM images")}
        labels = [(entries[name]["patient"], entries[name]["diagnosis"], name) for name in indexed]
        database.executemany("UPDATE images SET patient = ?, diagnosis = ? WHERE name = ?", labels)
        database.execute("COMMIT")
        pending = [name for name in entries if name not in indexed]
        outcomes = map_distributed(
            lambda name: _embed_entry(entries[name], kind), pending, progress
        )
        rows = []
        for count, (name, outcome) in enumerate(zip(pending, outcomes, strict=True), start=1):
            if isinstance(outcome, InputError):
                failures[name] = str(outcome)
            else:
                entry = entries[name]
                rows.append((name, versions[name], entry["patient"], entry["diagnosis"], *outcome))
            if len(rows) == _BATCH_SIZE or count == len(pending):
                insert_images(database, rows)
                rows.clear()
        (image_count,) = database.execute("SELECT count(*) FROM images").fetchone()
    if not image_count:
        delete_reference(directory)
        raise InputError("No image can be indexed. {}: {}".format(*next(iter(failures.items()))))
    return IndexReport(image_count, image_count - len(indexed), failures)


def insert_images(database: sqlite3.Connection, rows: list[tuple]) -> None:
    """Insert rows of `images` that each end with the preview."""
    database.execute("BEGIN")
    query = "INSERT OR REPLACE INTO images VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)"
    database.executemany(query, [row[:-1] for row in rows])
    database.executemany("INSERT INTO previews VALUES (?, ?)", [(row[0], row[-1]) for row in rows])
    database.execute("COMMIT")


def list_references() -> list[ReferenceDirectory]:
    references = []
    for index_path in _list_index_paths():
        with suppress(InputError), _open_index(index_path) as database:
            query = "SELECT kind, embedding_version, count(*) FROM images GROUP BY 1, 2"
            counts = database.execute(query).fetchall()
            outdated_count = sum(
                count
                for kind, version, count in counts
                if version != get_embedding_version(ImageKind(kind))
            )
            references += [
                ReferenceDirectory(Path(path), sum(row[2] for row in counts), outdated_count)
                for (path,) in database.execute("SELECT path FROM directory")
            ]
    return sorted(references)


def delete_reference(directory: Path) -> None:
    """Delete the index of `directory`, and leave its images alone."""
    try:
        get_index_path(directory.expanduser().resolve()).unlink()
    except FileNotFoundError:
        raise InputError("This directory is not indexed.") from None


def read_reference_rows(kind: ImageKind, generated: bool) -> list[ReferenceRow]:
    rows = []
    for index_path in _list_index_paths():
        with suppress(InputError), _open_index(index_path) as database:
            found = database.execute(
                "SELECT name, patient, digest, vector FROM images "
                "WHERE kind = ? AND embedding_version = ? AND generated = ?",
                (kind, get_embedding_version(kind), generated),
            )
            rows += [ReferenceRow(index_path, *row) for row in found]
    return rows


def read_reference_details(row: ReferenceRow) -> tuple[Path, str, bytes]:
    """Return the directory, the diagnosis and the JPEG preview of an indexed image."""
    with _open_index(row.index_path) as database:
        query = "SELECT path, diagnosis, jpeg FROM directory, images JOIN previews USING (name) "
        path, diagnosis, jpeg = database.execute(f"{query} WHERE name = ?", (row.name,)).fetchone()
    return Path(path), diagnosis, jpeg


def get_index_path(directory: Path) -> Path:
    return get_home() / "references" / f"{build_cache_key(str(directory))[:16]}.sqlite"


def _list_index_paths() -> list[Path]:
    return sorted((get_home() / "references").glob("*.sqlite"))


@contextmanager
def _open_index(path: Path, *, recreate: bool = False) -> Iterator[sqlite3.Connection]:
    """Connect to an index. With `recreate`, a missing or damaged one is started again."""
    try:
        if recreate and not _is_intact(path):
            path.unlink(missing_ok=True)
        with closing(connect_database(path)) as database:
            if recreate:
                database.executescript(SCHEMA)
            yield database
    except sqlite3.Error as error:
        raise InputError(f"The directory's index cannot be used: {error}.") from None


def _is_intact(path: Path) -> bool:
    with suppress(sqlite3.DatabaseError), closing(connect_database(path)) as database:
        return database.execute("PRAGMA quick_check").fetchone() == ("ok",)
    return False


def _compute_file_version(entry: dict, kind: ImageKind | None) -> str:
    files = [get_file_version(Path(entry[name])) for name in ("file", "mask") if entry[name]]
    return build_cache_key(files, entry["mpp"], kind)


def _embed_entry(entry: dict, kind: ImageKind | None) -> tuple:
    scan = open_scan(entry["file"], frame=1 if entry["mask"] else None)
    scale = Scale(entry["mpp"]) if entry["mpp"] > 0 else None
    kind, study = build_image_study(scan, kind, scale, entry["mask"] or None)
    vector, preview = embed_study(kind, study)
    version, source = get_embedding_version(kind), scan.source
    return (
        kind,
        version,
        source.generated,
        source.digest,
        vector.tobytes(),
        encode_jpeg(preview, 75),
    )


def build_image_study(
    scan: Scan, kind: ImageKind | None, scale: Scale | None, mask: str | None = None
) -> tuple[ImageKind, Study]:
    """Return an image's kind, inferred if it is None, and the study that `embed_study` needs."""
    kind = kind or infer_image_kind(scan)
    if kind is ImageKind.OTHER:
        raise InputError("It does not look like a section, a smear or a scan. Give its kind.")
    if kind is not ImageKind.ULTRASOUND:
        return kind, Study((replace(scan.source, scale=scale or scan.source.scale),))
    hints = build_hint_corrections(scan.source, mask, settings=scan.settings)
    study = confirm_image_kinds(replace_scans(Study(corrections=tuple(hints)), [scan]))
    return kind, replace(
        study, evidence={scan.source.digest: locate_nodule(scan, study.corrections)}
    )
