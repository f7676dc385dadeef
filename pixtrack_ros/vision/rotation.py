"""Poses with quaternions, and rotation vectors. Plain floats are faster than arrays this small."""

import math

import numpy as np

Vector = tuple[float, float, float]
Pose = tuple[Vector, tuple[float, float, float, float]]
"""A position, and a unit quaternion (w, x, y, z)."""


def subtract_poses(pose: Pose, other: Pose) -> tuple[float, ...]:
    """Return the translation and the rotation vector from `other` to `pose`, in their frame."""
    ((px, py, pz), (a, b, c, d)), ((qx, qy, qz), (w, x, y, z)) = pose, other
    rotation = to_rotation_vector(
        a * w + b * x + c * y + d * z,
        b * w - a * x - c * z + d * y,
        c * w - a * y - d * x + b * z,
        d * w - a * z - b * y + c * x,
    )
    return px - qx, py - qy, pz - qz, *rotation


def to_rotation_vector(w: float, x: float, y: float, z: float) -> Vector:
    sine = math.hypot(x, y, z) + 1e-300
    factor = math.copysign(2 * math.atan2(sine, abs(w)) / sine, w)
    return factor * x, factor * y, factor * z


def compute_vector_sigmas(rotation: Vector, covariance: np.ndarray) -> Vector:
    """Return the sigmas of a rotation vector, from the `covariance` of a further small rotation."""
    (x, y, z), angle = rotation, math.hypot(*rotation) + 1e-4
    cross = np.array([(0, -z, y), (z, 0, -x), (-y, x, 0)])
    factor = (1 - angle / 2 / math.tan(angle / 2)) / angle**2
    jacobian = np.eye(3) - cross / 2 + factor * cross.dot(cross)  # SO(3)'s inverse left one.
    x, y, z = np.sqrt((jacobian.dot(covariance) * jacobian).sum(axis=1)).tolist()
    return x, y, z
