"""Find a drawing in an image, at either polarity and on either face."""

import contextlib
import functools
import itertools
import math
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from pixtrack_ros.errors import GeometryError, TargetError
from pixtrack_ros.inspection.dxf import read_sheet
from pixtrack_ros.inspection.gauge import Gauge
from pixtrack_ros.inspection.inspector import SCALE_RANGE
from pixtrack_ros.inspection.lean import fit_plane_normal
from pixtrack_ros.inspection.loops import find_candidates
from pixtrack_ros.inspection.plane import Optics, measure_pixel_size
from pixtrack_ros.inspection.polygons import compute_size, resample_polygon, to_complex, to_rows
from pixtrack_ros.inspection.result import Inspection, Verdict, format_failures
from pixtrack_ros.inspection.settings import InspectionSettings
from pixtrack_ros.tracking.box import Box, get_box_center
from pixtrack_ros.tracking.drawing import Drawing, compute_area
from pixtrack_ros.tracking.image.frame import Frame
from pixtrack_ros.tracking.tracker import Tracker

_MIN_SIZE, _MAX_TEMPLATE_SIZE = 24, 400  # Pixels, of the part's diagonal.
_MAX_CANDIDATE_COUNT = 6
_TOLERANCE_FRACTION, _MIN_TOLERANCE = 0.015, 2.0  # Of the part's diagonal, and in pixels.
_WIDE_SCALE_RANGE = (0.3, 3.0)
_MIRROR_COST_FACTOR = 1.5  # A symmetric part counts as not mirrored.
_SUPERSAMPLING, _FRACTION_BITS = 4, 4


class DrawingMatch(NamedTuple):
    drawing: Drawing
    """With its placement in the image."""
    inspection: Inspection
    is_dark: bool

    @property
    def size_ratio(self) -> float:
        """The piece's size over the drawing's."""
        _, points, deviations = self.inspection.traces[0]
        return math.sqrt(compute_area(points + deviations) / compute_area(points))

    @property
    def differences(self) -> list[str]:
        allowed = Verdict.PASSED, Verdict.UNCERTAIN
        features = self.inspection.features
        return format_failures(feature for feature in features if feature.verdict not in allowed)

    @property
    def cost(self) -> tuple[int, float]:
        deviations = np.concatenate([trace.deviations for trace in self.inspection.traces])
        factor = _MIRROR_COST_FACTOR if self.drawing.is_mirrored else 1.0
        return len(self.differences), factor * float(abs(deviations).mean())

    def format_notes(self) -> list[str]:
        drawing, (*_, outline, _, _) = self.drawing, self.inspection.features
        size, lean = 1000 * compute_size(drawing.contours[0]), abs(drawing.plane_normal)
        return [
            f"the part is {size.real:.5g} x {size.imag:.5g} mm, with "
            f"{len(drawing.contours) - 1} holes",
            f"the piece is {'dark on bright' if self.is_dark else 'bright on dark'}, and "
            f"{'mirrored' if drawing.is_mirrored else 'not mirrored'}",
            f"it has {self.size_ratio:.4f} times the drawing's size, and its outline is within "
            f"{1000 * outline.measured:.3f} mm",
            *[f"the camera leans by {math.degrees(2 * math.atan(lean)):.1f} deg"] * bool(lean),
        ]


class DrawingMatcher:
    def __init__(self, frame: Frame, optics: Optics, search_region: Box | None = None) -> None:
        """Raises GeometryError."""
        self._frame, self._search_region, self._optics = frame, search_region, optics
        self._make_map = functools.partial(optics.make_map, frame.size)
        plane_map = self._make_map((0, 0, frame.size[0], frame.size[1]), 0j)
        self._pixel_size = measure_pixel_size(plane_map, complex(*frame.size) / 2)

    def match_file(self, path: Path, unit: str | None = None) -> tuple[DrawingMatch, str]:
        """Return the match, and a note on the units. Raises OSError or PixtrackError."""
        sheet = read_sheet(path, unit)
        drawings, gap = find_candidates(sheet)
        causes = []
        if gap:
            start, end = (_format_point(point / sheet.meters_per_unit) for point in gap)
            causes.append(f"a contour is open between {start} and {end}: close it")
        if not drawings:
            cause = causes[0] if causes else "draw it with solid lines, in model space"
            raise TargetError(f"{path} has no closed outline; {cause}")
        mismatches = []
        for drawing in list(filter(self._fits_image, drawings))[:_MAX_CANDIDATE_COUNT]:
            if match := self._find_match(drawing, SCALE_RANGE):
                if not match.differences:
                    return match, sheet.unit_note
                mismatches.append(match)
        causes.append(self._explain_mismatch(drawings, mismatches, sheet.unit_note))
        raise TargetError(f"{path} does not match the image: {'; '.join(causes)}")

    def _fits_image(self, drawing: Drawing) -> bool:
        size_px = _compute_diagonal(drawing) / self._pixel_size
        return _MIN_SIZE < size_px < SCALE_RANGE[1] * math.hypot(*self._frame.size)

    def _find_match(self, drawing: Drawing, scales: tuple[float, float]) -> DrawingMatch | None:
        """The tracker locates a rendered template, and the gauge judges each variant."""
        size, outline, matches = _compute_diagonal(drawing), drawing.contours[0], []
        zoom = max(size / self._pixel_size / _MAX_TEMPLATE_SIZE, 1.0)
        points = np.concatenate([resample_polygon(outline, size / 50)[0], *drawing.contours[1:]])
        for is_mirrored, is_dark in itertools.product((False, True), repeat=2):
            template, box, placed = _render_template(drawing, zoom * self._pixel_size, is_mirrored)
            tracker = Tracker(search_region=self._search_region)
            tracker.init(255 - template if is_dark else template, box)
            offsets = to_rows(placed.project_points(points)) - get_box_center(box)
            for estimate in tracker.locate(self._frame, (zoom * scales[0], zoom * scales[1]))[:1]:
                pixels = to_complex(estimate.project_offsets(offsets))
                with contextlib.suppress(TargetError, GeometryError):
                    matches.append(
                        self._gauge_piece(drawing.fit_placement(points, pixels), is_dark)
                    )
        return min(matches, key=lambda match: match.cost, default=None)

    def _gauge_piece(self, drawing: Drawing, is_dark: bool) -> DrawingMatch:
        size, box = _compute_diagonal(drawing), drawing.compute_box()
        if self._optics.is_perspective:
            normal = fit_plane_normal(self._frame, drawing, functools.partial(self._make_map, box))
            drawing = drawing._replace(plane_normal=normal)
        gauge = Gauge(drawing, self._make_map(box, drawing.plane_normal))
        tolerance = max(_TOLERANCE_FRACTION * size, _MIN_TOLERANCE * self._pixel_size)
        features = gauge.list_features(InspectionSettings(tolerance))
        anchor_pixels = drawing.project_points(gauge.anchors)
        inspection = gauge.inspect_piece(self._frame, anchor_pixels, features)
        assert inspection.locate_drawing is not None
        return DrawingMatch(inspection.locate_drawing(), inspection, is_dark)

    def _explain_mismatch(
        self, drawings: list[Drawing], mismatches: list[DrawingMatch], unit_note: str
    ) -> str:
        advice = f"it is another part, or the scale or the drawing's unit is wrong ({unit_note})"
        # A frame has the part's holes, and no more.
        drawing = max(reversed(drawings), key=lambda drawing: len(drawing.contours))
        match = min(mismatches, key=lambda match: match.cost, default=None)
        if match is None and self._fits_image(drawing):
            match = self._find_match(drawing, _WIDE_SCALE_RANGE)
        if match is None:
            size = compute_size(drawing.contours[0]) / self._pixel_size
            size_text = f"{size.real:.0f} x {size.imag:.0f} px"
            return f"no piece that is wholly in view has its outline of {size_text}: {advice}"
        if abs(match.size_ratio - 1) > _TOLERANCE_FRACTION or not match.differences:
            return f"the best match has {match.size_ratio:.3f} times its size: {advice}"
        return f"the best match differs, so teach a good piece: {'; '.join(match.differences[:4])}"


def draw_mask(drawing: Drawing, image_size: tuple[int, int], factor: int = 1) -> np.ndarray:
    """Return 255 on the part at its placement, with `factor` cells along each pixel."""
    mask = np.zeros((factor * image_size[1], factor * image_size[0]), np.uint8)
    for index, vertices in enumerate(drawing.contours):
        cells = (to_rows(drawing.project_points(vertices)) + 0.5) * factor - 0.5
        polygon = np.rint(cells * 2**_FRACTION_BITS).astype(np.int32)
        cv2.fillPoly(mask, [polygon], (0 if index else 255,), shift=_FRACTION_BITS)
    return mask


def _render_template(
    drawing: Drawing, pixel_size: float, is_mirrored: bool
) -> tuple[np.ndarray, Box, Drawing]:
    """Return a bright part, its box, and the drawing with its placement there."""
    terms = (is_mirrored / pixel_size, (not is_mirrored) / pixel_size, 0j, 0j, 0j)
    left, top, width, height = map(int, drawing._replace(placement=(0j, *terms)).compute_box())
    margin = max(width, height) // 4 + 8
    placed = drawing._replace(placement=(complex(margin - left, margin - top), *terms))
    size = width + 2 * margin, height + 2 * margin
    pixels = cv2.resize(draw_mask(placed, size, _SUPERSAMPLING), size, interpolation=cv2.INTER_AREA)
    template = cv2.GaussianBlur(pixels // 2 + 64, (0, 0), 0.6)
    return template, (margin - 3, margin - 3, width + 6, height + 6), placed


def _compute_diagonal(drawing: Drawing) -> float:
    return abs(compute_size(drawing.contours[0]))


def _format_point(point: complex) -> str:
    return f"({point.real:.6g}, {point.imag:.6g})"
