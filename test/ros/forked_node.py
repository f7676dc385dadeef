"""Start a node from a fork server that has already imported it.

Each test still gets new processes, but without the imports, which are most of a start's CPU time.
"""

import contextlib
import multiprocessing
import os
import signal
import subprocess
import sys

from pixtrack_ros.ros.process import executables

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(
    [
        f"pixtrack_ros.ros.{module}"
        for module in (
            "tracker.node",
            "servo.node",
            "sim.camera_node",
            "sim.cell_node",
            "console.node",
        )
    ]
)


def _run_executable(executable, arguments, log_path):
    with open(log_path, "a") as log:
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)
    sys.argv = [executable, *arguments]
    sys.exit(getattr(executables, executable)())


class ForkedNode:
    """Has the methods of `subprocess.Popen` that the tests use."""

    def __init__(self, executable, command, log_path):
        """`command` is from `build_node_command`. Both output streams go to `log_path`."""
        arguments = [str(word) for word in command[command.index("--ros-args") :]]
        log_path.write_text("")
        self._process = _CONTEXT.Process(
            target=_run_executable, args=(executable, arguments, str(log_path)), daemon=True
        )
        self._process.start()
        self.pid = self._process.pid

    def poll(self):
        return self._process.exitcode

    def wait(self, timeout=None):
        self._process.join(timeout)
        if self.poll() is None:
            raise subprocess.TimeoutExpired(f"process {self.pid}", timeout)
        return self.poll()

    def send_signal(self, signal_number):
        if self.poll() is None:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.pid, signal_number)

    def kill(self):
        self.send_signal(signal.SIGKILL)
