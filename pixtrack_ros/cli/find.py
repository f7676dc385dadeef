"""`pixtrack find`: writes a CSV row for each instance of a target, and reports near misses."""

import contextlib
import itertools
import sys
from argparse import Namespace
from dataclasses import asdict

from pixtrack_ros.cli.progress import show_progress
from pixtrack_ros.offline.files import check_outputs
from pixtrack_ros.offline.outputs import table
from pixtrack_ros.offline.readers.sources import open_source
from pixtrack_ros.offline.run_settings import merge_values
from pixtrack_ros.station.settings import StationSettings
from pixtrack_ros.tracking.estimate import Estimate, State
from pixtrack_ros.tracking.reject_reason import RejectReason
from pixtrack_ros.tracking.tracker import Tracker
from pixtrack_ros.vision.target_file import load_target

_MAX_REPORTED_NEAR_MISSES = 10  # For each image.


def run_command(args: Namespace) -> int:
    values = merge_values(args.config, args.node, args.set, vars(args))
    tracker = Tracker(**asdict(StationSettings.from_values(values).tracker))
    target, goal = load_target(args.target)
    tracker.resume(target, (goal or {}).get("angle", 0.0))
    recording = open_source(args.source, args.topic, args.fps)
    check_outputs([args.output], [*recording.files, args.target, args.config])

    instance_counts = []
    with contextlib.ExitStack() as stack:
        progress = show_progress(recording, recording.frame_count, "finding")
        frames = iter(stack.enter_context(progress))
        first_frame = next(frames)  # An unreadable source must not truncate an existing output.
        file = stack.enter_context(table.open_table(args.output)) if args.output else sys.stdout
        writer = table.create_csv_writer(file, table.FIND_COLUMNS)
        for frame_index, recorded in enumerate(itertools.chain([first_frame], frames)):
            estimates = tracker.find(recorded.frame, with_rejected=True)
            instances = [estimate for estimate in estimates if estimate.state == State.TRACKING]
            writer.writerows(
                table.format_find_row(frame_index, recorded.stamp, recorded.file_name, *instance)
                for instance in enumerate(instances)
            )
            instance_counts.append(len(instances))
            for line in _format_rejections(estimates):
                _print_message(args, f"{recording.describe_frame(frame_index, recorded)}: {line}")
    _print_message(
        args,
        f"{sum(instance_counts)} found in {len(instance_counts)} images, "
        f"of which {instance_counts.count(0)} have none",
    )
    return 0


def _format_rejections(estimates: list[Estimate]) -> list[str]:
    """`estimates` are the instances and the near misses of one image, best first."""
    if not estimates:
        return [RejectReason.NOT_IN_VIEW.value]
    near_misses = [estimate for estimate in estimates if estimate.state != State.TRACKING]
    lines = [
        f"rejected at ({estimate.center[0]:.1f}, {estimate.center[1]:.1f}): {estimate.reason}"
        for estimate in near_misses[:_MAX_REPORTED_NEAR_MISSES]
    ]
    if omitted_count := len(near_misses) - len(lines):
        lines.append(f"{omitted_count} more rejected, with lower scores")
    return lines


def _print_message(args: Namespace, message: str) -> None:
    """Without `--output`, standard output carries only the CSV."""
    print(message, file=sys.stdout if args.output else sys.stderr)
