"""The directory in which nodes keep what must outlast a restart."""

import os
from collections.abc import Mapping
from pathlib import Path


def get_ros_home(environ: Mapping[str, str] = os.environ) -> Path:
    return Path(os.path.expanduser(environ.get("ROS_HOME") or "~/.ros"))
