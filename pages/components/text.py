"""Users' text in the page."""

import re


def escape_markdown(text: str) -> str:
    """Escape text for a label or message, which Streamlit reads as Markdown."""
    # A word joiner after `:`, `@` and `www` also stops emoji codes and automatic links.
    escaped = re.sub(r"([!-/:-@\[-`{-~])", r"\\\1", " ".join(text.split()))
    return re.sub(r"(:(?=\S)|@|www)", "\\1\u2060", escaped)


def truncate_text(text: str, max_count: int = 28) -> str:
    return (
        text
        if len(text) <= max_count
        else f"{text[: max_count // 2]}…{text[-(max_count // 2) + 1 :]}"
    )
