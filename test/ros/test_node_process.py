"""The nodes as processes: early signals, and the debug image's relay."""

import os
import signal
import subprocess
from pathlib import Path

import pytest
from ros_harness import BOX, START_CENTER
from sensor_msgs.msg import Image

from pixtrack_ros.ros.process.harness import DEFAULT_TIMEOUT, build_node_command, start_node

ROOT = Path(__file__).parents[2]


def get_relay_pid(tracker):
    return int(Path(f"/proc/{tracker.pid}/task/{tracker.pid}/children").read_text())


def has_exited(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "Z"
    except (FileNotFoundError, ProcessLookupError):
        return True


def test_sigint_during_imports_exits_cleanly(harness):
    # A new interpreter, since a forked node has nothing left to import.
    process = start_node("tracker_node", harness.namespace, {}, stderr=subprocess.PIPE)
    try:
        directory = Path(f"/proc/{process.pid}")
        harness.wait_until("exec", lambda: "tracker_node" in (directory / "cmdline").read_text())
        harness.wait_until("NumPy", lambda: "numpy" in (directory / "maps").read_text())
        process.send_signal(signal.SIGINT)
        output = process.communicate(timeout=DEFAULT_TIMEOUT)[1].decode()
    finally:
        process.kill()
    assert process.returncode == 0 and "Traceback" not in output, output


def test_measurements_continue_while_the_relay_is_blocked_or_dead(harness):
    debug_images = harness.record_messages(Image, "pixtrack/debug_image")
    harness.start_tracker(initial_box=BOX, debug_rate=1000)
    harness.wait_until("a debug image", lambda: harness.publish_scene() and debug_images)
    relay_pid = get_relay_pid(harness.processes["tracker_node"])

    os.kill(relay_pid, signal.SIGSTOP)  # Simulates a viewer whose link is congested.
    try:
        assert harness.get_center(harness.publish_scene(frames=8)) == pytest.approx(
            START_CENTER, abs=0.02
        )
    finally:
        os.kill(relay_pid, signal.SIGCONT)
    debug_images.clear()
    harness.wait_until(
        "debug images again", lambda: harness.publish_scene() and len(debug_images) > 2
    )

    harness.kill_process(relay_pid)
    harness.publish_scene_until_logged("restart the node")
    assert harness.get_center(harness.publish_scene(frames=3)) == pytest.approx(
        START_CENTER, abs=0.02
    )


@pytest.mark.parametrize("has_viewer", [False, True])
def test_killed_tracker_leaves_no_relay_process(harness, has_viewer):
    debug_images = harness.record_messages(Image, "pixtrack/debug_image") if has_viewer else None
    harness.start_tracker()
    harness.wait_until(
        "a debug image", lambda: harness.publish_scene() and (debug_images or not has_viewer)
    )
    relay_pid = get_relay_pid(harness.processes["tracker_node"])
    harness.kill("tracker_node")
    assert harness.wait_until("the relay's exit", lambda: has_exited(relay_pid))


def test_missing_rclpy_is_reported_with_a_remedy():
    python, _, script, *_ = build_node_command("tracker_node", "/", {})
    command = [python, "-S", "-c", script]
    result = subprocess.run(command, env={"PYTHONPATH": ROOT}, capture_output=True, text=True)
    assert result.returncode == 2 and result.stderr.startswith("error: nodes need ROS 2")
