"""`pixtrack teach`: creates a target file from one frame, a drawing, samples and negatives."""

import contextlib
import itertools
import os
import sys
from argparse import Namespace
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from pixtrack_ros.errors import (
    FileFormatError,
    PixtrackError,
    RequestError,
    SettingError,
    TargetError,
)
from pixtrack_ros.motion.calibration.plane_map import load_optics
from pixtrack_ros.offline.files import check_outputs
from pixtrack_ros.offline.readers.recording import RecordedFrame, Recording
from pixtrack_ros.offline.readers.sources import is_bag, open_source
from pixtrack_ros.offline.run_settings import iter_calibrated_frames, merge_values
from pixtrack_ros.station.examples import teach_negatives, teach_sample
from pixtrack_ros.station.settings import StationSettings
from pixtrack_ros.tracking.box import Box
from pixtrack_ros.tracking.drawing import Drawing
from pixtrack_ros.tracking.image.frame import Frame
from pixtrack_ros.tracking.target import compute_mask_box
from pixtrack_ros.tracking.tracker import Tracker
from pixtrack_ros.vision.atomic_file import lock_directory
from pixtrack_ros.vision.canvas import to_image_pixel
from pixtrack_ros.vision.overlay import Annotation, Overlay
from pixtrack_ros.vision.target_file import save_target

_WINDOW_WIDTH = 1280
_BOX_FLAG_HINT = "give the box with --box X,Y,W,H"


def run_command(args: Namespace) -> int:
    recordings = _open_sources([args.source, *args.samples, *args.negatives], args.topic)
    recording = recordings[args.source]
    input_files = [file for source in recordings.values() for file in source.files]
    settings = StationSettings.from_values(merge_values(None, None, [], vars(args)))
    option_files = [args.mask, args.drawing, args.calibration, args.stage_calibration]
    if args.drawing and (args.box or args.mask):
        raise SettingError(
            "--drawing gives the box and the mask: use --search-region to pick a piece"
        )
    # The check creates and deletes the output, which must not interleave with another save.
    with lock_directory(args.output) if args.output.parent.is_dir() else contextlib.nullcontext():
        check_outputs([args.output], [*input_files, *option_files])
    mask = _read_mask(args.mask) if args.mask else None
    frames = iter_calibrated_frames(recording, settings, args.calibration)
    recorded = next(itertools.islice(frames, args.frame, None), None)
    if recorded is None:
        raise SettingError(f"{args.source} has no frame {args.frame}; indices start at 0")
    tracker = Tracker(search_region=args.search_region)
    drawing, box = None, args.box
    if args.drawing:
        drawing, mask = _match_drawing(args, settings, recorded)
        box = drawing.compute_box()
    box = box or (_select_box(recorded.frame) if mask is None else compute_mask_box(mask))
    tracker.init(recorded.frame, box, mask=mask)
    for path in args.samples:
        _add_examples(tracker, recordings[path], teach_sample)
    for path in args.negatives:
        _add_examples(tracker, recordings[path], teach_negatives)
    assert tracker.target is not None
    scale = settings.geometry.meters_per_pixel
    target = replace(tracker.target, drawing=drawing, meters_per_pixel=scale)
    archived_path = save_target(args.output, target)
    print("saved box {:g},{:g},{:g},{:g}".format(*box), f"of frame {args.frame} to {args.output}")
    if archived_path:
        print(f"the replaced target is kept as {archived_path}")
    for note in tracker.notes:
        print(f"about the target: {note}")
    return 0


def _match_drawing(
    args: Namespace, settings: StationSettings, recorded: RecordedFrame
) -> tuple[Drawing, np.ndarray]:
    """Return the drawing with its placement, and its mask."""
    from pixtrack_ros.inspection.matching import DrawingMatcher, draw_mask  # Slow to import.

    frame = recorded.frame
    optics = load_optics(settings, recorded.camera, frame.size, args.node)
    matcher = DrawingMatcher(frame, optics, settings.tracker.search_region)
    match, unit_note = matcher.match_file(args.drawing, args.drawing_units)
    for note in unit_note, *match.format_notes():
        print(f"{args.drawing}: {note}")
    return match.drawing, draw_mask(match.drawing, frame.size)


def _open_sources(paths: list[Path], topic: str | None) -> dict[Path, Recording]:
    """`topic` applies to each bag. If there is none, `open_source` rejects it."""
    topic_paths = [path for path in paths if is_bag(path)] or paths
    return {path: open_source(path, topic if path in topic_paths else None) for path in paths}


def _add_examples(
    tracker: Tracker, recording: Recording, add_example: Callable[[Tracker, Frame], str]
) -> None:
    for frame_index, recorded in enumerate(recording):
        frame_name = recording.describe_frame(frame_index, recorded)
        try:
            print(f"{frame_name}: {add_example(tracker, recorded.frame)}")
        except PixtrackError as error:
            raise TargetError(f"{frame_name}: {error}; nothing is saved") from None


def _read_mask(path: Path) -> np.ndarray:
    """Return an image that is zero where the file is black or transparent."""
    if path.suffix.lower() in (".jpg", ".jpeg"):
        raise FileFormatError(f"{path}: JPEG does not preserve black, so save the mask as PNG")
    try:
        image = cv2.imdecode(np.frombuffer(path.read_bytes(), np.uint8), cv2.IMREAD_UNCHANGED)
    except cv2.error:  # The file is empty, or the image too large.
        image = None
    if image is None:
        raise FileFormatError(f"the mask {path} is damaged, or is not an image")
    return image[..., :3] * (image[..., 3:] > 0) if image.shape[2:] == (4,) else image


def _select_box(frame: Frame) -> Box:
    """Let the user draw the box in a window."""
    # Without a display, OpenCV's Qt backend aborts the process instead of raising.
    if sys.platform == "linux" and not (os.getenv("DISPLAY") or os.getenv("WAYLAND_DISPLAY")):
        raise RequestError(f"there is no display to draw a box on: {_BOX_FLAG_HINT}")
    annotation = Annotation(message="Drag a box around the part, then press Enter. C cancels.")
    image = Overlay().draw(frame, Tracker().update(frame), _WINDOW_WIDTH, annotation)
    try:
        x, y, width, height = cv2.selectROI("pixtrack teach", image)
        cv2.destroyAllWindows()
    except cv2.error:
        raise RequestError(f"this build of OpenCV cannot open a window: {_BOX_FLAG_HINT}") from None
    if not (width and height):
        raise TargetError("no box was drawn, so nothing is saved")
    # A box's edges lie half a pixel outside the centers of its outermost pixels.
    left, top = to_image_pixel(x - 0.5, y - 0.5, frame.size, _WINDOW_WIDTH)
    right, bottom = to_image_pixel(x + width - 0.5, y + height - 0.5, frame.size, _WINDOW_WIDTH)
    return round(left + 0.5), round(top + 0.5), round(right - left), round(bottom - top)
