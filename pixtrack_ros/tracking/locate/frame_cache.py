"""Lets `Locator.update_model` reuse the features from `Locator.locate` on the same frame."""

import weakref
from typing import NamedTuple

import numpy as np

from pixtrack_ros.tracking.image.frame import Frame
from pixtrack_ros.tracking.image.warp import Warp


class CacheEntry(NamedTuple):
    warp: Warp
    """Where `features` were sampled."""
    features: np.ndarray


class FrameCache:
    """Holds one entry. It references its frame weakly, so that the caller's image can be freed."""

    def __init__(self) -> None:
        self._frame: weakref.ref[Frame] | None = None
        self._entry: CacheEntry | None = None

    def store_entry(self, frame: Frame, warp: Warp, features: np.ndarray) -> None:
        self._frame, self._entry = weakref.ref(frame), CacheEntry(warp, features)

    def get_entry(self, frame: Frame) -> CacheEntry | None:
        """Return the entry if it was stored for this `frame` object."""
        return self._entry if self._frame and self._frame() is frame else None
