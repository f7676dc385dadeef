"""Video files as frames, stamped with their presentation times."""

from collections.abc import Iterator
from pathlib import Path

import cv2

from pixtrack_ros.errors import FileFormatError
from pixtrack_ros.offline.readers.recording import (
    DEFAULT_FRAME_RATE,
    RecordedFrame,
    Recording,
    require_package,
)
from pixtrack_ros.tracking.image.frame import Frame

VIDEO_SUFFIXES = (".mp4", ".avi", ".mkv", ".mov", ".webm", ".m4v", ".mpg")


class VideoRecording(Recording):
    def __init__(self, path: Path, fps: float | None) -> None:
        """`fps` is the capture rate, for a video whose playback rate differs from it."""
        capture = _open_capture(path)
        frame_count = max(int(capture.get(cv2.CAP_PROP_FRAME_COUNT)), 0)
        frame_rate = capture.get(cv2.CAP_PROP_FPS)
        capture.release()
        frame_rate = frame_rate if frame_rate > 0 else DEFAULT_FRAME_RATE
        super().__init__(path, frame_count, [path], frame_rate, has_stamps=bool(fps))
        self._capture_rate = fps

    def __iter__(self) -> Iterator[RecordedFrame]:
        capture = _open_capture(self.path)
        read_count, start_time, elapsed = 0, 0.0, 0.0
        period_count = 0  # Frame periods since the start, including those of dropped frames.
        try:
            while (image := capture.read()[1]) is not None:
                presentation_time = capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
                if not read_count:
                    start_time = presentation_time
                elif (interval := presentation_time - start_time - elapsed) > 0:
                    elapsed, self.has_stamps = presentation_time - start_time, True
                    period_count += max(round(interval * self.frame_rate), 1)
                else:  # OpenCV reports no time for the frames that a decoder flushes at the end.
                    elapsed += 1 / self.frame_rate
                    period_count += 1
                stamp = period_count / self._capture_rate if self._capture_rate else elapsed
                yield RecordedFrame(Frame(image), stamp)
                read_count += 1
        finally:
            capture.release()
        is_short = max(read_count, period_count + 1) < self.frame_count
        if read_count == 0 or (is_short and not self._is_complete(elapsed)):
            raise FileFormatError(
                f"{self.path} is truncated: it has {read_count} of {self.frame_count} frames"
            )

    def _is_complete(self, last_decoded_time: float) -> bool:
        """Whether the packets span the declared duration, and the last frame was decoded.

        `frame_count` cannot tell: it includes trimmed frames, and the length of longer audio.
        """
        av = require_package("av", f"checking whether {self.path} is truncated")
        end_time = last_frame_time = 0.0
        try:
            with open(self.path, "rb") as file, av.open(file) as container:
                video = container.streams.video[0]
                for packet in container.demux():
                    if (ticks := packet.dts if packet.pts is None else packet.pts) is None:
                        continue
                    end_time = max(end_time, (ticks + (packet.duration or 0)) * packet.time_base)
                    if packet.stream is video:
                        elapsed_ticks = ticks - (video.start_time or 0)
                        last_frame_time = max(last_frame_time, elapsed_ticks * packet.time_base)
                # For a truncated AVI, FFmpeg shortens the duration but not the frame count.
                declared_duration = max(
                    (container.duration or 0) / av.time_base, video.frames * video.time_base
                )
        except av.FFmpegError:
            return False
        tolerance = max(2.5 / self.frame_rate, 0.025)  # For frame reordering and audio padding.
        return (
            end_time > declared_duration - tolerance
            and last_decoded_time > last_frame_time - tolerance
        )


def _open_capture(path: Path) -> cv2.VideoCapture:
    path.open("rb").close()  # OpenCV would not report a PermissionError.
    capture = cv2.VideoCapture(str(path.absolute()), cv2.CAP_FFMPEG)
    # FFmpeg decodes any text file as ANSI art.
    if not capture.isOpened() or path.suffix.lower() == ".txt":
        raise FileFormatError(f"{path} is truncated, damaged, or not a video, bag or image")
    return capture
