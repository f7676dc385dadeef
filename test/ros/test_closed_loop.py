"""The servo node, alone and driving the simulated stage."""

import math
import signal

import numpy as np
import pytest
from geometry_msgs.msg import PointStamped, PoseStamped, TwistStamped
from rclpy.duration import Duration
from std_srvs.srv import SetBool, Trigger

from pixtrack_ros.ros.common import messages
from pixtrack_ros.sim import dock_demo
from pixtrack_ros.sim.dock import DOCK_DISTANCE
from pixtrack_ros.sim.servo_demo import get_tracker_parameters
from pixtrack_ros.vision.encodings import get_stamp_seconds


def get_speed(message):
    linear, angular = message.twist.linear, message.twist.angular
    return math.hypot(linear.x, linear.y, linear.z, angular.x, angular.y, angular.z)


def set_enabled(harness, is_enabled=True):
    assert harness.call(SetBool, "pixtrack_servo/enable", data=is_enabled).success


def stream_offset(harness, offset):
    """Publish the current value of the list `offset` at 50 Hz: x, y, z, angle, stamp age."""
    publisher = harness.connect(PoseStamped, "pixtrack/offset")

    def publish():
        header = messages.make_current_header(harness, "camera")
        header.stamp = (harness.get_clock().now() - Duration(seconds=offset[4])).to_msg()
        publisher.publish(
            messages.make_pose_message(
                header, np.insert(np.array(offset[:4], np.float32), 3, [0, 0])
            )
        )

    harness.create_timer(0.02, publish)


def test_servo_moves_only_while_enabled_and_offsets_are_valid(harness):
    twists = harness.record_messages(TwistStamped, "pixtrack_servo/twist")
    harness.start("servo_node", disable_after=600, max_travel=10, max_unseen_travel=10)
    offset = [0.002, -0.001, 0.01, 0.1, 0]
    stream_offset(harness, offset)
    harness.wait_for_diagnostic("disabled", node="pixtrack_servo")
    assert not twists

    set_enabled(harness)
    assert "disable it" in harness.set_parameter("gain", 1, node="pixtrack_servo").reason
    for index, invalid_value, expected_text in [
        (0, math.nan, "not finite"),
        (4, 5, "age 5."),
        (4, -5, "age -"),
    ]:
        offset[:] = [0.002, -0.001, 0.01, 0.1, 0]
        twist = harness.wait_until(
            "speed", lambda: twists and get_speed(twists[-1]) > 0.00447 and twists[-1]
        )
        assert twist.header.frame_id == "camera"
        linear = twist.twist.linear
        assert (linear.x, linear.y, linear.z) == pytest.approx((-0.004, 0.002, 0), abs=1e-5)
        offset[index] = invalid_value
        harness.wait_for_diagnostic(expected_text, node="pixtrack_servo")
        harness.wait_until("zero", lambda: get_speed(twists[-1]) == 0)

    offset[4] = 0
    harness.wait_until("speed", lambda: get_speed(twists[-1]))
    set_enabled(harness, False)
    disabled_at = get_stamp_seconds(messages.make_current_header(harness))
    harness.spin_for(1.0)  # The zero commands must have ended by then.
    assert get_speed(twists[-1]) == 0 and get_stamp_seconds(twists[-1].header) < disabled_at + 0.9


@pytest.mark.parametrize("stop_signal", [signal.SIGINT, signal.SIGTERM])
def test_last_command_at_shutdown_is_zero(harness, stop_signal):
    twists = harness.record_messages(TwistStamped, "pixtrack_servo/twist")
    servo = harness.start("servo_node", timeout=10, disable_after=600)
    stream_offset(harness, [0.002, 0, 0, 0, 0])
    set_enabled(harness)
    harness.wait_until("speed", lambda: twists and get_speed(twists[-1]))
    servo.send_signal(stop_signal)
    harness.wait_until("the servo's exit", lambda: servo.poll() is not None)
    harness.wait_until("zero", lambda: get_speed(twists[-1]) == 0)
    assert servo.poll() == 0


def test_servo_disables_itself_when_simulated_time_is_stalled(harness):
    twists = harness.record_messages(TwistStamped, "pixtrack_servo/twist")
    harness.start("servo_node", use_sim_time=True, disable_after=0.5)
    stream_offset(harness, [0.002, 0, 0, 0, 0])
    set_enabled(harness)
    harness.wait_for_diagnostic("disabled itself", "no valid offset", node="pixtrack_servo")
    assert twists and not any(map(get_speed, twists))


def test_constant_stamp_skew_is_accepted_but_a_second_tracker_is_not(harness):
    twists = harness.record_messages(TwistStamped, "pixtrack_servo/twist")
    harness.start("servo_node", disable_after=600, max_unseen_travel=10)
    stream_offset(harness, [0.002, 0, 0, 0, 0.7])
    set_enabled(harness)
    harness.wait_until("speed", lambda: twists and get_speed(twists[-1]) > 0.0039)
    stream_offset(harness, [-0.002, 0, 0, 0, 0.7])
    harness.wait_for_diagnostic("two trackers publish", node="pixtrack_servo")
    harness.wait_until("rest", lambda: not any(map(get_speed, list(twists)[-30:])))


def test_travel_without_image_motion_disables_the_servo(harness):
    harness.start("servo_node", disable_after=600)
    stream_offset(harness, [0.005, 0, 0, 0, 0])
    set_enabled(harness)
    harness.wait_for_diagnostic("disabled itself", "camera is frozen", node="pixtrack_servo")


def test_frame_id_and_camera_to_stage_require_each_other(harness):
    assert "needs camera_to_stage" in harness.get_startup_error("servo_node", frame_id="base_link")
    harness.start("servo_node")
    assert not harness.set_parameter("frame_id", "stage", "pixtrack_servo").successful
    assert harness.set_parameter(
        "camera_to_stage", "0,1,0,1,0,0,0,0,-1", "pixtrack_servo"
    ).successful
    assert "needs frame_id" in harness.call(SetBool, "pixtrack_servo/enable", data=True).message
    assert harness.set_parameter("frame_id", "stage", "pixtrack_servo").successful
    set_enabled(harness)


def start_rig(harness, **servo_parameters):
    twists = harness.record_messages(TwistStamped, "pixtrack_servo/twist")
    harness.start("sim_camera_node", shape="bracket")
    harness.start("tracker_node", **get_tracker_parameters(), aligned_axes="x,y,angle")
    harness.start("servo_node", disable_after=600, **servo_parameters)
    harness.wait_until("an offset", lambda: harness.offset)
    set_enabled(harness)
    return twists


def test_loop_settles_from_20_mm_and_10_degrees_without_overshoot(harness):
    truths = harness.record_messages(PointStamped, "sim_camera/truth")
    # timeout < 0.35 / gain: under load, the servo pauses before a delay can cause overshoot.
    start_rig(harness, axes="x,y,angle", timeout=0.17, max_speed=0.02, max_angular_speed=0.3)

    def get_error(truth):
        return truth.point.x - 319.5, truth.point.y - 239.5

    harness.wait_until(
        "alignment", lambda: harness.aligned and harness.aligned[-1].data, timeout=60
    )
    harness.wait_until(
        "rest", lambda: max(math.hypot(*get_error(truth)) for truth in list(truths)[-15:]) < 0.05
    )
    offsets = np.array([messages.read_pose(message.pose) for message in harness.offset])
    assert offsets[0, [0, 1, 2, 5]] == pytest.approx(
        [-0.016, 0.012, 0, -math.radians(10)], abs=3e-4
    )
    overshoot = offsets * -np.sign(offsets[0])
    assert (overshoot.max(axis=0)[[0, 1, 5]] < [1e-4, 1e-4, 0.005]).all()


def test_module_docks_in_six_axes_without_passing_the_dock(harness):
    truths = harness.record_messages(PoseStamped, "sim_camera/truth")
    harness.start("sim_camera_node", scene="dock", undock_distance=DOCK_DISTANCE + 0.01)
    harness.start("tracker_node", **dock_demo.get_tracker_parameters())
    harness.start("servo_node", **dock_demo.get_servo_parameters())

    def get_error(truth):
        return messages.read_pose(truth.pose) - (0, 0, DOCK_DISTANCE, 0, 0, 0)

    harness.wait_until("an offset", lambda: harness.offset and truths)
    assert not get_error(truths[-1]).any()
    assert harness.call(Trigger, "sim_camera/undock").success
    harness.wait_until("the undocked offset", lambda: harness.offset[-1].pose.position.z > 0.005)
    assert np.degrees(get_error(truths[-1])[3:]) == pytest.approx([3, -4, 10])
    set_enabled(harness)
    tolerances = [5e-5, 5e-5, 3e-4, *[math.radians(0.2)] * 3]
    harness.wait_until("the docked pose", lambda: (abs(get_error(truths[-1])) < tolerances).all())
    harness.wait_until("alignment", lambda: harness.aligned[-1].data)
    assert min(get_error(truth)[2] for truth in truths) > -3e-4
    assert messages.read_status(harness.status[-1])[1]["tilt"] == "measured"


def test_command_is_zero_after_loss_of_part_camera_or_tracker(harness):
    # Too slow to reach the goal, so that only the fault can stop it.
    twists = start_rig(harness, timeout=0.5, max_speed=0.0002, max_unseen_travel=10)
    camera = harness.processes["sim_camera_node"]

    def assert_stops_after(inject_fault):
        harness.wait_until("speed", lambda: twists and get_speed(twists[-1]))
        inject_fault()
        twists.clear()
        harness.wait_until(
            "20 zero twists",
            lambda: len(twists) >= 20 and not any(map(get_speed, list(twists)[-20:])),
        )

    assert_stops_after(lambda: harness.call(SetBool, "sim_camera/arm", data=True))
    harness.call(SetBool, "sim_camera/arm", data=False)
    try:
        assert_stops_after(lambda: camera.send_signal(signal.SIGSTOP))
    finally:
        camera.send_signal(signal.SIGCONT)
    assert_stops_after(lambda: harness.kill("tracker_node"))
