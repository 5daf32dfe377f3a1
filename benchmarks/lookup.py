"""The time of a lookup among 10,000 indexed images, and its quality on real images."""

import json
import statistics
import sys
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.timing import DATA, use_empty_home
from thyroboard import laboratory
from thyroboard.cases.database import connect_database, index_case, open_transaction
from thyroboard.cases.derived_index import read_index
from thyroboard.cases.recording import record_study
from thyroboard.cases.repository import save_case
from thyroboard.cases.schema import Case, generate_id
from thyroboard.io.images import read_image
from thyroboard.laboratory.embedding import get_embedding_version
from thyroboard.laboratory.lookup import (
    build_index_definition,
    build_result_query,
    compute_similarities,
    find_nearest_images,
)
from thyroboard.laboratory.references import (
    delete_reference,
    get_index_path,
    insert_images,
    read_reference_rows,
)
from thyroboard.schema.assessment import ImageKind
from thyroboard.schema.source import Scale, Source
from thyroboard.schema.study import Study
from thyroboard.stats.metrics import compute_auc

IMAGE_COUNT = 10_000
NEIGHBOUR_COUNT = 5


def print_times(job: str, work: Callable[[], object]) -> None:
    times = []
    for _ in range(6):
        start = np.array([time.perf_counter(), time.process_time()])
        work()
        times.append([time.perf_counter(), time.process_time()] - start)
    wall_s, cpu_s = map(statistics.median, np.transpose(times[1:]))
    print(f"{job}: {wall_s:.3f} s, of which CPU {cpu_s:.3f} s", flush=True)


def measure_lookup_times() -> None:
    """Time real lookups. All but a few of the indexed vectors are perturbed copies of one."""
    directory, kind = DATA / "histology" / "teaching-fields", ImageKind.SECTION
    source = Source.from_rgb(read_image(directory / "ptc_1.jpg").rgb[:800, :1000], "", Scale(0.5))
    result, files = record_study("histology", Study((source,)))
    nodules = {"a": {"diagnosis": "PTC", "results": {"a": result}}}
    case = save_case(Case.model_validate({"label": "Query", "nodules": nodules}), files)
    vector, rng = build_result_query(result).vector, np.random.default_rng(0)

    def perturb_vector() -> bytes:
        return (vector + rng.normal(size=len(vector)).astype(np.float32)).tobytes()

    def look_up_saved() -> None:
        assert len(find_nearest_images(build_result_query(result), case.id)) == NEIGHBOUR_COUNT

    laboratory.index_reference_directory(directory)
    fields = "", "", "PTC", kind, get_embedding_version(kind), False
    rows = [(f"{n}", *fields, f"{n}", perturb_vector(), bytes(20_000)) for n in range(IMAGE_COUNT)]
    with closing(connect_database(get_index_path(directory.resolve()))) as database:
        insert_images(database, rows)
    print_times("a saved result among reference images", look_up_saved)
    print_times(
        "a new field, with its embedding",
        # A new name each time, or the embedding would come from the cache.
        lambda: laboratory.find_similar_images(replace(source, name=generate_id()), kind="section"),
    )
    delete_reference(directory)
    with open_transaction(writing=True) as library:
        for _ in range(IMAGE_COUNT):
            index_case(library, Case(id=generate_id(), label="Other"))
        library.execute("DELETE FROM pending_backups")

    def build_entries(other: Case) -> list[tuple[str, bytes]]:
        return [(json.dumps(["a", "PTC", result.plain, [other.id]]), perturb_vector())]

    read_index(build_index_definition(kind, False)._replace(build_entries=build_entries))
    print_times("a saved result among saved cases", look_up_saved)


def measure_lookup_quality(
    title: str, table: pd.DataFrame, directory: Path, kind: ImageKind, home: Path
) -> None:
    """Look up each image among the other patients'. `table` has file, diagnosis and patient."""
    table = table.assign(file=[str(directory / name) for name in table["file"]])
    table[["file", "diagnosis", "patient"]].to_csv(manifest := home / "manifest.csv", index=False)
    start_s = time.process_time()
    report = laboratory.index_reference_directory(manifest, kind=kind)
    cpu_s = (time.process_time() - start_s) / len(table)
    rows = read_reference_rows(kind, False)
    delete_reference(manifest)
    matrix = np.array([np.frombuffer(row.vector, np.float32) for row in rows])
    indexed = table.set_index("file").loc[[row.name for row in rows]]
    labels, patients = pd.factorize(indexed["diagnosis"])[0], indexed["patient"].to_numpy()
    found, chances = [], []
    for vector, label, patient in zip(matrix, labels, patients, strict=True):
        is_other = patients != patient
        order = np.argsort(-compute_similarities(vector, matrix[is_other]))
        found.append(labels[is_other][order[:NEIGHBOUR_COUNT]])
        chances.append(np.mean(labels[is_other] == label))
    matches = np.array(found) == labels[:, None]
    line = (
        f"{title}: {report.image_count} of {len(table)} indexed, {cpu_s:.2f} CPU s each; the same "
        f"label in {matches[:, 0].mean():.0%} of the nearest and {matches.mean():.0%} of the five "
        f"nearest, against {np.mean(chances):.0%} by chance"
    )
    if labels.max() == 1:
        votes = np.mean(found, axis=1)
        line += f"; the five's vote has AUC {compute_auc(labels, np.c_[1 - votes, votes]):.2f}"
    print(line, flush=True)


def measure_all_qualities(home: Path) -> None:
    directory = DATA / "histology" / "thyroid-tiles"
    tiles = pd.read_csv(directory / "manifest.csv").rename(columns={"slide": "patient"})
    tiles["diagnosis"] = tiles["slide_diagnosis"] == "benign"
    measure_lookup_quality(
        "thyroid tiles, benign or not", tiles, directory, ImageKind.SECTION, home
    )
    directory = DATA / "histology" / "monuseg"
    organs = pd.read_csv(directory / "manifest.csv").rename(columns={"organ": "diagnosis"})
    measure_lookup_quality("MoNuSeg, by organ", organs, directory, ImageKind.SECTION, home)
    directory = DATA / "ultrasound" / "tn5000"
    scans = pd.read_csv(directory / "manifest.csv").query("split == 'test'")
    scans = scans.groupby("label").sample(100, random_state=0)
    scans = scans.rename(columns={"label": "diagnosis", "block": "patient"})
    measure_lookup_quality("TN5000's test split", scans, directory, ImageKind.ULTRASOUND, home)


if __name__ == "__main__":
    with use_empty_home() as home:
        if "quality" in sys.argv:
            measure_all_qualities(home)
        else:
            measure_lookup_times()
