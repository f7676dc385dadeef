"""Which images and tool poses the robot node accepts, in simulated time."""

import math

import pytest

from pixtrack_ros.errors import RequestError
from pixtrack_ros.motion.robot.acquisition import ImageAcquisition, RestAcquisition
from pixtrack_ros.motion.robot.settings import RobotSettings
from pixtrack_ros.motion.robot.tool import Reading, ToolHistory
from pixtrack_ros.station.snapshot import Snapshot

SETTINGS, EPOCH, STEP = RobotSettings(), 1000.0, 0.02
REQUEST_STEP = 100
REQUEST_TIME = REQUEST_STEP * STEP


def run_request(get_x, trigger_time=None, tool_interval=1, is_grasp=False, image=None, **options):
    """`get_x` gives the tool's x at a time, or None for no message. Stamps count from `EPOCH`."""
    history = ToolHistory()
    if is_grasp:
        acquisition = RestAcquisition(history, SETTINGS, REQUEST_TIME)
    else:
        acquisition = ImageAcquisition(history, SETTINGS, REQUEST_TIME, **options)
    for step in range(1000):
        now = step * STEP
        if step % tool_interval == 0 and (x := get_x(now)) is not None:
            quaternion = ((-1) ** step, 0, 0, 0)
            history.add_reading(Reading(EPOCH + now, now, (x, 0, 0), quaternion))
        if step < REQUEST_STEP:
            continue
        if not is_grasp and acquisition.needs_image(now):
            exposure_time = now if trigger_time is None else trigger_time
            snapshot = Snapshot((), "", 1, (640, 480), is_triggered=trigger_time is not None)
            snapshot = snapshot._replace(age=now - exposure_time, stamp=EPOCH + exposure_time)
            acquisition.add_snapshot(snapshot._replace(**image or {}), now)
        if result := acquisition.poll(now):
            return result
    raise AssertionError("the request has not timed out")


def make_move(end_time):
    return lambda now: 0.1 * min(now - end_time, 0)


def make_single_reading(time):
    return lambda now: 0.0 if math.isclose(now, time) else None


@pytest.mark.parametrize("tool_interval", [1, 5, 50])
def test_streaming_image_is_exposed_after_the_move(tool_interval):
    snapshot, tool = run_request(make_move(2.5), tool_interval=tool_interval)
    assert snapshot.stamp - EPOCH >= 2.5 + SETTINGS.settle_time and tool.position[0] == 0


@pytest.mark.parametrize("get_x", [make_move(1.9), make_single_reading(1.9)])
def test_triggered_image_at_rest_is_used(get_x):
    snapshot, tool = run_request(get_x, trigger_time=1.9)
    assert snapshot.stamp == EPOCH + 1.9 and tool.position[0] == 0


@pytest.mark.parametrize(
    "get_x, options, message",
    [
        (make_move(99), {}, "not at rest"),
        (make_move(99), {"needs_tool": False}, "not at rest"),
        (make_move(99), {"is_grasp": True}, "not at rest"),
        (make_move(1.9), {"trigger_time": 1.8}, "0.100 s before the robot was at rest"),
        (make_move(0), {"trigger_time": 1.9, "used_stamp": EPOCH + 1.9}, "already used"),
        (make_move(0), {"trigger_time": -4.0}, "old or already used"),
        (make_move(0), {"image": {"age": 9.0}}, "no new image"),
        (make_move(0), {"image": {"is_repeated": True}}, "frozen|repeat|same"),
        (make_move(0), {"image": {"stamp": 2 * EPOCH}}, "one clock"),
        (make_single_reading(1.0), {}, "still published"),
        (make_single_reading(1.0), {"is_grasp": True}, "no tool_pose for"),
        (lambda now: None, {}, "no tool_pose has arrived"),
        (lambda now: math.nan if now > 1 else 0.0, {}, "tool_pose is invalid"),
    ],
)
def test_unusable_input_times_out_with_its_cause(get_x, options, message):
    with pytest.raises(RequestError, match=message):
        run_request(get_x, **options)


@pytest.mark.parametrize("get_x", [lambda now: None, make_single_reading(1.9)])
def test_fixed_camera_needs_no_tool_pose(get_x):
    assert run_request(get_x, needs_tool=False).snapshot.stamp > EPOCH + REQUEST_TIME


@pytest.mark.parametrize("get_x", [make_move(2.5), make_single_reading(1.9)])
def test_grasp_is_the_pose_at_rest(get_x):
    assert run_request(get_x, is_grasp=True).position[0] == 0


def test_zero_quaternion_discards_the_history():
    history = ToolHistory()
    for quaternion in (1, 0, 0, 0), (0, 0, 0, 0):
        history.add_reading(Reading(0.0, 0.0, (0, 0, 0), quaternion))
    assert history.latest is None and "unit quaternion" in history.problem
