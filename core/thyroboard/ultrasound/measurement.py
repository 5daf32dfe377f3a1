"""Measure the size, echogenicity and texture of an outlined nodule, and export its outline."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import cv2
import numpy as np
import shapely
from shapely import affinity

from thyroboard.io.dicom import Calibration
from thyroboard.io.images import encode_png
from thyroboard.io.masks import MIN_PIXELS
from thyroboard.nuclei.rasterization import rasterize_outlines
from thyroboard.plotting.overlay import COUNTED, draw_outlines
from thyroboard.schema.assessment import Correction
from thyroboard.schema.source import Box, Source
from thyroboard.schema.study import Evidence
from thyroboard.ultrasound.layout import Layout, get_layout, get_usable_layout
from thyroboard.ultrasound.localization import locate_nodule
from thyroboard.ultrasound.overlays import find_overlays
from thyroboard.ultrasound.radiomics import compute_radiomics, measure_diameters, resample_texture
from thyroboard.ultrasound.scans import MAX_STILLS, Scan, ScanSettings

DOPPLER = "Colour Doppler covers the nodule's texture. Use a plain B-mode picture of it."
NO_NODULE = "No nodule was found. Click on it, or draw a box or an outline around it."
OBSCURED = (
    "Too little of the nodule is left to measure. Draw a larger outline, or use a picture "
    "without calipers."
)
NO_SPACING = "There is no pixel spacing, so nothing is given in mm."
RESIZED = (
    "The file's calibration runs past the image's edge, so the image may have been resized. "
    "Confirm it, or give the scale."
)
CONFLICTING_REGIONS = (
    "The file's ultrasound regions overlap at the nodule and disagree on the scale. The smallest "
    "has {:.3g} mm per pixel. Confirm it, or give the scale."
)
UNCALIBRATED_SPACING = (
    "The file's PixelSpacing is {:.3g} mm per pixel, but no ultrasound region calibrates it. "
    "Confirm it, or give the scale."
)
_DOPPLER_FRACTION = 0.005
_MM_NAMES = ("longest_diameter_mm", "cross_diameter_mm", "width_mm", "depth_mm", "area_mm2")
SIZE_NAMES = (*_MM_NAMES, "taller_than_wide_ratio", "echogenicity_ratio")


@dataclass(frozen=True, eq=False)
class MeasuredNodule:
    layout: Layout
    pane: Box
    rejection: str | None = None
    outline: shapely.Polygon | None = None  # in the whole frame's pixels
    usable: np.ndarray | None = None  # its pixels, less calipers and lettering
    calibration: Calibration | None = None  # the file's, whether or not it is trusted
    mm_per_px: tuple[float, float] | None = None
    measurements: dict[str, float | None] = field(default_factory=dict)
    features: dict[str, float] = field(default_factory=dict)  # resampled, if it has a spacing
    native_features: dict[str, float] = field(default_factory=dict)  # in the scan's own pixels
    is_other_kind: bool = (
        False  # the rejection is about the image's kind, which the user can overrule
    )
    pixel_aspect: float = 1.0  # a pixel's height over its width
    spacing_remark: str = NO_SPACING  # why `mm_per_px` is None, if it is
    candidates: tuple[Box, ...] = ()  # the nodules found in the pane, if the user gave no hint

    @property
    def window(self) -> Box:
        """The pane, widened to hold an outline that reaches into a dark part of the scan."""
        frame = shapely.box(0, 0, *self.layout.scan.shape[::-1])
        return Box(
            *map(
                int,
                shapely.union_all([shapely.box(*self.pane), self.outline])
                .intersection(frame)
                .bounds,
            )
        )


def measure_nodule(scan: Scan, corrections: Sequence[Correction] = ()) -> MeasuredNodule:
    """Locate the nodule in `scan` and measure it."""
    return analyze_nodule(scan, locate_nodule(scan, tuple(corrections)))


@functools.lru_cache(MAX_STILLS)
def analyze_nodule(scan: Scan, evidence: Evidence) -> MeasuredNodule:
    """Measure the size, echogenicity and texture of the nodule that `locate_nodule` outlined."""
    source, settings = scan.source, scan.settings
    if evidence.rejection:
        layout = get_layout(source)
        return MeasuredNodule(layout, source.box, evidence.rejection, is_other_kind=True)
    layout, grey = get_usable_layout(source), cv2.cvtColor(source.rgb, cv2.COLOR_RGB2GRAY)
    pane, outline = Box(*evidence.facts["pane"]), next(iter(evidence.objects["outline"]), None)
    calibration, doubt = _select_calibration(settings, outline or shapely.box(*pane), source.box)
    aspect, spacing = settings.pixel_aspect or 1.0, None
    if calibration:
        aspect = calibration.mm_per_px[1] / calibration.mm_per_px[0]
    if settings.mm_per_px:
        spacing = settings.mm_per_px, settings.mm_per_px * aspect
    elif calibration and (settings.confirmed or not doubt):
        spacing = calibration.mm_per_px
    nodule = MeasuredNodule(layout, pane, NO_NODULE, outline, None, calibration, spacing)
    nodule = replace(
        nodule,
        pixel_aspect=aspect,
        spacing_remark=doubt or NO_SPACING,
        candidates=tuple(Box(*box) for box in evidence.facts.get("candidates", ())),
    )
    if outline is None:
        return nodule

    mask = rasterize_outline(outline, grey.shape)
    marks, flow = np.zeros((2, *grey.shape), bool)
    left, top, right, bottom = nodule.window
    marks[top:bottom, left:right], flow[top:bottom, left:right] = find_overlays(
        source.rgb[top:bottom, left:right]
    )
    true_shape = affinity.scale(outline, *(spacing or (1, aspect)), origin=(0, 0))
    nodule = replace(nodule, measurements=_measure_sizes(true_shape, in_mm=bool(spacing)))
    if (usable := mask & ~marks).sum() < MIN_PIXELS:
        return replace(nodule, rejection=OBSCURED)
    if flow[mask].mean() > _DOPPLER_FRACTION:
        return replace(nodule, rejection=DOPPLER)
    ratio = _measure_echogenicity_ratio(grey, mask, usable, layout.scan & ~marks)
    features = native_features = compute_radiomics(grey, usable, true_shape)
    if spacing:
        features = compute_radiomics(*resample_texture(grey, usable, spacing), true_shape)
    return replace(
        nodule,
        rejection=None,
        usable=usable,
        measurements=nodule.measurements | {"echogenicity_ratio": ratio},
        features=features,
        native_features=native_features,
    )


def _select_calibration(
    settings: ScanSettings, shape: shapely.Polygon, image_box: Box
) -> tuple[Calibration | None, str | None]:
    """Return the file's calibration at `shape`, and why it needs confirmation, if it does."""
    boxes = {c: shapely.box(*c.box) for c in settings.calibrations}
    if containing := [c for c, box in boxes.items() if box.contains(shape.centroid)]:
        smallest = min(containing, key=lambda c: boxes[c].area)
        overlapping = [c for c, box in boxes.items() if (box & shape).area > 0.1 * shape.area]
        spacings = [c.mm_per_px for c in containing + overlapping]
        if not np.allclose(spacings, smallest.mm_per_px, rtol=0.01):
            return smallest, CONFLICTING_REGIONS.format(smallest.mm_per_px[0])
        return smallest, None if all(c.fits for c in containing) else RESIZED
    if resized := next((c for c in boxes if not c.fits), None):
        return resized, RESIZED
    if spacing := settings.pixel_spacing_mm:
        return Calibration(image_box, spacing, True), UNCALIBRATED_SPACING.format(spacing[0])
    return None, NO_SPACING


def rasterize_outline(outline: shapely.Polygon, shape: tuple[int, ...]) -> np.ndarray:
    shapely.prepare(outline)
    return rasterize_outlines(np.array([outline]), np.ones(1, int), shape) > 0


def _measure_sizes(outline: shapely.Polygon, in_mm: bool) -> dict[str, float | None]:
    left, top, right, bottom = outline.bounds
    sizes = (*measure_diameters(outline), right - left, bottom - top, outline.area)
    by_name = {name: size if in_mm else None for name, size in zip(_MM_NAMES, sizes, strict=True)}
    return by_name | {"taller_than_wide_ratio": (bottom - top) / (right - left)}


def _measure_echogenicity_ratio(
    grey: np.ndarray, mask: np.ndarray, usable: np.ndarray, tissue: np.ndarray
) -> float | None:
    """Compare with a band beside and above the nodule: behind it lie shadow and enhancement."""
    reach_px = max(0.25 * np.sqrt(mask.sum()), 8)
    away_px = cv2.distanceTransform((~mask).view(np.uint8), cv2.DIST_L2, 3)
    band = tissue & (away_px > 0.25 * reach_px) & (away_px < reach_px)
    band[int(np.quantile(np.nonzero(mask)[0], 0.75)) :] = False
    around = np.median(grey[band]) if band.sum() >= MIN_PIXELS else 0
    return float(np.median(grey[usable]) / around) if around else None


def mask_screen_frame(source: Source, nodule: MeasuredNodule) -> np.ndarray:
    """Return the image, black outside the scan, since the frame may carry the patient's name."""
    shown = (
        nodule.layout.scan | rasterize_outline(nodule.outline, source.rgb.shape)
        if nodule.outline
        else nodule.layout.scan
    )
    return source.rgb * shown[..., None]


def encode_mask_png(source: Source, nodule: MeasuredNodule) -> bytes:
    return encode_png(255 * rasterize_outline(nodule.outline, source.rgb.shape).astype(np.uint8))


def encode_overlay_png(source: Source, nodule: MeasuredNodule) -> bytes:
    scan = Source.from_rgb(mask_screen_frame(source, nodule), "", generated=source.generated)
    return encode_png(draw_outlines(scan, np.array([nodule.outline]), [COUNTED], thickness_px=2))


EXPORTS = {"mask.png": encode_mask_png, "overlay.png": encode_overlay_png}
