"""`pixtrack demo`: the closed loop on the simulated rig, isolated from any real one."""

import os
from argparse import Namespace

from pixtrack_ros.offline.files import check_outputs
from pixtrack_ros.ros.common.environment import (
    SIM_DOMAIN_ID,
    build_isolated_environment,
    require_rclpy,
)


def run_command(args: Namespace) -> int:
    check_outputs([None if args.console or args.robot else args.video], [])
    require_rclpy()
    environment = build_isolated_environment(os.environ, SIM_DOMAIN_ID)
    os.environ.clear()
    os.environ.update(environment)
    # Importing rclpy selects the middleware, so the environment must be set first.
    from pixtrack_ros.ros.demo import run_demo, serve_demo
    from pixtrack_ros.ros.robot_demo import run_robot_demo

    if args.robot:
        run_robot_demo(args.robot)
    elif args.console:
        serve_demo()
    else:
        run_demo(args.video)
    return 0
