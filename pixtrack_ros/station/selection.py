"""Keeps the selected product across a restart, which would otherwise undo a product change."""

import json
import os
from urllib.parse import quote

from pixtrack_ros.settings.ros_home import get_ros_home
from pixtrack_ros.station.product_store import Product, ProductStore
from pixtrack_ros.vision.atomic_file import write_file


class ProductSelection:
    def __init__(self, node: str, launch_file: str) -> None:
        """`launch_file` is the start value of target_file. Without one, nothing is kept."""
        name = quote(f"{os.environ.get('ROS_DOMAIN_ID', '0')}{node}", safe="")
        self._path = get_ros_home() / "pixtrack" / "selections" / f"{name}.json"
        self._launch_file = self.file = launch_file
        """The target_file to start with."""
        self.initial_product: Product | None = None
        """What this start loaded. With a search_region parameter, it differs from the file."""
        self.notice = ""
        """What the operator must know about this start."""
        self._stored = self._launch_file and _make_absolute(launch_file), False
        try:
            values = json.loads(self._path.read_bytes())
            if launch_file and values["launch_file"] == self._stored[0]:
                self._resume(str(values["file"]), bool(values["is_unsaved"]))
        except (FileNotFoundError, NotADirectoryError):
            pass
        except (OSError, ValueError, KeyError, TypeError):
            self.notice = f"cannot read {self._path}: check that {launch_file} is the right product"

    def store_selection(self, target_file: str, store: ProductStore) -> None:
        """Write the selection if it has changed. Raises OSError."""
        if not self._launch_file or (store.refusal and not store.target):
            return
        is_unsaved = not store.is_saved and store.product not in (None, self.initial_product)
        selection = _make_absolute(target_file or self._launch_file), is_unsaved
        if selection != self._stored:
            values = dict(zip(("file", "is_unsaved"), selection, strict=True))
            values["launch_file"] = _make_absolute(self._launch_file)
            self._path.parent.mkdir(parents=True, exist_ok=True)
            write_file(self._path, json.dumps(values).encode())
            self._stored = selection

    def _resume(self, file: str, is_unsaved: bool) -> None:
        notices = []
        if file != self._stored[0]:
            self.file = file
            notices.append(
                f"restarted with the last selected product {file}, not {self._launch_file}"
            )
        if is_unsaved:
            notices.append(
                f"the restart discarded a target or goal that was not saved to {self.file}"
            )
        self.notice, self._stored = "; ".join(notices), (file, is_unsaved)


def _make_absolute(path: str) -> str:
    return os.path.abspath(os.path.expanduser(path))
