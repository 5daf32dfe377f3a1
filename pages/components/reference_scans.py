"""Choosing the user's own copy of TN5000, whose scans are not bundled."""

import streamlit as st

from pages.components.directories import choose_directory
from thyroboard.ultrasound.references import save_reference_directory


def show_reference_directory_picker(label: str) -> None:
    with st.popover(label, icon=":material/folder:"):
        st.markdown("No scan is bundled. Choose your own copy of the TN5000 data set.")
        choose_directory(save_reference_directory, "tn5000", "Its folder", ())
