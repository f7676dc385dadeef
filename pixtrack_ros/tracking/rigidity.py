"""Classify the target as rigid or deformable, by `Fit.deformation`."""

from enum import Enum, auto
from typing import NamedTuple

_AVERAGING_TIME = 1.0  # Seconds. An occlusion that creeps in affects only the last few fits.
_NEW_PIECE_MARGIN = 1.5


class Mode(Enum):
    UNKNOWN = auto()
    """Just taught. It is tracked as rigid, the strict policy, until a frame shows otherwise."""
    RIGID = auto()
    DEFORMABLE = auto()


class Rigidity(NamedTuple):
    mode: Mode
    mean_deformation: float = 0.0
    max_deformation: float = 1.0
    averaged_time: float = 0.0

    def add_fit(self, deformation: float, interval: float, is_new_piece: bool) -> "Rigidity":
        """A new piece may differ from the template by a constant amount, and still be rigid."""
        mode, mean, limit, duration = self
        if is_new_piece and mode is not Mode.DEFORMABLE:
            limit, duration = max(_NEW_PIECE_MARGIN * deformation, 1.0), 0.0
        duration = min(duration + interval, max(_AVERAGING_TIME, interval))
        mean += (deformation - mean) * interval / duration
        return Rigidity(Mode.DEFORMABLE if mean > limit else Mode.RIGID, mean, limit, duration)
