"""Read each bundled model's card, which is the README.md in its directory."""

import functools
import re
from typing import NamedTuple

from thyroboard.paths import BUNDLED_MODELS


class BundledCard(NamedTuple):
    id: str  # the directory's name
    title: str
    introduction: str  # Markdown, as are the sections
    sections: dict[str, str]  # by heading


@functools.cache
def list_bundled_cards() -> tuple[BundledCard, ...]:
    """List every bundled model with its data, held-out figures and known failures.

    Returns
    -------
    tuple of BundledCard
        Each has its `id`, `title` and `introduction`, and `sections` of Markdown by heading.

    Examples
    --------
    >>> from thyroboard import probing
    >>> cards = {card.id: card for card in probing.list_bundled_cards()}
    >>> "Limits" in cards["nodule"].sections
    True
    """
    paths = sorted(BUNDLED_MODELS.glob("*/README.md"))
    return tuple(_parse_card(path.parent.name, path.read_text("utf-8")) for path in paths)


def _parse_card(card_id: str, markdown: str) -> BundledCard:
    """Split a card at its headings, without its links or its maintainers' shell commands."""
    text = re.sub(r"\[([^\]]+)\]\([^)]*\)", r"\1", markdown)
    opening, *parts = re.split(r"^## (.*)\n", text, flags=re.MULTILINE)
    title, _, introduction = opening.partition("\n")
    sections = {
        heading: body.strip()
        for heading, body in zip(parts[::2], parts[1::2], strict=True)
        if "```sh" not in body
    }
    title = title.removeprefix("# ").replace("`", "")
    return BundledCard(card_id, title, introduction.strip(), sections)
