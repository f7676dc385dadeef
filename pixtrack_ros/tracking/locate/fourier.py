"""`rfft2` and `irfft2` as matrix products, which are faster than an FFT on a small grid."""

import numpy as np


class MatrixDft:
    """Transforms the last two axes, in single precision."""

    def __init__(self, row_count: int, column_count: int) -> None:
        self._forward_y = np.fft.fft(np.eye(row_count)).astype(np.complex64)
        self._inverse_y = self._forward_y.conj() / row_count
        # Real and imaginary parts are interleaved, as in a complex array's memory.
        self._forward_x = np.fft.rfft(np.eye(column_count)).astype(np.complex64).view(np.float32)
        basis = np.eye(self._forward_x.shape[1], dtype=np.float32).view(np.complex64)
        self._inverse_x = np.fft.irfft(basis, column_count).astype(np.float32)

    def transform(self, values: np.ndarray) -> np.ndarray:
        row_spectra = values.reshape(-1, values.shape[-1]).dot(self._forward_x).view(np.complex64)
        return self._forward_y @ row_spectra.reshape(*values.shape[:-1], -1)

    def inverse_transform(self, spectrum: np.ndarray) -> np.ndarray:
        return (self._inverse_y @ spectrum).view(np.float32) @ self._inverse_x
