"""One image of the face as rays through the lens, with what the fit knows about them.

The nodes are 4x4 template offsets. A pose predicts their rays, and bicubic interpolation carries
the differences to the edge points. Least squares on those gives the update of the warp's ten
parameters that the fit would have found, if the pose were true.
"""

import functools
from typing import NamedTuple

import numpy as np

from pixtrack_ros.errors import GeometryError
from pixtrack_ros.tracking.box import Box, get_box_center
from pixtrack_ros.tracking.fit.edges import EdgePoints
from pixtrack_ros.tracking.fit.solver import PARAMETER_COUNT, POSE_COUNT, compute_jacobian
from pixtrack_ros.tracking.image.template import compute_radius
from pixtrack_ros.tracking.image.warp import Warp
from pixtrack_ros.vision.lens import Lens

_NODES = np.array([-0.46, -0.19, 0.19, 0.46])  # Chebyshev's, in the box's sides.
_NODE_GRID = np.dstack(np.meshgrid(_NODES, _NODES)).reshape(-1, 2)
SIMILARITY_EQUATIONS = np.diag([1e8] * POSE_COUNT + [0.0] * 7)[:PARAMETER_COUNT]
"""They fix the center, scale and angle of the view's warp, and say nothing about tilt."""


class FaceView(NamedTuple):
    rays: np.ndarray
    """(16, 2): the nodes on the plane z = 1."""
    center: complex
    """About the ray of the box's center."""
    inverse_axes: np.ndarray
    """2x2: from a small shift on that plane to template pixels."""
    equations: np.ndarray = SIMILARITY_EQUATIONS
    """(10, 11): the information matrix of the warp's update, and then its estimate."""


class FaceNodes:
    """Its methods raise GeometryError where the lens model is invalid."""

    def __init__(self, lens: Lens, box: Box) -> None:
        self._lens, self._offsets = lens, _NODE_GRID * box[2:]
        self._cubes = self._offsets * np.square(self._offsets).sum(axis=1, keepdims=True)
        x, y = self._offsets.T
        self._monomials = np.column_stack([np.ones_like(x), x, y, x * x, x * y, y * y])
        self._affine_estimator = np.linalg.pinv(np.column_stack([np.ones(16), self._offsets]))
        self.taught_view = self.make_view(Warp(*get_box_center(box)).to_polynomial(), 0.0)

    def measure_distortion(self) -> float:
        """Return `Frame.distortion`: the coefficient of q·|q|² that best fits the taught rays."""
        design, view = np.array([self._offsets, self._cubes]).reshape(2, -1), self.taught_view
        offsets = (view.rays @ view.inverse_axes.T).ravel()
        linear, cubic = np.linalg.solve(design @ design.T, design @ offsets).tolist()
        return float(-cubic / linear)

    def make_view(self, polynomial: np.ndarray, barrel: float) -> FaceView:
        """`polynomial` is as from `Warp.to_polynomial`, and `barrel` as in `WarpEquations`."""
        pixels = self._monomials.dot(polynomial.T) + self._cubes.dot(barrel * polynomial[:, 1:3].T)
        rays = self._lens.unproject_pixels(pixels)
        center, (a, c), (b, d) = self._affine_estimator.dot(rays).tolist()
        if not (determinant := a * d - b * c) > 0:
            raise GeometryError("the calibration mirrors the target: calibrate the camera again")
        return FaceView(rays, complex(*center), np.array([(d, -b), (-c, a)]) / determinant)


@functools.lru_cache(maxsize=16)
def make_projection(box: Box, edges: EdgePoints | None) -> np.ndarray:
    """Return (10, 32): the update that best explains the nodes' shifts, in template pixels."""
    # The nodes count a little too, since the edges may not observe every parameter.
    points, normals = np.repeat(_NODE_GRID * box[2:], 2, axis=0), np.tile(np.eye(2), (16, 1))
    weights: np.ndarray = np.full(len(points), 1e-6)
    if edges:
        points, normals = np.vstack([points, edges.points]), np.vstack([normals, edges.normals])
        weights = np.append(weights, edges.slopes / edges.slopes.max())
    lagrange = np.linalg.inv(np.vander(_NODES))
    x, y = (np.vander(axis, len(_NODES)) @ lagrange for axis in (points / box[2:]).T)
    shifts = np.einsum("nr,nc,na->nrca", y, x, normals).reshape(len(points), -1)
    jacobian = compute_jacobian(points / compute_radius(box[2:]), normals)
    return np.linalg.solve(jacobian * weights @ jacobian.T, jacobian * weights @ shifts)
