"""The tilt line of the debug image's caption."""

from types import SimpleNamespace

import numpy as np
import pytest

from pixtrack_ros.sim.rig import Layout, Placement, Rig
from pixtrack_ros.station.annotation import make_annotation
from pixtrack_ros.station.goal import Offset
from pixtrack_ros.station.settings import StationSettings
from pixtrack_ros.station.station import Station
from pixtrack_ros.tracking.image.frame import Frame
from pixtrack_ros.vision.overlay import Overlay

OFFSET = Offset(np.array([0, 0, 1.6, -0.5, 0.25, 0]), np.full(6, 1e-3))


@pytest.mark.parametrize(
    ("offset", "is_ambiguous", "expected"),
    [
        (OFFSET, False, "z +1600.000 mm  tilt  x -28.65 deg  y +14.32 deg"),
        (OFFSET, True, "z +1600.000 mm  tilt ambiguous"),
        (None, False, "tilt since teaching  x -28.65 deg  y -22.92 deg"),
    ],
)
def test_the_caption_shows_tilt_within_the_image(offset, is_ambiguous, expected):
    rig, part = Rig("bracket", size=(320, 200)), Placement(99.5, 99.5)
    values = {"initial_box": rig.make_box(part), "meters_per_pixel": 1e-4, "goal": "99.5,99.5"}
    station = Station(StationSettings.from_values(values))
    measurement = station.measure(Frame(rig.render(Layout(part))), 1.0)
    assert make_annotation(measurement, None).tilt == ""  # The lens is telecentric.

    pose = SimpleNamespace(rotation=(-0.5, -0.4, 0), tilt_measured=True, is_ambiguous=is_ambiguous)
    annotation = make_annotation(measurement._replace(pose=pose, offset=offset), None)
    assert annotation.tilt == expected
    image = Overlay().draw(np.zeros((480, 640), np.uint8), measurement.estimate, 640, annotation)
    assert image[-20:, :100].any() and not image[-20:, -10:].any()
