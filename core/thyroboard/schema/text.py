"""A text to be assessed: for a report, what a Source is for a picture."""

import hashlib
from dataclasses import dataclass


@dataclass(frozen=True)
class Text:
    content: str
    name: str = "text"  # for display only
    generated: bool = False  # written for Thyroboard, about no patient

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.content.encode(errors="replace")).hexdigest()
