"""Find parameters that rcl misreads or ignores, in the text of `--params-file` and `-p` arguments.

rcl reads `070` as 56 and keeps the last of two values, and a node receives only the result.
"""

import itertools
import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import yaml

from pixtrack_ros.errors import SettingError
from pixtrack_ros.settings.yaml_file import compose_documents, describe_repetition, parse_yaml

_OCTAL = re.compile(r"[-+]?0+[1-7][0-7]+")  # A single digit has the same value in both bases.
_WILDCARDS = {"**": r"(/\w+)*", "*": r"/\w+"}


class _Assignment(NamedTuple):
    source: str
    """The file's path, or `-p`. Another source may override its values."""
    section: str
    name: str
    value: yaml.Node


def find_misread_parameters(arguments: Sequence[str], node_name: str) -> dict[str, str]:
    """Return a message for each misread parameter of the fully qualified `node_name`.

    Raises SettingError if an argument is not valid YAML.
    """
    messages: dict[str, str] = {}
    first_texts: dict[tuple[str, str, str], str] = {}
    for source, section, name, value in _read_assignments(arguments, node_name):
        scalars = _list_scalars(value)
        text = ",".join(scalar.value for scalar in scalars)
        first_text = first_texts.setdefault((source, section, name), text)
        if _normalize_value(first_text) != _normalize_value(text):
            messages[name] = f"{source}: {describe_repetition(name, first_text, text)}"
        for scalar in scalars:
            if not scalar.style and _OCTAL.fullmatch(scalar.value):
                messages[name] = (
                    f"{source}: {name} has {scalar.value}, which ROS reads as the octal number "
                    f"{int(scalar.value, 8)}: remove the leading zero, or quote the value"
                )
    return messages


def describe_files_for_other_nodes(
    arguments: Sequence[str], node_name: str, parameter_names: Collection[str]
) -> Iterator[str]:
    """ROS silently ignores a file that has `parameter_names` only in other nodes' sections."""
    for flag, path in itertools.pairwise(arguments):
        if flag == "--params-file" and Path(path).is_file():  # A pipe cannot be read again.
            sections = {
                section
                for document in compose_documents(Path(path).read_bytes(), path)
                for section, name, _ in _find_parameters(document, "")
                if name in parameter_names
            }
            if sections and not any(
                _is_section_for_node(section, node_name) for section in sections
            ):
                yield (
                    f"{path} has no effect: its settings are for {', '.join(sorted(sections))}, "
                    f"but this node is {node_name}. Key them with /**"
                )


def _read_assignments(arguments: Sequence[str], node_name: str) -> Iterator[_Assignment]:
    for flag, argument in itertools.pairwise(arguments):
        # A pipe cannot be read again after rcl.
        if flag == "--params-file" and Path(argument).is_file():
            for document in compose_documents(Path(argument).read_bytes(), argument):
                for section, name, value in _find_parameters(document, ""):
                    if _is_section_for_node(section, node_name):
                        yield _Assignment(argument, section, name, value)
        elif flag in ("-p", "--param"):
            key, _, text = argument.partition(":=")
            node_prefix, _, name = key.rpartition(":")
            section = f"/{node_prefix.strip('/') or '**'}"
            for value in compose_documents(text, f"-p {name}"):
                if _is_section_for_node(section, node_name):
                    yield _Assignment("-p", section, name, value)


def _find_parameters(tree: yaml.Node, prefix: str) -> Iterator[tuple[str, str, yaml.Node]]:
    for key, branch in _list_entries(tree):
        if key == "ros__parameters":
            yield from ((prefix, name, value) for name, value in _list_entries(branch))
        else:
            yield from _find_parameters(branch, f"{prefix}/{key.strip('/')}")


def _list_entries(tree: yaml.Node) -> list[tuple[str, yaml.Node]]:
    """Return a mapping's entries that have a scalar key. Any other node has none."""
    pairs = tree.value if isinstance(tree, yaml.MappingNode) else []
    return [(key.value, value) for key, value in pairs if isinstance(key, yaml.ScalarNode)]


def _is_section_for_node(section: str, node_name: str) -> bool:
    tokens = filter(None, section.split("/"))
    pattern = "".join(_WILDCARDS.get(token, f"/{re.escape(token)}") for token in tokens)
    return bool(re.fullmatch(pattern, node_name))


def _list_scalars(value: yaml.Node) -> list[yaml.ScalarNode]:
    items = value.value if isinstance(value, yaml.SequenceNode) else [value]
    return [item for item in items if isinstance(item, yaml.ScalarNode)]


def _normalize_value(text: str) -> object:
    """Return a value that compares equal for `0.5` and `0.50`."""
    try:
        return parse_yaml(text, "")
    except SettingError:
        return text
