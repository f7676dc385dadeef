"""Parameters are validated, described, logged, and either take effect or are refused."""

import re
from pathlib import Path

import pytest
from rcl_interfaces.srv import DescribeParameters
from ros_harness import BOX

from pixtrack_ros.ros import reference

ROOT = Path(__file__).parents[2]


def test_shipped_tracker_file_applies_to_any_node_name_and_coerces_types(harness):
    uncommented = re.sub(
        r"(?m)^    # (initial_box|target_width|goal)", r"    \1", read_shipped_config("tracker")
    )
    (harness.directory / "rig.yaml").write_text(uncommented + "    debug_rate: 5\n")
    harness.start(
        "tracker_node", ["--params-file", harness.directory / "rig.yaml", "-r", "__node:=left"]
    )
    harness.wait_until("the node", lambda: "listening" in harness.read_log())
    for setting in ("initial_box=280,200,80,80", "target_width=0.05", "debug_rate=5.0"):
        assert setting in harness.read_log()
    assert "ignored" not in harness.read_log()


@pytest.mark.parametrize("in_namespace", [False, True])
def test_file_keyed_to_another_node_is_reported(harness, in_namespace):
    section_name = f"{harness.namespace}/pixtrack" if in_namespace else "pixtrack"
    (harness.directory / "rig.yaml").write_text(
        "/**:\n  ros__parameters:\n    use_sim_time: false\n"
        f"{section_name}:\n  ros__parameters:\n    target_width: 0.05\n    algorithm: fused\n"
    )
    harness.start_tracker(["--params-file", harness.directory / "rig.yaml"], algorithm="sstm")
    expected_warning = (
        "rig.yaml has no effect: its settings are for /pixtrack, but this node is /test_"
    )
    assert (expected_warning in harness.wait_for_diagnostic().message) != in_namespace
    assert ("target_width=0.05" in harness.read_log()) == in_namespace


def test_shipped_servo_file_is_valid_with_its_examples(harness):
    uncommented = re.sub(
        r"(?m)^    # (frame_id|camera_to_stage)", r"    \1", read_shipped_config("servo")
    )
    (harness.directory / "servo.yaml").write_text(uncommented)
    harness.start("servo_node", ["--params-file", harness.directory / "servo.yaml"])
    assert harness.wait_for_diagnostic(node="pixtrack_servo").message == "disabled"
    assert "camera_to_stage=1,0,0,0,-1,0,0,0,-1" in harness.read_log("servo_node")
    assert "only at the start" in harness.set_parameter("joints", "x,y", "pixtrack_servo").reason


def test_preset_overrides_only_defaults_and_a_typo_is_reported(harness):
    harness.start_tracker(preset="paper", scale_step=0.1, target_widht=0.05)
    assert harness.read_parameter("refine").bool_value is False
    assert harness.read_parameter("scale_step").double_value == 0.1
    harness.wait_for_diagnostic("target_widht", "did you mean 'target_width'")

    response = harness.call(
        DescribeParameters, "pixtrack/describe_parameters", names=["target_width"]
    )
    assert "meters" in response.descriptors[0].description
    assert response.descriptors[0].additional_constraints == "0 to 100"


def test_invalid_value_fails_the_start_with_its_name_and_range(harness):
    output = harness.get_startup_error("tracker_node", target_width=-1)
    assert "target_width must be a number from 0 to 100" in output


@pytest.mark.parametrize(
    ("lines", "overrides", "cause"),
    [
        (["teach_distance: 0.5", "teach_distance: 0.25"], [], "teach_distance is given twice"),
        (["search_region:\t[220, 180, 070, 070]"], [], "070, which ROS reads as the octal"),
        (["stall_time: 1:30"], [], "not '1:30'"),
        (["scale_range: [0,98, 1,02]"], [], "decimal comma"),
        (["judge: true"], ["stall_time:=010"], "-p: stall_time has 010"),
        (["judge: true"], ["hold_time:=1", "hold_time:=2"], "-p: hold_time is given twice"),
    ],
)
def test_value_that_ros_misreads_fails_the_start(harness, lines, overrides, cause):
    text = "\n    ".join(["/**/pixtrack:\n  ros__parameters:", *lines])
    (path := harness.directory / "rig.yaml").write_text(text)
    ros_args = ["--params-file", path, *(word for text in overrides for word in ("-p", text))]
    assert cause in harness.get_startup_error("tracker_node", ros_args)


@pytest.mark.parametrize(
    ("executable", "ros_args", "cause"),
    [
        ("tracker_node", ["--params-file", "absent.yaml"], "absent.yaml"),
        ("tracker_node", ["-p", "image_topic:=two words"], "topic name"),
        ("servo_node", ["-p", "camera_trigger:=1st"], "1st"),
        ("servo_node", ["-p", "use_sim_time:=5"], "use_sim_time"),
    ],
)
def test_argument_that_ros_rejects_fails_the_start(harness, executable, ros_args, cause):
    assert cause in harness.get_startup_error(executable, ros_args)


def test_overrides_repeated_sections_and_other_nodes_values_are_accepted(harness):
    (path := harness.directory / "rig.yaml").write_text(
        "/**: {ros__parameters: {teach_distance: 0.5, hold_time: 05, debug_rate: 1}}\n"
        "/**: {ros__parameters: {teach_distance: 0.50, search_region: '0,0,070,070'}}\n"
        "/**/pixtrack: {ros__parameters: {debug_rate: 2, initial_box: [0, 0, 070, 070]}}\n"
        "/**/other: {ros__parameters: {hold_time: 010, hold_time: 1}}\n"
    )
    harness.start_tracker(["--params-file", path], debug_rate=3)
    for setting in ("teach_distance=0.5", "hold_time=5.0", "search_region=0,0,70,70"):
        assert setting in harness.read_log()
    harness.wait_for_diagnostic("parameter ignored", "initial_box has 070")


def test_change_takes_effect_or_is_refused_with_a_reason(harness):
    harness.start_tracker(initial_box=BOX)
    harness.publish_scene()
    assert harness.set_parameter("meters_per_pixel", 1).successful
    assert harness.set_parameter("algorithm", "sstm").successful  # As `ros2 param load` would.
    assert harness.set_parameter("goal", [200, 180]).successful
    assert harness.get_offset(harness.publish_scene()) == pytest.approx(
        [0.5, 0.5, 0, 0, 0, 0], abs=0.02
    )

    for name, value, reason in [
        ("algorithm", "saotpfw", "restart"),
        ("meters_per_pixel", "far", "from 0 to 1"),
        ("meters_per_pixel", None, "deleted"),
        ("target_width", 0.05, "keep one"),
        ("hold_tmie", 1, "did you mean 'hold_time'"),
        ("target_file", __file__, "no target file"),
    ]:
        result = harness.set_parameter(name, value)
        assert not result.successful and reason in result.reason
    assert harness.get_offset(harness.publish_scene()) == pytest.approx(
        [0.5, 0.5, 0, 0, 0, 0], abs=0.02
    )


def test_reference_page_is_current():
    page = (ROOT / "docs/reference.md").read_text()
    assert page == reference.update_tables(page), "run `make reference`"


def read_shipped_config(node):
    return (ROOT / f"config/{node}.yaml").read_text()
