"""Multi-page TIFF files. tifffile reads them, since OpenCV seeks pages in quadratic time."""

import contextlib
import logging
import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from pixtrack_ros.errors import FileFormatError
from pixtrack_ros.offline.readers.recording import require_package
from pixtrack_ros.tracking.image.frame import check_image_size

SUFFIXES = (".tif", ".tiff")


def is_stack(file: Path) -> bool:
    """Whether `file` is a TIFF whose header does not show that it has only one page.

    Pillow reads the header, so that single images do not need tifffile.
    """
    if file.suffix.lower() not in SUFFIXES:
        return False
    from PIL.TiffImagePlugin import IMAGEDESCRIPTION, TiffImageFile

    with open(file, "rb") as stream, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # The decoder reports a damaged file.
        try:
            header = TiffImageFile(stream)
        except (SyntaxError, ValueError, OSError):  # Damaged, or a variant that Pillow lacks.
            return True
        description = str(header.tag_v2.get(IMAGEDESCRIPTION))
    return header.is_animated or bool(re.search(r"(?m)^images=(?!1$)", description))  # ImageJ


def count_pages(file: Path) -> int:
    with _open_tiff(file) as tiff:
        return len(tiff.pages) + _count_untagged_pages(tiff)


def iter_pages(file: Path) -> Iterator[np.ndarray]:
    """Yield gray or BGR images. Raises FileFormatError."""
    with _open_tiff(file) as tiff:
        for page in tiff.pages:
            check_image_size(page.imagewidth, page.imagelength)
            if not page.is_reduced:  # A reduced page is a thumbnail.
                yield _convert_page(page.asarray(), page.axes)
        if _is_truncated(tiff):
            raise FileFormatError("a page is missing")
        for page_index in range(1, 1 + _count_untagged_pages(tiff)):
            tiff.filehandle.seek(page.dataoffsets[0] + page_index * page.nbytes)
            pixels = tiff.filehandle.read_array(tiff.byteorder + page.dtype.char, page.size)
            yield _convert_page(pixels.reshape(page.shape), page.axes)


def _count_untagged_pages(tiff: Any) -> int:
    """Above 4 GB, ImageJ writes tags for the first page only, and appends the others' pixels."""
    return int((tiff.imagej_metadata or {}).get("images", 1)) - 1 if len(tiff.pages) == 1 else 0


def _is_truncated(tiff: Any) -> bool:
    """In a complete file, the last page's offset to the next page is zero."""
    tiff.filehandle.seek(tiff.pages.next_page_offset)
    return tiff.filehandle.read(tiff.tiff.offsetsize) != bytes(tiff.tiff.offsetsize)


def _convert_page(pixels: np.ndarray, axes: str) -> np.ndarray:
    """Return gray or BGR pixels of type uint8, uint16 or float32."""
    if "S" in axes:  # Samples, which are channels.
        pixels = np.moveaxis(pixels, axes.index("S"), -1)
        pixels = pixels[..., 2::-1] if pixels.shape[-1] > 2 else pixels[..., 0]
    return np.ascontiguousarray(pixels, pixels.dtype if pixels.dtype.char in "BH" else np.float32)


@contextlib.contextmanager
def _open_tiff(file: Path) -> Iterator[Any]:
    tifffile = require_package("tifffile", f"the TIFF file {file}")
    logging.getLogger("tifffile").setLevel(logging.CRITICAL)  # It would repeat the error below.
    with open(file, "rb") as stream:
        try:
            with tifffile.TiffFile(stream) as tiff:
                yield tiff
        except Exception as error:  # Each codec has its own exception types.
            raise FileFormatError(f"{file} is truncated or unreadable ({error})") from None
