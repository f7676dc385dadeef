"""All that one frame hands to the next. It is immutable, and only `Pipeline` replaces it."""

import math
from typing import NamedTuple

from pixtrack_ros.tracking.box import Box
from pixtrack_ros.tracking.detect.search_budget import SearchBudget
from pixtrack_ros.tracking.image.frame import Frame
from pixtrack_ros.tracking.image.template import Template
from pixtrack_ros.tracking.image.warp import Warp
from pixtrack_ros.tracking.motion_model import LOCATOR_PREDICTION_GAIN, MotionModel
from pixtrack_ros.tracking.rigidity import Mode, Rigidity
from pixtrack_ros.tracking.settings import TrackerSettings
from pixtrack_ros.tracking.verify.distractors import DistractorTracker
from pixtrack_ros.tracking.verify.verifier import Match


class FrameContext(NamedTuple):
    """The inputs that every step of one frame shares."""

    frame: Frame
    interval: float
    prediction: Warp
    settings: TrackerSettings


class TrackState(NamedTuple):
    rigidity: Rigidity
    motion: MotionModel
    last_match: Match
    """The previous frame's, whether verified or rejected."""
    distractors: DistractorTracker
    reference_angle: float
    """Of a symmetric target's equivalent angles, a search takes the one nearest to this."""
    search_region: Box | None
    """The one in effect in the previous frame."""
    verified_pose: Warp | None = None
    """Of the last verified fit."""
    scale_range: tuple[float, float] = (1.0, 1.0)
    """Of all verified fits."""
    search_budget: SearchBudget = SearchBudget()
    time_since_fit: float = 0.0
    time_since_comparison: float = 0.0
    """Seconds since the locator and the fit last ran on the same frame."""

    @staticmethod
    def make_lost(template: Template, angle: float, search_region: Box | None) -> "TrackState":
        """For a target that was loaded, and may be anywhere."""
        return TrackState(
            Rigidity(Mode.RIGID),
            MotionModel.from_pose(template.pose, missing_time=math.inf),
            Match(template.pose),
            DistractorTracker(template.side),
            angle,
            search_region,
        )

    @property
    def was_ever_tracked(self) -> bool:
        return self.motion.missing_time < math.inf

    def is_coasting(self, settings: TrackerSettings) -> bool:
        return self.motion.missing_time <= settings.coast_time + 1e-6

    def start_at_taught_pose(self, frame: Frame, match: Match) -> "TrackState":
        """For the frame in which the target was taught."""
        return self._replace(
            rigidity=Rigidity(Mode.UNKNOWN),
            motion=MotionModel.from_pose(match.warp, missing_time=0.0),
            last_match=match,
            distractors=self.distractors.add_frame(frame, match.warp, 0.0),
            verified_pose=match.warp,
        )

    def predict(
        self, frame: Frame, interval: float, settings: TrackerSettings
    ) -> tuple["TrackState", FrameContext]:
        """Advance all times to the next frame, and predict the pose in it."""
        motion, prediction, distractors = self.motion, self.motion.pose, self.distractors
        if settings.predict and self.is_coasting(settings):
            motion, prediction = motion.predict(interval)
            prediction = prediction.clamp_to_image(frame.size)
        if settings.search_region != self.search_region and not settings.is_position_allowed(
            motion.pose
        ):
            distractors = DistractorTracker(distractors.side)  # The user has selected one of them.
        state = self._replace(
            motion=motion,
            distractors=distractors,
            search_region=settings.search_region,
            search_budget=self.search_budget.advance(interval),
            time_since_fit=self.time_since_fit + interval,
            time_since_comparison=self.time_since_comparison + interval,
        )
        return state, FrameContext(frame, interval, prediction, settings)

    def add_fit(
        self, context: FrameContext, match: Match, is_continuous: bool, is_new_piece: bool
    ) -> "TrackState":
        """Take a verified fit."""
        assert match.fit is not None
        pose, interval, distractors = match.warp, context.interval, self.distractors
        if is_continuous:
            distractors = distractors.add_frame(context.frame, pose, interval)
        min_scale, max_scale = self.scale_range
        return self._replace(
            rigidity=self.rigidity.add_fit(match.fit.deformation, interval, is_new_piece),
            motion=self.motion.add_fit(pose, interval, is_continuous),
            last_match=match,
            distractors=distractors,
            reference_angle=pose.angle,
            verified_pose=pose,
            scale_range=(min(min_scale, pose.scale), max(max_scale, pose.scale)),
            search_budget=self.search_budget.reset_extra_scales(),
            time_since_fit=0.0,
        )

    def with_velocity(self, vx: float, vy: float) -> "TrackState":
        kalman = self.motion.kalman._replace(vx=vx, vy=vy)
        return self._replace(motion=self.motion._replace(kalman=kalman))

    def add_location(
        self, context: FrameContext, rejected: Match, pose: Warp, is_continuous: bool
    ) -> "TrackState":
        """Take a pose that only the locator supports, which makes the target deformable."""
        gain = LOCATOR_PREDICTION_GAIN if context.settings.judge else 1.0
        return self._replace(
            rigidity=self.rigidity._replace(mode=Mode.DEFORMABLE),
            motion=self.motion.add_location(pose, is_continuous, gain),
            last_match=rejected,
        )

    def add_miss(self, context: FrameContext, rejected: Match, guess: Warp) -> "TrackState":
        return self._replace(
            motion=self.motion.add_miss(guess, context.interval), last_match=rejected
        )
