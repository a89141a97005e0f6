"""Where along each ray a surface begins.

Nothing in the photos stops a plain or glossy face from being soft, with most of a ray's weight
sunk beneath it. Its front is still in the right place, because other views see the air there.
"""

import taichi as ti

from taichi_nerf.runtime.types import Array, Vec3Array

ONSET = 0.15  # the opacity that a ray has gathered when it reaches the surface
SLOTS = 128  # of a ray's profile; a ray that takes more samples to get there keeps its median


@ti.kernel
def median_to_onset(profile: Array, counts: Array, distances: Vec3Array):
    """Move each ray's median distance to where its opacity reaches `ONSET`."""
    for r in range(distances.shape[0]):
        samples = ti.min(counts[r], profile.shape[1])
        for n in range(ti.select(distances[r][2] > 0, samples, 0)):
            t, _, light, weight = [profile[r, n, column] for column in ti.static(range(4))]
            missing = ONSET - (1 - light)
            if weight >= missing:
                # The sample spreads its weight over its stratum. Of its two neighbours, one may
                # lie beyond a stretch that was skipped; with none, the stratum is unknown.
                before = t - profile[r, ti.max(n - 1, 0), 0]
                after = profile[r, ti.min(n + 1, samples - 1), 0] - t
                stratum = ti.select(before * after > 0, ti.min(before, after), 0.0)
                distances[r][2] = t + stratum * (missing / weight - 0.5)
                break
