"""The demos on the simulated cell: one automatic, and one with the web console."""

import contextlib
import os
import signal
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

import rclpy
from rclpy.signals import SignalHandlerOptions
from sensor_msgs.msg import Image

from pixtrack_ros.errors import RequestError
from pixtrack_ros.ros.process.harness import Probe
from pixtrack_ros.ros.process.simulated_cell import SimulatedCell
from pixtrack_ros.vision.encodings import decode_image
from pixtrack_ros.vision.video import VideoWriter

_VIDEO_RATE = 15
_INSPECTION_TOLERANCE = 1e-4  # Meters.
ProbeT = TypeVar("ProbeT", bound=Probe)


def run_demo(video_path: Path) -> None:
    with VideoWriter(video_path, _VIDEO_RATE) as writer, _open_cell() as cell:
        cell.create_subscription(
            Image,
            "target0/debug_image",
            lambda image: writer.write(decode_image(image).read_all()),
            10,
        )
        print("Starting a simulated cell, a tracker and the servo, on this machine only.")
        print("The camera is rolled by 17° and tilted by 8°. The stage has backlash and lag.")
        tolerances = {"tolerance_x": 5e-6, "tolerance_y": 5e-6, "aligned_axes": "x,y,angle"}
        cell.start(debug_rate=_VIDEO_RATE + 1, meters_per_pixel=50e-6, **tolerances)
        print("\n-- The servo has no model of these. It jogs the stage to calibrate.", flush=True)
        _run_job(cell, "calibrate")
        print("\n-- The part's current pose becomes the goal.", flush=True)
        cell.set_goals()
        for number in (1, 2, 3):
            print(f"\n-- Part {number} is loaded: {cell.load_part()}.", flush=True)
            cell.spin_for(0.5)
            _run_job(cell, "align")
            cell.spin_for(0.4)
            print("In truth it is {:.2f} µm and {:.4f}° from the goal.".format(*cell.get_error()))
    print(f"\nThe annotated video is {video_path}")


def serve_demo() -> None:
    """Run the same cell without a target or a calibration, for commissioning in the console."""
    with tempfile.TemporaryDirectory() as directory, _open_cell() as cell:
        calibration_path = str(Path(directory) / "calibration.yaml")
        cell.start_untaught(
            Path(directory), tolerance=_INSPECTION_TOLERANCE, stage_calibration=calibration_path
        )
        cell.set_parameter("new_pieces", True, "sim_cell")
        print("A simulated cell, on this machine only. Saved files are deleted on exit.")
        print(f"Open {cell.start_console(allow_motion=True)}")
        print(
            "The page loads other pieces and products, and Enter a piece. Ctrl-C exits.", flush=True
        )
        with contextlib.suppress(KeyboardInterrupt):
            for _ in sys.stdin:
                print(f"A part is loaded: {cell.load_part()}.", flush=True)
            signal.pause()


def _open_cell() -> contextlib.AbstractContextManager[SimulatedCell]:
    return open_probe(lambda namespace: SimulatedCell(namespace, "crooked"))


@contextlib.contextmanager
def open_probe(make_probe: Callable[[str], ProbeT]) -> Iterator[ProbeT]:
    """`make_probe` receives the demo's namespace."""
    with contextlib.ExitStack() as cleanup:
        # The nodes inherit it, so that they neither read nor write a real rig's state and records.
        os.environ["ROS_HOME"] = cleanup.enter_context(tempfile.TemporaryDirectory())
        rclpy.init(args=[], signal_handler_options=SignalHandlerOptions.NO)
        cleanup.callback(rclpy.shutdown)
        probe = make_probe(f"/pixtrack_demo_{os.getpid()}")
        cleanup.callback(probe.destroy_node)
        yield probe


def _run_job(cell: SimulatedCell, job: str) -> None:
    started_at = time.monotonic()
    response = cell.run_job(f"pixtrack_servo/{job}")
    if not response.success:
        raise RequestError(f"~/{job} failed: {response.message}")
    print(f"~/{job}, after {time.monotonic() - started_at:.1f} s: {response.message}")
