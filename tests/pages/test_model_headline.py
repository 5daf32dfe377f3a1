import pytest

from pages.components.models.headline import select_paper_figure
from thyroboard.estimators.model import PaperFigure
from thyroboard.schema.assessment import Basis


@pytest.mark.parametrize(("basis", "is_shown"), [(Basis.GENERATED, False), (Basis.PATIENTS, True)])
def test_a_generated_model_is_not_compared_with_its_paper(basis, is_shown):
    paper = PaperFigure(source="Böhland 2021", metrics={"accuracy": 0.9})
    assert (select_paper_figure(paper, basis) is paper) == is_shown
