"""How sharp a frame is, and how far the view has moved. Distances are in longer sides of it."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image
from scipy import fft

THUMBNAIL, TILE = 384, 64  # pixels
CLEAR_PEAK = 0.12  # of a tile's phase correlation; unrelated tiles reach about 0.08
STRIDE = 0.02  # how far the view moves before it is compared with a newer frame
WINDOW = np.outer(np.hanning(TILE), np.hanning(TILE)).astype(np.float32)


def sharpness(grey: np.ndarray) -> float:
    """The mean squared gradient in the direction where it is least, since shake blurs only one.

    It depends on what is in view, so it compares only frames that show much the same.
    """
    pixels = grey.astype(np.float32)
    across = (pixels[1:-1, 2:] - pixels[1:-1, :-2]).ravel()
    down = (pixels[2:, 1:-1] - pixels[:-2, 1:-1]).ravel()
    # Not by BLAS, whose threads would spin between frames and starve the decoder.
    tensor = [[np.einsum("i,i", a, b) for a in (across, down)] for b in (across, down)]
    return max(0, float(np.linalg.eigvalsh(tensor)[0]) / max(1, across.size))


class Odometer:
    """Adds up the view's motion. A hand that trembles in one place adds nothing."""

    def __init__(self) -> None:
        self._distance = 0.0
        self._anchor: np.ndarray | None = None
        self._anchor_distance = 0.0

    def read(self, grey: np.ndarray) -> float:
        spectra = _tile_spectra(grey)
        moved = 0 if self._anchor is None else _displacement(self._anchor, spectra)
        self._distance = max(self._distance, self._anchor_distance + moved)
        if self._anchor is None or moved >= STRIDE:
            self._anchor, self._anchor_distance = spectra, self._distance
        return self._distance


def _tile_spectra(grey: np.ndarray) -> np.ndarray:
    size = [max(TILE, side * THUMBNAIL // max(grey.shape)) for side in grey.shape[::-1]]
    small = Image.fromarray(grey.astype(np.float32)).resize(size, Image.Resampling.BOX)
    tiles = sliding_window_view(np.asarray(small), (TILE, TILE))[:: TILE * 3 // 4, :: TILE * 3 // 4]
    tiles = tiles.reshape(-1, TILE, TILE)
    return fft.rfft2((tiles - tiles.mean(axis=(1, 2), keepdims=True)) * WINDOW)


def _displacement(before: np.ndarray, after: np.ndarray) -> float:
    """By phase correlation, tile by tile: around a subject, only the background moves."""
    cross = after * before.conj()
    correlation = fft.irfft2(cross / (np.abs(cross) + 1e-6)).reshape(len(cross), -1)
    is_clear = correlation.max(axis=1) > CLEAR_PEAK
    if not is_clear.any():  # too quick or too blurred to follow
        return STRIDE
    peaks = np.unravel_index(correlation[is_clear].argmax(axis=1), (TILE, TILE))
    shifts = (np.array(peaks) + TILE // 2) % TILE - TILE // 2
    return float(np.hypot(*shifts).mean()) / THUMBNAIL
