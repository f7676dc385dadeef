"""Entry points of the nodes: process setup, spinning, and clean shutdown.

Slow imports are deferred until the signal handlers are installed, and until the environment
variables that they read are set.
"""

import ctypes
import gc
import os
import signal
import sys
from collections.abc import Callable
from typing import Any, NoReturn

from pixtrack_ros.errors import PixtrackError, SettingError
from pixtrack_ros.ros.common.environment import build_node_environment, require_rclpy

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_CONSOLE_NICENESS = 5  # Under CPU load, the tracker has priority.


def tracker_node() -> int:
    stop_signals = _prepare_process()
    from pixtrack_ros.ros.tracker.image_relay import ImageRelay
    from pixtrack_ros.ros.tracker.node import TrackerNode

    relay = ImageRelay()
    return _run_node(lambda: TrackerNode(relay), stop_signals)


def servo_node() -> int:
    stop_signals = _prepare_process()
    from pixtrack_ros.ros.servo.node import ServoNode

    return _run_node(ServoNode, stop_signals)


def robot_node() -> int:
    stop_signals = _prepare_process()
    from pixtrack_ros.ros.robot.node import RobotNode

    return _run_node(RobotNode, stop_signals)


def console_node() -> int:
    stop_signals = _prepare_process()
    os.nice(_CONSOLE_NICENESS)
    from pixtrack_ros.ros.console.node import ConsoleNode

    return _run_node(ConsoleNode, stop_signals)


def sim_camera_node() -> int:
    stop_signals = _prepare_process()
    from pixtrack_ros.ros.sim.camera_node import SimCameraNode

    return _run_node(SimCameraNode, stop_signals)


def sim_cell_node() -> int:
    stop_signals = _prepare_process()
    from pixtrack_ros.ros.sim.cell_node import SimCellNode

    return _run_node(SimCellNode, stop_signals)


def sim_arm_node() -> int:
    stop_signals = _prepare_process()
    from pixtrack_ros.ros.sim.arm_node import SimArmNode

    return _run_node(SimArmNode, stop_signals)


def keep_freed_memory() -> None:
    """Otherwise glibc returns each frame's memory to the kernel, and faults it in again."""
    libc = ctypes.CDLL(None)
    libc.mallopt(_M_MMAP_THRESHOLD, 2**28)
    libc.mallopt(_M_TRIM_THRESHOLD, 2**29)


def _exit_with_error(error: Exception) -> NoReturn:
    print(f"error: {error}", file=sys.stderr)
    sys.exit(2)


def _prepare_process() -> list[int]:
    """Return the list to which received stop signals are appended."""
    # rclpy's handlers shut the context down, after which the servo cannot send its stop command.
    stop_signals: list[int] = []
    for signal_number in _STOP_SIGNALS:
        signal.signal(
            signal_number, lambda received_number, _: stop_signals.append(received_number)
        )
    try:
        require_rclpy()
    except SettingError as error:
        _exit_with_error(error)
    os.environ.update(build_node_environment(os.environ))
    keep_freed_memory()
    return stop_signals


def _run_node(make_node: Callable[[], Any], stop_signals: list[int]) -> int:
    """Spin until a stop signal arrives. The node needs a timer, so that `spin_once` returns."""
    import cv2
    import rclpy
    from rclpy.exceptions import NameValidationException, ParameterException
    from rclpy.executors import SingleThreadedExecutor
    from rclpy.impl.implementation_singleton import rclpy_implementation
    from rclpy.signals import SignalHandlerOptions

    cv2.setNumThreads(1)  # On regions this small, waking a thread pool costs more than it saves.
    try:
        rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    except RuntimeError as error:  # rcl cannot parse the arguments or a parameter file.
        _exit_with_error(error)
    # ROS validates the names of topics and services that come from parameters.
    ros_errors = rclpy_implementation.RCLError, NameValidationException, ParameterException
    try:
        node = make_node()
    except (PixtrackError, *ros_errors) as error:
        _exit_with_error(error)
    gc.freeze()  # Garbage collection then never delays a frame to scan the imported modules.
    executor = SingleThreadedExecutor()
    executor.add_node(node)
    try:
        while not stop_signals:
            executor.spin_once()
    finally:
        for signal_number in _STOP_SIGNALS:  # `ros2 launch` forwards the terminal's SIGINT again.
            signal.signal(signal_number, signal.SIG_IGN)
        if hasattr(node, "shut_down"):
            node.shut_down()
        executor.shutdown()
        node.destroy_node()
        rclpy.shutdown()
    return 0
