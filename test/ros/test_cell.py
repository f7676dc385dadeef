"""The servo's jobs over DDS. `pixtrack demo` covers calibration and alignment end to end."""

import math
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import yaml
from forked_node import ForkedNode
from rclpy.time import Time
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import JointState
from std_srvs.srv import SetBool, Trigger
from trajectory_msgs.msg import JointTrajectory

from pixtrack_ros.ros.process import launching
from pixtrack_ros.ros.process.harness import build_node_command, stop_node
from pixtrack_ros.ros.process.simulated_cell import SimulatedCell

ROOT = Path(__file__).parents[2]
SMALL_LOAD = {"load_shift": 0.0005, "load_turn": 0.005}  # Keeps the moves short.


@pytest.fixture
def cell(ros, tmp_path, request):
    """A calibrated cell, not yet started. `request.param` has more parameters for it."""

    class ForkedCell(SimulatedCell):
        def _spawn_process(self, executable, parameters, ros_args):
            command = build_node_command(executable, self.get_namespace(), parameters, ros_args)
            return ForkedNode(executable, command, tmp_path / f"{executable}.log")

    content = yaml.safe_load((ROOT / "test/motion/calibration_version_1.yaml").read_text())
    content["trackers"] = {"target0": content["trackers"]["t0"] | {"camera": "camera0 640x480"}}
    (path := tmp_path / "cell.yaml").write_text(yaml.safe_dump(content | {"origin": [0, 0, 0]}))
    options = {"calibration_file": str(path), "timeout": 0.5, **request.param}
    cell = ForkedCell(f"/cell_{os.getpid()}_{tmp_path.name}", "crooked", **options)
    yield cell
    cell.destroy_node()
    for log_path in tmp_path.glob("*.log"):
        print(log_path.read_text())


@pytest.mark.parametrize(
    "cell", [{"max_speed": 0.0005, "disable_after": 1.0}], indirect=True
)  # Slow, to be interrupted.
def test_each_interruption_fails_the_job_and_holds_the_stage(cell):
    trajectories = cell.record_messages(JointTrajectory, "joint_trajectory")
    corrections = cell.record_messages(JointState, "pixtrack_servo/correction", 1)
    cell.start()
    assert not cell.call(SetBool, "pixtrack_servo/enable", data=True).success
    assert "no goal" in cell.run_job("pixtrack_servo/align").message and not trajectories
    cell.set_goals()

    for cause, interrupt in [
        ("stopped by ~/enable", lambda: cell.call(SetBool, "pixtrack_servo/enable", data=False)),
        ("nothing like the target", lambda: cell.call(SetBool, "sim_cell/dark", data=True)),
        ("shut down", lambda: cell.processes["pixtrack_servo"].send_signal(signal.SIGINT)),
    ]:
        cell.call(SetBool, "sim_cell/dark", data=False)
        cell.load_part()
        cell.spin_for(0.3)
        trajectories.clear()
        future = cell.call_async(Trigger, "pixtrack_servo/align")
        cell.wait_until("a move", lambda: trajectories)
        assert corrections[0].name == ["x", "y", "theta"] and any(corrections[0].position)
        assert "aligning" in cell.call(Trigger, "pixtrack_servo/calibrate").message
        interrupt()
        cell.wait_until("the response", future.done)
        assert not future.result().success and cause in future.result().message
        error_at_stop = cell.get_error()
        cell.spin_for(0.3)
        assert cell.get_error() == pytest.approx(error_at_stop, abs=25) and error_at_stop[0] > 300
        assert len(trajectories[1].points) == 1 and not any(trajectories[1].points[0].velocities)
    assert stop_node(cell.processes["pixtrack_servo"]) == 0


def configure_simulator(cell, **values):
    for name, value in values.items():
        assert cell.set_parameter(name, value, "sim_cell").successful


def align_next_part(cell):
    cell.load_part()
    cell.spin_for(0.2)
    return cell.run_job("pixtrack_servo/align")


@pytest.mark.parametrize("cell", [{}], indirect=True)
def test_nonideal_controller_aligns_stops_and_is_diagnosed(cell):
    joints = cell.record_messages(JointState, "joint_states")
    trajectories = cell.record_messages(JointTrajectory, "joint_trajectory")
    cell.start()
    cell.set_goals()
    configure_simulator(cell, speed_scale=0.4, encoder_offset=6e-6, **SMALL_LOAD)
    response = align_next_part(cell)
    assert response.success and cell.get_error()[0] < 2.5, response.message

    configure_simulator(cell, speed_scale=1.0, lost_stops=1, load_shift=0.008, load_turn=0.0)
    cell.load_part()
    cell.spin_for(0.2)
    future, start_position = (
        cell.call_async(Trigger, "pixtrack_servo/align"),
        joints[-1].position[:2],
    )
    cell.wait_until("motion", lambda: math.dist(joints[-1].position[:2], start_position) > 0.0008)
    stop_position = joints[-1].position[:2]
    joints.clear()
    assert cell.call(SetBool, "pixtrack_servo/enable", data=False).message == "disabled"
    cell.wait_until("the response", future.done)
    cell.spin_for(0.3)
    assert "stopped by ~/enable" in future.result().message
    assert math.dist(joints[-1].position[:2], stop_position) < 0.002 and cell.get_error()[0] > 500

    configure_simulator(cell, controller_active=False)
    assert "the controller did not move" in cell.run_job("pixtrack_servo/align").message

    configure_simulator(cell, controller_active=True)
    publisher = cell.create_publisher(JointState, "joint_states", 1)
    zeros = JointState(name=["x", "y", "theta"], position=[0.0] * 3)
    cell.create_timer(0.1, lambda: publisher.publish(zeros))
    cell.wait_until("the servo's subscription", lambda: publisher.get_subscription_count() >= 2)
    cell.spin_for(0.5)
    trajectories.clear()
    assert "joint_state_publisher" in align_next_part(cell).message and not trajectories


@pytest.mark.parametrize("cell", [{"use_sim_time": True, "disable_after": 1.0}], indirect=True)
def test_job_runs_on_simulated_time(cell):
    publisher, started_at = cell.create_publisher(Clock, "clock", 1), time.monotonic()

    def publish_clock():
        seconds = 100 + 0.3 * (time.monotonic() - started_at)
        publisher.publish(Clock(clock=Time(seconds=seconds).to_msg()))

    cell.create_timer(0.02, publish_clock)
    cell.start()
    cell.set_goals()
    configure_simulator(cell, **SMALL_LOAD)
    assert (response := align_next_part(cell)).success and cell.get_error()[0] < 2.5, (
        response.message
    )


@pytest.mark.parametrize("cell", [{"triggered": True}], indirect=True)
def test_documented_bridge_changes_product_and_aligns_with_a_triggered_camera(cell, tmp_path):
    def run_bridge(product):
        (script,) = re.findall(
            r"(?s)```python\n(.*?)```", (ROOT / "docs/production.md").read_text()
        )
        names = [f"pixtrack/{name}:=target0/{name}" for name in ("status", "set_parameters")]
        names += ["camera/trigger:=sim_cell/trigger", f"__ns:={cell.get_namespace()}"]
        remaps = [word for name in names for word in ("-r", name)]
        command = [sys.executable, "-c", script, str(tmp_path / product), "--ros-args", *remaps]
        result = subprocess.run(command, capture_output=True, text=True, timeout=60)
        return result.returncode, result.stdout + result.stderr

    cell.start(target_file=str(tmp_path / "bracket"))
    cell.set_goals()
    assert cell.call(Trigger, "target0/save_target").success
    assert run_bridge("typo") == (1, f"NG: there is no product {tmp_path}/typo\n")
    configure_simulator(cell, **SMALL_LOAD)
    cell.load_part()
    status, text = run_bridge("bracket")
    assert status == 0 and text.startswith("OK: aligned") and cell.get_error()[0] < 3, text
    assert cell.set_parameter("product", "gear", "sim_cell").successful
    response = cell.run_job("pixtrack_servo/align")
    assert not response.success and "nothing like the target" in response.message


def test_align_launch_starts_each_tracker_of_the_servo():
    path = str(ROOT / "config/align.yaml")
    nodes = launching.make_cell_options(
        {"params_file": path, "namespace": "a", "trajectory_topic": "b", "joint_states_topic": "c"}
    )
    assert nodes[-1]["remappings"] == [("joint_trajectory", "b"), ("joint_states", "c")]
    assert [node["name"] for node in nodes] == ["left", "right", "pixtrack_servo"]
    assert all(node["parameters"] == [path] for node in nodes)
