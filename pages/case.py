"""The Case page: the library, or one case on one screen."""

import streamlit as st

from pages.components.case.case_list import show_case_list
from pages.components.case.examples import show_example_installation
from pages.components.upload import show_queued_errors
from thyroboard.cases.repository import find_case

with st.container():
    show_queued_errors()
if case := find_case(st.query_params.get("case", "")):
    # Imported late, so that the first page does not wait for every modality.
    from pages.components.case.overview import show_overview

    with st.container(gap="xsmall"):
        show_overview(case)
    st.stop()

show_case_list()
show_example_installation()
