"""Every instance in one image as a robot needs it, in raw pixels, and its encoding."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from pixtrack_ros.errors import RequestError
from pixtrack_ros.station.product_store import compute_target_id
from pixtrack_ros.tracking.estimate import Estimate
from pixtrack_ros.tracking.tracker import Tracker

_ARRAY_SHAPES = {"center": (2,), "symmetry_center": (2,), "warp": (2, 2), "covariance": (4, 4)}


class Instance(NamedTuple):
    center: np.ndarray
    """The pixel of the taught box's center."""
    symmetry_center: np.ndarray
    """The pixel that is the same at every equivalent angle. Without symmetry, it is `center`."""
    warp: np.ndarray
    """2x2, from template offsets to image offsets, at `symmetry_center`."""
    covariance: np.ndarray
    """4x4, over x, y, scale and angle. It omits the term of anisotropy, which `warp` shows."""
    measured_axes: tuple[str, ...]


class Snapshot(NamedTuple):
    instances: tuple[Instance, ...]
    """Best first."""
    product_id: str
    """A checksum of the taught pixels and box, independent of the target file's path."""
    symmetry_order: int
    """As in `RotationGroup`."""
    image_size: tuple[int, int]
    is_triggered: bool = False
    is_repeated: bool = False
    age: float = 0.0
    """Steady seconds since the tracker received the image."""
    stamp: float = 0.0
    frame_id: str = ""

    @property
    def camera(self) -> str:
        """The properties that a calibration depends on."""
        return "{} {}x{}".format(self.frame_id, *self.image_size)

    def to_values(self) -> list[dict[str, str]]:
        """Return the image's entry, then one for each instance. The header is not included."""
        image_values = {
            "product_id": self.product_id,
            "symmetry_order": str(self.symmetry_order),
            "image_size": "{}x{}".format(*self.image_size),
            "triggered": str(self.is_triggered).lower(),
            "repeated": str(self.is_repeated).lower(),
            "age": repr(self.age),
        }
        return [image_values] + [
            {key: _format_array(getattr(instance, key)) for key in _ARRAY_SHAPES}
            | {"measured": ",".join(instance.measured_axes)}
            for instance in self.instances
        ]

    @staticmethod
    def from_values(entries: Sequence[Mapping[str, str]]) -> "Snapshot":
        """Raises RequestError if a value is missing or invalid."""
        try:
            values, *instance_entries = entries
            width, height = map(int, values["image_size"].split("x"))
            return Snapshot(
                tuple(map(_parse_instance, instance_entries)),
                values["product_id"],
                int(values["symmetry_order"]),
                (width, height),
                values["triggered"] == "true",
                values["repeated"] == "true",
                float(values["age"]),
            )
        except (KeyError, ValueError) as error:
            raise RequestError(f"the tracker's ~/instances is malformed: {error!r}") from None


def make_snapshot(tracker: Tracker, estimates: Sequence[Estimate]) -> Snapshot:
    """`estimates` is a result of `tracker.find`."""
    (order, (x, y)), target = tracker.rotation_group, tracker.target
    assert target is not None
    monomial_gradients = np.array([(2 * x, 0), (y, x), (0, 2 * y)])
    instances = tuple(
        Instance(
            np.array(estimate.center),
            estimate.project_offsets(np.array([x, y])),
            estimate.warp + estimate.bend @ monomial_gradients,
            estimate.noise_covariance,
            estimate.measured_axes,
        )
        for estimate in estimates
    )
    return Snapshot(instances, compute_target_id(target), order, target.image_size)


def _format_array(array: ArrayLike) -> str:
    return ",".join(map(repr, np.asarray(array, float).ravel().tolist()))


def _parse_instance(values: Mapping[str, str]) -> Instance:
    """Raises KeyError or ValueError."""
    center, symmetry_center, warp, covariance = (
        np.asarray_chkfinite(values[key].split(","), float).reshape(shape)
        for key, shape in _ARRAY_SHAPES.items()
    )
    axes = tuple(filter(None, values["measured"].split(",")))
    return Instance(center, symmetry_center, warp, covariance, axes)
