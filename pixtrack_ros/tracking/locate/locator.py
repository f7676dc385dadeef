"""The interface of a coarse localization method."""

from typing import NamedTuple, Protocol

from pixtrack_ros.tracking.image.frame import Frame
from pixtrack_ros.tracking.image.sampling import Size
from pixtrack_ros.tracking.image.warp import Warp

INITIAL_MODEL_WEIGHT = 0.2
"""Fixed weight of the taught appearance in a learned model, which bounds the model's drift."""


class LocatorResult(NamedTuple):
    warp: Warp
    score: float
    """0 to 1."""


class Locator(Protocol):
    window: Size
    """Size of the search window, in template pixels."""

    def locate(self, frame: Frame, prediction: Warp) -> LocatorResult:
        """Return the best match in the window around `prediction`, without a model update."""

    def update_model(self, frame: Frame, warp: Warp) -> None:
        """Update the appearance model from the target at `warp`."""
