"""Write the parameter tables of docs/reference.md from the settings: `make reference`."""

import re
import sys
from pathlib import Path

from pixtrack_ros.motion.robot.settings import RobotSettings
from pixtrack_ros.motion.settings import ServoSettings
from pixtrack_ros.ros.common.parameters import describe_constraints, to_parameter_value
from pixtrack_ros.ros.console.node import ConsoleSettings
from pixtrack_ros.ros.robot import node as robot
from pixtrack_ros.ros.servo import node as servo
from pixtrack_ros.ros.sim import cell_node as cell
from pixtrack_ros.ros.sim.arm_node import ArmSettings
from pixtrack_ros.ros.sim.camera_node import SimSettings
from pixtrack_ros.ros.tracker import node as tracker
from pixtrack_ros.settings.schema import Settings
from pixtrack_ros.sim.joint_stage import ControllerSettings
from pixtrack_ros.station.settings import SETTING_GROUPS

_GROUPS = {
    group.__name__: group
    for group in (
        *SETTING_GROUPS,
        ServoSettings,
        RobotSettings,
        ArmSettings,
        SimSettings,
        cell.CellSettings,
        ControllerSettings,
        ConsoleSettings,
    )
}
_START_ONLY = {
    *tracker.START_ONLY,
    *servo.START_ONLY,
    *robot.START_ONLY,
    *ArmSettings.get_specs(),
    *SimSettings.get_specs(),
    *cell.START_ONLY,
    *ConsoleSettings.get_specs(),
}
_TABLE_PATTERN = re.compile(r"^<!-- (\w+Settings) -->\n(?:\|.*\n)*", re.MULTILINE)


def update_tables(page: str) -> str:
    """Return `page` with a current table under each `<!-- ...Settings -->` line."""
    return _TABLE_PATTERN.sub(
        lambda match: f"<!-- {match[1]} -->\n{_format_table(_GROUPS[match[1]])}", page
    )


def _format_table(group: type[Settings]) -> str:
    rows = ["| Parameter | Default | Allowed | Meaning |", "|---|---|---|---|"]
    for name, spec in group.get_specs().items():
        value = to_parameter_value(spec.default)
        default = f"{value:.4g}" if isinstance(value, float) else str(value).lower()
        start_only_mark = " *" if name in _START_ONLY else ""
        cells = [
            f"`{name}`{start_only_mark}",
            default and f"`{default}`",
            describe_constraints(spec),
        ]
        description = re.sub(r"~/\w+", r"`\g<0>`", spec.description)
        rows.append(f"| {' | '.join(cells)} | {description} |")
    return "".join(f"{row}\n" for row in rows)


if __name__ == "__main__":
    path = Path(sys.argv[1])
    path.write_text(update_tables(path.read_text()))
