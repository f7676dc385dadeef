"""Measure a located piece against its nominal, in the drawing's frame. Points are complex."""

import functools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pixtrack_ros.errors import TargetError
from pixtrack_ros.inspection import fitting
from pixtrack_ros.inspection.fitting import OutlineFit
from pixtrack_ros.inspection.holes import HoleFits, NominalHoles
from pixtrack_ros.inspection.nominal import Comparison, NominalContour
from pixtrack_ros.inspection.plane import PlaneMap, measure_pixel_size
from pixtrack_ros.inspection.polygons import Groups, compute_size
from pixtrack_ros.inspection.result import Feature, Inspection, Trace, Verdict
from pixtrack_ros.inspection.settings import InspectionSettings
from pixtrack_ros.inspection.silhouette import trace_silhouette
from pixtrack_ros.inspection.uncertainty import ErrorModel
from pixtrack_ros.tracking.drawing import Drawing
from pixtrack_ros.tracking.image.frame import Frame

_ANCHOR_COUNT, _PLACEMENT_POINT_COUNT = 100, 50
_MAX_SHAPE_ERROR = 0.015  # Of the diagonal. Beyond it, the datum means nothing.
_NOISE_PEAK_SIGMAS = 3.0
_MIN_CLIPPED_FRACTION = 0.1  # Of a contour's points, for the clipping to be named.


class _Piece(NamedTuple):
    """A silhouette in the drawing's frame."""

    outline: OutlineFit
    hole_points: np.ndarray
    hole_groups: Groups
    is_outline_clipped: np.ndarray
    is_hole_clipped: np.ndarray
    errors: ErrorModel


class Gauge:
    def __init__(self, drawing: Drawing, plane_map: PlaneMap) -> None:
        """Raises GeometryError."""
        self._drawing, self._plane_map = drawing, plane_map
        self._size = abs(compute_size(drawing.contours[0]))
        center = complex(drawing.project_points(drawing.contours[0]).mean())
        self._pixel_size = measure_pixel_size(plane_map, center)
        outline, *holes = (
            NominalContour(vertices, self._pixel_size) for vertices in drawing.contours
        )
        self._outline, self._holes = outline, NominalHoles(holes)
        self.anchors = outline.points[:: math.ceil(len(outline.points) / _ANCHOR_COUNT)]
        """Points of the outline, whose pixels locate a piece."""

    def list_features(self, settings: InspectionSettings) -> list[Feature]:
        """Return the features of a piece that is not found. Raises SettingError."""
        nominals: dict[str, float] = {}
        for number, hole in enumerate(self._holes.contours, start=1):
            size = {"diameter": 2 * hole.radius} if hole.circle else {"deviation": 0.0}
            values = {"x": hole.center.real, "y": hole.center.imag, **size}
            nominals |= {f"hole{number}.{name}": value for name, value in values.items()}
        nominals["outline.deviation"] = 0.0
        tolerances = settings.resolve_tolerances(list(nominals), self._size)
        lengths = [Feature(name, nominal, tolerances[name]) for name, nominal in nominals.items()]
        return [*lengths, Feature("extra_holes", 0.0), Feature("found", 1.0, 0.0, 0.0, 0.0)]

    def inspect_piece(
        self, frame: Frame, anchor_pixels: np.ndarray, features: list[Feature]
    ) -> Inspection:
        """`features` are from `list_features`. Raises TargetError or GeometryError."""
        piece, pixels = self._align_piece(frame, anchor_pixels)
        outline, blur = piece.outline, piece.errors.blur
        fits = self._holes.fit_holes(piece.hole_points, piece.hole_groups, blur)
        if fits and not outline.has_angle:
            piece = self._rotate_to_holes(piece, fits)
            fits = self._holes.fit_holes(piece.hole_points, piece.hole_groups, blur)

        *hole_features, outline_feature, extra_feature, found_feature = features
        found_holes = dict(self._judge_holes(piece, fits, hole_features)) if fits else {}
        results, traces = [], [Trace("outline", *outline.comparison.split_points(outline.points))]
        for index, hole in enumerate(self._holes.contours):
            if index in found_holes:
                judged, trace = found_holes[index]
            else:
                nominals = hole_features[3 * index : 3 * index + 3]
                judged = [feature._replace(verdict=Verdict.MISSING) for feature in nominals]
                trace = Trace(f"hole{index + 1}", hole.points, 0 * hole.points)
            results += judged
            traces.append(trace)
        extras = [
            Trace("extra_holes", piece.hole_points[span], 0 * piece.hole_points[span])
            for span in piece.hole_groups.slices
            if not (fits and fits.is_matched[span.start])
        ]
        extra_verdict = Verdict.EXTRA if extras else Verdict.PASSED
        outline_data = self._outline, outline.points, outline.comparison, piece.is_outline_clipped
        results += [
            _judge_deviation(outline_feature, piece.errors, *outline_data),
            extra_feature._replace(measured=len(extras), sigma=0.0, verdict=extra_verdict),
            found_feature._replace(measured=1.0, verdict=Verdict.PASSED),
        ]
        points = np.concatenate([piece.outline.points, piece.hole_points])
        stride = math.ceil(len(points) / _PLACEMENT_POINT_COUNT)
        locate_drawing = functools.partial(
            self._drawing.fit_placement, points[::stride], pixels[::stride]
        )
        return Inspection(results, "", (*traces, *extras), locate_drawing)

    def _align_piece(self, frame: Frame, anchor_pixels: np.ndarray) -> tuple[_Piece, np.ndarray]:
        """The anchors give a rough pose, and the outline the datum. Also return the pixels."""
        pixels, groups, is_clipped, blur_px, step = trace_silhouette(frame, anchor_pixels)
        points = fitting.align_points(
            self._plane_map(pixels), self._plane_map(anchor_pixels), self.anchors
        )
        count, blur = groups.counts[0], blur_px * self._pixel_size
        outline = fitting.fit_outline(self._outline, points[:count], blur)
        if fitting.measure_shape_error(self._outline, outline) > _MAX_SHAPE_ERROR * self._size:
            raise TargetError(
                "the best match has another outline: it is another part, or face down"
            )
        hole_points = fitting.remove_motion(points[count:], self._outline.center, outline.motion)
        errors = ErrorModel.from_outline(outline, blur, step)
        holes = hole_points, Groups(groups.counts[1:])
        return _Piece(outline, *holes, is_clipped[:count], is_clipped[count:], errors), pixels

    def _rotate_to_holes(self, piece: _Piece, fits: HoleFits) -> _Piece:
        """A round outline leaves the angle free, so the holes are the secondary datum."""
        center, outline = self._outline.center, piece.outline
        arms = self._holes.centers[fits.hole_indices] - center
        weights = fits.groups.counts / 2 * (abs(arms) > self._holes.radii[fits.hole_indices])
        moment = np.vdot(weights * arms, arms + fits.motions[:, :2] @ (1, 1j))
        motion, cofactors = np.array([0, 0, np.angle(moment)]), outline.cofactors.copy()
        cofactors[2, 2] = 1 / (weights @ abs(arms) ** 2 or math.inf)
        return piece._replace(
            outline=outline._replace(
                points=fitting.remove_motion(outline.points, center, motion), cofactors=cofactors
            ),
            hole_points=fitting.remove_motion(piece.hole_points, center, motion),
        )

    def _judge_holes(
        self, piece: _Piece, fits: HoleFits, features: list[Feature]
    ) -> Iterator[tuple[int, tuple[list[Feature], Trace]]]:
        """Yield each found hole's index, with its three features and its trace."""
        groups, errors, indices = fits.groups, piece.errors, fits.hole_indices
        is_clipped = piece.is_hole_clipped[fits.is_matched]
        residuals = fits.comparison.distances - fits.motions[groups.indices, 2]
        arms = self._holes.centers[indices] - self._outline.center
        sigmas = errors.compute_hole_sigmas(
            fits,
            residuals,
            is_clipped,
            self._holes.radii[indices],
            arms,
            piece.outline,
            piece.is_outline_clipped,
        )
        nominal_points, deviations = fits.comparison.split_points(fits.points)
        deviations += piece.hole_points[fits.is_matched] - fits.points
        clipping_flags = groups.compute_means(1.0 * is_clipped) > _MIN_CLIPPED_FRACTION
        max_residuals = np.maximum.reduceat(abs(residuals), groups.starts)
        columns = indices, fits.motions, sigmas, clipping_flags, max_residuals
        rows = zip(groups.slices, *(column.tolist() for column in columns), strict=True)
        for span, index, motion, motion_sigmas, has_clipping, max_residual in rows:
            (dx, dy, growth), (sigma_x, sigma_y, sigma_growth) = motion, motion_sigmas
            hole, (x, y, size) = self._holes.contours[index], features[3 * index : 3 * index + 3]
            if hole.circle:
                size = size.judge_value(size.nominal + 2 * growth, 2 * sigma_growth, has_clipping)
                # A square, or a hole with a burr, may have the right mean diameter.
                max_error = size.tolerance + _NOISE_PEAK_SIGMAS * errors.noise_sigma
                if size.passed and max_residual > max_error:
                    size = size._replace(verdict=Verdict.MISSHAPEN)
            else:
                comparison = Comparison(*(values[span] for values in fits.comparison))
                size = _judge_deviation(
                    size, errors, hole, fits.points[span], comparison, is_clipped[span]
                )
            x = x.judge_value(x.nominal + dx, sigma_x, has_clipping)
            y = y.judge_value(y.nominal + dy, sigma_y, has_clipping)
            trace = Trace(f"hole{index + 1}", nominal_points[span], deviations[span])
            yield index, ([x, y, size], trace)


def _judge_deviation(
    feature: Feature,
    errors: ErrorModel,
    nominal: NominalContour,
    points: np.ndarray,
    comparison: Comparison,
    is_clipped: np.ndarray,
) -> Feature:
    """Judge the largest distance between two contours, in either direction."""
    distances = abs(comparison.distances) - comparison.allowances
    missing_depth = nominal.measure_missing_depth(points, comparison, errors.blur)
    has_clipping = np.count_nonzero(is_clipped) > _MIN_CLIPPED_FRACTION * len(points)
    sigma = errors.compute_point_sigma(has_clipping or is_clipped[distances.argmax()])
    return feature.judge_value(max(float(distances.max()), missing_depth), sigma, has_clipping)
