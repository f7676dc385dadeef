"""The one owner of the target, its mask, examples, goal and search region, and their file."""

import os
import zlib
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pixtrack_ros.errors import FileFormatError, RequestError, TargetError
from pixtrack_ros.station.goal import MAX_GOAL_VALUE, Goal
from pixtrack_ros.tracking.box import Box
from pixtrack_ros.tracking.target import Target
from pixtrack_ros.vision.target_file import SavedGoal, load_target, save_target

_MIN_SAVED_GOAL_SCALE = 1e-3


class Product(NamedTuple):
    """A snapshot of the values that a product change replaces together."""

    target: Target
    """Includes mask and examples. Its `search_region` is None, so that the user can clear it."""
    goal: Goal | None
    search_region: Box | None
    file: str


class ProductStore:
    """A goal and a search region may be set before there is a target."""

    def __init__(self, goal: Goal | None = None, search_region: Box | None = None) -> None:
        self._target: Target | None = None
        self._goal, self._search_region = goal, search_region
        self._file = self._target_id = self._refusal = ""
        self._saved_product: Product | None = None
        self._is_image_size_unchecked = False

    @property
    def target(self) -> Target | None:
        return self._target

    @property
    def goal(self) -> Goal | None:
        return self._goal

    @property
    def search_region(self) -> Box | None:
        return self._search_region

    @property
    def file(self) -> str:
        """The path that the target was loaded from or saved to. Empty for an unsaved target."""
        return self._file

    @property
    def target_id(self) -> str:
        """A checksum that changes with the target, and is the same after a restart.

        It excludes the examples: they do not move the center, so a servo need not stop for one.
        """
        return self._target_id

    @property
    def refusal(self) -> str:
        """Why the last box, mask or file was refused. A change of target clears it."""
        return self._refusal

    @property
    def product(self) -> Product | None:
        if self._target is None:
            return None
        return Product(self._target, self._goal, self._search_region, self._file)

    @property
    def is_saved(self) -> bool:
        """Whether a restart from `file` would restore the target, examples, goal and region."""
        return bool(self._file) and self._saved_product == self.product

    def set_goal(self, goal: Goal | None) -> None:
        self._goal = goal

    def set_search_region(self, search_region: Box | None) -> None:
        self._search_region = search_region

    def set_target(self, target: Target | None, goal: Goal | None = None) -> None:
        """Store a newly taught target, or none. The search region is kept."""
        self._replace_target(target and replace(target, search_region=None), goal, "")

    def set_examples(self, extended_target: Target) -> Target:
        """Store the examples of `extended_target`, and return the stored target.

        That is the same object as before, and stays saved, unless an example was appended.
        """
        target, samples, negatives = (
            self._target,
            extended_target.samples,
            extended_target.negatives,
        )
        assert target is not None
        if (len(samples), len(negatives)) != (len(target.samples), len(target.negatives)):
            self._target = target = replace(target, samples=samples, negatives=negatives)
        return target

    def set_product(self, product: Product) -> None:
        """Store a result of `read_product`."""
        self._replace_target(product.target, product.goal, product.file)
        self._search_region = product.search_region
        self._saved_product = product

    def set_refusal(self, reason: str) -> None:
        self._refusal = reason

    def read_product(self, path: str, default_goal: Goal | None = None) -> Product:
        """Read a file without selecting it. Raises FileNotFoundError or FileFormatError."""
        try:
            target, saved_goal = load_target(path)
        except FileNotFoundError:
            if path == self._file:  # The target in memory no longer has a saved copy.
                self._file = ""
            raise
        goal = default_goal if saved_goal is None else _parse_saved_goal(saved_goal, path)
        return Product(replace(target, search_region=None), goal, target.search_region, path)

    def save_product(
        self, path: str, plane_normal: tuple[float, float, float] | None
    ) -> Path | None:
        """Return the archive path of a target that it replaced. Raises PixtrackError or OSError."""
        if not path:
            raise RequestError("cannot save: the parameter target_file is not set")
        if self._target is None:
            raise TargetError("there is no target to save")
        plane_normal = plane_normal or self._target.plane_normal
        target = replace(self._target, search_region=self._search_region, plane_normal=plane_normal)
        archived_path = save_target(path, target, self._goal and self._goal._asdict())
        self._file = path
        self._saved_product = self.product
        return archived_path

    def accept_image_size(self, image_size: tuple[int, int]) -> bool:
        """False, with a `refusal`, until an image has the size that a loaded target needs.

        The target is kept meanwhile, because the camera's resolution may be changed back.
        """
        if self._target and self._is_image_size_unchecked:
            if image_size != self._target.image_size:
                self._refusal = (
                    "the target file {} is for {}x{} images, but these are {}x{}: "
                    "restore the camera's resolution, or teach again"
                ).format(self._file, *self._target.image_size, *image_size)
                return False
            self._is_image_size_unchecked, self._refusal = False, ""
        return True

    def _replace_target(self, target: Target | None, goal: Goal | None, file: str) -> None:
        self._target, self._goal, self._file = target, goal, file
        self._target_id = compute_target_id(target, file) if target else ""
        self._is_image_size_unchecked, self._refusal = bool(file), ""


def compute_target_id(target: Target, file: str = "") -> str:
    """Without `file`, the result depends only on the taught pixels and the box."""
    checksum = zlib.crc32(np.ascontiguousarray(target.pixels).data)
    return f"{zlib.crc32(os.fsencode(f'{target.box}{file}'), checksum):08x}"


def _parse_saved_goal(values: SavedGoal, path: str) -> Goal:
    """A saved goal was measured, so `parse_goal`'s scale limits for typing errors do not apply."""
    if values.keys() >= set(Goal._fields[:4]):
        goal = Goal(*(values.get(name, 0.0) for name in Goal._fields))
        if (
            max(map(abs, goal)) < MAX_GOAL_VALUE
            and goal.scale > _MIN_SAVED_GOAL_SCALE
            and goal.has_valid_lean
        ):
            return goal
    raise FileFormatError(f"cannot use the target file {path}: its goal is damaged")
