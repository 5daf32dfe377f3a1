"""Similar cases."""

import streamlit as st

from pages.components.case.masking import is_masking
from pages.components.tables import show_table
from thyroboard.cases.deidentification.fields import load_identifiers
from thyroboard.cases.deidentification.text import mask_text
from thyroboard.cases.similar import Neighbour, find_similar_cases
from thyroboard.schema.assessment import Profile


def show_similar(profile: Profile, generated: bool, but_not: str | None) -> None:
    if not (neighbours := find_similar_cases(profile, generated, but_not)):
        st.markdown("No other saved or cohort case was measured in this way yet.")
        return
    if is_masking():
        neighbours = [_mask_neighbour(neighbour) for neighbour in neighbours]
    show_table(
        [
            {
                "Case": near.title,
                "Final diagnosis": near.diagnosis or "not recorded",
                "Distance": f"{near.distance:.2f}",
                "What both have, against the rest": "; ".join(near.shared),
            }
            for near in neighbours
        ]
    )
    st.caption(
        "The distance is in SDs, over all of this modality's measurements. Near is not the same."
    )


def _mask_neighbour(neighbour: Neighbour) -> Neighbour:
    identifiers = load_identifiers(neighbour.case_id)
    return neighbour._replace(
        title=mask_text(neighbour.title, identifiers),
        diagnosis=mask_text(neighbour.diagnosis, identifiers),
    )
