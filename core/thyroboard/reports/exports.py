"""Assessed reports as a table."""

from collections.abc import Iterable

import pandas as pd

from thyroboard.reports.analysis import PREDICTION_KEY
from thyroboard.schema.assessment import NOTICE, TRAINED_MODEL_KEY, Assessment
from thyroboard.schema.text import Text


def build_findings_table(results: Iterable[tuple[Text, Assessment]]) -> pd.DataFrame:
    """A row a finding, or one empty of findings for a nodule that has none."""
    rows = []
    for source, assessment in results:
        first = assessment.find_prediction(TRAINED_MODEL_KEY)
        first = first or assessment.find_prediction(PREDICTION_KEY)
        nodule = {
            "report": source.name,
            "nodule": assessment.nodule,
            "bethesda": assessment.measurements["bethesda"],
            "answer": first and first.answer,
            "basis": first and first.basis.value,
            "likelihood_ratio": assessment.measurements["likelihood_ratio"],
            "reason": first.reason if first else assessment.reason,
        }
        findings = [
            {
                "finding": f.name,
                "state": f.state,
                "quantity": f.quantity,
                "software_state": f.software_state,
            }
            | {"words": "; ".join(source.content[slice(*span)] for span in f.spans)}
            for f in assessment.findings
        ]
        rows += [nodule | finding for finding in findings or [{}]]
    return pd.DataFrame(rows).astype({"bethesda": "Int64"}).assign(notice=NOTICE)
