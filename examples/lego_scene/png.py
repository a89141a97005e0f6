"""Small PNG files, since the sample scene lives in the repository.

Two things together save about 30%. Colours are rounded to every fourth level, which is an error of
47 dB on the model, far below that of any NeRF. Whole pixels then repeat so often that they deflate
better as they are than through PNG's row filters, which Pillow offers no way to turn off.
"""

import struct
import zlib
from pathlib import Path

import numpy as np

COLOUR_STEP = 4
SIGNATURE = b"\x89PNG\r\n\x1a\n"
BIT_DEPTH, RGBA = 8, 6


def chunk(name: bytes, body: bytes) -> bytes:
    return struct.pack(">I", len(body)) + name + body + struct.pack(">I", zlib.crc32(name + body))


def write_png(path: Path, image: np.ndarray) -> None:
    """Write a (height, width, 4) image whose values run from 0 to 1."""
    height, width, _ = image.shape
    steps = np.array([COLOUR_STEP, COLOUR_STEP, COLOUR_STEP, 1])
    pixels = np.minimum(np.round(255 * image / steps) * steps, 255).astype(np.uint8)
    rows = np.pad(pixels.reshape(height, -1), [(0, 0), (1, 0)])  # A leading 0 means "no filter".
    path.write_bytes(
        SIGNATURE
        + chunk(b"IHDR", struct.pack(">IIBBxxx", width, height, BIT_DEPTH, RGBA))
        + chunk(b"IDAT", zlib.compress(rows.tobytes(), level=9))
        + chunk(b"IEND", b"")
    )
