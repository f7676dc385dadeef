"""Soak test of failure records: the target is lost once a second, at 30 Hz.

    python benchmarks/failures.py [--seconds 300] [--size "5 MP"]

Two trackers alternate, with and without records, so that both see the same machine load.
Exits non-zero if the disk limit is exceeded, memory grows by 2 MB, or latency differs by 5%.
"""

import argparse
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray
from node import CYCLE_LENGTH, NAMESPACE, SIZES, init_isolated_ros, make_image_cycle, start_nodes
from soak import read_resident_megabytes
from std_msgs.msg import Header

from pixtrack_ros.ros.common import messages
from pixtrack_ros.sim.rig import RATE, Layout, Rig

PHASE_SECONDS, WARM_UP_PHASES, MAX_MB = 3, 5, 50


def measure_directory(directory):
    """Return the MB on disk, and the records' names."""
    size = sum(512 * path.stat().st_blocks for path in directory.rglob("*"))
    return size / 1e6, {path.name for path in directory.glob("2*")}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seconds", type=int, default=300, help="for each tracker")
    parser.add_argument("--size", choices=SIZES, default="VGA")
    options = parser.parse_args()
    init_isolated_ros()
    rig, cycle = Rig("wheel", size=SIZES[options.size]), make_image_cycle(SIZES[options.size])
    for index in range(CYCLE_LENGTH // 2, CYCLE_LENGTH):
        cycle[index] = messages.make_image_message(Header(), rig.render(Layout(None)))
    with ExitStack() as stack:
        directory, cameras = Path(stack.enter_context(tempfile.TemporaryDirectory())), []
        for max_mb in MAX_MB, 0:
            parameters = {
                "failure_directory": str(directory),
                "max_failure_mb": max_mb,
                "stall_time": 600,
            }
            topics = {"result_type": DiagnosticArray, "result_topic": "pixtrack/status"}
            cameras.append(
                stack.enter_context(
                    start_nodes((), parameters, namespace=f"{NAMESPACE}_{max_mb}", **topics)
                )
            )
            cameras[-1].connect(cycle)
        disk_mb, memory_mb, names = [], [], set()
        for _ in range(options.seconds // PHASE_SECONDS):
            for camera in cameras:
                camera.stream_images(cycle, RATE, PHASE_SECONDS)
            size, new_names = measure_directory(directory)
            disk_mb.append(size)
            names |= new_names
            memory_mb.append(read_resident_megabytes(cameras[0].tracker_process))
    first_index = WARM_UP_PHASES * PHASE_SECONDS * RATE
    latencies = [camera.latencies[first_index:] for camera in cameras]
    ratios = []
    for name, reduce in (
        ("mean", np.mean),
        ("median", np.median),
        ("99th percentile", lambda values: np.percentile(values, 99)),
    ):
        with_records, without_records = map(reduce, latencies)
        ratios.append(with_records / without_records)
        print(
            f"{name} latency: {with_records:.2f} ms, and {without_records:.2f} ms without records"
        )
    growth = max(memory_mb[WARM_UP_PHASES:]) - memory_mb[WARM_UP_PHASES]
    print(
        f"{len(names)} records; at most {max(disk_mb):.1f} of {MAX_MB} MB; memory {growth:+.1f} MB"
    )
    return int(max(disk_mb) > MAX_MB or growth > 2 or max(ratios[:2]) > 1.05)


if __name__ == "__main__":
    sys.exit(main())
