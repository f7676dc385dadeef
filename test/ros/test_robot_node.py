"""The manual's robot program, on the simulated arm, the tracker and the robot node over DDS."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from pixtrack_ros.errors import RequestError
from pixtrack_ros.ros.process.simulated_arm import SimulatedArm
from pixtrack_ros.sim.arm import FIRST_PART

MANUAL = Path(__file__).parents[2] / "docs/robot.md"


@pytest.fixture
def arm(ros):
    arm = SimulatedArm(f"/test_{os.getpid()}_arm")
    yield arm
    arm.destroy_node()


def test_documented_program_calibrates_and_empties_the_tray(arm, tmp_path):
    path = str(tmp_path / "robot.yaml")
    arm.start("wrist", calibration_file=path, settle_time=0.05, request_timeout=15.0)
    (script,) = re.findall(r"(?s)```python\n(.*?)```", MANUAL.read_text())
    ros_args = ["--ros-args", "-r", f"__ns:={arm.get_namespace()}"]
    command = [sys.executable, "-c", script, "wrist", *ros_args]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "wrist camera, held-out error" in result.stdout
    errors = re.findall(r"gripped (\S+) mm and (\S+)°", result.stdout)
    assert len(errors) == 6 and all(float(value) < 0.15 for pair in errors for value in pair)

    arm.move_tool(FIRST_PART.grasp)
    with pytest.raises(RequestError, match="from its calibrated height"):
        arm.call_robot("locate")
    arm.wait_until("every result", lambda: len(arm.pick_poses) == 3)
    assert [len(message.poses) for message in arm.pick_poses] == [6, 0, 0]
    assert {message.header.frame_id for message in arm.pick_poses} == {"base"}
