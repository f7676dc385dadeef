"""Soak test of the tracker node, with occlusions, camera restarts and re-teaching.

    python benchmarks/soak.py [--frames 100000]

Exits non-zero if, after the warm-up, memory grows by 2 MB or the median latency by 50%.
"""

import argparse
import math
import re
import statistics
import sys
from pathlib import Path

from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import PointStamped, PoseStamped
from node import (
    BOX,
    CYCLE_LENGTH,
    SIZES,
    init_isolated_ros,
    make_image_cycle,
    run_viewer_node,
    start_nodes,
)
from rcl_interfaces.srv import SetParameters
from rclpy.parameter import Parameter
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import RegionOfInterest
from std_srvs.srv import Trigger

INTERVAL_COUNT = 10
CYCLES_PER_ROUND = 33


def read_resident_megabytes(process):
    """Including the debug image's child process, and excluding DDS's fixed-size shared memory."""
    children = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
    statuses = [Path(f"/proc/{pid}/status").read_text() for pid in (process.pid, *children)]
    return sum(int(re.search(r"RssAnon:\s+(\d+)", status)[1]) for status in statuses) / 1024


class SoakTest:
    def __init__(self, camera):
        self.camera, self.round_count = camera, 0
        self.clear_images = make_image_cycle(SIZES["VGA"])
        self.occluded_images = make_image_cycle(SIZES["VGA"], arm=320)
        self.centers = camera.record_messages(PointStamped, "pixtrack/center", 1)
        self.offsets = camera.record_messages(PoseStamped, "pixtrack/offset", 1)
        self.box_publisher = camera.create_publisher(RegionOfInterest, "pixtrack/set_target", 1)

    def run_round(self):
        """Restart the camera, re-teach, and track 990 frames, 60 of them occluded."""
        camera = self.camera
        self.round_count += 1
        camera.recreate_publisher(10 if self.round_count % 2 else qos_profile_sensor_data)
        camera.spin_for(0.3)
        camera.call(Trigger, "pixtrack/reset")
        self.box_publisher.publish(
            RegionOfInterest(x_offset=BOX[0], y_offset=BOX[1], width=80, height=80)
        )
        camera.connect(self.clear_images)
        goal = Parameter("goal", value="320,240").to_parameter_msg()
        camera.call(SetParameters, "pixtrack/set_parameters", parameters=[goal])
        for cycle_index in range(CYCLES_PER_ROUND):
            for _ in range(CYCLE_LENGTH):
                camera.publish_next(
                    self.occluded_images if cycle_index % 16 == 8 else self.clear_images
                )
                camera.wait_until("a status", lambda: not camera.pending)
        last_frame_id = str(camera.sent_count)
        camera.wait_until(
            "an offset", lambda: self.offsets and self.offsets[0].header.frame_id == last_frame_id
        )
        return list(camera.latencies)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--frames", type=int, default=100_000)
    round_count = parser.parse_args().frames / (CYCLES_PER_ROUND * CYCLE_LENGTH)
    rounds_per_interval = math.ceil(round_count / INTERVAL_COUNT)
    init_isolated_ros()
    status_options = {"result_type": DiagnosticArray, "result_topic": "pixtrack/status"}
    memory_mb, median_latencies, frame_count = [], [], 0
    with start_nodes([run_viewer_node], {"meters_per_pixel": 1e-4}, **status_options) as camera:
        soak = SoakTest(camera)
        for _ in range(INTERVAL_COUNT):
            latencies = [
                latency for _ in range(rounds_per_interval) for latency in soak.run_round()
            ]
            frame_count += len(latencies)
            memory_mb.append(read_resident_megabytes(camera.tracker_process))
            median_latencies.append(statistics.median(latencies))
            print(
                f"{frame_count:7} frames {memory_mb[-1]:7.1f} MB {median_latencies[-1]:6.2f} ms",
                flush=True,
            )
    growth = max(memory_mb[1:]) - memory_mb[1]
    latency_ratio = median_latencies[-1] / median_latencies[1]
    print(f"after two intervals of warm-up: memory {growth:+.1f} MB, latency x{latency_ratio:.2f}")
    return int(growth > 2 or latency_ratio > 1.5)


if __name__ == "__main__":
    sys.exit(main())
