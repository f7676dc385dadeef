import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pixtrack_ros import Estimate, State
from pixtrack_ros.sim.rig import Layout, Placement, Rig
from pixtrack_ros.station.annotation import make_annotation
from pixtrack_ros.station.settings import StationSettings
from pixtrack_ros.station.station import Station
from pixtrack_ros.tracking.image.frame import Frame
from pixtrack_ros.vision.canvas import to_image_pixel
from pixtrack_ros.vision.overlay import (
    GOAL_COLOR,
    MASK_COLOR,
    OUTLIER_COLOR,
    REGION_COLOR,
    STATE_COLORS,
    Annotation,
    Overlay,
)
from pixtrack_ros.vision.video import VideoWriter

BLACK = np.zeros((480, 640, 3), np.uint8)


def make_estimate(box=(100, 100, 80, 60), state=State.TRACKING):
    return Estimate(state, box, 1.0, 0.0, 0.9, True, np.eye(4), window=(50, 50, 200, 200))


def test_overlay_shows_the_taught_mask_at_the_tracked_pose():
    rig, station = Rig("bracket", "plain"), Station(StationSettings.from_values({}))
    mask = cv2.circle(np.zeros((480, 640), np.uint8), (200, 200), 60, 255, cv2.FILLED)
    cv2.circle(mask, (225, 200), 10, 0, cv2.FILLED)
    station.teacher.request_mask(lambda: mask)
    first = station.measure(Frame(rig.render(Layout(Placement(200, 200)))), 0)
    moved = station.measure(Frame(rig.render(Layout(Placement(210, 205, angle=0.3)))), 0.1)
    annotation = make_annotation(moved, None)
    assert annotation.mask_contours is make_annotation(first, None).mask_contours
    annotated = Overlay().draw(BLACK, moved.estimate, 640, annotation)
    rows, columns = np.nonzero((abs(annotated - np.array(MASK_COLOR)) < 50).all(axis=2))
    offsets = (columns - 210 + 1j * (rows - 205)) * np.exp(-0.3j)
    is_outer, is_inner = abs(abs(offsets) - 60) < 3, abs(abs(offsets - 25) - 10) < 3
    assert is_outer.sum() > 150 and is_inner.sum() > 25 and (is_outer | is_inner).all()


def test_overlay_shows_rotated_outline_support_goal_region_and_offset():
    rig, region = Rig("bracket", "plain"), (100, 100, 400, 250)
    values = {"initial_box": rig.make_box(Placement(200, 200)), "goal": "400,200,1,0.1"}
    station = Station(StationSettings.from_values(values | {"meters_per_pixel": 1e-4}))
    station.measure(Frame(rig.render(Layout(Placement(200, 200)))), 0)
    image = rig.render(Layout(Placement(200, 200, angle=np.pi / 4), arm=320))
    measurement = station.measure(Frame(image), 1)
    annotation = make_annotation(measurement, region)
    annotated = Overlay().draw(BLACK, measurement.estimate, 640, annotation)

    def has_color(color, x, y, radius=2):
        patch = annotated[y - radius : y + radius + 1, x - radius : x + radius + 1].reshape(-1, 3)
        hues = patch[patch.max(axis=1) > 100] / patch[patch.max(axis=1) > 100].max(axis=1)[:, None]
        return (abs(hues - np.divide(color, max(color))).max(axis=1) < 0.1).any()

    green = STATE_COLORS[State.TRACKING]
    assert has_color(green, 200, 143) and not has_color(green, 160, 160) and not BLACK.any()
    assert has_color(OUTLIER_COLOR, 243, 200, 12) and not has_color(OUTLIER_COLOR, 170, 200, 25)
    hole = min(
        measurement.estimate.support.places(), key=lambda point: abs(point - (185, 185)).sum()
    )
    assert has_color(green, *hole.round().astype(int))
    assert has_color(GOAL_COLOR, 440, 204) and has_color(REGION_COLOR, 100, 300)
    verdict, x, y, angle = annotation.offset.split("  ")
    assert verdict == "not aligned" and x.endswith(" um") and angle.endswith(" deg")
    numbers = [float(x.split()[1]), float(y.split()[1]), 100 * float(angle.split()[0])]
    assert numbers == pytest.approx([-20000, 0, 3927], abs=15)


def test_lost_target_shows_no_box():
    annotated = Overlay().draw(BLACK, make_estimate(state=State.LOST), 640, Annotation((80, 60)))
    assert not annotated[:400].any()


def test_trail_is_bounded_and_cleared_when_the_target_is_lost():
    overlay = Overlay()
    for x in range(0, 600, 2):
        overlay.extend_trail(make_estimate((x, 300, 21, 21)))
    trail = overlay.draw(BLACK, make_estimate())[310]
    assert trail[580].any() and not trail[:400].any()
    overlay.extend_trail(make_estimate(state=State.LOST))
    assert not overlay.draw(BLACK, make_estimate())[310].any()


def test_long_message_is_wrapped_inside_the_image():
    annotated = Overlay().draw(
        BLACK, make_estimate(state=State.WAITING), 640, Annotation(message="teach " * 40)
    )
    assert np.count_nonzero(annotated.any(axis=(1, 2))) > 45
    assert not annotated[:, -3:].any()


@pytest.mark.parametrize(("dtype", "peak"), [(np.uint16, 1000), (np.float32, 0.01)])
def test_dim_high_bit_depth_image_is_contrast_stretched(dtype, peak):
    ramp = np.tile(np.linspace(0, peak, 640), (480, 1)).astype(dtype)
    row = Overlay().draw(ramp, make_estimate(state=State.WAITING))[0, :, 0]
    assert row[0] == 0 and row[-1] >= 250 and abs(int(row[320]) - 128) < 5


@pytest.mark.parametrize("size", [(640, 480), (2448, 2048), (160, 120), (500, 3000)])
def test_click_maps_back_to_the_camera_pixel(size):
    image = np.zeros(size[::-1], np.uint8)
    image[20:61, 80:121] = 255
    annotated = Overlay().draw(image, make_estimate(state=State.WAITING))[:150, :, 0]
    moments = cv2.moments(annotated)
    clicked = to_image_pixel(
        moments["m10"] / moments["m00"], moments["m01"] / moments["m00"], size, 640
    )
    assert clicked == pytest.approx((100, 40), abs=max(0.2, size[0] / 1280, size[1] / 2560))


@settings(max_examples=15)
@given(
    width=st.integers(1, 3000),
    height=st.integers(1, 1500),
    max_width=st.integers(160, 1000),
    box=st.tuples(*[st.floats(-1e12, 1e12)] * 4),
    state=st.sampled_from(State),
    message=st.text(),
)
def test_any_size_box_and_message_can_be_drawn(width, height, max_width, box, state, message):
    image = np.zeros((height, width), np.uint16)
    annotation = Annotation(box[2:], make_estimate(box), box, message, True, message)
    annotated = Overlay().draw(image, make_estimate(box, state), max_width, annotation)
    assert annotated.dtype == np.uint8 and annotated.shape[2] == 3
    assert min(320, max_width) <= annotated.shape[1] <= max_width and annotated.any()


def test_video_has_every_frame_at_the_first_frame_size(tmp_path):
    with VideoWriter(tmp_path / "a:b.mp4") as video:
        for image in (BLACK, BLACK[:100], BLACK):
            video.write(image)
    capture = cv2.VideoCapture(str(tmp_path / "a:b.mp4"))
    assert [capture.read()[1].shape for _ in range(3)] == [BLACK.shape] * 3


def test_unwritable_video_raises_an_error(tmp_path):
    with pytest.raises(OSError, match="cannot write"), VideoWriter(tmp_path / "no/a.mp4") as video:
        video.write(BLACK)
