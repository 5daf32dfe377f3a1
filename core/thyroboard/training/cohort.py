"""Read a cohort from a table, directory or zip, and map its diagnoses to classes."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath

import pandas as pd

from thyroboard.agreement.categories import get_sign_order
from thyroboard.errors import InputError
from thyroboard.estimators.pipeline import OTHER, Feature
from thyroboard.io.files import (
    MAX_CATEGORIES,
    get_file_version,
    is_collection,
    list_files,
    read_file,
)
from thyroboard.io.tables import (
    TABLE_SUFFIXES,
    as_numbers,
    as_words,
    build_ambiguous_column_error,
    find_column,
    find_text_column,
    format_list,
    is_missing,
    normalize_name,
    read_table,
)
from thyroboard.io.voc import is_voc, read_voc_objects
from thyroboard.schema.assessment import Record
from thyroboard.training.recipe import Recipe

_IDENTIFIER = re.compile(
    r"\b(id|mrn|dob|date|ssn|nhs)\b|name\b|birth ?da|of ?birth"
    r"|accession|phone|address|medical ?record"
    r"|^(patient|case|record|hospital) ?(id|name|no|number)?$|^(index|row|no|unnamed 0)$"
)
MIN_PATIENTS_A_CATEGORY = 3


def is_identifier(name: str) -> bool:
    return bool(_IDENTIFIER.search(normalize_name(re.sub("(?<=[a-z])(?=[A-Z])", " ", name))))


def find_unusable_columns(table: pd.DataFrame) -> dict[str, str]:
    """Return why each unusable column is excluded. Identifiers must not enter a model file."""
    reasons = {}
    for name, cells in table.items():
        numeric = cells.dtype.kind == "f"
        given = cells.dropna() if numeric else cells[cells != ""]
        counter = numeric and len(given) > 9 and given.diff().iloc[1:].eq(1).all()
        if given.nunique() < 2:
            reasons[str(name)] = "constant or empty"
        elif counter or is_identifier(str(name)):
            reasons[str(name)] = "an identifier or date"
        elif not numeric and given.nunique() > min(MAX_CATEGORIES, max(len(given) / 3, 3)):
            reasons[str(name)] = "free text or too many categories"
    return reasons


def describe_features(
    table: pd.DataFrame, patients: pd.Series, known: dict[str, Feature]
) -> tuple[Feature, ...]:
    """Describe each column as a feature. Rare categories are pooled: they could be names."""
    features = []
    for name in table:
        categories: tuple[str, ...] = ()
        if table[name].dtype.kind != "f":
            seen_in = patients.groupby(table[name].to_numpy()).nunique().drop("", errors="ignore")
            common = seen_in >= MIN_PATIENTS_A_CATEGORY
            categories = (*seen_in.index[common], *[OTHER] * (not common.all()))
        features.append(known.get(name) or Feature(name=name, title=name, categories=categories))
    return tuple(features)


_MASK_NAME = re.compile(r"(.+?)(?:[._ -]mask\.\w+|\.roi)", re.IGNORECASE)  # beside its picture
USUAL_NAMES = {
    "diagnosis": (
        "diagnosis",
        "label",
        "class",
        "dx",
        "final diagnosis",
        "pathology",
        "outcome",
        "target",
    ),
    "patient": (
        "patient",
        "patient id",
        "patient number",
        "patient no",
        "pid",
        "subject",
        "subject id",
        "mrn",
        "medical record number",
        "hospital number",
        "hospital no",
        "nhs number",
        "patient name",
        "case",
        "case id",
        "id",
    ),
    "nodule": ("nodule", "nodule id", "lesion", "lesion id", "tumour id", "tumor id"),
    "file": (
        "file",
        "file name",
        "path",
        "file path",
        "image",
        "image file",
        "image path",
        "image name",
    ),
    "mask": ("mask", "mask file", "mask path", "roi", "outline"),
    "mpp": ("mpp", "um per px", "μm per px", "um per pixel", "μm per pixel", "pixel size"),
    "measured_by": ("measured by",),
    "generated": ("generated",),
}


class Choices(Record):
    """What the user has said about a cohort. None leaves a column to be recognised by its name."""

    label: str | None = None
    patient: str | None = None
    nodule: str | None = None
    ignore: tuple[str, ...] = ()
    text: str | None = None
    preset: str | None = None  # some read their texts in their own way
    mpp: float | None = None
    classes: dict[str, str] = {}  # diagnosis to class; "" leaves it out
    positive: str | None = None
    patients: dict[str, str] = {}  # entry name to patient
    hints: dict[str, str] = {}  # a column to try first for each role


@dataclass(frozen=True)
class Cohort:
    """`entries` has a row a file or table row: name, file, patient, nodule, diagnosis and mpp."""

    entries: pd.DataFrame
    cells: pd.DataFrame | None = None  # a ready table's other columns, as text
    columns: dict[str, str | None] = field(default_factory=dict)  # which played each role
    header: tuple[str, ...] = ()
    measured_by: str = ""
    generated: bool = False


def read_cohort(path: Path, recipe: Recipe, choices: Choices) -> Cohort:
    path = path.expanduser().absolute()
    cohort = (
        _from_collection(path, recipe, choices)
        if is_collection(path)
        else _from_table(path, recipe, choices)
    )
    entries = cohort.entries
    named = zip(entries["name"], entries["patient"], strict=True)
    entries["patient"] = [choices.patients.get(name, patient) for name, patient in named]
    entries["diagnosis"] = as_words(entries["diagnosis"])
    entries["mask"] = entries.get("mask", "")
    if choices.mpp:
        entries["mpp"] = choices.mpp
    return cohort


def _from_collection(root: Path, recipe: Recipe, choices: Choices) -> Cohort:
    files = list_files(root)
    tables = [file for file in files if file.suffix.lower() in TABLE_SUFFIXES]
    suffixes = recipe.load_measurer().SUFFIXES if recipe.measurer else ()
    masks = {
        file.with_name(found[1]): file
        for file in files
        if (found := _MASK_NAME.fullmatch(file.name))
    }
    inputs = [f for f in files if f.suffix.lower() in suffixes and not _MASK_NAME.fullmatch(f.name)]
    tables = sorted(tables, key=lambda file: len(file.parts))[:5]
    if (
        inputs
        and not any(map(_is_file_manifest, tables))
        and (voc := _from_voc(root, files, inputs))
    ):
        return voc
    for table in tables:
        if not inputs or _is_file_manifest(table):
            return _from_table(table, recipe, choices, files)
    if not inputs:
        raise InputError(
            "There is no table "
            f"here{', and no ' + format_list(suffixes) + ' file' if suffixes else ''}."
        )
    parts = [file.relative_to(root).parts for file in inputs]
    # A zip usually wraps everything in one folder.
    while len({own[0] for own in parts}) == 1 and all(len(own) > 2 for own in parts):
        parts = [own[1:] for own in parts]
    entries = pd.DataFrame(
        {
            "name": ["/".join(own) for own in parts],
            "file": list(map(str, inputs)),
            "patient": [own[1] if len(own) > 2 else "" for own in parts],
            # One patient under two diagnoses has two nodules.
            "nodule": [own[0].casefold() for own in parts],
            "diagnosis": [own[0] if len(own) > 1 else "" for own in parts],
            "mpp": float("nan"),
            "mask": [str(masks.get(file.with_suffix(""), "")) for file in inputs],
        }
    )
    if not entries["diagnosis"].any():
        raise InputError(
            "Put the files in one subfolder a diagnosis, or add a table of files and diagnoses."
        )
    return Cohort(entries)


def _from_voc(root: Path, files: list[Path], images: list[Path]) -> Cohort | None:
    """Read a Pascal VOC layout, or return None. An image's largest object is its nodule."""
    images_by_stem = {image.stem: image for image in images}
    if len(images_by_stem) < len(images):
        return None
    rows = []
    for file in files:
        image = images_by_stem.get(file.stem) if file.suffix.lower() == ".xml" else None
        if image and is_voc(content := read_file(file)):
            try:
                objects = read_voc_objects(content)
            except InputError as error:
                raise InputError(f"{file.name}: {error}") from error
            rows.append((image, str(file), objects[0].name if objects else ""))
    if not rows:
        return None
    annotated = {image for image, _, _ in rows}
    rows += [(image, "", "") for image in images if image not in annotated]
    entries = pd.DataFrame(
        {
            "name": image.relative_to(root).as_posix(),
            "file": str(image),
            "patient": "",
            "nodule": "",
            "diagnosis": diagnosis,
            "mpp": float("nan"),
            "mask": annotation,
        }
        for image, annotation, diagnosis in rows
    )
    return Cohort(entries)


def _is_file_manifest(table: Path) -> bool:
    try:
        return find_column(read_table(read_file(table)), None, USUAL_NAMES["file"]) is not None
    except InputError:
        return False


def _from_table(
    path: Path, recipe: Recipe, choices: Choices, files: list[Path] | None = None
) -> Cohort:
    table = read_table(read_file(path))
    given = {"diagnosis": choices.label, "patient": choices.patient, "nodule": choices.nodule}
    columns: dict[str, str | None] = {}
    for role, usual in USUAL_NAMES.items():
        free = table if given.get(role) else table.drop(columns=[c for c in columns.values() if c])
        columns[role] = find_column(
            free, given.get(role), [choices.hints.get(role, usual[0]), *usual]
        )
    if choices.patient is None:
        columns["patient"] = _find_repeating_identifier(table, columns) or columns["patient"]
    if columns["diagnosis"] is None:
        raise build_ambiguous_column_error(table, "the diagnosis", "--label")
    if columns["diagnosis"] in (columns["patient"], columns["nodule"]):
        raise InputError("The diagnosis needs a column of its own.")
    cells = {
        role: table[name] if name else pd.Series("", table.index) for role, name in columns.items()
    }
    entries = pd.DataFrame(
        {
            role: cells[role].mask(is_missing(cells[role]), "")
            for role in ("patient", "nodule", "diagnosis")
        }
    )
    entries["mpp"] = (
        mpp if (mpp := as_numbers(cells["mpp"], decimal_comma=True)) is not None else float("nan")
    )
    if recipe.measurer and columns["file"]:
        entries["name"], entries["file"] = (
            cells["file"],
            _locate_files(cells["file"], path.parent, files),
        )
        named = cells["mask"][cells["mask"] != ""]
        entries["mask"] = pd.Series(
            _locate_files(named, path.parent, files), named.index, str
        ).reindex(table.index, fill_value="")
        return Cohort(entries, None, columns, tuple(table))
    entries["name"], entries["file"] = [f"row {number}" for number in table.index], ""
    generated = bool(cells["generated"].str.casefold().isin(["true", "yes", "1"]).any())
    if recipe.reader:
        rest = table.drop(columns=[name for name in columns.values() if name])
        columns["text"] = find_text_column(table if choices.text else rest, choices.text)
        return Cohort(entries, table[[columns["text"]]], columns, tuple(table), generated=generated)
    # Another name for the diagnosis, such as "class" beside "diagnosis", would give it away.
    synonyms = [find_column(table, None, [name]) for name in USUAL_NAMES["diagnosis"]]
    dropped = {*columns.values(), *synonyms, *(find_column(table, name) for name in choices.ignore)}
    return Cohort(
        entries,
        table[[name for name in table if name not in dropped]],
        columns,
        tuple(table),
        measured_by=format_list(cells["measured_by"].unique()),
        generated=generated,
    )


def _find_repeating_identifier(table: pd.DataFrame, columns: dict[str, str | None]) -> str | None:
    """Find a column that identifies patients, if the chosen one only numbers the rows."""
    if (supposed := columns["patient"]) and (
        "patient" in supposed.casefold() or not table[supposed].is_unique
    ):
        return None
    names = (name for name in table if is_identifier(name) and name not in columns.values())
    return next(
        (
            name
            for name in names
            if len(table) / 20 < table[name].nunique() < len(table)
            and table[name].nunique() >= 10
            and table[name].ne("").all()
        ),
        None,
    )


def _locate_files(names: pd.Series, directory: Path, files: list[Path] | None) -> list[str]:
    """Find each file, though the table was typed on Windows, in another case, or elsewhere."""
    paths = [directory / name.replace("\\", "/") for name in names]
    if files is None:
        if all(map(get_file_version, paths)):
            return list(map(str, paths))
        files = list_files(directory)

    def list_path_suffixes(name: str) -> list[tuple[str, ...]]:
        parts = PureWindowsPath(unicodedata.normalize("NFC", name).casefold()).parts
        return [parts[start:] for start in range(len(parts))]

    known = [
        (end, file)
        for file in files
        for name in (file, file.with_suffix(""))
        for end in list_path_suffixes(str(name))
    ]
    counts, by_ending, present = Counter(end for end, _ in set(known)), dict(known), set(files)
    located = []
    for name, path in zip(names, paths, strict=True):
        # A full path may come from another computer, so any unique ending will do. A relative one
        # must match whole: its file name alone may be another patient's.
        options = list_path_suffixes(name)[
            : None if re.match(r"[A-Za-z]:|[\\/]", name) and not path.exists() else 1
        ]
        match = next(
            (
                by_ending[end]
                for end in options
                if counts[end] == 1 and (len(end) > 1 or len(options) == 1)
            ),
            path,
        )
        located.append(str(path if path in present else match))
    return located


def map_diagnoses(diagnoses: Iterable[str], recipe: Recipe, choices: Choices) -> dict[str, str]:
    """Map each diagnosis to the user's class, else the recipe's default, else itself.

    Where the recipe's defaults give both its classes, a diagnosis that they lack is left out.
    """
    defaults = {
        _normalize_diagnosis(name): group
        for group, names in recipe.classes.items()
        for name in (group, *names)
    }
    found = {
        diagnosis: defaults.get(_normalize_diagnosis(diagnosis), "")
        for diagnosis in sorted(set(diagnoses) - {""})
    }
    if recipe.keeps_all and not all(found.values()):
        found = dict.fromkeys(found, "")
    if len(set(found.values()) - {""}) < 2:
        found = {diagnosis: group or diagnosis for diagnosis, group in found.items()}
    chosen = {diagnosis.casefold(): group.strip() for diagnosis, group in choices.classes.items()}
    mapped = {
        diagnosis: chosen.get(diagnosis.casefold(), group) for diagnosis, group in found.items()
    }
    spellings = {group.casefold(): group for group in (*mapped.values(), *recipe.classes)}
    return {diagnosis: spellings[group.casefold()] for diagnosis, group in mapped.items()}


def order_classes(classes: Iterable[str], recipe: Recipe, positive: str | None) -> tuple[str, ...]:
    """Return the classes in order. Of two, the positive one is second."""
    classes, own = set(classes), list(recipe.classes)
    requested = (positive or "").casefold()
    if requested and requested not in map(str.casefold, classes):
        raise InputError(
            f"There is no class “{positive}”. The classes are: {format_list(sorted(classes))}."
        )
    return tuple(
        sorted(
            classes,
            key=lambda name: (
                name.casefold() == requested,
                own.index(name) if name in own else 0,
                get_sign_order(name),
            ),
        )
    )


def _normalize_diagnosis(diagnosis: str) -> str:
    return normalize_name(diagnosis).replace(" ", "")
