"""Store a `Study` as `study.json`, a Parquet file per `Evidence` and an array per `Source`.

Pixels and evidence are named by digest and written once, so saving a correction rewrites only
the JSON, and does so atomically.
"""

import functools
import io
import operator
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import pandas as pd
import shapely
from pydantic import Field

from thyroboard.paths import IS_WINDOWS, write_atomically
from thyroboard.schema.assessment import Assessment, Corrections, Record
from thyroboard.schema.source import Scale, Source
from thyroboard.schema.study import Evidence, Origin, Study, Sweep
from thyroboard.schema.text import Text

INDEX = "study.json"
Digest = Annotated[str, Field(pattern="^[0-9a-f]{64}$")]  # strict, as it is used as a filename


class StoredSource(Record):
    name: str
    digest: Digest
    scale: Scale | None
    generated: bool


class StoredStudy(Record):
    format: Literal[1] = 1
    sources: list[StoredSource]
    texts: tuple[Text, ...]
    settings: dict[str, Any]
    evidence: dict[Digest, Digest]
    corrections: Corrections
    model_digest: str | None
    assessment: Assessment | None
    origin: Origin | None = None
    sweep: Sweep | None = Field(default=None, exclude_if=operator.not_)


def encode_evidence(evidence: Evidence) -> bytes:
    table = evidence.objects.assign(outline=shapely.to_wkb(evidence.objects["outline"].to_numpy()))
    table.attrs = {"key": evidence.key, "facts": evidence.facts, "obstacle": evidence.rejection}
    return table.to_parquet(use_dictionary=False, write_statistics=False)


def decode_evidence(parquet: bytes) -> Evidence:
    table = pd.read_parquet(io.BytesIO(parquet))
    header, table.attrs = table.attrs, {}
    table["outline"] = shapely.from_wkb(table["outline"].to_numpy(object))
    return Evidence(header["key"], table, header["facts"], header["obstacle"])


def save_study(study: Study, directory: Path) -> None:
    """Store `study` in `directory`, and delete the files that it no longer uses."""
    directory.mkdir(mode=0o700, exist_ok=True)
    used_paths = set()
    for source in study.sources:
        used_paths.add(path := directory / f"{source.digest}.npy")
        if not path.exists():
            pixels = io.BytesIO()
            np.save(pixels, source.rgb)
            write_atomically(path, pixels.getvalue())
    for evidence in study.evidence.values():
        used_paths.add(path := directory / f"{evidence.key}.parquet")
        if not path.exists():
            write_atomically(path, encode_evidence(evidence))
    write_atomically(directory / INDEX, serialize_study(study).model_dump_json().encode())
    for path in {*directory.glob("*.npy"), *directory.glob("*.parquet")} - used_paths:
        path.unlink(missing_ok=True)


def load_study(directory: Path) -> Study:
    return restore_study(
        StoredStudy.model_validate_json((directory / INDEX).read_bytes()),
        functools.partial(_load_pixels, directory),
        lambda key: _load_evidence(directory / f"{key}.parquet"),
    )


def serialize_study(study: Study) -> StoredStudy:
    return StoredStudy(
        sources=[StoredSource.model_validate(s, from_attributes=True) for s in study.sources],
        texts=study.texts,
        settings=study.settings,
        evidence={digest: evidence.key for digest, evidence in study.evidence.items()},
        corrections=study.corrections,
        model_digest=study.model_digest,
        assessment=study.assessment,
        origin=study.origin,
        sweep=study.sweep,
    )


def restore_study(
    stored: StoredStudy, pixels: Callable[[str], np.ndarray], evidence: Callable[[str], Evidence]
) -> Study:
    """Rebuild a `Study`, calling `pixels` with each source digest and `evidence` with each key."""
    return Study(
        sources=tuple(Source(**dict(s), rgb=pixels(s.digest)) for s in stored.sources),
        texts=stored.texts,
        settings=stored.settings,
        evidence={digest: evidence(key) for digest, key in stored.evidence.items()},
        corrections=stored.corrections,
        model_digest=stored.model_digest,
        assessment=stored.assessment,
        origin=stored.origin,
        sweep=stored.sweep,
    )


@functools.lru_cache(64)  # safe, as a file of this name never changes
def _load_evidence(path: Path) -> Evidence:
    return decode_evidence(path.read_bytes())


def _load_pixels(directory: Path, digest: str) -> np.ndarray:
    """Memory-map a source's pixels, so that a tile or thumbnail reads only its own rows."""
    path = directory / f"{digest}.npy"
    # Windows cannot delete a mapped file, and a draft's pixels must not outlive the draft.
    return np.load(path, mmap_mode=None if IS_WINDOWS else "r")
