"""`pixtrack inspect`: gauges the piece in each image, and writes a CSV row for each feature."""

import contextlib
import itertools
import sys
from argparse import Namespace
from collections.abc import Iterator
from dataclasses import asdict

from pixtrack_ros.cli.progress import show_progress
from pixtrack_ros.inspection.inspector import Inspector
from pixtrack_ros.inspection.result import Inspection
from pixtrack_ros.motion.calibration.plane_map import load_optics
from pixtrack_ros.offline.files import check_outputs
from pixtrack_ros.offline.outputs import table
from pixtrack_ros.offline.outputs.inspection_report import InspectionReport
from pixtrack_ros.offline.readers.recording import RecordedFrame, Recording
from pixtrack_ros.offline.readers.sources import open_source
from pixtrack_ros.offline.run_settings import iter_calibrated_frames, merge_values
from pixtrack_ros.station.settings import StationSettings
from pixtrack_ros.tracking.tracker import Tracker
from pixtrack_ros.vision.target_file import load_target

EXIT_REJECTED = 1


def run_command(args: Namespace) -> int:
    settings = StationSettings.from_values(
        merge_values(args.config, args.node, args.set, vars(args))
    )
    recording = open_source(args.source, args.topic)
    inputs = [*recording.files, args.target, args.config, args.calibration]
    check_outputs([args.output, args.report], [*inputs, settings.inspection.stage_calibration])
    messages = sys.stdout if args.output else sys.stderr  # The CSV may be on standard output.
    report, passed_count, count = InspectionReport(recording.path), 0, 0
    with contextlib.ExitStack() as stack:
        inspections = _iter_inspections(args, settings, recording)
        progress = show_progress(inspections, recording.frame_count, "inspecting")
        results = iter(stack.enter_context(progress))
        first_result = next(results)  # A wrong setting must not truncate an existing output.
        file = stack.enter_context(table.open_table(args.output)) if args.output else sys.stdout
        writer = table.create_csv_writer(file, table.INSPECTION_COLUMNS)
        if args.report:
            stack.callback(report.save_html, args.report)
        for frame_index, (recorded, inspection) in enumerate(
            itertools.chain([first_result], results)
        ):
            file_name = recorded.file_name or recording.path.name
            writer.writerows(table.format_inspection_rows(file_name, frame_index, inspection))
            passed_count, count = passed_count + inspection.passed, count + 1
            if not inspection.passed or inspection.is_clipped:
                frame_name = recording.describe_frame(frame_index, recorded)
                print(f"{frame_name}: {inspection.format_summary()}", file=messages)
            if args.report:
                name = recorded.file_name or f"frame {frame_index}"
                report.add_inspection(name, recorded.frame, inspection)
    tolerance_text = f"{1000 * settings.inspection.tolerance:g} mm"
    print(f"{passed_count} of {count} passed, at a tolerance of {tolerance_text}", file=messages)
    return 0 if passed_count == count else EXIT_REJECTED


def _iter_inspections(
    args: Namespace, settings: StationSettings, recording: Recording
) -> Iterator[tuple[RecordedFrame, Inspection]]:
    (target, goal), tracker = load_target(args.target), Tracker(**asdict(settings.tracker))
    tracker.resume(target, (goal or {}).get("angle", 0.0))
    inspector, camera = None, None
    for recorded in iter_calibrated_frames(recording, settings, args.calibration):
        if inspector is None or recorded.camera != camera:
            camera = recorded.camera
            optics = load_optics(settings, camera, target.image_size, args.node)
            inspector = Inspector(target, optics.make_target_map(target))
        yield recorded, inspector.inspect_frame(recorded.frame, tracker, settings.inspection)
