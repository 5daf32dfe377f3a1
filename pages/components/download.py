"""A download that is made after its click has reached the server.

Streamlit's own download button makes its file from the previous run of the page, which lacks
whatever was typed just before the click.
"""

import base64
import secrets
from collections.abc import Callable
from pathlib import Path

import streamlit as st

_SAVE_FILE = st.components.v2.component(
    "download", js=Path(__file__).with_name("download.js").read_text("utf-8")
)


def show_download_button(label: str, make_file: Callable[[], bytes], name: str, key: str) -> None:
    """Offer a file over the page's own connection, which suits some tens of megabytes at most."""
    with st.container(width="content", gap=None):
        if st.button(label, key, icon=":material/download:"):
            content = base64.b64encode(make_file()).decode()
            _SAVE_FILE(data={"id": secrets.token_hex(8), "name": name, "content": content})
