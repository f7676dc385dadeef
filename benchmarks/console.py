"""The tracker's rate and the console's memory, with no viewer and with three, one of them stalled.

python benchmarks/console.py
"""

import json
import socket
import threading
import time
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import urlopen

import numpy as np
from common import QUIET_ROS_ARGS, init_ros, print_row

from pixtrack_ros.sim.rig import Layout, Placement, Rig

NAMESPACE = "/benchmark_console"
PHASE_SECONDS = 20
IMAGE_ROUTE = f"image?tracker={NAMESPACE}/pixtrack"


def run_viewer(url, kind, stop_event, received_kinds):
    """Poll the state and the image as the page does."""
    stamp = ""
    while not stop_event.wait(0.08):
        json.load(urlopen(f"{url}state?viewer={kind}&tracker={NAMESPACE}/pixtrack"))
        with urlopen(f"{url}{IMAGE_ROUTE}&viewer={kind}&kind={kind}&shown={stamp}") as response:
            stamp = response.headers.get("X-Stamp", stamp)
            if response.read():
                received_kinds.append(kind)


def open_stalled_connection(url):
    """Return a socket that has requested 200 images and reads no response."""
    parts = urlsplit(url)
    connection = socket.create_connection((parts.hostname, parts.port))
    request = f"GET {parts.path}{IMAGE_ROUTE}&kind=full HTTP/1.1\r\nHost: {parts.netloc}\r\n\r\n"
    connection.sendall(request.encode() * 200)
    return connection


def measure_camera(size, rate):
    from geometry_msgs.msg import PointStamped
    from sensor_msgs.msg import Image

    from pixtrack_ros.ros.common import messages
    from pixtrack_ros.ros.common.clock import measure_age
    from pixtrack_ros.ros.process.harness import Probe, start_console, start_node, stop_node

    def stream_images(duration):
        """Return the table cells: output rate, median latency and the console's memory."""
        latencies.clear()
        started_at = time.monotonic()
        for index in range(round(duration * rate)):
            probe.spin_for(started_at + index / rate - time.monotonic())
            (image := images[index % len(images)]).header = messages.make_current_header(probe)
            image_publisher.publish(image)
        probe.spin_for(0.1)
        status = Path(f"/proc/{console.pid}/status").read_text()
        megabytes = int(status.partition("VmRSS:")[2].split()[0]) / 1024
        return (
            f"{len(latencies) / duration:.1f}",
            f"{1000 * np.median(latencies):.1f}",
            f"{megabytes:.0f}",
        )

    def on_center(center):
        latencies.append(measure_age(probe, center.header))

    rig, part, probe, latencies = Rig(size=size), Placement(300, 200), Probe(NAMESPACE), []
    gray_images = (rig.render(Layout(part))[..., 1].copy() for _ in range(5))
    images = [
        messages.make_image_message(messages.make_current_header(probe), image)
        for image in gray_images
    ]
    image_publisher = probe.create_publisher(Image, "image", 5)
    probe.create_subscription(PointStamped, "pixtrack/center", on_center, 100)
    parameters = {"initial_box": rig.make_box(part)}
    tracker = start_node("tracker_node", NAMESPACE, parameters, QUIET_ROS_ARGS)
    console, url = start_console(NAMESPACE, {})
    stop_event, received_kinds, kinds = threading.Event(), [], ("debug", "full")
    try:
        stream_images(3)
        label = "{}x{} at {} Hz".format(*size, rate)
        print_row(label, "none", *stream_images(PHASE_SECONDS))
        for kind in kinds:
            arguments = (url, kind, stop_event, received_kinds)
            threading.Thread(target=run_viewer, args=arguments).start()
        stream_images(3)
        with open_stalled_connection(url):
            for phase in 1, 2, 3:
                viewers = f"three, up to {PHASE_SECONDS * phase} s"
                print_row(label, viewers, *stream_images(PHASE_SECONDS))
        print("images received:", {kind: received_kinds.count(kind) for kind in kinds})
    finally:
        stop_event.set()
        time.sleep(0.5)
        stop_node(console)
        stop_node(tracker)
        probe.destroy_node()


def main():
    init_ros(93)
    print_row("camera", "viewers", "centers per second", "median latency, ms", "console memory, MB")
    measure_camera((640, 480), 100)
    measure_camera((2448, 2048), 30)


if __name__ == "__main__":
    main()
