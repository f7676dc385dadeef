"""One tracker on one camera. For several cameras, launch it once per namespace."""

from pathlib import Path

from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction
from launch.logging import launch_config
from launch_ros.actions import Node

from pixtrack_ros.ros.process import launching


def create_actions(context):
    arguments = context.launch_configurations
    tracker = launching.make_tracker_options(arguments, Path(launch_config.log_dir))
    return [Node(**options) for options in (tracker, *launching.make_console_options(arguments))]


def generate_launch_description():
    return LaunchDescription(
        [
            DeclareLaunchArgument(
                "image_topic", default_value="image", description="The camera's image topic."
            ),
            DeclareLaunchArgument("namespace", default_value="", description="One per camera."),
            *(
                DeclareLaunchArgument(name, default_value="", description=description)
                for name, description in (
                    launching.TRACKER_ARGUMENTS | launching.CONSOLE_ARGUMENTS
                ).items()
            ),
            OpaqueFunction(function=create_actions),
        ]
    )
