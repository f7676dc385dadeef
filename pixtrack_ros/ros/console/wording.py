"""Rewrite the nodes' messages for the page, without service names or errno text."""

import errno
import functools
import os
import re

_ERRNO_CAUSES = {
    errno.ENOENT: "the file or its directory does not exist",
    errno.EACCES: "the node's user has no access to it",
    errno.EPERM: "the node's user has no access to it",
    errno.EROFS: "the disk is read-only",
    errno.ENOSPC: "the disk is full",
    errno.EDQUOT: "the disk quota is used up",
    errno.EISDIR: "it is a directory",
    errno.ENOTDIR: "its directory is a file",
    errno.ENAMETOOLONG: "the name is too long",
    errno.EIO: "the disk has failed",
}
_ERRNO_PATTERN = re.compile(
    r"""\[Errno (\d+)\] [\w /-]*\w(?:: (['"])(.*?)\2)?(?: -> (['"]).*?\4)?"""
)
_PHRASES = {
    r"no target: drag a box in the console.*?initial_box": "no target: draw a box, and press Teach",
    r"stopped by ~/enable": "stopped on request",
    r"call ~/enable with false": "press Stop",
    r"so ~/aligned stays false": "so the part never counts as aligned",
    r"(?<![\w/])(?=add_(?:sample|negative)\b(?!\.\w))": "~/",
    r"call (?:its )?(?=~/)": "press ",
    r"(^|; )(align|calibrate): ": r"\1the last \2 job failed: ",
    r"needs a tolerance, in meters": "needs the tracker's parameter tolerance, in meters",
    r"(?<!\S)/\S+ (is not available: is its node|did not respond within)": r"the service \1",
    **{f"(?<=: ){re.escape(os.strerror(code))}": cause for code, cause in _ERRNO_CAUSES.items()},
}
_BUTTON_LABELS = {
    "align": "Align",
    "calibrate": "Calibrate",
    "set_goal": "Set the goal",
    "save_target": "Save",
    "add_sample": "Add a sample",
    "add_negative": "Add a negative",
    "inspect": "Inspect",
    "reset": "New product",
}
_PRIVATE_NAME_PATTERN = re.compile(r"~/(\w+)(?![\w/-]|\.\w)")  # Not a path such as ~/part.npz.


@functools.lru_cache(maxsize=256)
def reword_message(message: str) -> str:
    message = _ERRNO_PATTERN.sub(_describe_os_error, message)
    for pattern, replacement in _PHRASES.items():
        message = re.sub(pattern, replacement, message)
    return _PRIVATE_NAME_PATTERN.sub(
        lambda match: _BUTTON_LABELS.get(match[1], match[1].replace("_", " ")), message
    )


def _describe_os_error(match: re.Match[str]) -> str:
    cause = _ERRNO_CAUSES.get(int(match[1]), "the system refused the operation: see the node's log")
    return f"cannot use {match[3]}: {cause}" if match[3] else cause
