"""A node's ROS parameters, derived from its groups of settings."""

import functools
import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, cast

from rcl_interfaces.msg import ParameterDescriptor, SetParametersResult
from rcl_interfaces.srv import SetParameters, SetParametersAtomically
from rclpy.node import Node
from rclpy.parameter import Parameter

from pixtrack_ros.errors import PixtrackError, SettingError
from pixtrack_ros.settings.ros_arguments import (
    describe_files_for_other_nodes,
    find_misread_parameters,
)
from pixtrack_ros.settings.schema import Settings, SettingsT, Spec, check_values, collect_specs
from pixtrack_ros.station.settings import ROS_PARAMETER_PREFIXES

_RELOADED_PARAMETERS = {"target_file"}
"""Each names a file, which is loaded again when a request sets only that parameter."""

ChangeCallback = Callable[[Mapping[str, Any]], Mapping[str, Any] | None]


def describe_constraints(spec: Spec) -> str:
    return "{:g} to {:g}".format(*spec.limits) if spec.limits else ", ".join(spec.choices)


def to_parameter_value(value: Any) -> Any:
    """Convert a setting's value to a ROS type. A tuple becomes a string, and None an empty one."""
    if isinstance(value, tuple):
        return ",".join(item if isinstance(item, str) else f"{item:.10g}" for item in value)
    return "" if value is None else value


class Parameters:
    """Declares, validates and logs the parameters. `parameters[Group]` is that group's settings.

    The node must allow undeclared parameters, or rclpy rejects a misspelled name without a hint.
    """

    def __init__(
        self,
        node: Node,
        groups: Sequence[type[Settings]],
        on_change: ChangeCallback = lambda changes: None,
        optional: Collection[str] = (),
        start_only: Collection[str] = (),
    ) -> None:
        """Raise SettingError for an invalid start value, unless its name is in `optional`.

        At run time, a change to a name in `start_only` is rejected. `on_change` receives any other
        validated changes, and rejects them by raising PixtrackError. It may return the values of
        parameters that changed as a result.
        """
        self._node, self._logger = node, node.get_logger()
        self._on_change, self._start_only = on_change, start_only
        self._is_single_request = False
        self.given: dict[str, Any] = {}
        """The values that were set explicitly, without defaults."""
        self.ignored: list[str] = []
        """A warning for each start value or file that has no effect. They are already logged."""
        self._read_overrides(groups, optional)
        self._groups = {group: group.select_from(self.given) for group in groups}
        self._declare_parameters()
        for warning in self.ignored:
            self._logger.warning(warning)
        node.add_on_set_parameters_callback(self._apply_parameters)
        # rclpy passes a request's parameters on one by one, so only the service sees their count.
        for service in node.services:
            if service.srv_type in (SetParameters, SetParametersAtomically):
                service.callback = functools.partial(self._handle_request, service.callback)

    def __getitem__(self, group: type[SettingsT]) -> SettingsT:
        return cast(SettingsT, self._groups[group])

    def sync_values(self, values: Mapping[str, Any]) -> None:
        """Update the ROS parameters to `values`, which the node has already applied."""
        self.given |= values
        self._groups = {group: group.select_from(self.given) for group in self._groups}
        self._node.set_parameters(
            [Parameter(name, value=to_parameter_value(value)) for name, value in values.items()]
        )

    def _read_overrides(self, groups: Sequence[type[Settings]], optional: Collection[str]) -> None:
        node_name, specs = self._node.get_fully_qualified_name(), collect_specs(groups)
        misread_messages = find_misread_parameters(sys.argv, node_name)
        # rclpy has no public view of the overrides that were never declared.
        for name, override in self._node._parameter_overrides.items():
            if name.startswith(ROS_PARAMETER_PREFIXES):
                continue
            try:
                if name in misread_messages:
                    raise SettingError(misread_messages[name])
                name, separator, key = name.partition(".")  # ROS flattens a mapping.
                value = {key: override.value} if separator else override.value
                self.given |= check_values({name: value}, groups)
            except SettingError as error:
                if name in specs and name not in optional:
                    raise
                self.ignored.append(f"parameter ignored: {error}")
        self.ignored += describe_files_for_other_nodes(sys.argv, node_name, specs)

    def _declare_parameters(self) -> None:
        assignments = []
        for settings in self._groups.values():
            for name, spec in settings.get_specs().items():
                value = to_parameter_value(getattr(settings, name))
                descriptor = ParameterDescriptor(
                    description=spec.description,
                    additional_constraints=describe_constraints(spec),
                    dynamic_typing=True,  # Accepts an int for a float, and a list for a string.
                )
                self._node.declare_parameter(name, value, descriptor, ignore_override=True)
                assignments.append(f"{name}={value}")
        self._logger.info(f"settings: {' '.join(assignments)}")
        self._logger.info(f"given to this node: {', '.join(self.given) or 'no parameters'}")

    def _handle_request(self, handler: Callable[..., Any], request: Any, response: Any) -> Any:
        self._is_single_request = len(request.parameters) == 1
        try:
            return handler(request, response)
        finally:
            self._is_single_request = False

    def _apply_parameters(self, parameters: list[Parameter]) -> SetParametersResult:
        try:
            changes = self._select_changes(parameters)
            groups = {group: group.select_from(self.given | changes) for group in self._groups}
            dependent_values = self._on_change(changes) if changes else None
        except PixtrackError as error:
            self._logger.warning(f"parameter refused: {error}")
            return SetParametersResult(successful=False, reason=str(error))
        self.given |= changes
        self._groups = groups
        if dependent_values:
            self.sync_values(dependent_values)
        for name, value in changes.items():
            self._logger.info(f"now {name}={to_parameter_value(value)}")
        return SetParametersResult(successful=True)

    def _select_changes(self, parameters: list[Parameter]) -> dict[str, Any]:
        """Return the validated values that differ from the current ones, or raise SettingError."""
        values = {}
        for parameter in parameters:
            if parameter.name.startswith(ROS_PARAMETER_PREFIXES):
                continue
            if parameter.value is None:
                raise SettingError(f"{parameter.name} cannot be deleted")
            values[parameter.name] = parameter.value
        changes = {
            name: value
            for name, value in check_values(values, self._groups).items()
            if self._is_change(name, value)
        }
        for name in changes:
            if name in self._start_only:
                raise SettingError(f"{name} is read only at the start: restart the node with it")
        return changes

    def _is_change(self, name: str, value: Any) -> bool:
        """`ros2 param load` writes every value back in one request, which must change nothing."""
        if name in _RELOADED_PARAMETERS and self._is_single_request:
            return True
        settings = next(group for group in self._groups.values() if name in group.get_specs())
        return to_parameter_value(getattr(settings, name)) != to_parameter_value(value)
