"""HOG-like features on a grid of cells: gradient orientations, mean brightness and mean color."""

import numpy as np

from pixtrack_ros.tracking.image.frame import Frame
from pixtrack_ros.tracking.image.sampling import Size, sample_patch
from pixtrack_ros.tracking.image.warp import Warp
from pixtrack_ros.tracking.kernels.features import compute_features
from pixtrack_ros.tracking.locate.color_quantizer import ColorQuantizer

_CELL_SIZE = 3  # In pixels of the resampled patch.


class FeatureSampler:
    """For a box of `extent` template pixels, with `shape` (rows, columns) cells."""

    def __init__(self, reference: Frame, extent: Size, shape: tuple[int, int]) -> None:
        self._quantizer, self._extent = ColorQuantizer(reference.read_all()), extent
        self._patch_size = shape[1] * _CELL_SIZE, shape[0] * _CELL_SIZE
        # The square root of a 2D Hann window attenuates the grid's border.
        window = np.outer(*(np.hanning(length + 2)[1:-1] for length in shape))
        self._taper = np.sqrt(window).astype(np.float32)

    def sample_features(self, frame: Frame, warp: Warp) -> np.ndarray:
        """Return (channels, rows, columns). Each channel has zero mean before the taper."""
        patch = self._quantizer.to_uint8(sample_patch(frame, warp, self._extent, self._patch_size))
        return compute_features(patch.reshape(*patch.shape[:2], -1), self._taper)
