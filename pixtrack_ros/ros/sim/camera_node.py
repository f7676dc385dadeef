"""`sim_camera_node`: one calibrated camera, viewing a scene, a part on a stage, or a dock."""

import itertools
from dataclasses import dataclass

import numpy as np
from geometry_msgs.msg import PointStamped, PoseStamped
from sensor_msgs.msg import CameraInfo
from std_msgs.msg import Header
from std_srvs.srv import SetBool, Trigger

from pixtrack_ros.ros.common import messages
from pixtrack_ros.ros.common.endpoints import create_publisher
from pixtrack_ros.ros.sim.base_node import SimNode
from pixtrack_ros.settings.schema import Settings, setting
from pixtrack_ros.sim.dock import DOCK_DISTANCE, DockRig
from pixtrack_ros.sim.dock_demo import DOCK_RATE, DockStage
from pixtrack_ros.sim.parts import SHAPES
from pixtrack_ros.sim.rig import Layout, Rig
from pixtrack_ros.sim.scenes import SCENES, make_scene
from pixtrack_ros.sim.servo_demo import make_ideal_stage, project_part

_Capture = tuple[np.ndarray, CameraInfo, PointStamped | PoseStamped]
"""The image, the calibration and the ground truth."""


@dataclass(frozen=True)
class SimSettings(Settings):
    scene: str = setting(
        "stage",
        "A scene to play in a loop, or stage or dock, in which the part follows the twist.",
        choices=("stage", "dock", *SCENES),
    )
    shape: str = setting("wheel", "The part's shape.", choices=SHAPES)
    undock_distance: float = setting(
        0.9, "The module's distance from the camera after ~/undock, m.", limits=(DOCK_DISTANCE, 2.0)
    )


class SimCameraNode(SimNode):
    def __init__(self) -> None:
        super().__init__("sim_camera", [SimSettings], start_only=SimSettings.get_specs())
        settings = self._settings[SimSettings]
        self._info_publisher = create_publisher(self, CameraInfo, "camera_info", 1)
        if settings.scene == "dock":
            self._start_dock()
        else:
            self._start_rig(settings)

    def _start_dock(self) -> None:
        self._dock_rig, self._dock_stage = DockRig(), DockStage(self._control_clock.get_time())
        self._capture_frame = self._capture_dock
        self.create_service(Trigger, "~/undock", self._on_undock)
        self._start_simulation(self._dock_stage, ["image"], PoseStamped, DOCK_RATE)

    def _start_rig(self, settings: SimSettings) -> None:
        self._capture_frame = self._capture_rig
        self._rig, self._is_occluded = Rig(settings.shape), False
        self._scene_frames = None
        if settings.scene in SCENES:
            scene = make_scene(settings.scene, shape=settings.shape)
            self._scene_frames = itertools.chain.from_iterable(itertools.repeat(scene))
        self.create_service(SetBool, "~/arm", self._on_arm)
        stage = make_ideal_stage(self._control_clock.get_time())
        self._start_simulation(stage, ["image"], PointStamped)

    def _on_arm(self, request: SetBool.Request, response: SetBool.Response) -> SetBool.Response:
        self._is_occluded, response.success = request.data, True
        return response

    def _on_undock(self, _: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
        distance = self._settings[SimSettings].undock_distance
        self._dock_stage.undock(distance)
        response.success, response.message = True, f"the module is {distance:g} m from the camera"
        return response

    def _publish_frame(self, header: Header, is_triggered: bool) -> None:
        # Waiting for a subscriber ensures that it receives a scene's first frame.
        if not self._image_publishers[0].get_subscription_count():
            return
        header.frame_id = "sim_camera_optical_frame"
        image, info, truth = self._capture_frame(header)
        self._info_publisher.publish(info)
        self._truth_publisher.publish(truth)
        self._publish_image(0, header, image)

    def _capture_dock(self, header: Header) -> _Capture:
        camera, pose = self._dock_rig.camera, self._dock_stage.pose
        info = messages.make_camera_info_message(
            header, camera.size, np.reshape(camera.k, (3, 3)), camera.d
        )
        image = self._dock_rig.render(pose[:3], pose[3:])
        return image, info, messages.make_pose_message(header, pose)

    def _capture_rig(self, header: Header) -> _Capture:
        image, center = self._render_frame()
        info = messages.make_camera_info_message(header, self._rig.size, self._rig.camera_matrix)
        return image, info, messages.make_point_message(header, center)

    def _render_frame(self) -> tuple[np.ndarray, tuple[float, float]]:
        """Return the next image and the part's true center in it."""
        if self._scene_frames:
            frame = next(self._scene_frames)
            return frame.image, frame.truth.center
        part = project_part(self._stage, self._rig)
        layout = Layout(part, arm=part.x if self._is_occluded else None)
        return self._rig.render(layout), (part.x, part.y)
