"""A small target with examples, and functions that compare and modify its file."""

import io
import json
import math

import numpy as np

from pixtrack_ros import Target
from pixtrack_ros.tracking.image.warp import Warp
from pixtrack_ros.tracking.target import Example

VALID_WARP = [12, 12, 1, 0, 0, 0, 0, 0, 0, 0]
PIXELS = np.random.default_rng(0).integers(0, 4096, (24, 24, 3), dtype=np.uint16)
TARGET = Target(PIXELS, (6, 16), (10.5, 20.0, 12.0, 14.0), (64, 48))
WARP = Warp(
    11 + 1 / 3, 12.1, math.sqrt(1.1), -math.pi / 7, 0.01, -0.02, (1e-4 / 3, 0.0, -1e-5, 2e-5)
)
EXAMPLES = tuple(
    Example(PIXELS[:, index:, index].astype(dtype), WARP, 1 / 3 + index)
    for index, dtype in enumerate((np.uint8, np.uint16, np.float32))
)


def assert_equals_target(loaded):
    assert (loaded.origin, loaded.box, loaded.image_size) == ((6, 16), TARGET.box, (64, 48))
    assert loaded.pixels.dtype == np.uint16 and np.array_equal(loaded.pixels, PIXELS)
    assert loaded.mask is None


def describe_examples(examples):
    return [(pixels.dtype, pixels.tolist(), warp, gain) for pixels, warp, gain in examples]


def modify_file(path, header_change, arrays_change):
    arrays = dict(np.load(io.BytesIO(path.read_bytes())))
    header = json.dumps(json.loads(arrays["header"].item()) | header_change)
    np.savez(path, **arrays | arrays_change | {"header": header})
