"""Time the tracker node over real DDS: start-up, latency against a CSRT node, and throughput.

    python benchmarks/node.py [--seconds 10] [--rate 100]

CSRT needs opencv-contrib-python-headless in place of opencv-python-headless. If --rate exceeds the
node's throughput, its queue fills and publishing fails.
"""

import argparse
import math
import multiprocessing
import os
import re
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from unittest import mock

import cv2
import numpy as np
import rclpy
from common import QUIET_ROS_ARGS
from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import PointStamped
from rclpy.executors import ExternalShutdownException
from rclpy.qos import HistoryPolicy, QoSProfile
from rclpy.time import Time
from sensor_msgs.msg import Image
from std_msgs.msg import Header

from pixtrack_ros.ros.common import messages
from pixtrack_ros.ros.common.endpoints import create_publisher
from pixtrack_ros.ros.common.environment import build_isolated_environment
from pixtrack_ros.ros.process.executables import keep_freed_memory
from pixtrack_ros.ros.process.harness import Probe, start_node, stop_node
from pixtrack_ros.sim.rig import RATE, Layout, Placement, Rig
from pixtrack_ros.tracking.image.frame import to_gray
from pixtrack_ros.vision.encodings import decode_image

SIZES = {"VGA": (640, 480), "5 MP": (2592, 1944)}
BOX = (300, 200, 80, 80)
CAMERA_PROFILE = Path(__file__).parents[1] / "config/fastdds.xml"
CYCLE_LENGTH = 30
KEEP_ALL_QOS = QoSProfile(history=HistoryPolicy.KEEP_ALL)
NAMESPACE = f"/benchmark_{os.getpid()}"


def init_isolated_ros():
    """Re-execute with DDS confined to this host, as importing rclpy has selected the middleware."""
    if "PIXTRACK_ISOLATED" not in os.environ:
        environment = build_isolated_environment(os.environ, 93) | {"PIXTRACK_ISOLATED": "1"}
        os.execve(sys.executable, [sys.executable, *sys.argv], environment)
    keep_freed_memory()
    # This process is the camera, so it takes the segment_size of config/fastdds.xml.
    variable = next(name for name in os.environ if name.endswith("_DEFAULT_PROFILES_FILE"))
    segment = re.search("<segment_size>.*", CAMERA_PROFILE.read_text())[0]
    with tempfile.NamedTemporaryFile("w", suffix=".xml") as profile:
        profile.write(re.sub("<segment_size>.*", segment, Path(os.environ[variable]).read_text()))
        profile.flush()
        with mock.patch.dict(os.environ, {variable: profile.name}):
            rclpy.init(args=[])
            rclpy.create_node("first").destroy_node()  # Fast DDS loads its profile only once.


def make_image_cycle(size, is_gray=False, shape="wheel", **layout):
    """Return one cycle of image messages: the part circles from BOX at 4 px per frame."""
    rig, phases = Rig(shape, size=size), np.arange(CYCLE_LENGTH) * math.tau / CYCLE_LENGTH
    parts = [
        Placement(319.5 + 20 * math.cos(phase), 239.5 + 20 * math.sin(phase)) for phase in phases
    ]
    images = (rig.render(Layout(part, **layout)) for part in parts)
    return [
        messages.make_image_message(Header(), to_gray(image) if is_gray else image)
        for image in images
    ]


class CameraProbe(Probe):
    """Publishes numbered frames, and records the latency of each frame's result."""

    def __init__(
        self,
        result_type=PointStamped,
        result_topic="pixtrack/center",
        qos=KEEP_ALL_QOS,
        namespace=NAMESPACE,
    ):
        super().__init__(namespace)
        self.sent_count, self.pending, self.latencies = 0, {}, []
        self.arrival_times = []
        self.create_subscription(result_type, result_topic, self._on_result, 1000)
        self.publisher = self.create_publisher(Image, "image", qos)

    def start_tracker(self, parameters):
        parameters = {"initial_box": BOX, **parameters}
        self.tracker_process = start_node(
            "tracker_node", self.get_namespace(), parameters, QUIET_ROS_ARGS
        )
        return self.tracker_process

    def recreate_publisher(self, qos):
        self.destroy_publisher(self.publisher)
        self.publisher = create_publisher(self, Image, "image", qos)

    def publish_next(self, cycle):
        image = cycle[self.sent_count % CYCLE_LENGTH]
        self.sent_count += 1
        image.header.stamp = Time(nanoseconds=self.sent_count * 10**9 // RATE).to_msg()
        image.header.frame_id = str(self.sent_count)
        self.pending[image.header.frame_id] = time.perf_counter()
        self.publisher.publish(image)

    def connect(self, cycle):
        """Publish the first image until a result arrives."""
        self.latencies.clear()
        self.wait_until("the node", self.publisher.get_subscription_count)
        self.wait_until("a result", lambda: self.latencies or self._publish_first_image(cycle))
        self.connected_at = time.perf_counter()
        self.spin_for(0.3)
        self.pending.clear()
        self.arrival_times.clear()
        self.latencies.clear()

    def stream_images(self, cycle, rate, seconds):
        started_at = time.perf_counter()
        for index in range(round(rate * seconds)):
            while (remaining := started_at + index / rate - time.perf_counter()) > 0:
                self.spin_once(remaining)
            self.publish_next(cycle)
            self.spin_once(0)
        self.spin_for(0.5)

    def measure_throughput(self, cycle, seconds):
        """Return the frames per second with up to four frames pending."""
        started_at = time.perf_counter()
        while (elapsed := time.perf_counter() - started_at) < seconds:
            self.publish_next(cycle)
            self.wait_until("a result", lambda: len(self.pending) < 4)
        return len(self.latencies) / elapsed

    def _publish_first_image(self, cycle):
        self.sent_count += -self.sent_count % CYCLE_LENGTH
        pixels = np.frombuffer(cycle[0].data, np.uint8)
        pixels ^= 1  # An identical image would count as a frozen camera.
        self.publish_next(cycle)
        self.spin_for(0.05)

    def _on_result(self, result):
        if sent_at := self.pending.pop(result.header.frame_id, None):
            self.arrival_times.append(time.perf_counter())
            self.latencies.append(1000 * (time.perf_counter() - sent_at))


def run_csrt_node(namespace):
    """A minimal CSRT node, with the tracker node's decoding and DDS profile."""
    rclpy.init(args=[])
    cv2.setNumThreads(1)
    node, trackers = rclpy.create_node("csrt", namespace=namespace), []
    center_publisher = node.create_publisher(PointStamped, "pixtrack/center", 10)

    def on_image(image):
        pixels = decode_image(image).read_all()
        if not trackers:
            trackers.append(cv2.TrackerCSRT_create())
            trackers[0].init(pixels, BOX)
        x, y, width, height = trackers[0].update(pixels)[1]
        center_publisher.publish(
            messages.make_point_message(image.header, (x + width / 2, y + height / 2))
        )

    node.create_subscription(Image, "image", on_image, 1)
    rclpy.spin(node)


def run_viewer_node(namespace):
    rclpy.init(args=[])
    node = rclpy.create_node("viewer", namespace=namespace)
    node.create_subscription(Image, "pixtrack/debug_image", lambda _: None, 1)
    rclpy.spin(node)


@contextmanager
def start_nodes(helpers=(), parameters=None, **camera_options):
    """Start the `helpers`, and the tracker node unless `parameters` is None. Yield the camera."""
    with ExitStack() as cleanup:
        camera = CameraProbe(**camera_options)
        cleanup.callback(camera.destroy_node)
        for helper in helpers:
            process = multiprocessing.get_context("spawn").Process(
                target=run_helper, args=[helper, NAMESPACE]
            )
            process.start()
            cleanup.callback(process.join)
            cleanup.callback(process.terminate)
        if parameters is not None:
            cleanup.callback(stop_node, camera.start_tracker(parameters))
        yield camera


def run_helper(helper, namespace):
    keep_freed_memory()
    with suppress(KeyboardInterrupt, ExternalShutdownException):
        helper(namespace)


def print_latency(label, camera):
    median, percentile_99 = np.percentile(camera.latencies, (50, 99))
    latencies = f"{median:8.2f} ms, 99%: {percentile_99:7.2f} ms"
    print(f"{label:<44}{latencies}, {len(camera.pending)} without a result")
    return median


def measure_lost_gap(seconds):
    """Return the longest time between answers, with a 30 px part lost at 20 MP and 12 Hz."""
    rig, part = Rig(size=(5472, 3648), part_size=30), Placement(900, 800)
    taught, *empty = (
        messages.make_image_message(Header(), to_gray(rig.render(Layout(placement))))
        for placement in (part, None, None)
    )
    options = {"result_type": DiagnosticArray, "result_topic": "pixtrack/status", "qos": 1}
    with start_nodes(parameters={"initial_box": rig.make_box(part)}, **options) as camera:
        camera.connect([taught])
        camera.stream_images(empty * (CYCLE_LENGTH // 2), 12, seconds)
        return float(np.diff(camera.arrival_times).max())


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seconds", type=float, default=10, help="duration of each measurement")
    parser.add_argument("--rate", type=float, default=100, help="Hz of the every_frame run")
    options = parser.parse_args()
    init_isolated_ros()
    cycles = {name: make_image_cycle(size) for name, size in SIZES.items()}

    started_at = time.perf_counter()
    with start_nodes(parameters={}) as camera:
        camera.connect(cycles["VGA"])
        print(f"start to first center: {camera.connected_at - started_at:.2f} s")

    print("image published to center received, at 30 Hz (median):")
    for size, cycle in cycles.items():
        medians = {}
        for name, helpers, parameters in [
            ("pixtrack", [], {}),
            ("pixtrack with a debug viewer", [run_viewer_node], {}),
            ("plain CSRT node", [run_csrt_node], None),
        ]:
            with start_nodes(helpers, parameters, qos=5) as camera:
                camera.connect(cycle)
                camera.stream_images(cycle, RATE, options.seconds)
                medians[name] = print_latency(f"  {size}, {name}", camera)
        print(f"  {size}, CSRT / pixtrack: {medians['plain CSRT node'] / medians['pixtrack']:.1f}")

    print(
        f"longest gap between answers, lost at 20 MP: {measure_lost_gap(2 * options.seconds):.2f} s"
    )

    print("with every_frame:")
    cycles["VGA mono8"] = gray = make_image_cycle(SIZES["VGA"], is_gray=True)
    cycles["VGA mono8, untextured bracket"] = make_image_cycle(
        SIZES["VGA"], is_gray=True, shape="bracket"
    )
    with start_nodes(parameters={"every_frame": True}) as camera:
        camera.connect(gray)
        camera.stream_images(gray, options.rate, 6 * options.seconds)
        print_latency(f"  VGA mono8 at {options.rate:g} Hz for {6 * options.seconds:g} s", camera)
    for size, cycle in cycles.items():
        for name, helpers in [("", []), (" with a debug viewer", [run_viewer_node])]:
            with start_nodes(helpers, {"every_frame": True}) as camera:
                camera.connect(cycle)
                throughput = camera.measure_throughput(cycle, options.seconds)
                print(f"  {size}{name}: at most {throughput:.0f} Hz")


if __name__ == "__main__":
    main()
