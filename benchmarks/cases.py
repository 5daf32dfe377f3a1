"""Listing, searching, comparing and opening, in a library of 10,000 cases."""

import numpy as np

from benchmarks.timing import measure_seconds, use_empty_home
from thyroboard.cases.database import index_case, open_transaction
from thyroboard.cases.pdf import render_cases_pdf
from thyroboard.cases.repository import load_case, read_library_file, save_case
from thyroboard.cases.schema import Case, generate_id
from thyroboard.cases.search import Query, list_filter_values, search_cases
from thyroboard.cases.similar import find_similar_cases
from thyroboard.schema.assessment import Profile
from thyroboard.synthetic.cases import install_examples


def fill_library(count: int) -> Case:
    """With variants of the example that has the most results."""
    install_examples()
    model, rng = load_case("example-classic-ptc"), np.random.default_rng(0)
    with open_transaction(writing=True) as database:
        for number in range(count):
            results = {}
            for key, result in model.nodules["first"].results.items():
                if not result.profile:
                    continue
                values = dict(
                    zip(result.profile.values, rng.normal(size=99).tolist(), strict=False)
                )
                profile = Profile(space=result.profile.space, values=values)
                results[key] = result.model_copy(update={"profile": profile})
            case = model.with_results("first", results).with_nodule(
                "first", diagnosis=f"Kind {number % 40}"
            )
            index_case(
                database,
                case.with_changes(id=generate_id(), label=f"Case {number}", generated=False),
            )
    return model


if __name__ == "__main__":
    with use_empty_home():
        case = fill_library(10_000)
        (profile,) = filter(None, [case.nodules["first"].results["ultrasound"].profile])
        for job, work in {
            "listing, with the filters' choices": lambda: (
                search_cases(Query(), 12),
                list_filter_values("categories"),
                list_filter_values("diagnoses"),
            ),
            "listing all": lambda: search_cases(Query()),
            "searching": lambda: search_cases(Query("case 99", category="TR5"), 12),
            "similar cases": lambda: find_similar_cases(profile, generated=True),
            "opening": lambda: list(map(read_library_file, load_case(case.id).all_files)),
            "saving": lambda: save_case(
                case.with_changes(notes=generate_id()), seen=load_case(case.id)
            ),
            "its PDF": lambda: render_cases_pdf([case]),
        }.items():
            print(f"{job}: {measure_seconds(work):.3f} s")
