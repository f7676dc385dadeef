"""The constant-velocity Kalman filter that places the search window (SSTM eq. 5 to 11)."""

from typing import NamedTuple

_ACCELERATION_NOISE = 2000.0  # px²/s³, per px² of measurement noise: only that ratio matters.


class Kalman(NamedTuple):
    """Both axes have the same noise, so they share one 2x2 covariance of position and velocity."""

    x: float
    y: float
    vx: float = 0.0
    vy: float = 0.0
    position_variance: float = 1.0
    cross_covariance: float = 0.0
    velocity_variance: float = 1e3

    def predict(self, dt: float) -> "Kalman":
        """Equations 5, 6 and 10."""
        x, y, vx, vy, position, cross, velocity = self
        noise = _ACCELERATION_NOISE * dt
        position += dt * (2 * cross + dt * velocity + noise * dt / 3)
        cross += dt * (velocity + noise / 2)
        return Kalman(x + vx * dt, y + vy * dt, vx, vy, position, cross, velocity + noise)

    def correct(self, measured_x: float, measured_y: float, variance: float) -> "Kalman":
        """Equations 7 to 9. The innovation is Z - HX', which equation 7 misprints."""
        x, y, vx, vy, position, cross, velocity = self
        position_gain, velocity_gain = (
            position / (position + variance),
            cross / (position + variance),
        )
        dx, dy = measured_x - x, measured_y - y
        return Kalman(
            x + position_gain * dx,
            y + position_gain * dy,
            vx + velocity_gain * dx,
            vy + velocity_gain * dy,
            position * (1 - position_gain),
            cross * (1 - position_gain),
            velocity - velocity_gain * cross,
        )
