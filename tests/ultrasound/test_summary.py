import pytest

from thyroboard.cases.context import update_dependent_results
from thyroboard.cases.schema import Case, Nodule
from thyroboard.schema.assessment import Basis, Summary
from thyroboard.synthetic.cases import EXAMPLE_CASES, _record_confirmed_report
from thyroboard.ultrasound.modality import _add_image_answer


def summarize_example_report(index):
    report = EXAMPLE_CASES["classic-ptc"].other_reports[index]
    nodule = Nodule(results={"report": _record_confirmed_report(report)})
    case = update_dependent_results(Case(label="Example", age=34, nodules={"first": nodule}))
    return case.nodules["first"].results["report"].summary


@pytest.mark.parametrize("index", [0, 1], ids=["9 mm", "14 mm"])
def test_an_example_report_is_confirmed_and_tr5_has_one_tone_at_any_size(index):
    summary = summarize_example_report(index)
    assert (summary.answer[:7], summary.tone) == ("ACR TR5", "worrying")
    assert not any("confirmed" in caveat for caveat in summary.caveats)


def test_each_fitted_risk_states_its_own_basis():
    from_image = Summary(answer="Low suspicion", detail="Risk 3%.", basis=Basis.PATIENTS)
    summary = _add_image_answer(summarize_example_report(1), from_image)
    risks = [note for note in summary.notes if "Risk" in note]
    assert summary.basis is Basis.LITERATURE
    assert ["(basis: patients)" in note for note in risks] == [True, True]
