"""The trackers and the servo of an alignment cell, from one file like config/align.yaml."""

from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction
from launch_ros.actions import Node

from pixtrack_ros.ros.process import launching


def create_actions(context):
    return [
        Node(**options) for options in launching.make_cell_options(context.launch_configurations)
    ]


def generate_launch_description():
    return LaunchDescription(
        [
            DeclareLaunchArgument("params_file", description="As in config/align.yaml."),
            DeclareLaunchArgument(
                "namespace", default_value="", description="Namespace of all nodes."
            ),
            DeclareLaunchArgument(
                "trajectory_topic",
                default_value="joint_trajectory_controller/joint_trajectory",
                description="The command topic of the stage's controller.",
            ),
            DeclareLaunchArgument(
                "joint_states_topic",
                default_value="joint_states",
                description="The topic of the stage's joint states.",
            ),
            *(
                DeclareLaunchArgument(name, default_value="", description=description)
                for name, description in launching.CONSOLE_ARGUMENTS.items()
            ),
            OpaqueFunction(function=create_actions),
        ]
    )
