"""Find the smallest changes of a nodule's description that alter ACR TI-RADS's advice."""

import math
from typing import Any

from thyroboard.explain.edit_search import Edit, search_edits
from thyroboard.schema.assessment import Counterfactual
from thyroboard.ultrasound.guidelines import RULES, Descriptors, score_acr

_ANSWERS = {"fna": "FNA", "follow-up": "follow-up", "none": "no FNA or follow-up"}
# Each descriptor's wording, and its values that make a difference, from benign to suspicious.
_CHOICES = {
    "composition": ("it were", ("spongiform", "mixed", "solid")),
    "echogenicity": ("it were", ("isoechoic", "hypoechoic", "very-hypoechoic")),
    "shape": ("it were", ("wider-than-tall", "taller-than-wide")),
    "margin": ("the margin were", ("smooth", "irregular", "extrathyroidal")),
}
_VALUE_TITLES = {"mixed": "mixed cystic and solid", "extrathyroidal": "extending beyond the gland"}
_FOCI = {
    "macrocalcification": "macrocalcification",
    "rim": "rim calcification",
    "punctate": "punctate foci",
}


def find_counterfactuals(descriptors: Descriptors) -> tuple[Counterfactual, ...]:
    """Find the fewest changes of descriptors or size that alter ACR TI-RADS's advice.

    Parameters
    ----------
    descriptors : Descriptors
        The nodule. Without a size, or for a child, the level takes the place of the advice.

    Returns
    -------
    tuple of Counterfactual
        For each other `answer` that three changes or fewer reach, every smallest set of `changes`.

    Examples
    --------
    >>> from thyroboard import ultrasound
    >>> nodule = ultrasound.Descriptors(
    ...     composition="solid",
    ...     echogenicity="hypoechoic",
    ...     shape="wider-than-tall",
    ...     margin="smooth",
    ...     foci=["none"],
    ...     size_mm=12,
    ... )
    >>> [one.changes for one in ultrasound.find_counterfactuals(nodule) if one.answer == "FNA"][-1]
    ('it measured 15 mm or more',)
    """
    has_advice = descriptors.size_mm is not None and not descriptors.is_child

    def predict_answer(changes: list[tuple[str, Any]]) -> str:
        update: dict[str, Any] = {"foci": set(descriptors.foci)}
        for name, value in changes:
            update[name] = update[name] ^ {value} if name == "foci" else value
        update["foci"] = tuple(update["foci"]) or ("none",)
        result = score_acr(descriptors.model_copy(update=update))
        return _ANSWERS[str(result.advice)] if has_advice else f"TR{result.level}"

    groups = [_list_descriptor_edits(descriptors, name) for name in _CHOICES]
    for focus, title in _FOCI.items():
        clause = f"it had no {title}" if focus in descriptors.foci else f"it had {title}"
        groups.append([Edit(clause, ("foci", focus))])
    if has_advice and descriptors.size_mm:
        groups.append(_list_size_edits(descriptors.size_mm))
    return search_edits(groups, predict_answer)


def _list_descriptor_edits(descriptors: Descriptors, name: str) -> list[Edit[tuple[str, Any]]]:
    """Return the edits of the descriptor `name`, in order of their change in ACR points."""
    (opening, values), points = _CHOICES[name], RULES["acr"]["points"][name]
    steps = {value: abs(points[value] - points[getattr(descriptors, name)]) for value in values}
    return [
        Edit(f"{opening} {_VALUE_TITLES.get(value, value.replace('-', ' '))}", (name, value))
        for value in sorted(values, key=steps.__getitem__)
        if steps[value]
    ]


def _list_size_edits(size_mm: float) -> list[Edit[tuple[str, Any]]]:
    """Return an edit across each of ACR's size thresholds, nearest first."""
    thresholds = {
        level[key]
        for level in RULES["acr"]["levels"]
        for key in ("fna", "follow_up")
        if key in level
    }
    return [
        Edit(f"it measured {mm} mm or more", ("size_mm", mm))
        if mm > size_mm
        else Edit(f"it measured under {mm} mm", ("size_mm", math.nextafter(mm, 0)))
        for mm in sorted(thresholds, key=lambda mm: abs(mm - size_mm))
    ]
