"""`pixtrack demo`: calibration and alignment end to end, in real time."""

import os
import re
import subprocess
import sys

import cv2
import numpy as np


def test_demo_aligns_the_parts_and_writes_a_video(tmp_path):
    rig_environment = {
        "RMW_IMPLEMENTATION": "rmw_absent",
        "FASTRTPS_DEFAULT_PROFILES_FILE": "absent",
    }
    result = subprocess.run(
        [sys.executable, "-m", "pixtrack_ros", "demo", "--video", tmp_path / "demo.mp4"],
        env=os.environ | rig_environment,
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert result.returncode == 0 and "Traceback" not in result.stderr, result.stderr
    errors = re.findall(r"In truth it is (\S+) µm and (\S+)°", result.stdout)
    assert len(errors) == 3 and np.less(np.array(errors, float), (2, 0.015)).all()
    assert cv2.VideoCapture(str(tmp_path / "demo.mp4")).get(cv2.CAP_PROP_FRAME_COUNT) > 30
