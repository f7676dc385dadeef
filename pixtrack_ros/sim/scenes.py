"""Image sequences with ground truth, rendered from named scripts."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from pixtrack_ros.errors import SettingError
from pixtrack_ros.sim.rig import RATE, Layout, Placement, Rig
from pixtrack_ros.tracking.box import Box

Script = Callable[[float], Layout]
"""Maps the normalized time t, from 0 to 1, to a layout whose origin is the image center."""


class Truth(NamedTuple):
    """The part's pose, or its last pose if it is absent. `visible` is its visible fraction."""

    center: tuple[float, float]
    scale: float
    angle: float
    visible_fraction: float


class SceneFrame(NamedTuple):
    image: np.ndarray
    stamp: float
    truth: Truth


def _compute_drift(t: float) -> Placement:
    return Placement(-60 + 9.3 * t, -20 + 4.1 * t)


def _compute_drift_until_removal(t: float) -> Placement | None:
    return _compute_drift(t) if t < 0.3 else None


def _make_zoom_layout(t: float, final_scale: float) -> Layout:
    scale = 1 / (1 + (1 / final_scale - 1) * t)  # Constant speed along the optical axis.
    return Layout(Placement((-60 + 90 * t) * scale, (-20 + 40 * t) * scale, scale))


def _make_reentry_layout(t: float) -> Layout:
    """The part leaves the image on the left, and reenters on the right in another pose."""
    if t < 0.5:
        return Layout(Placement(-60 - 3600 * max(t - 0.1, 0) ** 2, -20))
    return Layout(Placement(float(np.interp(t, (0.55, 0.85), (420, 150))), 110, 1.1, 0.3))


def _make_random_piece_layout(t: float) -> Layout:
    piece = round(1e4 * t)
    x, y, angle = np.random.default_rng(piece).uniform((-90, -50, -3), (90, 50, 3)).tolist()
    placement = Placement(x, y, 1.0, angle) if piece else _compute_drift(0)
    return Layout(placement, piece=piece, lamp_azimuth=1.0)


def _make_vibration_layout(t: float) -> Layout:
    """The part starts from rest, and has up to 5 px of motion blur."""
    dx, blur_x = 20 * (1 - math.cos(12 * t)), 5 * math.sin(12 * t)
    return Layout(Placement(-60 + dx, -20 + dx / 3), motion_blur=(blur_x, blur_x / 3))


STEADY_SCENES: dict[str, Script] = {
    "creep": lambda t: Layout(_compute_drift(t)),
    "approach": lambda t: _make_zoom_layout(t, 1.8),
    "retreat": lambda t: _make_zoom_layout(t, 0.6),
    "turn": lambda t: Layout(replace(_compute_drift(t), angle=math.radians(60) * t)),
    "light": lambda t: Layout(_compute_drift(3 * t), light=1 - t / 2),
    "passing_twin": lambda t: Layout(_compute_drift(t), twin=Placement(-400 + 750 * t, 70)),
}
DISTURBANCE_SCENES: dict[str, Script] = {
    "arm": lambda t: Layout(_compute_drift(t), arm=-400 + 800 * t if t else None),
    "leave": _make_reentry_layout,
    "blackout": lambda t: Layout(_compute_drift(t), light=0.0 if 0.3 < t < 0.6 else 1.0),
    "jump": lambda t: Layout(_compute_drift(t) if t < 0.4 else Placement(105 + 9 * t, 100)),
    "similar": lambda t: Layout(
        _compute_drift_until_removal(t), similar=_compute_drift(0.3) if t > 0.5 else None
    ),
    "twin_remains": lambda t: Layout(_compute_drift_until_removal(t), twin=Placement(130, 60)),
}
_APPEARANCE_CHANGE_SCENES: dict[str, Script] = {
    "sun": lambda t: Layout(_compute_drift(t), lamp_azimuth=math.tau * t),
    "pieces": _make_random_piece_layout,
    "shake": _make_vibration_layout,
    "lean": lambda t: Layout(
        Placement(-90 + 160 * t, -50 + 90 * t), lamp_azimuth=1.0, camera_tilt=math.radians(8)
    ),
}
SCENES: dict[str, Script] = {
    **STEADY_SCENES,
    **_APPEARANCE_CHANGE_SCENES,
    **DISTURBANCE_SCENES,
    "tilt": lambda t: Layout(replace(_compute_drift(t), tilt=math.radians(50) * t)),
}


@dataclass(frozen=True)
class Scene:
    """An iterable that renders each frame on demand."""

    rig: Rig
    script: Script
    frame_count: int
    rate: float = RATE

    def __len__(self) -> int:
        return self.frame_count

    def __iter__(self) -> Iterator[SceneFrame]:
        part = self._initial_placement
        for index in range(self.frame_count):
            layout = self._make_layout(index)
            part = self.rig.project_placement(layout.part, layout) if layout.part else part
            visible_fraction = self.rig.compute_visible_fraction(layout)
            truth = Truth((part.x, part.y), part.scale, part.angle, visible_fraction)
            yield SceneFrame(self.rig.render(layout), index / self.rate, truth)

    @property
    def box(self) -> Box:
        """The part's box in the first frame."""
        return self.rig.make_box(self._initial_placement)

    @property
    def _initial_placement(self) -> Placement:
        layout = self._make_layout(0)
        assert layout.part is not None, "a script must have a part at t=0"
        return self.rig.project_placement(layout.part, layout)

    def _make_layout(self, index: int) -> Layout:
        """Return the layout of frame `index`, in image coordinates."""
        layout = self.script(index / max(self.frame_count - 1, 1))
        x, y = self.rig.principal_point
        part, twin, similar = (
            placement and replace(placement, x=placement.x + x, y=placement.y + y)
            for placement in (layout.part, layout.twin, layout.similar)
        )
        arm = None if layout.arm is None else layout.arm + x
        return replace(layout, part=part, arm=arm, twin=twin, similar=similar)


def make_scene(name: str, frames: int | None = None, **rig_options: Any) -> Scene:
    """Return the script `name`, sampled at `frames` times (default 120) on `Rig(**rig_options)`."""
    if name not in SCENES:
        raise SettingError(f"scene must be one of {', '.join(SCENES)}, not {name!r}")
    return Scene(Rig(**rig_options), SCENES[name], frames or 120, 0.5 if name == "pieces" else RATE)
