"""The command line's grammar. A flag that corresponds to a setting has that setting's name."""

import argparse
import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

from pixtrack_ros import __version__
from pixtrack_ros.errors import PixtrackError, SettingError
from pixtrack_ros.inspection.settings import InspectionSettings
from pixtrack_ros.offline.evaluation.comparison import Tolerances
from pixtrack_ros.settings.schema import Settings, Spec
from pixtrack_ros.settings.yaml_file import describe_repetition
from pixtrack_ros.sim.parts import BACKGROUNDS, SHAPES
from pixtrack_ros.sim.scenes import SCENES
from pixtrack_ros.tracking.box import parse_box
from pixtrack_ros.tracking.settings import TrackerSettings
from pixtrack_ros.vision.metric_pose import GeometrySettings

_Parser = argparse.ArgumentParser
_SEARCH_SETTINGS = ("min_score", "search_region", "scale_range", "angle_range")


class _StoreOnce(argparse.Action):
    """Rejects two different values, of which argparse would silently keep the last."""

    def __call__(
        self, parser: _Parser, namespace: argparse.Namespace, value: Any, flag: str | None = None
    ) -> None:
        previous = getattr(namespace, self.dest)
        if previous is not self.default and previous != value:
            parser.error(describe_repetition(flag, previous, value))
        setattr(namespace, self.dest, value)


class _OneLineErrorParser(_Parser):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.register("action", None, _StoreOnce)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message} (see {self.prog} --help)\n")


def build_parser() -> _Parser:
    parser = _OneLineErrorParser(
        prog="pixtrack", description="Track a part in a recording, without ROS."
    )
    parser.add_argument("--version", action="version", version=f"pixtrack {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, add_options, description in (
        ("track", _add_track_options, "track the target through a recording"),
        ("find", _add_find_options, "list every instance of a target in each image"),
        (
            "inspect",
            _add_inspect_options,
            "gauge the piece in each image; exit with 1 if one fails",
        ),
        ("explain", _add_explain_options, "replay a failure record, and draw what differed"),
        ("check", _add_check_options, "compare a run with a baseline; exit with 1 if they differ"),
        ("eval", _add_eval_options, "score trackers on a directory of OTB-style sequences"),
        ("teach", _add_teach_options, "create a target file from a recording"),
        ("simulate", _add_simulate_options, "write a simulated ROS 2 bag and its ground truth"),
        ("demo", _add_demo_options, "run the simulated rig, tracker and servo as ROS 2 nodes"),
    ):
        add_options(commands.add_parser(name, help=description, description=description))
    return parser


def _add_track_options(parser: _Parser) -> None:
    _add_source_options(parser)
    parser.add_argument(
        "-o", "--output", type=Path, metavar="CSV", help="a row for each frame and box"
    )
    parser.add_argument("--video", type=_VIDEO_TYPE, metavar="MP4", help="the annotated frames")
    parser.add_argument("--report", type=Path, metavar="HTML", help="statistics, plots and frames")
    parser.add_argument("--json", action="store_true", help="print the report's statistics")
    _add_run_options(parser)


def _add_find_options(parser: _Parser) -> None:
    _add_source_options(parser)
    parser.add_argument("--target", type=Path, required=True, metavar="FILE", help="from `teach`")
    parser.add_argument("-o", "--output", type=Path, metavar="CSV", help="default: standard output")
    _add_fps_option(parser)
    settings = parser.add_argument_group("settings")
    _add_setting_options(settings, TrackerSettings, *_SEARCH_SETTINGS)
    _add_config_options(settings)


def _add_inspect_options(parser: _Parser) -> None:
    _add_source_options(parser)
    parser.add_argument("--target", type=Path, required=True, metavar="FILE", help="from `teach`")
    _add_setting_options(parser, InspectionSettings, "tolerance")
    parser.add_argument("-o", "--output", type=Path, metavar="CSV", help="default: standard output")
    parser.add_argument("--report", type=Path, metavar="HTML", help="statistics, and each piece")
    _add_gauge_options(parser, "target_width")
    settings = parser.add_argument_group("settings")
    _add_setting_options(settings, TrackerSettings, "min_score", "search_region", "angle_range")
    _add_config_options(settings)


def _add_gauge_options(parser: _Parser, *extra_names: str) -> None:
    group = parser.add_argument_group("metric scale")
    names = "meters_per_pixel", "teach_distance", *extra_names, "rectified"
    _add_setting_options(group, GeometrySettings, *names)
    _add_calibration_option(group)
    _add_setting_options(group, InspectionSettings, "stage_calibration")


def _add_calibration_option(group: Any) -> None:
    group.add_argument(
        "--calibration", type=Path, metavar="YAML", help="overrides a bag's camera_info"
    )


def _add_explain_options(parser: _Parser) -> None:
    parser.add_argument("record", type=Path, help="a directory in failure_directory")
    parser.add_argument(
        "-o", "--output", type=_make_path_type(".png"), metavar="PNG", help="default: RECORD's name"
    )
    parser.add_argument(
        "--add-sample", type=Path, metavar="FILE", help="add the piece to this target file, as good"
    )


def _add_check_options(parser: _Parser) -> None:
    _add_source_options(parser, help_suffix=", or the CSV of a finished run")
    parser.add_argument("baseline", type=Path, help="a CSV of `track`, or truth.csv of `simulate`")
    tolerances = parser.add_argument_group("tolerances")
    _add_setting_options(tolerances, Tolerances, *Tolerances.get_specs())
    _add_run_options(parser)


def _add_eval_options(parser: _Parser) -> None:
    parser.add_argument("directory", type=Path, help="a sequence, or a directory of sequences")
    for name in ("algorithm", "preset"):
        parser.add_argument(
            f"--{name}",
            dest=f"{name}s",
            action="append",
            default=[],
            metavar="A,B",
            help=f"one or more of {', '.join(TrackerSettings.get_specs()[name].choices)}",
        )
    parser.add_argument("--json", action="store_true", help="print JSON instead of the table")
    parser.add_argument(
        "--plots",
        type=_make_path_type(".png", ".svg", ".pdf"),
        metavar="PNG",
        help="success and precision plots",
    )
    parser.add_argument(
        "--jobs", type=_make_number_type(int, 1, 1024), help="processes (default: one per core)"
    )
    _add_config_options(parser)


def _add_teach_options(parser: _Parser) -> None:
    _add_source_options(parser)
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="FILE")
    parser.add_argument(
        "--box", type=_BOX_TYPE, metavar="X,Y,W,H", help="default: draw it with the mouse"
    )
    parser.add_argument(
        "--mask", type=Path, metavar="IMAGE", help="black outside the part; also gives the box"
    )
    parser.add_argument(
        "--drawing", type=Path, metavar="DXF", help="gives the box, the mask and the nominal sizes"
    )
    parser.add_argument(
        "--drawing-units",
        type=str.lower,
        choices=("mm", "cm", "m", "in"),
        help="default: the file's",
    )
    for flag, content in ("--samples", "another good piece"), ("--negatives", "parts to reject"):
        parser.add_argument(
            flag,
            action="append",
            default=[],
            type=Path,
            metavar="SOURCE",
            help=f"a bag, a video, or images: each frame shows {content}; may be repeated",
        )
    _add_setting_options(parser, TrackerSettings, "search_region")
    parser.add_argument(
        "--frame", type=_make_number_type(int, 0, 10**9), default=0, help="frame index, from 0"
    )
    _add_gauge_options(parser)
    parser.add_argument("--node", help="the tracker's name in the stage calibration")


def _add_simulate_options(parser: _Parser) -> None:
    parser.add_argument("scene", nargs="?", default="approach", choices=list(SCENES))
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="DIRECTORY")
    parser.add_argument(
        "--frames", type=_make_number_type(int, 1, 10**7), help="frame count of the whole scene"
    )
    parser.add_argument("--shape", default="wheel", choices=list(SHAPES))
    parser.add_argument("--background", default="wood", choices=list(BACKGROUNDS))
    parser.add_argument(
        "--noise", type=_make_number_type(float, 0, 100), default=2.0, help="in gray levels"
    )
    parser.add_argument("--seed", type=_make_number_type(int, 0, 2**32), default=0)
    parser.add_argument("--size", type=_make_type(_parse_size), default=(640, 480), metavar="WxH")
    parser.add_argument("--storage", default="mcap", choices=["mcap", "sqlite3"])


def _add_demo_options(parser: _Parser) -> None:
    parser.add_argument("--video", type=_VIDEO_TYPE, default=Path("demo.mp4"), metavar="MP4")
    modes = parser.add_mutually_exclusive_group()
    modes.add_argument("--console", action="store_true", help="operate the cell from a browser")
    modes.add_argument(
        "--robot",
        nargs="?",
        const="fixed",
        choices=("fixed", "wrist"),
        help="calibrate to a simulated arm with this camera mounting, and pick parts",
    )


def _add_source_options(parser: _Parser, help_suffix: str = "") -> None:
    parser.add_argument("source", type=Path, help=f"a bag, a video, or images{help_suffix}")
    parser.add_argument("--topic", help="a bag's image topic, if it has several")


def _add_fps_option(parser: _Parser) -> None:
    parser.add_argument(
        "--fps",
        type=_make_number_type(float, 1e-6, 1e8),
        metavar="N",
        help="the camera's frame rate, for images or a slow-motion video",
    )


def _add_run_options(parser: _Parser) -> None:
    _add_fps_option(parser)
    target = parser.add_argument_group("target").add_mutually_exclusive_group()
    target.add_argument(
        "--box",
        dest="boxes",
        action="append",
        type=_BOX_TYPE,
        metavar="X,Y,W,H",
        help="in the first frame; may be repeated",
    )
    target.add_argument("--target", type=Path, metavar="FILE", help="a saved target")
    target.add_argument(
        "--find-moving-part", action="store_true", default=None, help="teach the part that moves"
    )
    geometry = parser.add_argument_group("geometry")
    _add_calibration_option(geometry)
    _add_setting_options(geometry, GeometrySettings, *GeometrySettings.get_specs())
    settings = parser.add_argument_group("settings")
    _add_setting_options(settings, TrackerSettings, "algorithm", "preset", *_SEARCH_SETTINGS)
    _add_config_options(settings)


def _add_config_options(group: Any) -> None:
    group.add_argument(
        "--config", type=Path, metavar="YAML", help="the node's parameter file; flags override it"
    )
    group.add_argument("--node", help="the tracker's name in that file, if it has several")
    group.add_argument(
        "--set", action="append", default=[], metavar="NAME=VALUE", help="any node parameter"
    )


def _add_setting_options(group: Any, settings_class: type[Settings], *names: str) -> None:
    """Add a flag for each of `names`. Its default is None, so that `--config` can supply it."""
    for name in names:
        spec = settings_class.get_specs()[name]
        flag, description = "--" + name.replace("_", "-"), spec.description.replace("%", "%%")
        if isinstance(spec.default, bool):
            group.add_argument(flag, action=argparse.BooleanOptionalAction, help=description)
        elif spec.parse:
            group.add_argument(flag, metavar="LIST", help=description)
        else:
            group.add_argument(
                flag,
                type=_make_type(functools.partial(spec.check, name)),
                metavar="|".join(spec.choices) or ("FILE" if spec.default == "" else "N"),
                help=f"{description} Default: {spec.default if spec.default != '' else 'none'}.",
            )


def _make_type(parse: Callable[[str], Any]) -> Callable[[str], Any]:
    """Wrap `parse` as an argparse type, so that its error message is shown."""

    def parse_argument(text: str) -> Any:
        try:
            return parse(text)
        except PixtrackError as error:
            raise argparse.ArgumentTypeError(str(error)) from None

    return parse_argument


def _make_number_type(number_class: type, minimum: float, maximum: float) -> Callable[[str], Any]:
    spec = Spec(number_class(), "", (minimum, maximum))
    return _make_type(functools.partial(spec.check, "the value"))


def _make_path_type(*suffixes: str) -> Callable[[str], Path]:
    def parse_path(text: str) -> Path:
        if Path(text).suffix.lower() not in suffixes:
            raise SettingError(f"{text} must end in {' or '.join(suffixes)}")
        return Path(text)

    return _make_type(parse_path)


def _parse_size(text: str) -> tuple[int, int]:
    width, _, height = text.lower().partition("x")
    if not (width.isdecimal() and height.isdecimal()):
        raise SettingError(f"the size must be WxH, such as 640x480, not {text!r}")
    return int(width), int(height)


_BOX_TYPE = _make_type(parse_box)
_VIDEO_TYPE = _make_path_type(".mp4", ".avi", ".mkv", ".mov")
