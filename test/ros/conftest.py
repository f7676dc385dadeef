"""Every test here uses real DDS, restricted to localhost and in its own namespace."""

import itertools
import os
import tempfile

import pytest

from pixtrack_ros.ros.common.environment import build_isolated_environment

# Each xdist worker imports this file, and so derives its domain and namespaces from its own PID.
_environment = build_isolated_environment(os.environ, 30 + os.getpid() % 50)
_ros_home = tempfile.TemporaryDirectory(prefix="ros_home")
_environment["ROS_HOME"] = _ros_home.name
os.environ.clear()
os.environ.update(_environment)
_namespace_indices = itertools.count()


@pytest.fixture(scope="session")
def ros():
    import rclpy  # Only after the environment is set: the import selects the middleware.

    rclpy.init(args=[], signal_handler_options=rclpy.SignalHandlerOptions.NO)
    yield
    rclpy.shutdown()


@pytest.fixture
def harness(ros, tmp_path):
    from ros_harness import RosHarness

    harness = RosHarness(f"/test_{os.getpid()}_{next(_namespace_indices)}", tmp_path)
    yield harness
    harness.close()
