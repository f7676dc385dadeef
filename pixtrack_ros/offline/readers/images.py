"""Image files as frames: one for each file, or one for each page of a TIFF stack."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from pixtrack_ros.errors import FileFormatError, ImageError
from pixtrack_ros.offline.readers import tiff_stacks
from pixtrack_ros.offline.readers.recording import DEFAULT_FRAME_RATE, RecordedFrame, Recording
from pixtrack_ros.tracking.image.frame import Frame
from pixtrack_ros.vision.encodings import decode_image_file

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".pgm", ".ppm", ".webp", *tiff_stacks.SUFFIXES)


class ImageRecording(Recording):
    def __init__(self, path: Path, files: list[Path], fps: float | None) -> None:
        files = _sort_naturally(files)
        page_count = tiff_stacks.count_pages(files[0]) if tiff_stacks.is_stack(files[0]) else 1
        super().__init__(
            path,
            page_count * len(files),
            files,
            fps or DEFAULT_FRAME_RATE,
            has_stamps=bool(fps),
            has_file_names=True,
        )

    def __iter__(self) -> Iterator[RecordedFrame]:
        frame_index = 0
        for file in self.files:
            try:
                for pixels in _iter_images(file):
                    stamp = frame_index / self.frame_rate
                    yield RecordedFrame(Frame.from_array(pixels), stamp, file_name=file.name)
                    frame_index += 1
            except ImageError as error:
                raise FileFormatError(f"{file}: {error}") from None


def _iter_images(file: Path) -> Iterator[np.ndarray]:
    if tiff_stacks.is_stack(file):
        yield from tiff_stacks.iter_pages(file)
    else:
        yield decode_image_file(file.read_bytes(), upright=True)


def _sort_naturally(files: list[Path]) -> list[Path]:
    """Sort `frame2` before `frame10`, and the stamp `1.25` before `1.5`."""
    from natsort import natsorted, ns  # Bags and videos do not pay for this import.

    # A decimal has a trailing zero only at a fixed width, where both orders agree. Otherwise
    # the digits are a counter, as in `run1.10` after `run1.9`.
    if any(re.search(r"\d\.\d+0(?!\d)", file.stem) for file in files):
        return natsorted(files, lambda file: file.stem, alg=ns.IGNORECASE)

    def replace_separator_dots(file: Path) -> str:
        """natsort would read the index in `frame.11` as 0.11."""
        return re.sub(r"(\d+\.\d+)|\.", lambda match: match[1] or " ", file.stem)

    return natsorted(files, replace_separator_dots, alg=ns.IGNORECASE | ns.FLOAT | ns.NOEXP)
