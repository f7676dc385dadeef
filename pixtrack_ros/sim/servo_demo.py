"""The servo demo's setup: an ideal stage that moves the part in the camera's optical frame."""

import math
from typing import Any

from pixtrack_ros.sim.joint_stage import JointStage
from pixtrack_ros.sim.rig import DISTANCE, FOCAL_LENGTH, PART_WIDTH, Placement, Rig

# In the stage's axis order: x, y, theta, z.
_START_POSE = (-0.016, 0.012, 0.0, DISTANCE)  # 20 mm from the optical axis.
_POSE_LIMITS = ((-0.3, 0.3), (-0.3, 0.3), (-math.inf, math.inf), (0.15, 2.0))
_GOAL_ANGLE = math.radians(10)


def make_ideal_stage(now: float) -> JointStage:
    """Return a stage with four axes, and with neither backlash nor lag."""
    travel_limits = [
        (lower - start, upper - start)
        for start, (lower, upper) in zip(_START_POSE, _POSE_LIMITS, strict=True)
    ]
    return JointStage([0.0] * 4, 0.0, now, travel_limits)


def project_part(stage: JointStage, rig: Rig) -> Placement:
    """Return the image pose of the part on a stage from `make_ideal_stage`."""
    x, y, angle, z = map(sum, zip(_START_POSE, stage.true_position, strict=True))
    center_x, center_y = rig.principal_point
    return Placement(
        center_x + x * FOCAL_LENGTH / z, center_y + y * FOCAL_LENGTH / z, DISTANCE / z, angle
    )


def get_tracker_parameters() -> dict[str, Any]:
    """Return the parameters that teach this part, with a goal on the optical axis."""
    rig = Rig()
    return {
        "initial_box": list(rig.make_box(project_part(make_ideal_stage(0.0), rig))),
        "target_width": PART_WIDTH,
        "goal": [*rig.principal_point, 1.0, _GOAL_ANGLE],
    }
