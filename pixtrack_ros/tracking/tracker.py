"""The public tracker: validates its input, converts stamps to intervals, and holds the target."""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple, ParamSpec, TypeVar

import cv2
import numpy as np

from pixtrack_ros.errors import ImageError, TargetError
from pixtrack_ros.tracking.box import parse_box
from pixtrack_ros.tracking.estimate import Estimate, State
from pixtrack_ros.tracking.image.frame import Frame
from pixtrack_ros.tracking.pipeline import Pipeline
from pixtrack_ros.tracking.settings import TrackerSettings
from pixtrack_ros.tracking.target import Target
from pixtrack_ros.tracking.teaching import (
    add_negatives,
    add_sample,
    make_verifier,
    separates_examples,
)
from pixtrack_ros.tracking.timeline import PREDICTION_HORIZON, Timeline, check_stamp
from pixtrack_ros.tracking.verify.rotation_group import RotationGroup
from pixtrack_ros.tracking.verify.verifier import Verifier

_REWIND_INTERVAL = 2 * PREDICTION_HORIZON  # A gap, but too short to forget a distractor.

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def _explain_memory_error(method: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Convert NumPy's and OpenCV's allocation failures to ImageError."""

    @functools.wraps(method)
    def call_method(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        try:
            return method(*arguments, **keywords)
        except (MemoryError, cv2.error) as error:
            is_allocation = "Insufficient memory" in str(error) or "bad_alloc" in str(error)
            if isinstance(error, cv2.error) and not is_allocation:
                raise
        raise ImageError("out of memory: set search_region, or use a smaller image or box")

    return call_method


class _Session(NamedTuple):
    """What lasts as long as one target."""

    target: Target
    verifier: Verifier
    pipeline: Pipeline
    timeline: Timeline
    taught_frame: Frame | None = None
    taught_stamp: float | None = None


class Tracker:
    """Tracks one target. Every method raises a ValueError for bad input, and changes nothing."""

    def __init__(self, algorithm: str = "sstm", preset: str = "default", **settings: Any) -> None:
        values = {"algorithm": algorithm, "preset": preset, **settings}
        self.settings = TrackerSettings.from_values(values)
        self._session: _Session | None = None

    @property
    def target(self) -> Target | None:
        """What `resume` needs to find the part again."""
        if self._session is None:
            return None
        target = self._session.target
        return replace(target, search_region=self._get_effective_settings(target).search_region)

    @property
    def notes(self) -> list[str]:
        """The symmetries and repeats that were found when the target was taught."""
        return self._session.verifier.symmetry.format_notes() if self._session else []

    @property
    def rotation_group(self) -> RotationGroup:
        """The target's rotational symmetry. Raises TargetError without a target."""
        return self._require_session().verifier.symmetry.rotation_group

    @_explain_memory_error
    def init(
        self,
        frame: np.ndarray | Frame,
        box: Any,
        stamp: float | None = None,
        mask: np.ndarray | None = None,
    ) -> Estimate:
        """Teach the target: `box` is `(x, y, w, h)` in a gray or BGR `frame`.

        `mask` has the frame's size, and is zero on pixels that are not the part.
        """
        frame, box, stamp = Frame.from_array(frame), parse_box(box), check_stamp(stamp)
        session = self._make_session(Target.from_frame(frame, box, mask), 0.0, stamp)
        estimate = session.pipeline.start(frame, self.settings)
        self._session = session._replace(taught_frame=frame.copy(), taught_stamp=stamp)
        return estimate

    @_explain_memory_error
    def resume(self, target: Target, angle: float = 0.0) -> None:
        """Take a target that was taught earlier. The next frames search for it.

        Of a symmetric target's equivalent angles, they take the one nearest to `angle`.
        """
        target.check()
        self._session = self._make_session(target, angle, None)

    @_explain_memory_error
    def add_sample(self, frame: np.ndarray | Frame) -> Estimate:
        """Teach another good piece, and return its estimate. Only the shared edges are kept.

        The piece is located by its score alone. Raises TargetError if none reaches `min_score`.
        """
        frame, session = Frame.from_array(frame), self._require_session()
        settings = self._get_effective_settings(session.target)
        if not (matches := session.pipeline.locate(frame, settings)):
            raise TargetError(
                "no piece in the image reaches min_score, so there is no sample to add"
            )
        message = "the piece has the same edges as a negative, so it cannot be a sample"
        pipeline = self._replace_target(add_sample(session.target, frame, matches[0]), message)
        return pipeline.measure(frame, matches[0].warp, settings)

    @_explain_memory_error
    def add_negative(self, frame: np.ndarray | Frame) -> int:
        """Teach the look-alikes in a frame that shows no good piece, and return their number.

        A part that scores under `min_score` is rejected anyway, and is not counted. Raises
        TargetError if a part does not differ from the target.
        """
        frame, session = Frame.from_array(frame), self._require_session()
        matches = session.pipeline.locate(frame, self._get_effective_settings(session.target))
        if matches:
            message = (
                "the part at ({:.0f}, {:.0f}) has the same edges as a good piece, "
                "so it cannot be a negative".format(*matches[0].warp)
            )
            self._replace_target(add_negatives(session.target, frame, matches), message)
        return len(matches)

    def reset(self) -> None:
        """Forget the target."""
        self._session = None

    @_explain_memory_error
    def update(self, frame: np.ndarray | Frame, stamp: float | None = None) -> Estimate:
        """Measure the target in the next frame. A stamp that jumps back is a gap."""
        frame, stamp = Frame.from_array(frame), check_stamp(stamp)
        if (session := self._session) is None:
            return Estimate.make_unmeasured(State.WAITING, "no target is taught")
        session.target.check_size(frame.size)
        settings = self._get_effective_settings(session.target)
        stamp_delta, interval, is_rewind = session.timeline.advance(stamp)
        if stamp_delta and _is_taught_frame(session, frame, stamp):  # A recording has looped.
            self._session = session = session._replace(
                pipeline=Pipeline(session.verifier, settings, 0.0)
            )
            return session.pipeline.start(frame, settings)
        return session.pipeline.update(frame, _REWIND_INTERVAL if is_rewind else interval, settings)

    @_explain_memory_error
    def search(self, frame: np.ndarray | Frame, angle: float = 0.0) -> Estimate:
        """Measure the target in an independent frame, such as a triggered camera's.

        It is `lost` unless there is exactly one instance, or `judge` is false. `angle` is as for
        `resume`. It changes nothing.
        """
        frame, session = Frame.from_array(frame), self._require_session()
        session.target.check_size(frame.size)
        return session.pipeline.search(frame, angle, self._get_effective_settings(session.target))

    @_explain_memory_error
    def find(self, frame: np.ndarray | Frame, with_rejected: bool = False) -> list[Estimate]:
        """Return every instance in a frame of any size, best first. It changes nothing.

        `with_rejected` appends the near misses, which are `lost` and have a `reason`.
        """
        frame, session = Frame.from_array(frame), self._require_session()
        settings = self._get_effective_settings(session.target)
        return session.pipeline.find(frame, settings, with_rejected)

    @_explain_memory_error
    def locate(self, frame: np.ndarray | Frame, scale_range: tuple[float, float]) -> list[Estimate]:
        """Return every piece that reaches `min_score`, whatever its edges, best first."""
        frame, session = Frame.from_array(frame), self._require_session()
        settings = replace(
            self._get_effective_settings(session.target), scale_range=scale_range, judge=False
        )
        pipeline = session.pipeline
        return pipeline.make_estimates(pipeline.locate(frame, settings), settings)

    def _replace_target(self, target: Target, conflict_message: str) -> Pipeline:
        """Take a target that has another example, and keep the track."""
        target.check()
        session, verifier = self._require_session(), make_verifier(target)
        if not separates_examples(target, verifier):
            raise TargetError(conflict_message)
        pipeline = session.pipeline.copy_with_verifier(verifier, self.settings)
        self._session = session._replace(target=target, verifier=verifier, pipeline=pipeline)
        return pipeline

    def _make_session(self, target: Target, angle: float, stamp: float | None) -> _Session:
        verifier = make_verifier(target)
        return _Session(target, verifier, Pipeline(verifier, self.settings, angle), Timeline(stamp))

    def _require_session(self) -> _Session:
        if self._session is None:
            raise TargetError("there is no target to find: call init or resume first")
        return self._session

    def _get_effective_settings(self, target: Target) -> TrackerSettings:
        """The target's search_region applies unless the tracker has its own."""
        if self.settings.search_region or not target.search_region:
            return self.settings
        return replace(self.settings, search_region=target.search_region)


def _is_taught_frame(session: _Session, frame: Frame, stamp: float | None) -> bool:
    return (
        stamp == session.taught_stamp
        and session.taught_frame is not None
        and np.array_equal(frame.pixels, session.taught_frame.pixels)
    )
