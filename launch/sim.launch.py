"""The simulated rig with tracker and servo, isolated from any real rig."""

import os
from pathlib import Path

from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, LogInfo, OpaqueFunction
from launch.logging import launch_config
from launch_ros.actions import Node

from pixtrack_ros.ros.common.environment import format_join_commands
from pixtrack_ros.ros.process import launching


def create_actions(context):
    nodes = launching.make_simulated_rig_options(
        context.launch_configurations, Path(launch_config.log_dir)
    )
    commands = format_join_commands(os.environ, nodes[0]["env"])
    hint = LogInfo(msg=f"To reach the simulated rig from this machine: {commands}")
    return [hint, *(Node(**options) for options in nodes)]


def generate_launch_description():
    return LaunchDescription(
        [
            DeclareLaunchArgument(
                "scene",
                default_value="stage",
                description="stage, dock, or a scene such as approach.",
            ),
            DeclareLaunchArgument(
                "namespace", default_value="sim", description="Namespace of all nodes."
            ),
            DeclareLaunchArgument(
                "servo_params_file", default_value="", description="As in config/servo.yaml."
            ),
            *(
                DeclareLaunchArgument(name, default_value="", description=description)
                for name, description in (
                    launching.TRACKER_ARGUMENTS | launching.CONSOLE_ARGUMENTS
                ).items()
            ),
            OpaqueFunction(function=create_actions),
        ]
    )
