"""Play a bag's images to a tracker under /replay, where they can never drive a real stage."""

from pathlib import Path

from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, ExecuteProcess, OpaqueFunction, Shutdown
from launch.logging import launch_config
from launch_ros.actions import Node

from pixtrack_ros.ros.process import launching


def create_actions(context):
    tracker_options, player_options = launching.make_replay_options(
        context.launch_configurations, Path(launch_config.log_dir)
    )

    def start_player(exit_event, context):
        return (
            ExecuteProcess(**player_options)
            if exit_event.returncode == 0 and not context.is_shutdown
            else Shutdown()
        )

    await_tracker = ExecuteProcess(
        cmd=launching.AWAIT_TRACKER_COMMAND, name="await_tracker", on_exit=start_player
    )
    return [Node(**tracker_options, on_exit=Shutdown()), await_tracker]


def generate_launch_description():
    return LaunchDescription(
        [
            DeclareLaunchArgument("bag", description="The ROS 2 bag to play."),
            DeclareLaunchArgument(
                "image_topic", description="The image topic in the bag, raw or .../compressed."
            ),
            *(
                DeclareLaunchArgument(name, default_value="", description=description)
                for name, description in launching.TRACKER_ARGUMENTS.items()
            ),
            OpaqueFunction(function=create_actions),
        ]
    )
