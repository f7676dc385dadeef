"""The nodes on a degraded network: packet loss, a disconnected camera, and a slow viewer.

    sudo python benchmarks/hosts.py [--only camera viewer] [--camera-profile FILE]

The two hosts are network namespaces, connected only to each other. Needs `ip`, `tc` and `nft`.
"""

import argparse
import math
import os
import signal
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import rclpy
from common import QUIET_ROS_ARGS
from geometry_msgs.msg import PointStamped, TwistStamped
from std_srvs.srv import SetBool

from pixtrack_ros.ros.common.environment import build_isolated_environment, build_node_environment
from pixtrack_ros.ros.process.harness import Probe, build_node_command, start_node, stop_node
from pixtrack_ros.sim.servo_demo import get_tracker_parameters
from pixtrack_ros.vision.encodings import get_stamp_seconds

BENCHMARK_DIRECTORY = Path(__file__).parent
PARENT_PID = os.environ.setdefault("PIXTRACK_HOSTS", str(os.getpid()))
LOCAL_HOST, REMOTE_HOST = f"pixtrack_local_{PARENT_PID}", f"pixtrack_remote_{PARENT_PID}"
NAMESPACE = "/hosts"
DROP_ONE_PERCENT, DROP_ALL = "numgen random mod 100 0 drop", "drop"


def build_host_command(host, *command):
    """Each host mounts its own /dev/shm, or DDS would bypass the network."""
    mount_script = 'mount -t tmpfs tmpfs /dev/shm && exec "$@"'
    return ["ip", "netns", "exec", host, "sh", "-c", mount_script, "sh", *map(str, command)]


def run_command(command_line):
    subprocess.run(command_line.split(), check=True)


def set_packet_filter(rule):
    """Apply the nft `rule` to Ethernet packets in both directions."""
    chain = f"type filter hook ingress device link0 priority 0; {rule};"
    for host in (LOCAL_HOST, REMOTE_HOST):
        rules = f"flush ruleset\ntable netdev link {{ chain loss {{ {chain} }}; }}\n"
        subprocess.run(
            build_host_command(host, "nft", "-f", "-"), input=rules, text=True, check=True
        )


def rerun_in_network_namespaces():
    with ExitStack() as cleanup:
        for host in (LOCAL_HOST, REMOTE_HOST):
            run_command(f"ip netns add {host}")
            cleanup.callback(run_command, f"ip netns delete {host}")
        run_command(
            f"ip link add link0 netns {LOCAL_HOST} type veth peer name link0 netns {REMOTE_HOST}"
        )
        for index, host in enumerate((LOCAL_HOST, REMOTE_HOST), start=1):
            run_command(f"ip -n {host} address add 10.77.0.{index}/24 dev link0")
            run_command(f"ip -n {host} link set lo up")
            run_command(f"ip -n {host} link set link0 up")
            run_command(f"ip -n {host} route add 224.0.0.0/4 dev link0")
        # The namespaces confine DDS here, so it may use their network.
        localhost_prefixes = ("ROS_AUTOMATIC", "ROS_LOCALHOST", "FASTDDS_", "FASTRTPS_")
        environment = {
            name: value
            for name, value in build_isolated_environment(os.environ, 93).items()
            if not name.startswith(localhost_prefixes)
        }
        return subprocess.run(
            build_host_command(LOCAL_HOST, sys.executable, *sys.argv),
            env=build_node_environment(environment),
        ).returncode


class LatencyMonitor(Probe):
    """Records the centers' stamps and arrival times, and the twists, on the tracker's host."""

    def __init__(self):
        super().__init__(NAMESPACE)
        self.centers = []
        self.create_subscription(PointStamped, "pixtrack/center", self._on_center, 100)
        self.twists = self.record_messages(TwistStamped, "pixtrack_servo/twist")

    def measure_phase(self, label, seconds):
        self.spin_for(0.01)
        self.centers.clear()
        self.twists.clear()
        start = time.time()
        self.spin_for(seconds)
        stamps, arrivals = np.reshape(self.centers, (-1, 2)).T - start
        text = f"  {label:<22}{len(arrivals) / seconds:5.1f} Hz"
        if len(arrivals):
            median, percentile_99 = 1000 * np.percentile(arrivals - stamps, (50, 99))
            gap = np.diff([0, *arrivals, seconds]).max()
            text += f", {median:5.1f} ms old (99%: {percentile_99:5.1f}), longest gap {gap:.2f} s"
        if self.twists:
            motion_times = [
                get_stamp_seconds(message.header) - start
                for message in self.twists
                if math.hypot(message.twist.linear.x, message.twist.linear.y)
            ]
            text += f"; {len(motion_times) / len(self.twists):.0%} of commands are nonzero"
            text += (
                f", from {motion_times[0]:.2f} to {motion_times[-1]:.2f} s" if motion_times else ""
            )
        print(text, flush=True)

    def _on_center(self, center):
        self.centers.append((get_stamp_seconds(center.header), time.time()))


def start_local_node(cleanup, executable, **parameters):
    cleanup.callback(stop_node, start_node(executable, NAMESPACE, parameters, QUIET_ROS_ARGS))


def measure_remote_camera(cleanup, monitor, options):
    variable = next(name for name in os.environ if name.endswith("_DEFAULT_PROFILES_FILE"))
    command = build_host_command(
        REMOTE_HOST, *build_node_command("sim_camera_node", NAMESPACE, {}, QUIET_ROS_ARGS)
    )
    camera = subprocess.Popen(command, env=os.environ | {variable: str(options.camera_profile)})
    cleanup.callback(stop_node, camera)
    start_local_node(
        cleanup, "tracker_node", **get_tracker_parameters(), reliability=options.reliability
    )
    # A low max_speed and a long disable_after keep it moving and enabled after the outage.
    start_local_node(cleanup, "servo_node", max_speed=1e-4, disable_after=600)
    monitor.wait_until("a center", lambda: monitor.centers)
    monitor.call(SetBool, "pixtrack_servo/enable", data=True)
    monitor.measure_phase("no loss", 5)
    set_packet_filter(DROP_ONE_PERCENT)
    monitor.measure_phase("1% loss", options.seconds)
    set_packet_filter(DROP_ALL)
    monitor.measure_phase("disconnected", 5)
    set_packet_filter(DROP_ONE_PERCENT)
    monitor.measure_phase("1% loss again", options.seconds)


def measure_remote_viewer(cleanup, monitor, options):
    start_local_node(cleanup, "sim_camera_node")
    start_local_node(cleanup, "tracker_node", **get_tracker_parameters())
    monitor.wait_until("a center", lambda: monitor.centers)
    monitor.measure_phase("no viewer", 5)
    script = f"import node; node.run_viewer_node({NAMESPACE!r})"
    viewer = subprocess.Popen(
        build_host_command(REMOTE_HOST, sys.executable, "-c", script), cwd=BENCHMARK_DIRECTORY
    )
    cleanup.callback(viewer.wait)
    cleanup.callback(viewer.kill)
    monitor.wait_until("the viewer", lambda: monitor.count_subscribers("pixtrack/debug_image"))
    monitor.measure_phase("viewer", 5)
    run_command("tc qdisc add dev link0 root tbf rate 5mbit burst 32kb limit 1500kb")
    monitor.measure_phase("viewer at 5 Mbit/s", options.seconds)
    run_command("tc qdisc delete dev link0 root")
    viewer.send_signal(signal.SIGSTOP)
    monitor.measure_phase("viewer suspended", 5)
    set_packet_filter(DROP_ALL)
    run_command("ip neighbor flush dev link0")
    monitor.measure_phase("viewer disconnected", options.seconds)


def main():
    benchmarks = {"camera": measure_remote_camera, "viewer": measure_remote_viewer}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", nargs="+", choices=benchmarks, default=list(benchmarks))
    parser.add_argument("--seconds", type=float, default=20, help="duration of each long phase")
    parser.add_argument(
        "--camera-profile",
        type=Path,
        default=BENCHMARK_DIRECTORY.parent / "config/fastdds_network.xml",
    )
    parser.add_argument("--reliability", default="auto", help="the tracker's parameter")
    options = parser.parse_args()
    if str(os.getpid()) == PARENT_PID:
        return rerun_in_network_namespaces()
    rclpy.init(args=[])
    for name in options.only:
        print(f"the {name} on another host:")
        with ExitStack() as cleanup:
            monitor = LatencyMonitor()
            cleanup.callback(monitor.destroy_node)
            cleanup.callback(set_packet_filter, "accept")
            benchmarks[name](cleanup, monitor, options)
    return 0


if __name__ == "__main__":
    sys.exit(main())
