"""One target from image to result, without ROS: estimate, pose in meters, offset, and hold.

The node and the command line both measure through a `Station`, so their results are identical.
"""

from collections.abc import Callable
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, NamedTuple

from pixtrack_ros.errors import GeometryError, PixtrackError, RequestError, TargetError
from pixtrack_ros.inspection.plane import Optics
from pixtrack_ros.inspection.result import Inspection
from pixtrack_ros.station.examples import teach_negatives, teach_sample
from pixtrack_ros.station.freeze import FROZEN_MESSAGE, FreezeDetector
from pixtrack_ros.station.goal import Goal, MeasuredGoal, Offset
from pixtrack_ros.station.history import MeasurementHistory
from pixtrack_ros.station.metrology import Metrology
from pixtrack_ros.station.observation import Observation, make_observation, select_lens
from pixtrack_ros.station.product_store import Product, ProductStore
from pixtrack_ros.station.settings import StationSettings
from pixtrack_ros.station.snapshot import Snapshot, make_snapshot
from pixtrack_ros.station.teacher import Teacher
from pixtrack_ros.tracking.box import Box
from pixtrack_ros.tracking.estimate import Estimate, State
from pixtrack_ros.tracking.image.frame import Frame
from pixtrack_ros.tracking.target import Target
from pixtrack_ros.tracking.timeline import Timeline, TimeStep
from pixtrack_ros.tracking.tracker import Tracker
from pixtrack_ros.vision.camera import Camera
from pixtrack_ros.vision.metric_pose import MetricPose

if TYPE_CHECKING:
    from pixtrack_ros.inspection.inspector import Inspector

MAX_TRIGGERED_IMAGE_AGE = 5.0  # Seconds.


class Measurement(NamedTuple):
    estimate: Estimate
    time_step: TimeStep
    pose: MetricPose | None = None
    offset: Offset | None = None
    aligned: bool = False
    problem: str = ""
    """Why a tracked part has no pose or no offset, or can never be aligned."""
    is_frozen: bool = False
    """Whether the camera has repeated this image for longer than `stall_time`."""
    observation: Observation | None = None
    """The servo's input. Only a refined estimate has one."""
    product: Product | None = None
    """The target and the goal that were in use."""
    is_repeated: bool = False
    """Whether the image has sensor noise and equals the previous one: no new measurement."""


class Station:
    """Change the product only through these methods, which keep tracker and history consistent."""

    def __init__(
        self, settings: StationSettings, log: Callable[[str], None] = lambda _: None
    ) -> None:
        self.camera: Camera | None = None
        self.product_store = ProductStore(settings.alignment.goal, settings.tracker.search_region)
        self._settings, self._log = settings, log
        self._tracker = Tracker(**asdict(settings.tracker))
        self.teacher = Teacher(settings.input, self._tracker, self.product_store, log)
        self._timeline, self._freeze_detector = Timeline(), FreezeDetector()
        self._history = MeasurementHistory(settings.input.triggered)
        self._is_repeated = self._is_tracking = False
        self._image_size: tuple[int, int] | None = None
        self._metrology: Metrology | None = None
        self._inspector: tuple[object, Inspector] | None = None
        """With the target and the optics that it was made for."""
        if settings.input.target_file:
            self._load_initial_product(settings)

    @property
    def settings(self) -> StationSettings:
        """The settings in effect, with the product's search region."""
        return replace(self._settings, tracker=self._tracker.settings)

    @property
    def target_notes(self) -> list[str]:
        """The target's symmetries and periodicities, as text."""
        return self._tracker.notes

    def apply_settings(self, settings: StationSettings) -> None:
        """Ignores `goal` and `search_region`. Input and locator settings apply only at startup."""
        if settings.geometry != self._settings.geometry:
            self._metrology = None
        self._settings = settings
        self._configure_tracker()

    def set_camera(self, camera: Camera | None) -> None:
        if camera != self.camera:
            self.camera, self._metrology = camera, None

    def measure(self, frame: Frame, stamp: float) -> Measurement:
        """Raises ImageError if the frame's size differs from the taught size."""
        self._image_size = frame.size
        estimate = self._track_target(frame, stamp)
        self._is_tracking = estimate.state == State.TRACKING
        time_step = self._timeline.advance(stamp)
        freeze_duration = self._freeze_detector.measure_freeze_duration(
            frame, estimate, time_step.interval
        )
        self._is_repeated = freeze_duration > 0
        is_frozen = freeze_duration > self._settings.node.stall_time
        first_estimate = self._freeze_detector.get_first_estimate(estimate)
        pose, offset, problem = self._measure_offset(first_estimate)
        self._history.add_estimate(estimate, time_step, self._is_repeated, pose)
        if is_frozen:
            offset = None
            self.clear_history()
        is_aligned = self._history.update_hold(offset, self._settings.alignment)
        observation = None
        if estimate.refined and not is_frozen:
            try:
                observation = self._make_observation(estimate, frame.size)
            except GeometryError as error:
                problem = problem or f"no undistorted position for the servo: {error}"
        return Measurement(
            estimate,
            time_step,
            pose,
            offset,
            is_aligned,
            problem,
            is_frozen,
            observation,
            self.product_store.product,
            self._is_repeated,
        )

    def skip_frame(self, stamp: float, reason: str) -> Measurement:
        """Return the result for an image that cannot be decoded or trusted."""
        self.clear_history()
        self._is_repeated = False
        product = self.product_store.product
        estimate = Estimate.make_unmeasured(State.LOST if product else State.WAITING, reason)
        return Measurement(estimate, self._timeline.advance(stamp), product=product)

    def find_instances(self, frame: Frame | None) -> list[tuple[Estimate, MetricPose | None]]:
        """Return every instance of the target, with its pose if a geometry is set.

        Raises PixtrackError without a target or a `frame`, or if the geometry cannot be used.
        """
        target, frame = self._require_target_and_frame(frame)
        is_metric = bool(self._settings.geometry.known_lengths)
        metrology = self._get_metrology(target)
        metrology.prepare_frame(frame)
        return [
            (estimate, metrology.measure_pose(estimate) if is_metric else None)
            for estimate in self._tracker.find(frame)
        ]

    def make_snapshot(self, estimates: list[Estimate]) -> Snapshot:
        """Return the `estimates` of `find_instances`, as the robot needs them."""
        is_triggered = self._settings.input.triggered
        snapshot = make_snapshot(self._tracker, estimates)
        return snapshot._replace(is_triggered=is_triggered, is_repeated=self._is_repeated)

    def inspect_piece(
        self, frame: Frame | None, optics: Optics, image_age: float = 0.0
    ) -> Inspection:
        """Gauge the piece in the last measured `frame`. Raises PixtrackError."""
        from pixtrack_ros.inspection.inspector import Inspector  # SciPy is slow to import.

        frame, target = self._require_fresh_frame(frame, image_age), self.product_store.target
        assert target is not None
        if self._metrology:
            self._metrology.prepare_frame(frame)
        if self._inspector is None or self._inspector[0] != (target, optics):
            self._inspector = (target, optics), Inspector(target, optics.make_target_map(target))
        return self._inspector[1].inspect_frame(frame, self._tracker, self._settings.inspection)

    def add_sample(self, frame: Frame | None, image_age: float = 0.0) -> str:
        """Teach the good piece in the last measured `frame`, and return a description of it.

        `image_age` is as for `teach_goal`. Raises PixtrackError, and then changes nothing.
        """
        response = teach_sample(self._tracker, self._require_fresh_frame(frame, image_age))
        target, goal = self._store_examples(), self.product_store.goal
        if not self._is_tracking:
            # The track may have recorded this piece as a distractor, and would still reject it.
            self._tracker.resume(target, goal.angle if goal else 0.0)
        return response

    def add_negative(self, frame: Frame | None, image_age: float = 0.0) -> str:
        """Teach the look-alikes in the last measured `frame`. Otherwise as `add_sample`."""
        old_target = self.product_store.target
        response = teach_negatives(self._tracker, self._require_fresh_frame(frame, image_age))
        if self._store_examples() is not old_target:
            self.clear_history()  # The look-alike's poses must not become the goal.
        return response

    def clear_history(self) -> None:
        """Discard the recent estimates after a gap, during which the part may have moved."""
        self._history.clear()

    def change_product(self, path: str) -> None:
        """Select the file's target, mask, goal and search region.

        Raises FileNotFoundError or PixtrackError, and then keeps all four.
        """
        self._select_product(self.product_store.read_product(path))

    def save_product(self, path: str) -> None:
        """Raises PixtrackError or OSError."""
        normal = self._metrology.plane_normal if self._metrology else None
        if archived_path := self.product_store.save_product(path, normal):
            self._log(f"{path} held another target or other examples: archived as {archived_path}")

    def reset(self) -> None:
        """Discard the target and the goal."""
        self._tracker.reset()
        self.product_store.set_target(None)
        self.teacher.clear_requests(is_first_target=True)
        self._on_target_change()

    def set_search_region(self, search_region: Box | None) -> None:
        self.product_store.set_search_region(search_region)
        self._configure_tracker()

    def set_goal(self, goal: Goal | None) -> None:
        self.product_store.set_goal(goal)
        self._history.restart_hold()

    def teach_goal(self, image_age: float = 0.0) -> MeasuredGoal:
        """Make the part's rest pose the goal, or raise RequestError.

        `image_age` is the steady time since the last image arrived, in seconds.
        """
        try:
            measured_goal = self._history.measure_goal(self._settings.alignment)
        except RequestError:
            if self._is_repeated:
                raise RequestError(FROZEN_MESSAGE) from None
            raise
        self._check_image_age(image_age)
        self.set_goal(measured_goal.goal)
        if self._metrology:
            self._metrology.has_measured_goal = True
        return measured_goal

    def _check_image_age(self, image_age: float) -> None:
        if self._settings.input.triggered and image_age > MAX_TRIGGERED_IMAGE_AGE:
            raise RequestError(
                f"the last image arrived {image_age:.1f} s ago, and the limit is "
                f"{MAX_TRIGGERED_IMAGE_AGE:g} s: trigger the camera first"
            )

    def _require_target_and_frame(self, frame: Frame | None) -> tuple[Target, Frame]:
        if (target := self.product_store.target) is None:
            raise TargetError(self.teacher.problem or "the target is taught on the next image")
        if frame is None:
            raise RequestError("there is no current image to search")
        target.check_size(frame.size)
        return target, frame

    def _require_fresh_frame(self, frame: Frame | None, image_age: float) -> Frame:
        _, frame = self._require_target_and_frame(frame)
        if self._settings.input.triggered and self._is_repeated:
            raise RequestError(FROZEN_MESSAGE)
        self._check_image_age(image_age)
        return frame

    def _store_examples(self) -> Target:
        """Pass the tracker's examples to the product store, and return the stored target."""
        assert self._tracker.target is not None
        return self.product_store.set_examples(self._tracker.target)

    def _load_initial_product(self, settings: StationSettings) -> None:
        """The file's goal overrides the `goal` setting; `search_region` overrides the file's."""
        path = settings.input.target_file
        try:
            self._select_product(self.product_store.read_product(path, settings.alignment.goal))
        except FileNotFoundError:
            self._log(f"{path} does not exist yet; ~/save_target will write it")
        except PixtrackError as error:
            # Neither `initial_box` nor a moving part may silently replace a saved target.
            self.teacher.clear_requests()
            self.product_store.set_refusal(str(error))
        if settings.tracker.search_region:
            self.set_search_region(settings.tracker.search_region)

    def _select_product(self, product: Product) -> None:
        try:
            product.target.check_size(self._image_size or product.target.image_size)
            self._tracker.resume(product.target, product.goal.angle if product.goal else 0.0)
        except PixtrackError as error:
            raise TargetError(f"cannot use the target file {product.file}: {error}") from None
        self._log(f"loaded the target from {product.file}, with goal {product.goal}")
        self.product_store.set_product(product)
        self.teacher.clear_requests()
        self._configure_tracker()
        self._on_target_change()

    def _configure_tracker(self) -> None:
        search_region = self.product_store.search_region
        self._tracker.settings = replace(self._settings.tracker, search_region=search_region)

    def _on_target_change(self) -> None:
        self._metrology = None
        self._freeze_detector.clear_estimates()
        self._history.clear()
        for note in self.target_notes:
            self._log(f"about the target: {note}")

    def _track_target(self, frame: Frame, stamp: float) -> Estimate:
        store = self.product_store
        if estimate := self.teacher.serve_request(frame, stamp):
            self._on_target_change()
            return estimate
        if store.target is None or not store.accept_image_size(frame.size):
            return Estimate.make_unmeasured(State.WAITING, self.teacher.problem)
        self._get_metrology(store.target).prepare_frame(frame)
        if self._settings.input.triggered:
            return self._tracker.search(frame, store.goal.angle if store.goal else 0.0)
        return self._tracker.update(frame, stamp)

    def _make_observation(self, estimate: Estimate, image_size: tuple[int, int]) -> Observation:
        store, lens = (
            self.product_store,
            select_lens(self.camera, image_size, self._settings.geometry),
        )
        return make_observation(estimate, store.goal, image_size, store.search_region, lens)

    def _get_metrology(self, target: Target) -> Metrology:
        if self._metrology is None:
            self._metrology = Metrology(target, self.camera, self._settings.geometry)
        return self._metrology

    def _measure_offset(self, estimate: Estimate) -> tuple[MetricPose | None, Offset | None, str]:
        target, goal = self.product_store.target, self.product_store.goal
        if target is None or estimate.state != State.TRACKING:
            return None, None, ""
        return self._get_metrology(target).measure_offset(estimate, goal, self._settings.alignment)
