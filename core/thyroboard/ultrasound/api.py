"""Assess an ultrasound scan in one call."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from thyroboard.errors import InputError
from thyroboard.estimators.image_models import NoduleModel
from thyroboard.estimators.model import TabularModel
from thyroboard.estimators.serialization import AnyModel, as_kind, load_any
from thyroboard.explain.stability import analyze_with_stability
from thyroboard.io.files import read_file
from thyroboard.io.images import to_rgb_array
from thyroboard.io.masks import read_mask, validate_mask
from thyroboard.io.voc import is_voc, read_voc_objects
from thyroboard.modality import get_modality
from thyroboard.schema.assessment import Assessment, Correction, Region
from thyroboard.schema.source import Source
from thyroboard.schema.study import Study, confirm_image_kinds
from thyroboard.ultrasound.guidelines import Descriptors
from thyroboard.ultrasound.localization import read_best_frame, trace_mask
from thyroboard.ultrasound.scans import (
    COARSEST_MM,
    DEFAULT_PRETEST_PROBABILITY,
    FINEST_MM,
    Scan,
    ScanSettings,
    read_scan,
    replace_scans,
)

File = str | os.PathLike
Image = File | np.ndarray | Source


def assess(
    image: Image | list[Image],
    mm_per_px: float | None = None,
    *,
    mask: File | np.ndarray | None = None,
    box: Sequence[float] | None = None,
    frame: int | None = None,
    pane: int | None = None,
    descriptors: Descriptors | None = None,
    model: TabularModel | NoduleModel | File | None = None,
    confirm_kind: bool = False,
    mask_label: str | None = None,
    confirm_scale: bool = False,
    nodule: int | None = None,
    age_years: float | None = None,
    pretest_probability: float = DEFAULT_PRETEST_PROBABILITY,
    stability: bool = False,
) -> Assessment:
    """Find, measure and classify the nodule in an ultrasound image.

    Parameters
    ----------
    image : path, numpy.ndarray or list
        An image, DICOM or video file, or an array of shape (height, width) or (height, width, 3).
        A list holds several stills of one nodule, which are pooled.
    mm_per_px : float, optional
        The scale in mm per pixel, from 0.005 to 2. It replaces any scale in the file.
    mask : path or numpy.ndarray, optional
        The nodule's outline, as a mask of the image's size, or an ImageJ ROI, NIfTI, NRRD or
        LabelMe file. It replaces the outliner, and takes precedence over `box`.
    box : sequence of float, optional
        The left, top, right and bottom of a box around the nodule to outline, in pixels.
    frame : int, optional
        The frame of a loop, counted from 1. By default it is the one where a nodule is largest.
    pane : int, optional
        The pane of a split screen, counted from 1.
    descriptors : Descriptors, optional
        The radiologist's description, to which the four guidelines are applied.
    model : TabularModel, NoduleModel or path, optional
        A trained model or its file. Its prediction comes first. A `nodule-cnn` model replaces
        the bundled network.
    confirm_kind : bool, default False
        Assess an image even if the image-kind check says that it is not ultrasound.
    mask_label : str, optional
        The name or value of the nodule's label, if `mask` has several.
    confirm_scale : bool, default False
        Use a DICOM file's scale even if it is doubtful, such as an uncalibrated PixelSpacing.
    nodule : int, optional
        Which of the nodules found is meant, counted from 1 by descending confidence.
    age_years : float, optional
        The patient's age. The models decline for a child.
    pretest_probability : float, default 0.1
        The probability of cancer before the scan, from which `malignancy_risk` follows.
    stability : bool, default False
        Assess the images again under changes that should not matter, and give each prediction its
        `stability`. It takes about twelve times as long.

    Returns
    -------
    Assessment
        The nodule's measurements and predictions. Its `status` is "cannot_assess", with a
        `reason`, if the image can be read but shows no nodule that can be measured.

    Raises
    ------
    InputError
        If a file or array cannot be read, `mask` or `box` does not fit the image, or `mm_per_px`
        or `frame` is out of range.

    Examples
    --------
    >>> from thyroboard import ultrasound
    >>> ultrasound.assess("scan.png", mm_per_px=0.1, box=(140, 110, 370, 270)).status
    'assessed'
    """
    images = image if isinstance(image, list | tuple) else [image]
    if not images:
        raise InputError("No image was given.")
    if len(images) > 1 and (mask is not None or box is not None):
        raise InputError("A mask or a box goes with exactly one image.")
    scans = [open_scan(one, mm_per_px, frame, pane, confirm_scale, nodule) for one in images]
    hints = build_hint_corrections(scans[0].source, mask, box, scans[0].settings, mask_label)
    form = descriptors.model_dump(mode="json") if descriptors else {}
    if age_years is not None:
        form["age"] = age_years
    study = build_study(scans, hints, form, pretest_probability, confirm_kind)
    if isinstance(model, str | os.PathLike):
        model = as_ultrasound_model(load_any(Path(model)))
    modality, models = get_modality("ultrasound"), [model] if model else []
    study = modality.measure(study, models)
    if stability:
        return analyze_with_stability(modality, study, models)
    return modality.analyze(study, models)


def as_ultrasound_model(model: AnyModel) -> TabularModel | NoduleModel:
    return model if isinstance(model, NoduleModel) else as_kind(model, TabularModel)


def build_study(
    scans: Sequence[Scan],
    hints: Sequence[Correction],
    form: dict[str, Any],
    pretest_probability: float,
    confirm_kind: bool,
) -> Study:
    """Return the study of one nodule's `scans`. `form` has its descriptors, or some of them."""
    settings = {"descriptors": form, "pretest_probability": validate_pretest(pretest_probability)}
    study = replace_scans(Study(settings=settings, corrections=tuple(hints)), scans)
    return confirm_image_kinds(study) if confirm_kind else study


def open_scan(
    image: Image,
    mm_per_px: float | None = None,
    frame: int | None = None,
    pane: int | None = None,
    confirm_scale: bool = False,
    candidate: int | None = None,
) -> Scan:
    """Read a file or array as a `Scan`. Without `frame`, a loop gives its best frame."""
    if isinstance(image, str | os.PathLike):
        path, name = Path(image), os.fspath(image)
        scan = read_best_frame(path, name) if frame is None else read_scan(path, name, frame)
    else:
        source = (
            image if isinstance(image, Source) else Source.from_rgb(to_rgb_array(image), "array")
        )
        scan = Scan(source, ScanSettings())
    if candidate is not None and candidate < 1:
        raise InputError(f"There is no nodule {candidate}: nodules are counted from 1.")
    changes = {
        "mm_per_px": validate_spacing(mm_per_px),
        "pane": pane,
        "confirmed": confirm_scale,
        "candidate": candidate,
    }
    return Scan(scan.source, scan.settings.model_copy(update=changes))


def validate_pretest(probability: float) -> float:
    if not 0 < probability < 1:
        raise InputError(
            f"A pre-test probability of {probability:g} is not between 0 and 1. Write 10% as 0.1."
        )
    return probability


def validate_spacing(mm_per_px: float | None) -> float | None:
    if mm_per_px is not None and not FINEST_MM <= mm_per_px <= COARSEST_MM:
        raise InputError(
            f"{mm_per_px:g} mm per pixel is outside {FINEST_MM} to {COARSEST_MM:g}. A thyroid "
            "scan has about 0.1."
        )
    return mm_per_px


def build_hint_corrections(
    source: Source,
    mask: File | bytes | np.ndarray | None = None,
    box: Sequence[float] | None = None,
    settings: ScanSettings | None = None,
    mask_label: str | None = None,
) -> list[Correction]:
    """Convert `mask` or `box` to the `Region` correction that a user would have drawn.

    `settings` says which frame of a loop `source` is, for a mask that has several frames.
    """
    settings = settings or ScanSettings()
    if isinstance(mask, str | os.PathLike):
        mask = read_file(Path(mask))
    if isinstance(mask, bytes) and is_voc(mask):
        if not (objects := read_voc_objects(mask)):
            raise InputError("This Pascal VOC annotation has no box.")
        mask, box = None, objects[0].box
    if mask is not None:
        if isinstance(mask, np.ndarray):
            pixels = validate_mask(np.atleast_3d(mask).max(axis=2), source.rgb.shape)
        else:
            pixels = read_mask(
                mask,
                source.rgb.shape,
                frame=settings.frame,
                frame_count=settings.frames,
                label=mask_label,
            )
        role, shape = "nodule", trace_mask(pixels).simplify(1e-6)
    elif box is not None:
        role, shape = "box", shapely.box(*box)
        if shape.intersection(shapely.box(*source.box)).area < 64:
            raise InputError(
                f"The box is tiny, or outside the image's {source.box.right} × "
                f"{source.box.bottom} pixels."
            )
    else:
        return []
    return [
        Region.model_validate(
            {"source": source.digest, "role": role, "points": list(shape.exterior.coords)[:-1]}
        )
    ]
