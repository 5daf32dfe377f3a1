"""Charts in the page."""

import plotly.graph_objects as go
import streamlit as st


def show_chart(figure: go.Figure, key: str, description: str) -> None:
    st.plotly_chart(figure, key=key, alt=description, config={"displayModeBar": False})
