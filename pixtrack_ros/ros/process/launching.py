"""The launch files' node options as plain data, so that they can be tested without `launch_ros`."""

import json
import os
import sys
import uuid
from collections.abc import Mapping
from pathlib import Path
from types import MappingProxyType
from typing import Any

import yaml

from pixtrack_ros.errors import SettingError
from pixtrack_ros.motion.settings import ServoSettings
from pixtrack_ros.ros.common.environment import (
    SIM_DOMAIN_ID,
    build_isolated_environment,
    build_node_environment,
)
from pixtrack_ros.settings.yaml_file import iter_parameter_sections, read_yaml
from pixtrack_ros.sim import dock_demo, servo_demo
from pixtrack_ros.sim.scenes import make_scene

Arguments = Mapping[str, str]
NodeOptions = dict[str, Any]
Values = Mapping[str, Any]

TRACKER_NAME, REPLAY_NAMESPACE = "pixtrack", "/replay"
AWAIT_TRACKER_COMMAND = [sys.executable, "-m", "pixtrack_ros.ros.process.await_tracker"]
TRACKER_ARGUMENTS = {
    "params_file": "The tracker's parameters, as in config/tracker.yaml.",
    "algorithm": "sstm, saotpfw or fused. Overrides params_file.",
    "initial_box": "The target in the first image, as x,y,w,h. Overrides params_file.",
    "target_file": "Where the taught target is saved. Overrides params_file.",
}
"""All default to empty, which passes nothing: any other default would override the file."""

CONSOLE_ARGUMENTS = {
    "console": "true starts the web console, and prints its URL.",
    "console_port": "The console's TCP port.",
    "allow_motion": "true lets the console calibrate and align.",
}

_NO_VALUES: Values = MappingProxyType({})
_PLAYER_QOS = {"reliability": "reliable", "history": "keep_all", "durability": "volatile"}


def make_tracker_options(
    arguments: Arguments,
    output_directory: Path,
    defaults: Values = _NO_VALUES,
    forced: Values = _NO_VALUES,
) -> NodeOptions:
    """Return keyword arguments for `launch_ros.actions.Node`.

    Precedence, lowest first: `defaults`, params_file, the other launch arguments, `forced`.
    """
    names = TRACKER_ARGUMENTS.keys() - {"params_file"}
    given = {name: arguments[name] for name in sorted(names) if arguments[name]} | dict(forced)
    # ROS merges the sections of one name, and applies them in the order in which the names first
    # appear. The last file therefore needs a unique name: /**/** matches the same nodes as /**.
    parameters = [
        *_write_parameter_file(defaults, "/**", output_directory),
        *_list_parameter_file(arguments["params_file"]),
        *_write_parameter_file(given, "/**/**", output_directory),
    ]
    options = _make_node_options("tracker_node", TRACKER_NAME, arguments["namespace"], parameters)
    return options | {"remappings": [("image", arguments["image_topic"])]}


def make_servo_options(arguments: Arguments) -> NodeOptions:
    parameters = _list_parameter_file(arguments["servo_params_file"])
    return _make_node_options("servo_node", "pixtrack_servo", arguments["namespace"], parameters)


def make_robot_options(arguments: Arguments) -> NodeOptions:
    parameters = _list_parameter_file(arguments["robot_params_file"])
    options = _make_node_options("robot_node", "pixtrack_robot", arguments["namespace"], parameters)
    return options | {"remappings": [("tool_pose", arguments["tool_pose_topic"])]}


def make_console_options(arguments: Arguments) -> list[NodeOptions]:
    """Return the console's options if console=true. The node validates port and allow_motion."""
    console_flag = arguments.get("console", "").lower()
    if console_flag not in ("", "true", "false"):
        raise SettingError(f"console must be true or false, not {console_flag!r}")
    given = {"port": arguments.get("console_port"), "allow_motion": arguments.get("allow_motion")}
    values = {name: value for name, value in given.items() if value}
    parameters = [values] if values else []
    options = _make_node_options(
        "console_node", "pixtrack_console", arguments["namespace"], parameters
    )
    return [options] if console_flag == "true" else []


def make_cell_options(arguments: Arguments) -> list[NodeOptions]:
    """Return options for the servo, and for each tracker in its `trackers` parameter."""
    path, namespace = _resolve_existing_path(arguments["params_file"]), arguments["namespace"]
    given: dict[str, Any] = {}
    for name, values in iter_parameter_sections(read_yaml(path)):
        given |= values if name.endswith(("/pixtrack_servo", "*")) else {}
    servo = _make_node_options("servo_node", "pixtrack_servo", namespace, [path])
    joint_remapping = "joint_states", arguments["joint_states_topic"]
    servo["remappings"] = [("joint_trajectory", arguments["trajectory_topic"]), joint_remapping]
    # A tracker in another namespace is started elsewhere, such as on its camera's host.
    names = [name for name in ServoSettings.select_from(given).trackers if "/" not in name]
    return [
        *(
            _make_node_options("tracker_node", name, namespace, [path])
            | {"remappings": [joint_remapping]}
            for name in names
        ),
        servo,
        *make_console_options(arguments),
    ]


def make_simulated_rig_options(arguments: Arguments, output_directory: Path) -> list[NodeOptions]:
    """Return options for camera, tracker and servo, on localhost and in a separate domain."""
    scene = arguments["scene"]
    preset = (dock_demo if scene == "dock" else servo_demo).get_tracker_parameters()
    servo = make_servo_options(arguments)
    if scene == "dock":  # First, so that servo_params_file overrides it.
        servo_preset = dock_demo.get_servo_parameters()
        servo["parameters"][:0] = _write_parameter_file(servo_preset, "/**", output_directory)
    elif scene != "stage":
        preset["initial_box"] = list(make_scene(scene).box)
    tracker = make_tracker_options(
        {**arguments, "image_topic": "image"}, output_directory, defaults=preset
    )
    camera = _make_node_options(
        "sim_camera_node", "sim_camera", arguments["namespace"], [{"scene": scene}]
    )
    environment = build_isolated_environment(os.environ, SIM_DOMAIN_ID)
    return [
        options | {"env": environment}
        for options in (camera, tracker, servo, *make_console_options(arguments))
    ]


def make_replay_options(
    arguments: Arguments, output_directory: Path
) -> tuple[NodeOptions, dict[str, Any]]:
    """Return options for the tracker and the bag player, which plays the camera under /replay."""
    bag = _resolve_existing_path(arguments["bag"])
    topic = "/" + arguments["image_topic"].strip("/")
    base_topic = topic.removesuffix("/compressed")
    remappings = {
        topic: "/replay/image" + topic.removeprefix(base_topic),
        base_topic.rpartition("/")[0] + "/camera_info": "/replay/camera_info",
    }
    # A recording of a best-effort camera would otherwise be played best effort.
    qos_file = output_directory / "replay_qos.yaml"
    qos_file.write_text(yaml.safe_dump({name: dict(_PLAYER_QOS) for name in remappings}))
    command = ["ros2", "bag", "play", bag, "--clock", "--delay", "2", "--disable-keyboard-controls"]
    command += ["--wait-for-all-acked", "30000", "--qos-profile-overrides-path", str(qos_file)]
    command += ["--topics", *remappings, "--remap", "/clock:=/replay/clock"]
    command += [f"{source}:={destination}" for source, destination in remappings.items()]

    forced: dict[str, Any] = {"use_sim_time": True, "every_frame": True, "reliability": "reliable"}
    forced["max_failure_mb"] = 0  # A replay's records would displace a rig's.
    forced["image_transport"] = "raw" if base_topic == topic else "compressed"
    replay_arguments = {"namespace": REPLAY_NAMESPACE, "image_topic": "/replay/image"}
    options = make_tracker_options(
        {**arguments, **replay_arguments}, output_directory, forced=forced
    )
    options["remappings"].append(("/clock", "/replay/clock"))
    return options, {"cmd": command, "env": build_node_environment(os.environ), "output": "screen"}


def _make_node_options(
    executable: str, name: str, namespace: str, parameters: list[Any]
) -> NodeOptions:
    return {
        "package": "pixtrack_ros",
        "executable": executable,
        "name": name,
        "namespace": namespace,
        "parameters": parameters,
        "output": "screen",
    }


def _list_parameter_file(path: str) -> list[str]:
    """launch_ros only warns about a missing file, and then runs the node on its defaults."""
    return [_resolve_existing_path(path)] if path else []


def _write_parameter_file(values: Values, section: str, output_directory: Path) -> list[str]:
    if not values:
        return []
    path = output_directory / f"parameters-{uuid.uuid4().hex}.yaml"
    # JSON is YAML in which every string is quoted, and so remains a string.
    text = json.dumps({section: {"ros__parameters": dict(values)}}, ensure_ascii=False)
    path.write_text(text, encoding="utf-8")
    return [str(path)]


def _resolve_existing_path(path: str) -> str:
    absolute_path = os.path.abspath(os.path.expanduser(path))
    if not os.path.exists(absolute_path):
        raise SettingError(f"{absolute_path} does not exist")
    return absolute_path
