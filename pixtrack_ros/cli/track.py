"""`pixtrack track`: tracks a recording, and writes CSV, video, report and statistics."""

import contextlib
import functools
import itertools
import json
import sys
from argparse import Namespace
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from pixtrack_ros.cli.progress import show_progress
from pixtrack_ros.errors import SettingError
from pixtrack_ros.offline.evaluation.series import SeriesRecorder
from pixtrack_ros.offline.files import check_outputs
from pixtrack_ros.offline.outputs.debug_video import DebugRenderer
from pixtrack_ros.offline.outputs.summary import Summary
from pixtrack_ros.offline.outputs.table import RunTable, open_table
from pixtrack_ros.offline.readers.sources import open_source
from pixtrack_ros.offline.replay import MeasuredFrame, Replay
from pixtrack_ros.offline.run_settings import merge_values
from pixtrack_ros.station.settings import StationSettings
from pixtrack_ros.tracking.box import Box
from pixtrack_ros.vision.video import VideoWriter

if TYPE_CHECKING:
    from pixtrack_ros.offline.outputs.results import Results

MAX_BOX_COUNT = 1000


def run_command(args: Namespace) -> int:
    """Outputs are opened after the first frame is tracked, and keep their content on any exit."""
    replay = open_replay(args)
    recording = replay.recording
    inputs = [*recording.files, replay.target_file, args.config, args.calibration]
    check_outputs([args.output, args.video, args.report], inputs)
    summary, recorder = Summary(replay.target_count), SeriesRecorder(replay.target_count)
    sinks = [summary.add_frame]
    if args.report or args.json:
        sinks.append(recorder.add_frame)
    get_results = functools.cache(lambda: _compute_results(recorder, replay))
    with contextlib.ExitStack() as stack:
        frames = iter(stack.enter_context(show_progress(replay, recording.frame_count, "tracking")))
        if args.video:
            writer = stack.enter_context(VideoWriter(args.video, recording.frame_rate))
            frames = _tee_to_video(frames, writer, DebugRenderer(replay))
        first_frame = next(frames)
        if args.output:
            sinks.append(RunTable(stack.enter_context(open_table(args.output)), replay).add_frame)
        if args.report:
            from pixtrack_ros.offline.outputs.report import Report  # Matplotlib is slow to import.

            report = Report(replay)
            sinks.append(report.add_frame)
            stack.callback(lambda: report.save_html(args.report, summary, get_results()))
        for measured in itertools.chain([first_frame], frames):
            for add_frame in sinks:
                add_frame(measured)
    notes = get_results().format_notes() if args.report or args.json else []
    print("\n".join(summary.format_lines() + notes), file=sys.stderr if args.json else sys.stdout)
    if args.json:
        print(json.dumps(get_results().metrics, indent=2, allow_nan=False))
    return 0


def open_replay(args: Namespace, default_boxes: Sequence[Box] = ()) -> Replay:
    """`default_boxes` apply if no flag gives a target.

    A target in the parameter file overrides a single default box, but not several.
    """
    has_target_flag = args.boxes or args.target or args.find_moving_part
    boxes = args.boxes or (default_boxes if len(default_boxes) > 1 and not has_target_flag else ())
    if len(boxes) > MAX_BOX_COUNT:
        raise SettingError(f"{len(boxes)} boxes exceed the limit of {MAX_BOX_COUNT}")
    flags = vars(args) | {"initial_box": next(iter(boxes), None)}
    values = merge_values(args.config, args.node, args.set, flags)
    if not (values.get("initial_box") or values.get("find_moving_part")):
        values["initial_box"] = next(iter(default_boxes), None)
    if len(boxes) > 1:
        values["target_file"] = ""
    settings = StationSettings.from_values(values)
    recording = open_source(args.source, args.topic, args.fps)
    return Replay(recording, settings, args.target, args.calibration, boxes[1:])


def _compute_results(recorder: SeriesRecorder, replay: Replay) -> "Results":
    from pixtrack_ros.offline.outputs.results import Results  # scipy.optimize is slow to import.

    return Results(recorder.build_series(replay.recording.has_stamps))


def _tee_to_video(
    frames: Iterator[MeasuredFrame], writer: VideoWriter, renderer: DebugRenderer
) -> Iterator[MeasuredFrame]:
    for measured in frames:
        renderer.extend_trail(measured)
        writer.write(renderer.draw_frame(measured))
        yield measured
