"""Read and write YOLO label files, and the directories and zips in which tools export them."""

import difflib
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import yaml

from thyroboard.errors import InputError
from thyroboard.io.files import (
    MAX_BOXES,
    check_count,
    decode_text,
    is_collection,
    list_files,
    read_file,
)
from thyroboard.io.images import IMAGE_SUFFIXES
from thyroboard.io.tables import format_list

CLASS = "groove"
_NEGATION = re.compile(r"(no[nt]?|un|without|absent|negative|pseudo)(gro+v\w*)?|groove(less|free)")
_EDGE_TOLERANCE = 1e-4  # allows for rounding to six decimals
_DUPLICATE_TOLERANCE = 0.05  # of a box's own size


class Labels(NamedTuple):
    boxes: np.ndarray | None  # left, top, right, bottom in 0-1; None if no line could be read
    problems: list[tuple[int, str]]  # by line number


def encode_boxes(boxes_px: np.ndarray, shape: tuple[int, ...]) -> bytes:
    corners = (np.reshape(boxes_px, (-1, 2, 2)) / shape[1::-1]).clip(0, 1)
    rows = np.c_[corners.mean(axis=1), np.ptp(corners, axis=1)]
    return "".join("0 {:.6f} {:.6f} {:.6f} {:.6f}\n".format(*row) for row in rows).encode()


def read_boxes(text: str, classes: Sequence[str]) -> Labels:
    """Parse the groove boxes in a label file. If `classes` has one name, it is the groove."""
    lines = [(number, line) for number, line in enumerate(text.splitlines(), 1) if line.strip()]
    check_count(len(lines), MAX_BOXES, "boxes in this file")
    boxes, problems, unreadable = np.empty((0, 4)), [], False
    for number, line in lines:
        try:
            name, box = _parse_label_line(line, classes)
        except ValueError as error:
            problems.append((number, f"Left out: {error}."))
            unreadable = True
            continue
        if len(classes) > 1 and not is_groove(name):
            problems.append((number, f"Left out: its class is “{name}”."))
            continue
        if len(classes) > 1 and CLASS not in name.casefold():
            problems.append((number, f"Its class “{name}” is taken for “{CLASS}”."))
        if (abs(box - box.clip(0, 1)) > _EDGE_TOLERANCE).any():
            problems.append((number, "Clipped: it runs past the picture's edge."))
        box = box.clip(0, 1)
        if (abs(boxes - box) < _DUPLICATE_TOLERANCE * (box[2:] - box[:2]).min()).all(axis=1).any():
            problems.append((number, "Left out: it repeats an earlier box."))
        else:
            boxes = np.vstack([boxes, box])
    # A file whose boxes are all unreadable does not say that the field has no grooves.
    return Labels(None if unreadable and not len(boxes) else boxes, problems)


def is_groove(name: str) -> bool:
    words = re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).casefold())
    denied = any(map(_NEGATION.fullmatch, words))
    return not denied and bool(difflib.get_close_matches(CLASS, words, cutoff=0.8))


def _parse_label_line(line: str, classes: Sequence[str]) -> tuple[str, np.ndarray]:
    spaced = line.replace(";", " ").replace(", ", " ").split()
    name, *cells = spaced if len(spaced) > 1 else line.strip().split(",")
    try:
        values = np.array([cell.replace(",", ".") for cell in cells], float)
    except ValueError:
        raise ValueError("it is not a class and four numbers") from None
    if (number := name.removesuffix(".0")).isdecimal() and len(number) < 9:
        if int(number) >= len(classes):
            raise ValueError(f"there is no class {number}")
        name = classes[int(number)]
    elif not is_groove(name) and name not in classes:
        raise ValueError("its class is neither a number nor a known name")
    if not np.isfinite(values).all() or len(values) < 4 or (len(values) > 5 and len(values) % 2):
        raise ValueError("it is not a class and four numbers")
    if len(values) > 5:  # a polygon, as Roboflow writes for an outline
        box = np.r_[values.reshape(-1, 2).min(axis=0), values.reshape(-1, 2).max(axis=0)]
    else:  # a fifth number is a detector's confidence
        box = np.r_[values[:2] - values[2:4] / 2, values[:2] + values[2:4] / 2]
    if (box[2:] <= box[:2]).any():
        raise ValueError("it is empty")
    if (box < -0.5).any() or (box > 1.5).any() or (box[2:] <= 0).any() or (box[:2] >= 1).any():
        raise ValueError("it lies outside the picture; values run from 0 to 1")
    return name, box


_CLASS_LISTS = ("classes.txt", "obj.names", "_darknet.labels", "data.yaml", "data.yml")
_SPLITS = {"train", "valid", "val", "validation", "test"}
_ROBOFLOW_COPY = re.compile(r"(_[a-z]{3,4})?\.rf\.\w+$")


class Problem(NamedTuple):
    file: str
    line: int | None
    text: str


@dataclass(frozen=True, eq=False)
class LabelledImage:
    file: Path
    name: str
    slide: str  # empty if it cannot be inferred
    original: str  # the same for Roboflow's augmented copies of one image
    boxes: np.ndarray  # left, top, right, bottom in 0-1


def read_yolo_directory(directory: Path) -> tuple[list[LabelledImage], list[Problem]]:
    """Read the labelled images in a directory or zip, and list the problems found.

    An empty label file means no grooves. An image without a label file is unlabelled.
    """
    if not is_collection(directory):
        raise InputError("Give a folder or zip of pictures with YOLO label files.")
    files = [file.relative_to(directory) for file in list_files(directory)]
    labels = {_get_pairing_key(file): file for file in files if _is_label(file)}
    images = [file for file in files if file.suffix.lower() in IMAGE_SUFFIXES]
    class_lists = {
        f.parent: _read_class_names(directory / f) for f in files if f.name.lower() in _CLASS_LISTS
    }
    problems = [
        Problem(labels[key].as_posix(), None, "Left out: no picture has this name.")
        for key in sorted(labels.keys() - set(map(_get_pairing_key, images)))
    ]
    boxes_by_image, stems = {}, Counter(map(_get_pairing_key, images))
    for image in images:
        key = _get_pairing_key(image)
        if (label := labels.get(key)) is None or stems[key] > 1:
            reason = "two pictures share its label file" if label else "it has no label file"
            problems.append(Problem(image.as_posix(), None, f"Left out as unlabelled: {reason}."))
            continue
        nearest = next((class_lists[p] for p in label.parents if p in class_lists), None)
        try:
            text = decode_text(read_file(directory / label))
            boxes, line_problems = read_boxes(
                text, nearest or next(iter(class_lists.values()), [CLASS])
            )
        except InputError as error:
            problems.append(Problem(label.as_posix(), None, str(error)))
            continue
        problems += [Problem(label.as_posix(), *problem) for problem in line_problems]
        if boxes is None:
            reason = "Left out as unlabelled: none of its boxes can be read."
            problems.append(Problem(image.as_posix(), None, reason))
        else:
            boxes_by_image[image] = boxes
    if not boxes_by_image:
        first = " The first problem: {0}: {2}".format(*problems[0]) if problems else ""
        raise InputError(f"There is no picture with a YOLO label file here.{first}")
    originals = [
        _ROBOFLOW_COPY.sub("", "/".join(_get_pairing_key(image))) for image in boxes_by_image
    ]
    labelled_images = [
        LabelledImage(directory / image, image.as_posix(), slide, original, boxes)
        for (image, boxes), slide, original in zip(
            boxes_by_image.items(), _infer_slide_names(originals), originals, strict=True
        )
    ]
    return labelled_images, problems


def _get_pairing_key(file: Path) -> tuple[str, ...]:
    """Return a key that is equal for an image and its label file."""
    parts = [part.casefold().strip() for part in file.with_suffix("").parts]
    return (*(part for part in parts[:-1] if part not in ("images", "labels")), parts[-1])


def _is_label(file: Path) -> bool:
    notes = file.name.lower().startswith("readme") or file.stem.lower() in {"classes", *_SPLITS}
    return file.suffix.lower() == ".txt" and not notes


def _read_class_names(file: Path) -> list[str]:
    text = decode_text(read_file(file))
    if file.suffix.lower().startswith(".y"):
        try:
            names = yaml.safe_load(text)["names"]
            names = [str(names[number]) for number in range(len(names))]
        except yaml.YAMLError, LookupError, TypeError, RecursionError:
            raise InputError(f"{file.name} does not list the classes under “names”.") from None
    else:
        names = [line.strip() for line in text.strip().splitlines()]
    if len(names) > 1 and not any(map(is_groove, names)):
        raise InputError(
            f"Which class is the groove? Name it so in {file.name}: {format_list(names)}."
        )
    return names or [CLASS]


def _infer_slide_names(originals: list[str]) -> list[str]:
    """Infer each image's slide from its subdirectory, or else from the shortest distinct prefix.

    Split directories are ignored, because Roboflow puts one slide's fields in several of them.
    """
    paths = [
        [part for part in name.split("/") if part not in _SPLITS] or [""] for name in originals
    ]
    directories = ["/".join(parts[:-1]) or "." for parts in paths]
    if len(set(directories)) > 1:
        return directories
    words = [re.split(r"[\s_-]+", parts[-1]) for parts in paths]
    for count in range(1, max(map(len, words))):
        starts = [" ".join(own[:count]) for own in words]
        if 1 < len(set(starts)) < len({parts[-1] for parts in paths}):
            return starts
    return [""] * len(originals)
