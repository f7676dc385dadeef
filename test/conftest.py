import gc
import hashlib
import os
import pickle
import sys
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

# As in a launched node, and before NumPy loads: BLAS rounds differently on several threads.
os.environ["OPENBLAS_NUM_THREADS"] = "1"

settings.register_profile(
    "repeatable",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("repeatable")

MAX_VERIFIER_COUNT = 48

# `colcon test` runs in the source tree, but has compiled the kernels only in the installed package.
ROOT = Path(__file__).parents[1]
if not any(ROOT.glob(f"pixtrack_ros/tracking/kernels/*{EXTENSION_SUFFIXES[0]}")):
    sys.path[:] = [entry for entry in sys.path if Path(entry).resolve() != ROOT.resolve()]

    @pytest.fixture(scope="session", autouse=True)
    def leave_source_tree(tmp_path_factory):
        """A child process would import the package from its working directory."""
        os.chdir(tmp_path_factory.mktemp("working_directory"))


@pytest.fixture(scope="session", autouse=True)
def configure_process_like_node():
    """OpenCV's thread pool, page faults and scans of the imported modules only cost CPU time."""
    import cv2

    from pixtrack_ros.ros.process.executables import keep_freed_memory

    cv2.setNumThreads(1)
    keep_freed_memory()
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def shared_verifiers():
    """Trackers of equal targets share one verifier, which is slow to build and has no track state.

    Half of the tests' targets repeat an earlier one. See `unshared_verifiers`.
    """
    from pixtrack_ros.tracking.teaching import make_verifier

    verifiers = {}

    def get_verifier(target):
        key = hashlib.sha256(pickle.dumps(target)).digest()
        verifiers[key] = verifiers.pop(key, None) or make_verifier(target)
        if len(verifiers) > MAX_VERIFIER_COUNT:
            del verifiers[next(iter(verifiers))]  # The least recently used.
        return verifiers[key]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("pixtrack_ros.tracking.tracker.make_verifier", get_verifier)
        yield


@pytest.fixture
def unshared_verifiers(monkeypatch):
    """For tests of memory or determinism, which a verifier that outlives its tracker would mask."""
    from pixtrack_ros.tracking.teaching import make_verifier

    monkeypatch.setattr("pixtrack_ros.tracking.tracker.make_verifier", make_verifier)
