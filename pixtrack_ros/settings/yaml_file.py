"""YAML files, without YAML 1.1's octal and base-60 numbers, and with duplicate keys detected."""

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from pixtrack_ros.errors import SettingError

MAX_YAML_BYTES = 2**20
_MAX_NAMESPACE_DEPTH = 16
_MAX_INTEGER_LENGTH = 1000  # Python cannot format an integer of over 4300 digits for a message.
_TAG_PREFIX = "tag:yaml.org,2002:"
_SCALAR_PATTERNS = {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE|yes|Yes|YES|no|No|NO|on|On|ON|off|Off|OFF",
    "int": r"[-+]?([0-9]+|0x[0-9a-fA-F]+)",
    "float": r"[-+]?(([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?|\.(inf|Inf|INF))|\.(nan|NaN|NAN)",
    "merge": r"<<",
}
"""Any other scalar, such as `1:30` or a date, is a string, as it is in ROS."""
_RESOLVERS: dict[str | None, list[tuple[str, re.Pattern[str]]]] = {
    None: [(_TAG_PREFIX + tag, re.compile(f"({text})$")) for tag, text in _SCALAR_PATTERNS.items()]
}


class _Dumper(yaml.SafeDumper):
    yaml_implicit_resolvers = _RESOLVERS


class _Loader(yaml.SafeLoader):
    yaml_implicit_resolvers = _RESOLVERS

    def construct_integer(self, node: yaml.ScalarNode) -> int:
        if len(node.value) > _MAX_INTEGER_LENGTH:
            raise SettingError(f"an integer has more than {_MAX_INTEGER_LENGTH} digits")
        return int(node.value, 16 if "x" in node.value else 10)

    def construct_merged_mapping(self, node: yaml.MappingNode) -> dict[Any, Any]:
        explicit_pairs = [pair for pair in node.value if pair[0].tag != _TAG_PREFIX + "merge"]
        # This resolves `<<`, whose values an explicit key may override.
        mapping = self.construct_mapping(node, deep=True)
        explicit: dict[Any, Any] = {}
        for key_node, value_node in explicit_pairs:
            entry = {self.construct_object(key_node): self.construct_object(value_node)}
            try:
                _merge_into(explicit, entry)
            except SettingError as error:
                raise SettingError(f"line {key_node.start_mark.line + 1}: {error}") from None
        return mapping | explicit


_Loader.add_constructor(_TAG_PREFIX + "int", _Loader.construct_integer)
_Loader.add_constructor(_TAG_PREFIX + "map", _Loader.construct_merged_mapping)


def parse_yaml(text: str | bytes, source_name: str) -> Any:
    """Raises SettingError, whose message begins with `source_name`."""
    with _convert_errors(source_name):
        return yaml.load(text, _Loader)


def compose_documents(text: str | bytes, source_name: str) -> list[yaml.Node]:
    """Return each document's node tree, with scalars as written. Raises SettingError."""
    # CSafeLoader is libyaml, as in rcl. PyYAML's own scanner rejects tabs that rcl accepts.
    loader = yaml.CSafeLoader
    with _convert_errors(source_name):
        return list(yaml.compose_all(text, loader))


def format_yaml(content: dict[str, Any]) -> str:
    """Return text that `parse_yaml` reads back as `content`."""
    return yaml.dump(content, Dumper=_Dumper, sort_keys=False, default_flow_style=None)


def read_yaml(path: str | Path) -> dict[Any, Any]:
    """Return the top-level mapping. Raises OSError if unreadable, and SettingError if invalid."""
    if "\0" in str(path):  # open() would raise a plain ValueError.
        raise SettingError(f"the path {str(path)!r} contains a null character")
    with open(path, "rb") as file:
        text = file.read(MAX_YAML_BYTES + 1)
    if len(text) > MAX_YAML_BYTES:
        raise SettingError(f"{path} is larger than the {MAX_YAML_BYTES} bytes allowed for YAML")
    content = parse_yaml(text, str(path))
    if not isinstance(content, dict):
        raise SettingError(f"{path} contains no 'name: value' lines")
    return content


def iter_parameter_sections(tree: dict[Any, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield each node's full name and parameters, merged over all spellings of that name."""
    sections: dict[str, dict[str, Any]] = {}
    for node_name, values in _find_sections(tree, ""):
        _merge_into(sections, {node_name: values})
    return iter(sections.items())


def describe_repetition(name: Any, first_value: Any, second_value: Any) -> str:
    return f"{name} is given twice, as {first_value} and as {second_value}: remove one"


@contextlib.contextmanager
def _convert_errors(source_name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # PyYAML raises many types: `!!bool x` is a KeyError, for example.
        cause = " ".join(str(error).split())
        raise SettingError(f"{source_name} is not valid YAML: {cause}") from None


def _find_sections(tree: dict[Any, Any], prefix: str) -> Iterator[tuple[str, dict[str, Any]]]:
    for key, branch in tree.items():
        if key == "ros__parameters" and isinstance(branch, dict | None):
            yield prefix, branch or {}
        elif isinstance(branch, dict) and prefix.count("/") < _MAX_NAMESPACE_DEPTH:
            yield from _find_sections(branch, f"{prefix}/{str(key).strip('/')}")
        else:
            raise SettingError(f"{key!r} must be indented under a node's name and ros__parameters")


def _merge_into(mapping: dict[Any, Any], addition: dict[Any, Any]) -> None:
    """Merge repeated sections as ROS does. Raises SettingError for a key with two values."""
    for key, value in addition.items():
        previous = mapping.setdefault(key, value)
        if previous is value:
            continue
        if isinstance(previous, dict) and isinstance(value, dict):
            mapping[key] = dict(previous)  # An alias may share `previous`.
            _merge_into(mapping[key], value)
        elif previous != value:
            raise SettingError(describe_repetition(key, previous, value))
