"""Find and measure a part in a camera's images, and align it with a stage."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pixtrack_ros.tracking.estimate import Estimate, State
    from pixtrack_ros.tracking.target import Target
    from pixtrack_ros.tracking.tracker import Tracker

__version__ = "0.4.0"
__all__ = ["Estimate", "State", "Target", "Tracker"]


def __getattr__(name: str) -> Any:
    """NumPy loads on first use, so that an executable can first set up its process."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module("pixtrack_ros.tracking.tracker"), name)
