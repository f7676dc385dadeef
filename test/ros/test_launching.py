"""The launch files' node options and environment, tested without launch_ros."""

import ast
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from pixtrack_ros.errors import SettingError
from pixtrack_ros.ros.common.environment import (
    SIM_DOMAIN_ID,
    build_isolated_environment,
    build_node_environment,
    format_join_commands,
)
from pixtrack_ros.ros.process import launching

ROOT = Path(__file__).parents[2]
FASTRTPS_PROFILE = "FASTRTPS_DEFAULT_PROFILES_FILE"
FASTDDS_PROFILE = "FASTDDS_DEFAULT_PROFILES_FILE"
EMPTY_ARGUMENTS = dict.fromkeys(
    [*launching.TRACKER_ARGUMENTS, "servo_params_file", "namespace"], ""
)
RIG_ENVIRONMENT = {
    "ROS_DOMAIN_ID": str(SIM_DOMAIN_ID),
    "ROS_AUTOMATIC_DISCOVERY_RANGE": "SUBNET",
    "ROS_STATIC_PEERS": "rig-pc",
    "ROS_DISCOVERY_SERVER": "rig-pc:11811",
    "RMW_IMPLEMENTATION": "rmw_cyclonedds_cpp",
    FASTRTPS_PROFILE: "rig-pc.xml",
}


def read_transports(environment):
    profile = ElementTree.parse(environment.get(FASTRTPS_PROFILE) or environment[FASTDDS_PROFILE])
    return {element.text for element in profile.iterfind(".//{*}type")}


def test_shipped_defaults_apply_unless_the_user_sets_the_variables():
    assert read_transports(build_node_environment({})) == {"SHM", "UDPv4"}
    assert build_node_environment({"ROS_DISTRO": "kilted"}).keys() & {
        FASTRTPS_PROFILE,
        FASTDDS_PROFILE,
    } == {FASTDDS_PROFILE}
    user_environment = build_node_environment(
        {FASTDDS_PROFILE: "mine.xml", "OPENBLAS_NUM_THREADS": "2"}
    )
    assert (
        FASTRTPS_PROFILE not in user_environment and user_environment["OPENBLAS_NUM_THREADS"] == "2"
    )


@pytest.mark.parametrize("distro", ["humble", "jazzy", "kilted", "rolling"])
def test_localhost_profile_follows_the_variable_that_the_distro_reads(distro):
    for name, value, distros in [
        ("ROS_LOCALHOST_ONLY", "1", "humble jazzy"),
        ("ROS_AUTOMATIC_DISCOVERY_RANGE", "LOCALHOST", "jazzy kilted rolling"),
    ]:
        transports = read_transports(build_node_environment({"ROS_DISTRO": distro, name: value}))
        assert transports == ({"SHM"} if distro in distros else {"SHM", "UDPv4"})


@pytest.mark.parametrize("path", sorted(ROOT.glob("config/*.xml")), ids=lambda path: path.name)
def test_driver_profiles_add_no_network_transport(path):
    assert read_transports({FASTRTPS_PROFILE: path}) <= {"SHM"}
    assert "useBuiltinTransports" not in path.read_text()


def test_join_commands_connect_a_rig_terminal_to_the_simulation():
    isolated = build_isolated_environment(RIG_ENVIRONMENT, SIM_DOMAIN_ID)
    script = f"{format_join_commands(RIG_ENVIRONMENT, isolated)}; exec /usr/bin/env"
    lines = subprocess.check_output(
        ["/bin/sh", "-c", script], env=RIG_ENVIRONMENT, text=True
    ).splitlines()
    joined = dict(line.split("=", 1) for line in lines)
    assert not RIG_ENVIRONMENT.items() & joined.items()
    for name in ("ROS_DOMAIN_ID", "RMW_IMPLEMENTATION", "ROS_AUTOMATIC_DISCOVERY_RANGE"):
        assert joined[name] == isolated[name]


def test_network_profiles_differ_in_one_tag_only():
    older, newer = (
        ElementTree.canonicalize(from_file=ROOT / f"config/{name}.xml", strip_text=True)
        for name in ("fastdds_network", "fastdds_network_kilted")
    )
    assert older.replace("nackResponseDelay", "nack_response_delay") == newer != older


@given(st.integers(0, 100), st.sampled_from(["{}", " {}", "0{}"]))
def test_isolated_environment_never_uses_the_users_domain(domain, domain_format):
    isolated = build_isolated_environment(
        {"ROS_DOMAIN_ID": domain_format.format(domain), "ROS_DISTRO": "humble"}, domain
    )
    assert int(isolated["ROS_DOMAIN_ID"]) != domain and isolated["ROS_LOCALHOST_ONLY"] == "1"


def test_simulated_rig_is_isolated_from_the_real_rig(monkeypatch, tmp_path):
    for name, value in RIG_ENVIRONMENT.items():
        monkeypatch.setenv(name, value)
    nodes = launching.make_simulated_rig_options({**EMPTY_ARGUMENTS, "scene": "approach"}, tmp_path)
    assert [node["executable"] for node in nodes] == [
        "sim_camera_node",
        "tracker_node",
        "servo_node",
    ]
    for environment in (node["env"] for node in nodes):
        assert not RIG_ENVIRONMENT.items() & environment.items()
        assert read_transports(environment) == {"SHM"}


def test_dock_scene_has_servo_defaults_below_the_parameter_file(tmp_path):
    path = str(ROOT / "config/servo.yaml")
    arguments = {**EMPTY_ARGUMENTS, "scene": "dock", "servo_params_file": path}
    _, tracker, servo = launching.make_simulated_rig_options(arguments, tmp_path)
    assert servo["parameters"][1:] == [path]
    for node, name in (tracker, "aligned_axes"), (servo, "axes"):
        section = yaml.safe_load(Path(node["parameters"][0]).read_text())["/**"]
        assert section["ros__parameters"][name] == "x,y,z,tilt_x,tilt_y,angle"


def test_empty_launch_argument_passes_no_parameter(tmp_path):
    path = str(ROOT / "config/tracker.yaml")
    arguments = {
        **EMPTY_ARGUMENTS,
        "params_file": path,
        "image_topic": "/cam/raw",
        "namespace": "left",
    }
    options = launching.make_tracker_options(arguments, tmp_path)
    assert (options["parameters"], options["namespace"]) == ([path], "left")
    assert options["remappings"] == [("image", "/cam/raw")]
    with pytest.raises(SettingError, match="typo.yaml"):
        launching.make_tracker_options({**arguments, "params_file": "typo.yaml"}, tmp_path)


def test_argument_overrides_file_which_overrides_simulator_defaults(harness, tmp_path):
    section = "{ros__parameters: {algorithm: saotpfw, target_width: 0.07}}"
    section_names = [f"{harness.namespace}/pixtrack", "/**", "/**/pixtrack"]
    (tmp_path / "rig.yaml").write_text(
        "".join(f"{section_name}: {section}\n" for section_name in section_names)
    )
    overrides = {
        "params_file": str(tmp_path / "rig.yaml"),
        "algorithm": "fused",
        "target_file": "1e3",
    }
    arguments = {**EMPTY_ARGUMENTS, **overrides, "scene": "stage"}
    paths = launching.make_simulated_rig_options(arguments, tmp_path)[1]["parameters"]
    harness.start_tracker([word for path in paths for word in ("--params-file", path)])
    for setting in ("algorithm=fused", "target_width=0.07", "target_file=1e3", "goal=319.5"):
        assert setting in harness.read_log()


def test_replay_player_waits_for_the_tracker(harness):
    with subprocess.Popen(launching.AWAIT_TRACKER_COMMAND) as process:
        try:
            harness.wait_until("its node", lambda: "_await_tracker" in harness.get_node_names())
            assert process.poll() is None
            harness.start("tracker_node", ["-r", "image:=/replay/image"])
            assert process.wait(30) == 0
        finally:
            process.kill()


@pytest.mark.parametrize(("suffix", "transport"), [("", "raw"), ("/compressed", "compressed")])
def test_replay_plays_only_camera_topics_under_its_namespace(tmp_path, suffix, transport):
    bag = tmp_path / "my $(bag); 1"
    bag.mkdir()
    arguments = {**EMPTY_ARGUMENTS, "bag": str(bag), "image_topic": f"cam/raw{suffix}"}
    options, player = launching.make_replay_options(arguments, tmp_path)
    command = player["cmd"]
    assert "SHM" in read_transports(player["env"])

    played_topics = [f"/cam/raw{suffix}", "/cam/camera_info"]
    assert command[:4] == ["ros2", "bag", "play", str(bag)]
    assert command[command.index("--topics") + 1 : command.index("--remap")] == played_topics
    remaps = dict(rule.split(":=") for rule in command[command.index("--remap") + 1 :])
    assert list(remaps) == ["/clock", *played_topics]
    assert all(name.startswith("/replay/") for name in remaps.values())
    qos = yaml.safe_load(
        Path(command[command.index("--qos-profile-overrides-path") + 1]).read_text()
    )
    assert [qos[name]["reliability"] for name in played_topics] == ["reliable"] * 2
    forced = {"use_sim_time": True, "every_frame": True, "image_transport": transport}
    (section,) = yaml.safe_load(Path(options["parameters"][-1]).read_text()).values()
    assert (
        options["namespace"] == "/replay" and forced.items() <= section["ros__parameters"].items()
    )


@pytest.mark.parametrize(
    "path", sorted(ROOT.glob("launch/*.launch.py")), ids=lambda path: path.name
)
def test_launch_file_has_an_entry_point_and_valid_references(path):
    nodes = list(ast.walk(ast.parse(path.read_text())))
    assert "generate_launch_description" in {getattr(node, "name", "") for node in nodes}
    attributes = [node for node in nodes if isinstance(node, ast.Attribute)]
    used_names = {node.attr for node in attributes if getattr(node.value, "id", "") == "launching"}
    assert used_names and used_names <= set(dir(launching))


def test_tracker_node_imports_no_offline_dependency():
    code = "import sys, pixtrack_ros.ros.tracker.node; print(*sys.modules)"
    module_names = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "rclpy" in module_names and not {"rosbags", "matplotlib", "rich"} & set(module_names)
