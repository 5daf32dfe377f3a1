"""How radiologists would score this nodule."""

import streamlit as st

from pages.components.charts import show_chart
from thyroboard.plotting.agreement import plot_level_fractions
from thyroboard.ultrasound.guidelines import Descriptors, apply_guidelines, predict_readers
from thyroboard.ultrasound.reader_variation import METHOD


def show_reader_spread(nodule: Descriptors) -> None:
    """Show the expected spread of ACR levels, unless the reader study has no such nodule."""
    if (spread := predict_readers(nodule)) is None:
        return
    fractions = {f"TR{level}": fraction for level, fraction in spread.level_fractions.items()}
    with st.container(border=True, gap="xsmall", key="reader-spread"):
        st.subheader("How radiologists would score this nodule", anchor=False)
        st.markdown(spread.describe_advice())
        own_level = f"TR{apply_guidelines(nodule)['acr'].level}"
        show_chart(
            plot_level_fractions(fractions, own_level), "reader-levels", spread.describe_levels()
        )
        st.caption(METHOD)
