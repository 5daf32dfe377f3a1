"""Each modality's input, given to each other's command."""

import json
from pathlib import Path

import pytest

from thyroboard.io.images import encode_png
from thyroboard.synthetic.ultrasound import Lesion, generate_scan


@pytest.mark.parametrize(
    ("command", "given"),
    [
        *(("histology", given) for given in ("smear", "scan", "report")),
        *(("cytology", given) for given in ("scan", "report")),
        *(("ultrasound", given) for given in ("section", "smear", "report")),
        *(("report", given) for given in ("section", "smear", "scan")),
    ],
)
def test_it_gets_no_answer_and_a_reason(run, command, given, florid, smear):
    sources = {"section": florid.source, "smear": smear.source, "scan": generate_scan(Lesion())[0]}
    Path("a").write_bytes(
        encode_png(sources[given].rgb, 0.25) if given in sources else b"No grooves."
    )
    outcome = run(command, "a", "--json")
    if outcome.exit_code:
        assert "not" in outcome.stderr
        assert "Thyroboard failed" not in outcome.stderr
    else:
        result = json.loads(outcome.stdout)
        assert (result["status"], bool(result["reason"])) == ("cannot_assess", True)
