"""Rewrite the first part of docs/api.md from the public API's docstrings."""

import inspect
import re
from annotationlib import Format
from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Any

from thyroboard.paths import APP_DIRECTORY

REFERENCE_FILE = APP_DIRECTORY / "docs" / "api.md"
PUBLIC_PACKAGES = (
    "histology",
    "cytology",
    "reports",
    "resection",
    "ultrasound",
    "nuclei",
    "laboratory",
    "probing",
)
_GENERATED_PART = re.compile(r"(<!-- Generated .*? -->\n).*(<!-- End of)", re.DOTALL)


def list_public_objects() -> dict[str, Callable[..., Any]]:
    packages = {name: import_module(f"thyroboard.{name}") for name in PUBLIC_PACKAGES}
    return {
        f"{package_name}.{name}": getattr(package, name)
        for package_name, package in packages.items()
        for name in package.__all__
        if callable(getattr(package, name))
    }


def get_parameters(function: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    # Some annotations name types that are imported only for the type checker.
    return inspect.signature(function, annotation_format=Format.STRING).parameters


def split_sections(docstring: str) -> dict[str, str]:
    """Return the sections of a NumPy-style docstring by heading, with the summary under ""."""
    parts = ["", *re.split(r"\n\n(\w+)\n-+\n", docstring)]
    return dict(zip(parts[::2], parts[1::2], strict=True))


def parse_entries(section: str) -> dict[str, str]:
    """Return the indented description under each unindented line of `section`."""
    entries = re.findall(r"^(\S.*)((?:\n +.*)+)", section, re.MULTILINE)
    return {term: " ".join(description.split()) for term, description in entries}


def render_object(name: str, function: Callable[..., Any]) -> str:
    sections = split_sections(inspect.getdoc(function) or "")
    parameters = get_parameters(function)
    rows = ["| parameter | type | meaning |", "|---|---|---|"]
    for term, description in parse_entries(sections.get("Parameters", "")).items():
        parameter, _, kind = term.partition(" : ")
        suffix = "=" if parameters[parameter].kind is inspect.Parameter.KEYWORD_ONLY else ""
        rows.append(f"| `{parameter}{suffix}` | {kind} | {description} |")
    blocks = [f"## {name}", sections[""]]
    if parameters:
        blocks.append("\n".join(rows))
    for heading in ("Returns", "Raises"):
        for kind, description in parse_entries(sections.get(heading, "")).items():
            blocks.append(f"**{heading}** `{kind}`. {description}")
    if "Examples" in sections:
        blocks.append(f"```pycon\n{sections['Examples']}\n```")
    return "\n\n".join(blocks)


def render_reference() -> str:
    body = "\n\n".join(render_object(*item) for item in list_public_objects().items())
    text = REFERENCE_FILE.read_text("utf-8")
    return _GENERATED_PART.sub(lambda match: f"{match[1]}\n{body}\n\n{match[2]}", text)


if __name__ == "__main__":
    REFERENCE_FILE.write_text(render_reference(), "utf-8")
