"""A stage calibration as the map from pixels to meters that an inspection uses."""

import numpy as np

from pixtrack_ros.errors import GeometryError
from pixtrack_ros.inspection.plane import Optics
from pixtrack_ros.motion.calibration.file import load_calibration
from pixtrack_ros.station.observation import describe_camera, select_lens
from pixtrack_ros.station.settings import StationSettings
from pixtrack_ros.vision.camera import Camera


def load_optics(
    settings: StationSettings,
    camera: Camera | None,
    image_size: tuple[int, int],
    tracker_name: str | None,
) -> Optics:
    """Read the setting stage_calibration, if it is set. Raises OSError or PixtrackError."""
    if not (path := settings.inspection.stage_calibration):
        return Optics(None, camera, settings.geometry)
    views = load_calibration(path).views
    names = [name for name in views if not tracker_name or _is_same_node(name, tracker_name)]
    if len(names) != 1:
        raise GeometryError(
            f"{path} has the trackers {', '.join(views)}: the node, or --node, must name one"
        )
    view, lens = views[names[0]], select_lens(camera, image_size, settings.geometry)
    description = describe_camera(image_size, lens)
    if not f" {view.camera}".endswith(f" {description}"):  # It starts with the frame_id.
        raise GeometryError(
            f"{path} is for the camera {view.camera!r}, not {description!r}: give the same "
            "resolution and camera_info, or calibrate again"
        )

    def map_pixels(pixels: np.ndarray) -> np.ndarray:
        return view.map_pixels(lens.undistort_pixels(pixels) if lens else pixels)

    return Optics(map_pixels, camera, settings.geometry)


def _is_same_node(*names: str) -> bool:
    """Either name may be relative to a namespace."""
    shorter, longer = sorted((f"/{name.strip('/')}" for name in names), key=len)
    return longer.endswith(shorter)
