"""`thyroboard resection` and `thyroboard stage`"""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from thyroboard.cli.options import (
    AsJson,
    FailureLog,
    Out,
    TextColumn,
    convert_to_usage_error,
    find_inputs,
    read_piped_input,
)
from thyroboard.cli.output import print_assessment

if TYPE_CHECKING:
    from thyroboard.cli.batch import BatchInput, Outcome
    from thyroboard.resection.form import ResectionSettings
    from thyroboard.schema.assessment import Assessment

Age = Annotated[
    float | None, typer.Option("--age", metavar="YEARS", help="The patient's age at diagnosis.")
]
Metastasis = Annotated[
    Literal["M0", "M1"] | None,
    typer.Option(case_sensitive=False, help="Distant metastasis. By default M0 is assumed."),
]
_MARGINS = {"R1-anterior": "R1 anterior", "R1-posterior": "R1 posterior"}


def assess_resections(
    files: Annotated[
        list[Path], typer.Argument(metavar="FILE...", help="Files or folders; - is standard input.")
    ],
    age_years: Age = None,
    metastasis: Metastasis = None,
    text_column: TextColumn = None,
    out: Out = None,
    as_json: AsJson = False,
) -> None:
    """Read resection reports: findings, AJCC stage, ATA recurrence risk and radioiodine."""
    from thyroboard.cli.batch import ResultManifest, assess_all
    from thyroboard.io.documents import REPORT_SUFFIXES
    from thyroboard.resection.form import ResectionSettings, validate_entries
    from thyroboard.resection.rule_tables import load_tables

    with convert_to_usage_error("--age"):
        validate_entries({"age_years": age_years})
    settings = ResectionSettings(age_years=age_years, metastasis=metastasis)
    failures = FailureLog()
    stems = find_inputs(files, REPORT_SUFFIXES, failures, strict=True)
    piped = read_piped_input(stems)
    digests = [table.digest for table in load_tables().values()]
    recipe = repr((digests, settings, text_column, piped))
    manifest = (
        ResultManifest(out.absolute(), "resection", recipe, lists_reports=True) if out else None
    )
    assess_file = partial(_assess_file, settings, text_column, piped)
    in_process = stems if len(stems) == 1 else ()  # so that one long table shows its progress
    assess_all(stems, assess_file, manifest, failures, as_json, in_process=in_process)
    failures.exit_if_any()


def _assess_file(
    settings: ResectionSettings, text_column: str | None, piped: bytes | None, one: BatchInput
) -> tuple[Outcome, dict[str, bytes]]:
    from thyroboard.cli.batch import AssessmentOutput, Outcome, read_input
    from thyroboard.errors import InputError
    from thyroboard.io.documents import read_reports
    from thyroboard.resection.analysis import analyze
    from thyroboard.resection.form import fill_form
    from thyroboard.runtime.parallel import iter_with_progress

    content = read_input(one, piped)
    texts, forms, failures = read_reports(content, str(one.given), text_column), [], []
    for text in iter_with_progress(iter(texts), len(texts), one.progress):
        try:
            forms.append((text, fill_form(text, settings)))
        except InputError as error:
            failures.append((text.name, str(error)))
    assessments, files = [analyze(text, settings, form) for text, form in forms], {}
    if one.writes_files and forms:
        import pandas as pd

        from thyroboard.io.tables import encode_csv
        from thyroboard.resection.modality import build_entries_table

        table = pd.concat(build_entries_table(text, form) for text, form in forms)
        lines = "".join(f"{assessment.model_dump_json()}\n" for assessment in assessments)
        files = {"findings.csv": encode_csv(table), "assessments.jsonl": lines.encode()}
    results = [AssessmentOutput(a, _format_summary(a)) for a in assessments]
    return Outcome(results=results, failures=failures), files


def _format_summary(assessment: Assessment) -> list[str]:
    from thyroboard.resection.entries import DEFINITIONS

    stated = [
        f"{definition.title}: {definition.format_value(value)}"
        for key, definition in DEFINITIONS.items()
        if (value := assessment.measurements[key]) is not None
    ]
    answers = [
        f"{prediction.question.removesuffix('?')}: {prediction.answer}"
        for prediction in assessment.predictions
        if prediction.answer
    ]
    return [f"{'. '.join(parts)}." for parts in (answers, stated) if parts]


def stage_tumour(
    histologic_type: Annotated[
        Literal[
            "papillary", "follicular", "oncocytic", "high-grade", "poorly-differentiated",
            "medullary", "anaplastic", "niftp",
        ],
        typer.Option("--type", case_sensitive=False, help="The histologic type."),
    ],
    age_years: Age = None,
    size_mm: Annotated[
        float | None, typer.Option(metavar="MM", help="The diameter of the largest focus.")
    ] = None,
    extension: Annotated[
        Literal["none", "microscopic", "strap", "visceral", "prevertebral"] | None,
        typer.Option(case_sensitive=False, help="Extrathyroidal; the last three are gross."),
    ] = None,
    nodes: Annotated[
        Literal["N0", "NX", "N1a", "N1b"] | None,
        typer.Option(case_sensitive=False, help="N1a is level VI or VII, and N1b is lateral."),
    ] = None,
    metastasis: Metastasis = None,
    variant: Annotated[
        str | None, typer.Option(metavar="NAME", help="Of papillary carcinoma, such as tall-cell.")
    ] = None,
    encapsulated: Annotated[
        bool | None, typer.Option("--encapsulated/--infiltrative", help="A follicular variant.")
    ] = None,
    widely_invasive: Annotated[bool | None, typer.Option("--widely-invasive")] = None,
    focality: Annotated[
        Literal["unifocal", "unilateral", "bilateral"] | None,
        typer.Option(case_sensitive=False, help="The last two are multifocal."),
    ] = None,
    vessels: Annotated[
        int | None, typer.Option(min=0, metavar="N", help="The number of invaded vessels.")
    ] = None,
    margins: Annotated[
        Literal["R0", "R1", "R1-anterior", "R1-posterior", "R2"] | None,
        typer.Option(case_sensitive=False),
    ] = None,
    nodes_positive: Annotated[int | None, typer.Option(metavar="N")] = None,
    node_size_mm: Annotated[
        float | None, typer.Option(metavar="MM", help="The largest nodal metastasis.")
    ] = None,
    clinical_nodes: Annotated[
        bool | None,
        typer.Option("--clinical-nodes/--occult-nodes", help="Whether positive nodes were cN1."),
    ] = None,
    extranodal_extension: Annotated[bool | None, typer.Option("--extranodal-extension")] = None,
    high_thyroglobulin: Annotated[
        bool | None,
        typer.Option("--high-thyroglobulin", help="Postoperative, and suggesting metastasis."),
    ] = None,
    avid_neck_foci: Annotated[
        bool | None, typer.Option("--avid-neck-foci", help="On the first radioiodine scan.")
    ] = None,
    as_json: AsJson = False,
) -> None:  # fmt: skip
    """Give the AJCC stage, ATA risk and radioiodine advice. Findings left out count as absent."""
    from thyroboard.resection.analysis import compute_stage
    from thyroboard.resection.entries import classify_vessel_count

    entries = {
        "extension": extension,
        "n_category": nodes,
        "metastasis": metastasis,
        "histologic_variant": variant,
        "encapsulated": encapsulated,
        "widely_invasive": widely_invasive,
        "focality": focality,
        "vascular_invasion": None if vessels is None else classify_vessel_count(vessels),
        "margins": margins and _MARGINS.get(margins, margins),
        "nodes_positive": nodes_positive,
        "node_size_mm": node_size_mm,
        "clinical_nodes": clinical_nodes,
        "extranodal_extension": extranodal_extension,
        "high_thyroglobulin": high_thyroglobulin,
        "avid_neck_foci": avid_neck_foci,
    }
    given = {key: value for key, value in entries.items() if value is not None}
    with convert_to_usage_error("an option"):
        assessment = compute_stage(histologic_type, age_years=age_years, size_mm=size_mm, **given)
    print_assessment(assessment, _format_summary(assessment), as_json)
