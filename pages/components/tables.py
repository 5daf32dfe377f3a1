"""Tables in the page, and as downloads."""

from collections.abc import Callable

import pandas as pd
import streamlit as st

from pages.components.text import escape_markdown
from thyroboard.io.tables import encode_csv
from thyroboard.paths import bind_to_home


def show_table(table: pd.DataFrame | list[dict]) -> None:
    """Show a short table. Streamlit reads its cells as Markdown, so they are escaped."""
    cells = pd.DataFrame(table).fillna("").map(lambda cell: escape_markdown(str(cell)))
    st.table(cells.rename(columns=escape_markdown), border="horizontal", hide_index=True)


def show_csv_download(label: str, table: Callable[[], pd.DataFrame], name: str) -> None:
    """Offer a CSV. `name` must change with the table: Streamlit identifies files by a sample."""
    st.download_button(
        label,
        bind_to_home(lambda: encode_csv(table())),
        name,
        "text/csv",
        on_click="ignore",
        icon=":material/download:",
    )
