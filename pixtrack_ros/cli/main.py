"""The `pixtrack` command: runs a subcommand, and prints an expected error as one line."""

import importlib
import io
import os
import signal
import sys
from collections.abc import Sequence

from pixtrack_ros.errors import PixtrackError

EXIT_FAILED, EXIT_INTERRUPTED = 2, 130


def main(arguments: Sequence[str] | None = None) -> int:
    # SIGTERM, as from a build server, closes the outputs as Ctrl-C does.
    previous_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    # BLAS rounds differently on several threads, and the node uses one.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):  # A file name may not fit the locale's encoding.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        from pixtrack_ros.cli.arguments import build_parser  # Ctrl-C may interrupt this import.

        args = build_parser().parse_args(arguments)
        _silence_opencv()
        return importlib.import_module(f"pixtrack_ros.cli.{args.command}").run_command(args)
    except KeyboardInterrupt:
        print("pixtrack: interrupted", file=sys.stderr)
        return EXIT_INTERRUPTED
    except (OSError, PixtrackError) as error:
        print(f"pixtrack: {_format_error(error)}", file=sys.stderr)
        return EXIT_FAILED
    finally:
        signal.signal(signal.SIGTERM, previous_handler)


def _format_error(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return " ".join(str(error).splitlines())


def _silence_opencv() -> None:
    """OpenCV's log messages about a bad file would duplicate the error line."""
    import cv2

    os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")
    getattr(cv2.utils, "logging", cv2).setLogLevel(0)  # The function moved after OpenCV 4.
