"""Construct the locator that the settings select."""

from pixtrack_ros.tracking.image.frame import Frame
from pixtrack_ros.tracking.image.sampling import Size
from pixtrack_ros.tracking.image.warp import Warp
from pixtrack_ros.tracking.locate.fused import FusedLocator
from pixtrack_ros.tracking.locate.locator import Locator
from pixtrack_ros.tracking.locate.papers.saotpfw import MeanShiftLocator
from pixtrack_ros.tracking.locate.papers.sstm import PixelTemplateLocator
from pixtrack_ros.tracking.locate.saotpfw import SaotpfwLocator
from pixtrack_ros.tracking.locate.sstm import SstmLocator
from pixtrack_ros.tracking.settings import TrackerSettings


def make_locator(frame: Frame, warp: Warp, size: Size, settings: TrackerSettings) -> Locator:
    """Return a locator initialized on the box of `size` at `warp` in `frame`."""
    arguments = frame, warp, size, settings
    if settings.algorithm == "fused":
        return FusedLocator(*arguments)
    if settings.algorithm == "sstm":
        return (SstmLocator if settings.template == "filter" else PixelTemplateLocator)(*arguments)
    uses_likelihood = settings.color_weights == "likelihood"
    return (SaotpfwLocator if uses_likelihood else MeanShiftLocator)(*arguments)
