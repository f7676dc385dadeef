"""Start and stop the servo's jobs, and keep a result while it applies to the piece in view."""

import asyncio
import math
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from pixtrack_ros.errors import PixtrackError, RequestError
from pixtrack_ros.ros.console.peers import RESPONSE_TIMEOUT, ServoPeer, TrackerPeer
from pixtrack_ros.ros.console.pieces import has_moved
from pixtrack_ros.ros.console.refusals import UnreachableError
from pixtrack_ros.ros.console.wording import reword_message
from pixtrack_ros.station.observation import Observation

_JOB_NAMES = {"calibrating": "calibrate", "aligning": "align"}  # By the servo's state.
_SETTLING_TIME = 0.5  # Seconds by which images and diagnostics may lag a job's response.
_DRIFT_TIME = 1.0  # Seconds for which an aligned piece must be off before its result expires.
_MAX_STOP_COUNT = 3


@dataclass
class _Result:
    name: str
    is_success: bool
    message: str
    ended_at: float
    products: dict[str, Any]
    piece_indices: dict[str, int] = field(default_factory=dict)
    observations: dict[str, Observation | None] = field(default_factory=dict)
    drift_started_at: float = math.inf


class Jobs:
    def __init__(self, servo: ServoPeer, trackers: Mapping[str, TrackerPeer]) -> None:
        self._servo, self._all_trackers = servo, trackers
        self._task: asyncio.Task[None] | None = None
        self._requested_name = ""
        self._result: _Result | None = None
        self._created_at = time.monotonic()

    @property
    def running_name(self) -> str:
        """The running job, whichever client started it. Empty if there is none."""
        if self._task and not self._task.done():
            return self._requested_name
        if self._result and self._servo.active_at < self._result.ended_at:
            return ""  # The diagnostics are older than the job's response.
        return _JOB_NAMES.get(self._servo.activity, "")

    def check_idle(self) -> None:
        if self.running_name or self._servo.activity == "enabled":
            raise RequestError("the stage may be moving: wait for the job to end, or press Stop")

    def start_job(self, name: str) -> None:
        """Returns at once, so that the job holds no connection that a stop may need."""
        if self.running_name != name:  # A repeated request, as from a double click, joins the job.
            self.check_idle()
            self._requested_name, self._result = name, None
            self._task = asyncio.create_task(self._run_job(name))

    async def stop_servo(self) -> None:
        """No timeout: the servo responds once the stage is at rest, or the stop has failed."""
        task = self._task
        # A job's request may still be on its way, and reach the servo after the stop.
        for _ in range(_MAX_STOP_COUNT):
            await self._disable_servo()
            if task is None or (await asyncio.wait([task], timeout=_SETTLING_TIME))[0]:
                return
        assert task is not None
        task.cancel()  # Its response is lost.

    def get_state(self, now: float) -> dict[str, Any]:
        """Call after each tracker's `update_piece`. `ok` is None while the job runs."""
        if self._result and self._is_expired(self._result, now):
            self._result = None
        if name := self.running_name:
            return {"name": name, "ok": None}
        if result := self._result:
            return {"name": result.name, "ok": result.is_success, "message": result.message}
        return {}

    @property
    def _trackers(self) -> dict[str, TrackerPeer]:
        names = self._servo.resolve_names("trackers")
        return {name: self._all_trackers[name] for name in names if name in self._all_trackers}

    async def _disable_servo(self) -> None:
        try:
            await self._servo.call_trigger("enable", math.inf, data=False)
        except UnreachableError:
            if self._servo.values or time.monotonic() - self._created_at < RESPONSE_TIMEOUT:
                raise
            raise RequestError("the console has found no servo") from None  # It is optional.

    async def _run_job(self, name: str) -> None:
        try:
            is_success, message = True, await self._servo.call_trigger(name, math.inf)
        except PixtrackError as error:
            is_success, message = False, str(error)
        self._result = _Result(
            name, is_success, reword_message(message), time.monotonic(), self._get_products()
        )

    def _get_products(self) -> dict[str, Any]:
        return {name: tracker.product_key for name, tracker in self._trackers.items()}

    def _is_expired(self, result: _Result, now: float) -> bool:
        """Expiry is final, so that measurement noise cannot make a result flicker."""
        pieces = {name: tracker.piece for name, tracker in self._trackers.items()}
        piece_indices = {name: piece.index for name, piece in pieces.items()}
        settled_at = result.ended_at + _SETTLING_TIME
        # A failed job may end before the images show the stage at rest, or the changed product.
        if now < settled_at and not (result.is_success and result.piece_indices):
            result.products, result.piece_indices = self._get_products(), piece_indices
            result.observations = {name: piece.observation for name, piece in pieces.items()}
        if (
            self._servo.active_at > settled_at
            or result.products != self._get_products()
            or result.piece_indices != piece_indices
        ):
            return True
        is_drifting = self._servo.is_off_goal and any(
            not (first := result.observations[name]) or has_moved(first, piece.observation)
            for name, piece in pieces.items()
            if piece.observation
        )
        is_drifting = is_drifting and result.is_success
        result.drift_started_at = min(result.drift_started_at, now) if is_drifting else math.inf
        return now - result.drift_started_at > _DRIFT_TIME
