"""A bundled model's card: its data, held-out figures and known failures."""

import streamlit as st

from thyroboard.probing.bundled_cards import BundledCard

_SIDE_HEADINGS = ("Limits", "Data and terms")


def show_bundled_card(card: BundledCard) -> None:
    st.markdown(card.introduction)
    main_column, side_column = st.columns([3, 2], gap="large")
    # The method is the least urgent section, so it comes after the figures.
    for heading in sorted(card.sections, key=lambda heading: heading == "Method"):
        if heading not in _SIDE_HEADINGS:
            main_column.markdown(f"#### {heading}\n\n{card.sections[heading]}", anchors=False)
    for heading in _SIDE_HEADINGS:
        if heading in card.sections:
            side_column.markdown(f"#### {heading}\n\n{card.sections[heading]}", anchors=False)
