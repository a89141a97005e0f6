"""Choosing sharp, evenly spread frames as they stream past, without knowing how many will come.

A frame is worth the gap that its neighbours would leave without it, less if it is more blurred
than they are. The frame of least worth is dropped for as long as there are too many.
Gaps are in motion.py's distances, so a pause counts for nothing.
"""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import maximum_filter1d

ENOUGH_FRAMES = 120  # for one subject; a longer walk takes more, to keep them overlapping
LEAST_WORTH = 0.02  # below this a frame only repeats its neighbours, or is a blur of them
EASY_GAP, WIDEST_GAP = 0.14, 0.25  # what matching always bridges, and what it usually does
NEIGHBOURHOOD = 9  # frames that show enough of the same for their sharpness to be compared


class Candidate(NamedTuple):
    number: int
    distance: float
    sharpness: float


class Selection:
    def __init__(self, most: int | None = None) -> None:
        self._most = most
        self.kept: list[Candidate] = []

    def offer(self, candidate: Candidate) -> list[Candidate]:
        """Returns the frames that are no longer wanted. This one may be among them."""
        self.kept.append(candidate)
        dropped = []
        while (spare := self._spare()) is not None:
            dropped.append(self.kept.pop(spare))
        return dropped

    def _spare(self) -> int | None:
        if len(self.kept) < 2:
            return None
        _, distances, sharpness = np.array(self.kept).T
        steps = np.pad(np.diff(distances), 1, "edge")
        steps[0] = distances[1]  # from the very start, which an earlier frame may have held
        gaps = steps[:-1] + steps[1:]
        clarity = (sharpness + 1e-9) / (maximum_filter1d(sharpness, NEIGHBOURHOOD) + 1e-9)
        # The floor under the gaps lets clarity decide among frames from the very same place.
        worth = np.maximum(gaps, LEAST_WORTH / 2) * clarity**2
        is_spare = (worth < LEAST_WORTH) & (gaps < WIDEST_GAP)
        if len(self.kept) > (self._most or ENOUGH_FRAMES):
            is_spare |= gaps < (np.inf if self._most else EASY_GAP)
            worth[[0, -1]] *= 2  # else the ends would be eaten away
        return int(np.where(is_spare, worth, np.inf).argmin()) if is_spare.any() else None
