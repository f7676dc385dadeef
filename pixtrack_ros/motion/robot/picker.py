"""The robot node's state and services, without ROS: samples, calibration, grasps and picks."""

from typing import NamedTuple

import numpy as np

from pixtrack_ros.errors import PixtrackError, RequestError
from pixtrack_ros.motion.robot.acquisition import Capture
from pixtrack_ros.motion.robot.calibration import Part, RobotCalibration, explain_unmeasured
from pixtrack_ros.motion.robot.file import load_robot_file, save_robot_file
from pixtrack_ros.motion.robot.fit import fit_calibration
from pixtrack_ros.motion.robot.grasp import Grasp, compute_pick
from pixtrack_ros.motion.robot.settings import RobotSettings
from pixtrack_ros.motion.robot.tool import ToolPose
from pixtrack_ros.station.snapshot import Instance, Snapshot

_MAX_SAMPLE_COUNT = 200


class Picks(NamedTuple):
    poses: list[ToolPose]
    """In the base frame, best match first."""
    message: str


class Picker:
    """Each service returns its answer. It raises PixtrackError, and then changes nothing."""

    def __init__(self, settings: RobotSettings) -> None:
        self.settings = settings
        self.samples: list[Capture] = []
        self.calibration: RobotCalibration | None = None
        self.grasps: dict[str, Grasp] = {}
        """By `Snapshot.product_id`."""
        self.file_problem = ""
        self._located: Capture | None = None
        if settings.calibration_file:
            try:
                self.calibration, self.grasps = load_robot_file(settings.calibration_file)
            except (PixtrackError, OSError) as error:
                self.file_problem = "" if isinstance(error, FileNotFoundError) else str(error)

    def add_sample(self, capture: Capture) -> str:
        instance = _require_one_instance(capture.snapshot, "a sample")
        if len(self.samples) >= _MAX_SAMPLE_COUNT:
            raise RequestError(f"there are {_MAX_SAMPLE_COUNT} samples: call ~/clear_samples")
        first_setup = _get_setup(self.samples[0] if self.samples else capture)
        for subject, value in _get_setup(capture).items():
            if value != first_setup[subject]:
                raise RequestError(
                    f"the {subject} has changed from {first_setup[subject]!r} to {value!r} since "
                    "sample 1: call ~/clear_samples"
                )
        self.samples.append(capture)
        return f"sample {len(self.samples)}: the part is at {_format_pixel(instance)}"

    def clear_samples(self) -> str:
        sample_count, self.samples = len(self.samples), []
        return f"cleared {sample_count} samples"

    def calibrate(self) -> str:
        """Drops the grasps, which contain the previous calibration's error."""
        calibration = fit_calibration(self.samples, self.settings.max_pick_error / 2)
        note = "; the grasps are dropped, so call ~/set_grasp again" if self.grasps else ""
        save_result = self._store_state(calibration, {})
        self._located = None
        return (
            f"{calibration.mounting} camera, held-out error "
            f"{1000 * calibration.held_out_error:.3f} mm, from {len(self.samples)} samples; "
            f"{save_result}{note}"
        )

    def start_locating(self) -> RobotCalibration:
        """Forget the last result, so that no grasp refers to it after a failure."""
        self._located = None
        return self._require_calibration()

    def locate(self, capture: Capture) -> Picks:
        calibration, snapshot = self.start_locating(), capture.snapshot
        calibration.check_capture(capture)
        self._located, message = capture, f"{len(snapshot.instances)} found"
        if (grasp := self.grasps.get(snapshot.product_id)) is None:
            return Picks([], f"{message}; this product has no grasp: call ~/set_grasp")
        poses, reasons = [], []
        for instance in snapshot.instances:
            try:
                poses.append(self._compute_pick_pose(instance, capture, grasp))
            except RequestError as error:
                reasons.append(f"; withheld the part at {_format_pixel(instance)}: {error}")
        return Picks(poses, f"{message}, {len(poses)} to pick{''.join(reasons)}")

    def require_located_part(self) -> tuple[str, Part]:
        """Return the product and the one part that `set_grasp` refers to."""
        calibration, capture = self._require_calibration(), self._located
        if capture is None:
            raise RequestError("no part is located: call ~/locate first, with one part in view")
        product_id = capture.snapshot.product_id
        instance = _require_one_instance(capture.snapshot, "the ~/locate before ~/set_grasp")
        part = calibration.measure_part(instance, capture)
        if product_id == calibration.product_id:
            size_errors = calibration.compute_size_errors(part)
            self._check_size(part.size / calibration.part_size, size_errors, "~/calibrate")
        return product_id, part

    def set_grasp(self, tool: ToolPose) -> str:
        calibration, (product_id, part) = self._require_calibration(), self.require_located_part()
        calibration.check_frame(tool)
        grasp = Grasp(part, calibration.plane.to_plane(tool))
        save_result = self._store_state(calibration, {**self.grasps, product_id: grasp})
        distance = abs(complex(*grasp.tool.position[:2]) - part.point)
        return (
            f"the grasp of product {product_id} is {1000 * distance:.2f} mm from the part's "
            f"center; {save_result}"
        )

    def _compute_pick_pose(self, instance: Instance, capture: Capture, grasp: Grasp) -> ToolPose:
        """Raises RequestError with the reason to withhold it."""
        calibration, order = self._require_calibration(), capture.snapshot.symmetry_order
        if problem := explain_unmeasured(instance, needs_angle=order > 0):
            raise RequestError(problem)
        part = calibration.measure_part(instance, capture)
        pick = compute_pick(calibration, grasp, part, order, capture.tool)
        if not 3 * pick.sigma <= self.settings.max_pick_error:
            raise RequestError(
                f"its three-sigma error of {3000 * pick.sigma:.3f} mm exceeds max_pick_error "
                f"({1000 * self.settings.max_pick_error:g} mm), so calibrate with samples there"
            )
        errors, shown_errors = map(calibration.compute_size_errors, (part, grasp.part))
        self._check_size(part.size / grasp.part.size, errors - shown_errors, "~/set_grasp")
        return pick.tool

    def _check_size(self, ratio: float, calibration_errors: np.ndarray, service: str) -> None:
        tolerance = self.settings.max_size_error + 3 * np.linalg.norm(calibration_errors)
        if not abs(error := ratio - 1) <= tolerance:
            raise RequestError(
                f"the part's size differs by {error:+.2%} from that at {service}, which exceeds "
                "max_size_error, so it is at another height or is another part"
            )

    def _require_calibration(self) -> RobotCalibration:
        if self.calibration is None:
            raise RequestError(
                self.file_problem or "there is no calibration: call ~/add_sample and ~/calibrate"
            )
        return self.calibration

    def _store_state(self, calibration: RobotCalibration, grasps: dict[str, Grasp]) -> str:
        """Save first, so that a restart never restores another state than the one in use."""
        result = "it is not saved, as calibration_file is empty"
        if path := self.settings.calibration_file:
            try:
                archived_path = save_robot_file(path, calibration, grasps)
            except OSError as error:
                raise RequestError(f"cannot save, so nothing has changed: {error}") from None
            result = f"saved {path}"
            if archived_path:
                result += f", and archived the previous file as {archived_path}"
        self.calibration, self.grasps, self.file_problem = calibration, grasps, ""
        return result


def _require_one_instance(snapshot: Snapshot, subject: str) -> Instance:
    if (count := len(snapshot.instances)) != 1:
        raise RequestError(f"{subject} needs exactly one part in view, but {count} were found")
    if problem := explain_unmeasured(snapshot.instances[0], snapshot.symmetry_order > 0):
        raise RequestError(f"{subject} needs the part's pose, but {problem}")
    return snapshot.instances[0]


def _get_setup(capture: Capture) -> dict[str, str]:
    assert capture.tool is not None
    return {
        "target": capture.snapshot.product_id,
        "camera": capture.snapshot.camera,
        "frame_id of tool_pose": capture.tool.frame_id,
    }


def _format_pixel(instance: Instance) -> str:
    return "({:.0f}, {:.0f}) px".format(*instance.center)
