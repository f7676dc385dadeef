"""`sim_cell_node`: cameras above an XY-θ stage that follows a trajectory or a twist."""

import cmath
import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from geometry_msgs.msg import PoseStamped
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import JointState
from std_msgs.msg import Header
from std_srvs.srv import SetBool, Trigger
from trajectory_msgs.msg import JointTrajectory

from pixtrack_ros.errors import PixtrackError
from pixtrack_ros.ros.common import messages
from pixtrack_ros.ros.common.endpoints import create_publisher
from pixtrack_ros.ros.sim.base_node import SimNode
from pixtrack_ros.settings.schema import Settings, setting
from pixtrack_ros.sim.cell import DESIGNS, JOINTS, Cell, make_rig
from pixtrack_ros.sim.joint_stage import ControllerSettings
from pixtrack_ros.sim.parts import SHAPES

START_ONLY = {"design", "triggered"}


@dataclass(frozen=True)
class CellSettings(Settings):
    design: str = setting("crooked", "The mounting of cameras and targets.", choices=tuple(DESIGNS))
    triggered: bool = setting(False, "Publish images only on ~/trigger.")
    product: str = setting(
        "design",
        "The part's shape: the design's default, another shape, or none.",
        choices=("design", "none", *SHAPES),
    )
    new_pieces: bool = setting(False, "Each ~/load gives a new piece, with a random finish.")
    load_shift: float = setting(0.0025, "Maximum position error of ~/load, m.", limits=(0.0, 0.1))
    load_turn: float = setting(0.07, "Maximum angle error of ~/load, rad.", limits=(0.0, 3.15))


class SimCellNode(SimNode):
    def __init__(self) -> None:
        super().__init__("sim_cell", [CellSettings, ControllerSettings], START_ONLY)
        settings = self._settings[CellSettings]
        design = DESIGNS[settings.design]
        self._cell = Cell(design, self._control_clock.get_time())
        self._cell.stage.apply_settings(self._settings[ControllerSettings])
        self._rng, self._is_dark = np.random.default_rng(0), False
        self._set_product(settings.product)
        self._joint_publisher = create_publisher(self, JointState, "joint_states", 1)
        # Best effort, as joint_trajectory_controller is on Fast DDS.
        self.create_subscription(
            JointTrajectory, "joint_trajectory", self._on_trajectory, qos_profile_sensor_data
        )
        image_topics = [f"camera{index}/image" for index in range(len(design.cameras))]
        self._start_simulation(self._cell.stage, image_topics, PoseStamped)
        self.create_service(Trigger, "~/load", self._on_load)
        self.create_service(SetBool, "~/dark", self._on_dark)
        self.create_service(Trigger, "~/trigger", self._on_trigger)

    def _apply_changes(self, changes: Mapping[str, Any]) -> None:
        if "product" in changes:
            self._set_product(changes["product"])
        values = {**self._settings.given, **changes}
        self._stage.apply_settings(ControllerSettings.select_from(values))

    def _set_product(self, product: str) -> None:
        design = self._cell.design
        self._rig = make_rig(replace(design, shape=product) if product in SHAPES else design)
        self._is_empty, self._piece = product == "none", 0

    def _on_trajectory(self, message: JointTrajectory) -> None:
        try:
            waypoints = messages.read_trajectory(message, JOINTS)
        except PixtrackError as error:
            self.get_logger().warning(f"trajectory rejected: {error}")
            return
        self._stage.follow_trajectory(waypoints, self._control_clock.get_time())

    def _on_load(self, _: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
        settings = self._settings[CellSettings]
        distance, direction, angle = self._rng.uniform((0.4, 0, 0.1), (1, math.tau, 1)).tolist()
        distance, angle = distance * settings.load_shift, angle * settings.load_turn
        angle *= self._rng.choice((-1, 1))
        self._cell.load_part(cmath.rect(distance, direction), angle)
        self._piece = int(self._rng.integers(1, 2**31)) if settings.new_pieces else 0
        response.success = True
        response.message = f"{1000 * distance:.2f} mm and {math.degrees(angle):.2f}° off"
        return response

    def _on_trigger(self, _: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
        self._step_simulation(is_triggered=True)
        response.success = True
        return response

    def _on_dark(self, request: SetBool.Request, response: SetBool.Response) -> SetBool.Response:
        self._is_dark, response.success = request.data, True
        return response

    def _publish_frame(self, header: Header, is_triggered: bool) -> None:
        shift, angle = self._cell.get_offset()
        offset = np.array([shift.real, shift.imag, 0, 0, 0, angle])
        self._truth_publisher.publish(messages.make_pose_message(header, offset))
        positions = np.array(self._stage.read_encoders())
        self._joint_publisher.publish(messages.make_joint_state_message(header, JOINTS, positions))
        if is_triggered or not self._settings[CellSettings].triggered:
            for index in range(len(self._cell.design.cameras)):
                header.frame_id = f"camera{index}"
                self._publish_image(index, header, self._render_image(index))

    def _render_image(self, camera_index: int) -> np.ndarray:
        layout = self._cell.make_layout(camera_index, self._rig)
        layout = replace(layout, light=float(not self._is_dark), piece=self._piece)
        if self._is_empty:
            layout = replace(layout, part=None, twin=None)
        return self._cell.design.cameras[camera_index].apply_optics(self._rig.render(layout))
