"""Parameter files, `--set` and flags."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from offline_helpers import get_cli_error

from pixtrack_ros.errors import PixtrackError
from pixtrack_ros.motion.settings import ServoSettings
from pixtrack_ros.offline.run_settings import merge_values, read_parameters
from pixtrack_ros.station.settings import StationSettings
from pixtrack_ros.vision.camera import Camera

FUSED_SECTION = "{ros__parameters: {algorithm: fused}}"
SERVO_SECTION = "{ros__parameters: {gain: 2.0}}"


@pytest.fixture
def write_config(tmp_path):
    def write_file(text):
        (tmp_path / "rig.yaml").write_text(text, encoding="utf-8")
        return tmp_path / "rig.yaml"

    return write_file


@pytest.mark.parametrize(
    "text",
    [
        f"/**: {FUSED_SECTION}",
        f"\ufeff/**: {FUSED_SECTION}\r\n",
        f"pixtrack: {FUSED_SECTION}",
        f"/cell/renamed: {FUSED_SECTION}",
        f"cell: {{pixtrack: {FUSED_SECTION}, pixtrack_servo: {SERVO_SECTION}}}",
        f"/**/pixtrack: {FUSED_SECTION}\n/**/pixtrack_servo: {SERVO_SECTION}",
        f"/**: {FUSED_SECTION}\ncamera: {{ros__parameters: {{exposure: 3}}}}",
        f"/**: {{ros__parameters: {{algorithm: sstm}}}}\npixtrack: {FUSED_SECTION}",
        "/**: {ros__parameters: {algorithm: Fused, use_sim_time: true, qos_overrides: {a: 1}}}",
    ],
)
def test_tracker_section_is_selected(write_config, text):
    assert read_parameters(write_config(text)) == {"algorithm": "fused"}


def test_shipped_parameter_file_is_valid():
    path = Path(__file__).parents[2] / "config" / "tracker.yaml"
    assert StationSettings.from_values(read_parameters(path)).tracker.algorithm == "sstm"


def test_two_trackers_require_a_node_name(write_config):
    path = write_config(
        f"/left/pixtrack: {FUSED_SECTION}\n/right/pixtrack: {{ros__parameters: {{}}}}"
    )
    with pytest.raises(PixtrackError, match="--node.*/left/pixtrack, /right/pixtrack"):
        read_parameters(path)
    assert read_parameters(path, "left/pixtrack") == {"algorithm": "fused"}


def test_numbers_are_parsed_as_in_ros(write_config):
    path = write_config("/**: {ros__parameters: {meters_per_pixel: 5e-5, debug_rate: 1}}")
    assert read_parameters(path) == {"meters_per_pixel": 5e-5, "debug_rate": 1.0}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("/**: {ros__parameters: {target_widht: 1}}", "did you mean 'target_width'"),
        ("mine: {ros__parameters: {algoritm: fused}}", "did you mean 'algorithm'"),
        ("/**: {ros__parameters: {stall_time: -1}}", "stall_time must be a number from"),
        pytest.param(
            f"/**: {{ros__parameters: {{stall_time: {10**400}}}}}",
            "stall_time must be a number from",
            id="too large for a float",
        ),
        ("/**: {ros_parameters: {algorithm: fused}}", "ros__parameters"),
        ("algorithm: fused", "ros__parameters"),
        ("/**: [", "not valid YAML"),
        ("", "no 'name: value' lines"),
    ],
)
def test_invalid_file_is_rejected(write_config, text, message):
    with pytest.raises(PixtrackError, match=f"rig.yaml.*{message}"):
        read_parameters(write_config(text))


def make_section(*lines, node="/**"):
    return f"{node}:\n  ros__parameters:\n" + "".join(f"    {line}\n" for line in lines)


def read_assignments(flag, write_config, *assignments):
    """Parse `name=value` assignments, given in a file or with --set."""
    if flag == "--set":
        return merge_values(None, None, list(assignments), {})
    return read_parameters(
        write_config(make_section(*(text.replace("=", ": ") for text in assignments)))
    )


@pytest.mark.parametrize("flag", ["--config", "--set"])
@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("initial_box", "[220, 180, 070, 080]", (220, 180, 70, 80)),
        ("initial_box", "220,180, 070,070", (220, 180, 70, 70)),
        ("goal", "319.5,239.5,1,0.1", (319.5, 239.5, 1, 0.1, 0, 0)),
        ("goal", "[319, 239]", (319, 239, 1, 0, 0, 0)),
        ("stall_time", "010", 10),
        ("teach_distance", ".5", 0.5),
        ("rectified", "no", False),
        ("aligned_axes", "[x, y]", ("x", "y")),
        ("target_file", "2024-01-02", "2024-01-02"),
        ("target_file", "12:30", "12:30"),
    ],
)
def test_value_is_parsed(write_config, flag, name, text, expected):
    assert read_assignments(flag, write_config, f"{name}={text}")[name] == expected


@pytest.mark.parametrize("flag", ["--config", "--set"])
@pytest.mark.parametrize(
    ("assignments", "message"),
    [
        ("teach_distance=0.5 teach_distance=0.25", "teach_distance is given twice, as 0.5 and as"),
        ("goal=319,5,239,5", "goal.*scale.*decimal comma"),
        ("goal=[319,5,239,5]", "goal.*scale.*decimal comma"),
        ("goal=319,239,5", "goal.*decimal comma"),
        ("teach_distance=0,5", "teach_distance.*decimal comma"),
        ("scale_range=0,98,1,02", "scale_range.*decimal comma"),
        ("angle_range=[-0,5,0,5]", "angle_range.*decimal comma"),
        ("search_region=10,5,20,300,200", "search_region.*decimal comma"),
        ("initial_box=[220,180,on,80]", "four numbers"),
        ("stall_time=1:30", "stall_time must be a number.*'1:30'"),
        ("target_file=0123", "target_file must be text.*quotes"),
    ],
)
def test_ambiguous_value_is_rejected(write_config, flag, assignments, message):
    with pytest.raises(PixtrackError, match=message):
        read_assignments(flag, write_config, *assignments.split())


@given(box=st.tuples(*4 * [st.integers(0, 9999)]), width=st.integers(1, 6), is_list=st.booleans())
def test_zero_padding_does_not_change_a_number(box, width, is_list):
    text = ", ".join(f"{number:0{width}}" for number in box)
    assignment = f"initial_box=[{text}]" if is_list else f"initial_box={text}"
    assert merge_values(None, None, [assignment], {})["initial_box"] == box


@pytest.mark.parametrize("second_name", ["pixtrack", "/pixtrack"])
def test_repeated_sections_merge_unless_they_conflict(write_config, second_name):
    first = make_section("teach_distance: 0.5", "judge: false", node="pixtrack")
    path = write_config(
        first + make_section("teach_distance: 0.50", "refine: false", node=second_name)
    )
    assert read_parameters(path) == {"teach_distance": 0.5, "judge": False, "refine": False}
    with pytest.raises(PixtrackError, match="rig.yaml.*teach_distance is given twice"):
        read_parameters(
            write_config(first + make_section("teach_distance: 0.25", node=second_name))
        )


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--teach-distance 0.5 --teach-distance 0.25", "--teach-distance is given twice"),
        ("--config a.yaml --config b.yaml", "--config is given twice"),
        ("--teach-distance 0,5", "decimal comma"),
        ("--fps 29,97", "decimal comma"),
        ("--box 220,5,180,5,80,80", "decimal comma"),
    ],
)
def test_ambiguous_flag_is_rejected(capfd, flags, message):
    assert message in get_cli_error(capfd, "track", "recording", *flags.split())


@given(x=st.integers(0, 99999), y=st.integers(110, 99999), separator=st.sampled_from(",; "))
def test_goal_with_decimal_commas_is_never_misread(x, y, separator):
    text = separator.join(f"{tenths / 10:g}".replace(".", ",") for tenths in (x, y))
    try:
        assert merge_values(None, None, [f"goal={text}"], {})["goal"] == (
            x / 10,
            y / 10,
            1,
            0,
            0,
            0,
        )
    except PixtrackError as error:
        assert "decimal comma" in str(error)


def test_matrix_accepts_row_grouping_but_not_decimal_commas():
    settings = ServoSettings(camera_to_stage="0,1,0, 1,0,0, 0,0,-1")
    assert settings.camera_to_stage == (0, 1, 0, 1, 0, 0, 0, 0, -1)
    with pytest.raises(PixtrackError, match="camera_to_stage.*decimal comma"):
        ServoSettings(camera_to_stage="0,6,0,8,0, 0,8,-0,6,0, 0,0,-1")


CAMERA_YAML = """image_width: 0640
image_height: 480
camera_matrix: {rows: 3, cols: 3, data: [0700, 0, 319.5, 0, 700, 239.5, 0, 0, 1]}
distortion_model: plumb_bob
distortion_coefficients: {rows: 1, cols: 5, data: [-0.28, 0.07, 0, 0, 0]}
projection_matrix: {rows: 3, cols: 4, data: [700, 0, 319.5, 0, 0, 700, 239.5, 0, 0, 0, 1, 0]}
"""


def test_camera_calibration_has_no_octal_numbers(write_config):
    camera = Camera.from_yaml(write_config(CAMERA_YAML))
    assert (camera.size, camera.k[0]) == ((640, 480), 700)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("-0.28, 0.07", "-0,28, 0,07", "distortion_coefficients has 7 numbers.*decimal comma"),
        ("319.5", "319,5", "camera_matrix has 10 numbers.*decimal comma"),
        ("image_height", "image_width: 800\nimage_height", "line 2: image_width is given twice"),
        ("0700", "11:40", "11:40"),
    ],
)
def test_ambiguous_camera_calibration_is_rejected(write_config, old, new, message):
    with pytest.raises(PixtrackError, match=f"rig.yaml.*{message}"):
        Camera.from_yaml(write_config(CAMERA_YAML.replace(old, new)))


def test_flag_overrides_the_file(write_config):
    path = write_config(
        "/**: {ros__parameters: {algorithm: fused, target_width: 0.05, judge: false}}"
    )
    flags = {"algorithm": "saotpfw", "teach_distance": 0.4, "preset": None}
    settings = StationSettings.from_values(merge_values(path, None, ["refine:=false"], flags))
    tracker = settings.tracker
    assert (tracker.algorithm, tracker.refine, tracker.judge) == ("saotpfw", False, False)
    assert settings.geometry.known_lengths == ["teach_distance"]
