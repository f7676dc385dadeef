"""`pixtrack check`: compares a run with a saved baseline or with the ground truth."""

from argparse import Namespace
from collections.abc import Iterator

from pixtrack_ros.cli.progress import show_progress
from pixtrack_ros.cli.track import open_replay
from pixtrack_ros.offline.evaluation.baseline import make_row, read_rows
from pixtrack_ros.offline.evaluation.comparison import Row, Tolerances, compare_rows


def run_command(args: Namespace) -> int:
    flags = {name: getattr(args, name) for name in Tolerances.get_specs()}
    tolerances = Tolerances(**{name: value for name, value in flags.items() if value is not None})
    baseline = read_rows(args.baseline)
    is_csv = args.source.suffix.lower() == ".csv"
    rows = read_rows(args.source) if is_csv else list(_track_source(args, baseline))
    differences = compare_rows(rows, baseline, tolerances)

    frame_count = len({row.frame_index for row in baseline})
    if not differences:
        print(f"passed: {frame_count} frames agree with {args.baseline}")
        return 0
    failed_count = len({difference.frame_index for difference in differences})
    print(f"FAILED: {failed_count} frames differ from the {frame_count} of {args.baseline}")
    has_several_targets = any(row.target_index for row in baseline + rows)
    worst = max(differences, key=lambda difference: difference.severity)
    for label, difference in ("first", differences[0]), ("worst", worst):
        target = f", target {difference.target_index}" if has_several_targets else ""
        print(f"{label}: frame {difference.frame_index}{target}: {difference.message}")
    return 1


def _track_source(args: Namespace, baseline: list[Row]) -> Iterator[Row]:
    first_frame = baseline[0].frame_index
    boxes = [row.box for row in baseline if row.frame_index == first_frame and row.is_tracking]
    replay = open_replay(args, default_boxes=boxes)
    with show_progress(replay, replay.recording.frame_count, "checking") as frames:
        for measured in frames:
            for target_index, measurement in enumerate(measured.measurements):
                yield make_row(measured.frame_index, target_index, measurement)
