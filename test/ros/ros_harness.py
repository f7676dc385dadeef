"""A test's side of the ROS graph: a camera that publishes on demand, and the tracker's outputs."""

import array
import os
import re
import signal
from collections import namedtuple
from pathlib import Path

import numpy as np
from builtin_interfaces.msg import Time
from diagnostic_msgs.msg import DiagnosticArray
from forked_node import ForkedNode
from geometry_msgs.msg import (
    PointStamped,
    PolygonStamped,
    PoseStamped,
    PoseWithCovarianceStamped,
    Vector3Stamped,
)
from rcl_interfaces.srv import GetParameters
from sensor_msgs.msg import CameraInfo, Image, RegionOfInterest
from std_msgs.msg import Bool, Header
from std_srvs.srv import Trigger

from pixtrack_ros.ros.common import messages
from pixtrack_ros.ros.process.harness import DEFAULT_TIMEOUT, Probe, build_node_command, stop_node
from pixtrack_ros.sim.rig import RATE, Layout, Placement, Rig

START_CENTER = (200.5, 180.5)
START_PLACEMENT = Placement(*START_CENTER)
BOX = [161, 141, 80, 80]
Status = namedtuple("Status", "state values header")


def get_values(entry):
    return {pair.key: pair.value for pair in entry.values}


def make_raw_image(pixels, encoding, **fields):
    height, width = pixels.shape[:2]
    layout = {"height": height, "width": width, "step": pixels[0].nbytes, **fields}
    return Image(encoding=encoding, data=array.array("B", pixels.tobytes()), **layout)


def _list_open_files(pid):
    return " ".join(map(os.path.realpath, Path(f"/proc/{pid}/fd").iterdir()))


class RosHarness(Probe):
    def __init__(self, namespace, directory):
        super().__init__(namespace)
        self.namespace, self.directory, self.rig = namespace, directory, Rig("bracket")
        self.processes, self.sent_count, self.camera = {}, 0, None
        self.diagnostics = self.record_messages(DiagnosticArray, "/diagnostics")
        self.center = self.record_messages(PointStamped, "pixtrack/center")
        self.bbox = self.record_messages(PolygonStamped, "pixtrack/bbox")
        self.scale = self.record_messages(Vector3Stamped, "pixtrack/scale")
        self.pose = self.record_messages(PoseWithCovarianceStamped, "pixtrack/pose")
        self.offset = self.record_messages(PoseStamped, "pixtrack/offset")
        self.aligned = self.record_messages(Bool, "pixtrack/aligned")
        # Last, so that a node that has discovered this subscription has discovered them all.
        self.status = self.record_messages(DiagnosticArray, "pixtrack/status")

    def start(self, executable, ros_args=(), **parameters):
        command = build_node_command(executable, self.namespace, parameters, ros_args)
        log_path = self.directory / f"{executable}.log"
        self.processes[executable] = ForkedNode(executable, command, log_path)
        return self.processes[executable]

    def start_tracker(self, ros_args=(), camera=True, **parameters):
        """Wait for the first `stalled` status, then raise stall_time so that no other occurs."""
        self.status.clear()
        self.start("tracker_node", ros_args, stall_time=0.1, **parameters)
        self.wait_until("the tracker", lambda: self.status)
        assert self.set_parameter("stall_time", 600).successful
        if camera:
            self.connect_camera()

    def start_triggered(self, **parameters):
        self.start("tracker_node", triggered=True, **parameters)
        self.wait_for_diagnostic("no images")
        self.connect_camera()

    def stop(self, executable):
        """SIGINT must stop any node with status 0 and no traceback."""
        status = stop_node(self.processes.pop(executable))
        log = self.read_log(executable)
        assert status == 0 and "Traceback" not in log, log

    def kill(self, executable):
        process = self.processes.pop(executable)
        self.kill_process(process.pid)
        process.wait()

    def kill_process(self, pid):
        segments = re.findall(r"(/dev/shm/fast\w+_[0-9a-f]+)_el", _list_open_files(pid))
        os.kill(pid, signal.SIGKILL)
        for segment in segments:  # Fast DDS never frees those of a killed process.
            Path(segment).unlink()
            Path(f"{segment}_el").unlink()

    def close(self):
        try:
            for executable in list(self.processes):
                print(self.read_log(executable))
                self.stop(executable)
        finally:
            for process in self.processes.values():
                process.kill()
            self.destroy_node()

    def read_log(self, executable="tracker_node"):
        return (self.directory / f"{executable}.log").read_text()

    def connect(self, message_type, topic, qos=100):
        publisher = self.create_publisher(message_type, topic, qos)
        self.wait_until(f"a subscriber to {topic}", publisher.get_subscription_count)
        return publisher

    def connect_camera(self, message_type=Image, topic="image", qos=1000):
        if self.camera:
            self.destroy_publisher(self.camera)
        self.camera = self.connect(message_type, topic, qos)

    def make_camera_info(self):
        return messages.make_camera_info_message(Header(), self.rig.size, self.rig.camera_matrix)

    def publish_camera_info(self, info=None):
        """Publish the calibration, and then frames until a pose arrives."""
        self.connect(CameraInfo, "camera_info").publish(info or self.make_camera_info())
        self.pose.clear()
        self.wait_until("a pose", lambda: self.publish_scene() and self.pose)

    def publish_image(self, image, stamp=None):
        """Publish without waiting. The frame_id identifies the frame, since stamps may repeat."""
        message = make_raw_image(image, "bgr8") if isinstance(image, np.ndarray) else image
        self.sent_count += 1
        nanoseconds = round(1e9 * (100 + self.sent_count / RATE if stamp is None else stamp))
        seconds, remainder = divmod(nanoseconds, 10**9)
        message.header = Header(
            stamp=Time(sec=seconds, nanosec=remainder), frame_id=f"f{self.sent_count}"
        )
        self.camera.publish(message)
        return message.header

    def publish_and_wait(self, image, stamp=None):
        header = self.publish_image(image, stamp)
        entry = self.wait_for_message(self.status, header).status[0]
        return Status(entry.message, get_values(entry), header)

    def publish_scene(self, part=START_PLACEMENT, frames=1, **layout):
        return [
            self.publish_and_wait(self.rig.render(Layout(part, **layout))) for _ in range(frames)
        ][-1]

    def publish_scene_until(self, state, part=START_PLACEMENT, **layout):
        def publish_and_check_state():
            status = self.publish_scene(part, **layout)
            return status.state == state and status

        return self.wait_until(state, publish_and_check_state)

    def publish_scene_until_logged(self, text):
        self.wait_until(
            f"{text!r} in the log", lambda: self.publish_scene() and text in self.read_log()
        )

    def publish_scene_until_reason(self, text):
        self.wait_until(
            f"the reason {text!r}", lambda: text in self.publish_scene().values["reason"]
        )

    def publish_scene_until_aligned(self, part=START_PLACEMENT):
        self.wait_until(
            "alignment", lambda: self.publish_scene(part) and self.aligned and self.aligned[-1].data
        )

    def wait_for_message(self, received, header):
        """Wait for the message with `header`, and return it."""
        return self.wait_until(
            f"the message for {header.frame_id}",
            lambda: next(
                (message for message in reversed(received) if message.header == header), None
            ),
        )

    def get_center(self, status):
        point = self.wait_for_message(self.center, status.header).point
        return point.x, point.y

    def get_offset(self, status):
        return messages.read_pose(self.wait_for_message(self.offset, status.header).pose)

    def set_target(self, x, y, width, height):
        roi = RegionOfInterest(x_offset=x, y_offset=y, width=width, height=height)
        self.connect(RegionOfInterest, "pixtrack/set_target").publish(roi)

    def call_tracker_service(self, name):
        return self.call(Trigger, f"pixtrack/{name}")

    def read_parameter(self, name):
        return self.call(GetParameters, "pixtrack/get_parameters", names=[name]).values[0]

    def wait_for_diagnostic(self, *words, node="pixtrack", on_poll=lambda: None):
        """Wait for a diagnostic that contains all of `words`."""

        def find_entry():
            on_poll()
            for entry in (message.status[0] for message in reversed(self.diagnostics)):
                text = f"{entry.message} {get_values(entry)}"
                if entry.name == f"{self.namespace}/{node}" and all(word in text for word in words):
                    return entry
            return None

        return self.wait_until(f"a diagnostic with {words}", find_entry)

    def get_startup_error(self, executable, ros_args=(), **parameters):
        """Return the output of a node that must exit with status 2."""
        status = self.start(executable, ros_args, **parameters).wait(DEFAULT_TIMEOUT)
        del self.processes[executable]
        output = self.read_log(executable)
        assert status == 2 and "Traceback" not in output, output
        return output
