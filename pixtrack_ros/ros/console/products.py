"""The commands that select, create and save products. A request gives a name, never a path."""

import posixpath
from collections.abc import Mapping
from typing import Any, NamedTuple

from pixtrack_ros.errors import RequestError
from pixtrack_ros.ros.console.peers import TrackerPeer
from pixtrack_ros.ros.console.refusals import ConfirmationRequiredError

MAX_NAME_LENGTH = 48  # Characters. In UTF-8, with the backups' suffixes, it is under 255 bytes.
_NO_TARGET_FILE_MESSAGE = (
    "the tracker has no directory for products: set its parameter target_file to a file in one, "
    "such as products/part.npz"
)


class _Catalog(NamedTuple):
    """The tracker's parameter `target_file`, and the products in its directory."""

    path: str
    names: list[str]

    def make_path(self, name: str) -> str:
        return posixpath.join(posixpath.dirname(self.path), name)

    def parse_name(self, value: Any) -> str:
        """Return the file name for `value`. One that differs only in case is the listed one."""
        name = parse_product_name(value, posixpath.splitext(self.path)[1])
        matches = [listed for listed in self.names if listed.casefold() == name.casefold()]
        return matches[0] if matches and name not in matches else name


def parse_product_name(value: Any, suffix: str) -> str:
    """Return `value` as a file name that ends in `suffix`. Raises RequestError."""
    stem = value.strip(" ").removesuffix(suffix) if isinstance(value, str) else ""
    if not 0 < len(stem) <= MAX_NAME_LENGTH:
        raise RequestError(f"a product's name must have 1 to {MAX_NAME_LENGTH} characters")
    if "/" in stem or "\\" in stem or not stem.isprintable():
        raise RequestError("a product's name must not contain a slash or a control character")
    if stem[0] in ".~":
        raise RequestError("a product's name must not start with a dot or a tilde")
    if not suffix and "." in stem:  # The tracker would not list the file.
        raise RequestError("a product's name must not contain a dot, as target_file has no suffix")
    return stem + suffix


def check_saved(tracker: TrackerPeer, request: Mapping[str, Any]) -> None:
    """Raise ConfirmationRequiredError if `request` would discard unsaved teaching."""
    is_unsaved = tracker.values.get("target_id") and tracker.values.get("saved") != "true"
    if is_unsaved and request.get("confirmed") is not True:
        raise ConfirmationRequiredError(
            "the current target, an example or the goal is not saved, and will be lost",
            confirmed=True,
        )


async def list_products(tracker: TrackerPeer, _: Mapping[str, Any]) -> str:
    return "\n".join((await _read_catalog(tracker)).names)


async def change_product(tracker: TrackerPeer, request: Mapping[str, Any]) -> str:
    catalog = await _read_catalog(tracker)
    if (name := request.get("name")) not in catalog.names:
        raise RequestError("the name is not in the tracker's list of products")
    check_saved(tracker, request)
    await tracker.set_parameter("target_file", catalog.make_path(str(name)))
    return f"changed to {name}"


async def create_product(tracker: TrackerPeer, request: Mapping[str, Any]) -> str:
    """Discard the target and the goal, and name the file that the next save writes."""
    catalog = await _read_catalog(tracker)
    if (name := catalog.parse_name(request.get("name"))) in catalog.names:
        raise RequestError(f"{name} exists already: choose another name, or select it as Product")
    check_saved(tracker, request)
    await tracker.set_parameter("target_file", catalog.make_path(name))
    await tracker.call_trigger("reset")
    return f"started {name}"


async def save_product(tracker: TrackerPeer, request: Mapping[str, Any]) -> str:
    catalog = await _read_catalog(tracker)
    name = posixpath.basename(catalog.path)
    may_exist = name in catalog.names or name.startswith(".")  # The list omits hidden files.
    if may_exist and tracker.values.get("target_file") != catalog.path:
        _check_replacement(name, request)
    return await tracker.call_trigger("save_target")


async def save_product_as(tracker: TrackerPeer, request: Mapping[str, Any]) -> str:
    catalog = await _read_catalog(tracker)
    if (name := catalog.parse_name(request.get("name"))) in catalog.names:
        _check_replacement(name, request)
    await tracker.set_parameter("save_as", catalog.make_path(name))
    return f"saved {name}"


def _check_replacement(name: str, request: Mapping[str, Any]) -> None:
    """The confirmation names the file, so that it cannot apply to another one."""
    if request.get("replace") != name:
        raise ConfirmationRequiredError(
            f"this replaces the saved product {name}. To keep it, use Save as with a new name",
            replace=name,
        )


async def _read_catalog(tracker: TrackerPeer) -> _Catalog:
    """Reads `target_file` again, since the polled value may be a second old."""
    if not (path := await tracker.read_string_parameter("target_file")):
        raise RequestError(_NO_TARGET_FILE_MESSAGE)
    return _Catalog(path, (await tracker.call_trigger("list_targets")).splitlines())
