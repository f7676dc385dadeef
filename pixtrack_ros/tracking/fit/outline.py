"""The outline fit: the warp that maps the template's edge points onto the frame's edges.

Six nuisance parameters follow the ten warp parameters. The first is a dilation: a common shift of
all edges along their normals, as on an oversized or overexposed piece. The other five regress an
edge's shift on the changes of its profile: of its four flanks, and of its slope.
"""

from typing import NamedTuple

import numpy as np

from pixtrack_ros.tracking.fit.edges import EdgePoints
from pixtrack_ros.tracking.fit.solver import (
    PARAMETER_COUNT,
    POSE_COUNT,
    NormalEquations,
    compute_jacobian,
)
from pixtrack_ros.tracking.image.template import Template, is_on_image
from pixtrack_ros.tracking.image.warp import Warp
from pixtrack_ros.tracking.kernels.alignment import AlignmentSolver
from pixtrack_ros.tracking.kernels.outline import OutlineSolver
from pixtrack_ros.tracking.kernels.sampling import BlurredImage

MIN_FOUND_FRACTION = 1 / 3
"""The fraction of the edge points that a fit must find."""

EUCLIDEAN, SIMILARITY, AFFINE = (0, 1, 3), (0, 1, 2, 3), (0, 1, 2, 3, 4, 5)
"""The indices of the parameters that a coarse alignment may change."""

_NUISANCE_PRIOR = np.diag([0] * PARAMETER_COUNT + [1] + [0.3] * 5)
_ALIGNMENT_RIDGE = np.diag([0.01] * 2 + [0.5] * 2 + [2.0] * 2 + [0] * 2)
_MIN_SENSITIVITY = 0.3  # An edge point observes a pose direction if its Jacobian exceeds this.


class OutlineFit(NamedTuple):
    equations: NormalEquations
    is_inlier: np.ndarray
    """Whether each edge point was found near the fitted position."""
    residual_sigma: float
    """The robust standard deviation of the residuals, in steps."""
    flank_asymmetry: float
    """The difference in flank change between opposite sides of the part: a sign of side light."""
    widening: float
    """The mean change of the flanks: a sign of blur."""
    gain: float
    """The typical ratio of an edge's slope in the frame to its slope in the template."""
    null_space: np.ndarray
    """(4, k): the pose directions that the inliers do not observe."""


class OutlineModel:
    """Distances are in steps. `step` is a profile's sample spacing, in template pixels."""

    def __init__(
        self,
        template: Template,
        step: float,
        blur: float,
        max_point_count: int,
        min_observing_fraction: float,
    ) -> None:
        """Raise FlatBoxError if the template has too few edges at this `blur`.

        A pose direction is observable if `min_observing_fraction` of the strong points observe it.
        """
        self.step, self.blur = step, blur
        self.edges = edges = EdgePoints(template, step, blur, max_point_count)
        self.points = edges.points
        jacobian = compute_jacobian(edges.points / template.radius, edges.normals)
        pose_jacobian = jacobian[:POSE_COUNT] * edges.is_strong
        min_observing_count = min_observing_fraction * np.count_nonzero(edges.is_strong)
        eigenvectors = np.linalg.eigh(pose_jacobian @ pose_jacobian.T)[1]
        is_observing = abs(eigenvectors.T @ pose_jacobian) > _MIN_SENSITIVITY
        # An eigenvector is observable by any points whose entries in its row sum to 1 or more.
        observability = (is_observing / min_observing_count).astype(np.float32, "C")
        self._null_spaces = [eigenvectors[:, bits & (1, 2, 4, 8) > 0] for bits in np.arange(16)]
        self.null_space = null_space = eigenvectors[:, observability.sum(axis=1) < 1]
        """(4, k): the pose directions that the template's edges do not observe."""
        ridge = np.diag([1e-3] * POSE_COUNT + [0.3] * (PARAMETER_COUNT - POSE_COUNT) + [0] * 6)
        ridge += _NUISANCE_PRIOR
        ridge[:POSE_COUNT, :POSE_COUNT] += null_space @ null_space.T * (10 * len(edges.points))
        self._solver = OutlineSolver(edges, jacobian, observability, ridge, template.pose)
        self._min_found_count = max(MIN_FOUND_FRACTION * len(edges.points), PARAMETER_COUNT)
        self._alignment_solver = AlignmentSolver(edges, jacobian, template.radius)
        self._alignment_ridges: dict[tuple[int, ...], np.ndarray] = {
            indices: ridge[:8, :8]
            + _ALIGNMENT_RIDGE
            + np.diag([0 if index in indices else 1e12 for index in range(8)])
            for indices in (EUCLIDEAN, SIMILARITY, AFFINE)
        }

    def fit_warp(
        self, image: BlurredImage, warp: Warp, clip_size: tuple[int, int] | None
    ) -> OutlineFit | None:
        """Linearize at `warp`, with robust weights. Return None if too few edges are found.

        `clip_size` is the frame's size if the frame's border clips the target.
        """
        is_outside = None
        if clip_size:
            x, y = warp.project_points(self.points).T
            is_outside = ~is_on_image(x, y, clip_size, (self.blur + self.step) * warp.scale)
        if not (fit := self._solver.fit_edges(image, warp, is_outside, self._min_found_count)):
            return None
        system, is_inlier, residual_sigma, asymmetry, widening, gain, unobserved_bits = fit
        equations, null_space = NormalEquations(system), self._null_spaces[unobserved_bits]
        return OutlineFit(
            equations, is_inlier, residual_sigma, asymmetry, widening, gain, null_space
        )

    def align_warp(
        self, image: BlurredImage, warp: Warp, free_indices: tuple[int, ...]
    ) -> tuple[Warp, float]:
        """Coarsely fit the parameters at `free_indices`. Also return the inlier fraction."""
        ridge = self._alignment_ridges[free_indices]
        rows, inlier_fraction = self._alignment_solver.align_warp(image, warp, ridge)
        return Warp.from_rows(rows, warp.bend), inlier_fraction
