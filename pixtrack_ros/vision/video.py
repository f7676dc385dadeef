"""Write annotated images to a video file."""

from pathlib import Path

import cv2
import numpy as np


class VideoWriter:
    """A context manager. The first image creates the file and sets the frame size."""

    def __init__(self, path: str | Path, rate: float = 30.0) -> None:
        self._path = Path(path)
        # MPEG-4 has a time base of at most 65,535 ticks per second.
        self._rate = round(min(max(rate, 1), 600), 2)
        self._writer: cv2.VideoWriter | None = None
        self._size, self._written_count = (0, 0), 0

    def write(self, image: np.ndarray) -> None:
        """Append a `bgr8` image. Raises OSError if the file cannot be created."""
        if self._writer is None:
            self._size = image.shape[1], image.shape[0]
            codec = cv2.VideoWriter.fourcc(*"mp4v")
            # FFmpeg would parse the relative path "a:b.mp4" as a protocol.
            writer = cv2.VideoWriter(
                str(self._path.absolute()), cv2.CAP_FFMPEG, codec, self._rate, self._size
            )
            if not writer.isOpened():
                raise OSError(
                    f"cannot write the video {self._path}: "
                    "it needs a writable directory with free space, and the suffix .mp4"
                )
            self._writer = writer
        self._writer.write(cv2.resize(image, self._size))
        self._written_count += 1

    def close(self) -> None:
        """Raises OSError if frames are missing. OpenCV does not report failed writes."""
        if self._writer is None:
            return
        self._writer.release()
        if self._path.is_fifo() or (stored_count := self._count_frames()) >= self._written_count:
            return
        if not stored_count and self._path.is_file():
            self._path.unlink()
        raise OSError(
            f"cannot write the video {self._path}: only {stored_count} of {self._written_count} "
            "frames are readable. Is the disk full?"
        )

    def _count_frames(self) -> int:
        if not self._path.is_file():
            return 0
        capture = cv2.VideoCapture(str(self._path.absolute()), cv2.CAP_FFMPEG)
        capture.set(cv2.CAP_PROP_FORMAT, -1)  # Read packets without decoding them.
        count = sum(1 for _ in iter(capture.grab, False))
        capture.release()
        return count

    def __enter__(self) -> "VideoWriter":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
