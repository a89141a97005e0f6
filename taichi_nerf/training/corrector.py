"""When, in the course of training, the photos' poses and exposures are corrected."""

from taichi_nerf.field.hash_grid import HashGrid
from taichi_nerf.methods.pipelines import Pipeline
from taichi_nerf.runtime.storage import Storage
from taichi_nerf.training.exposure import ExposureFitter
from taichi_nerf.training.pixels import PixelPicker
from taichi_nerf.training.poses import PoseRefiner

# Before these steps, there is no scene to measure a photo against.
FIRST_EXPOSURE_STEP, FIRST_POSE_STEP = 20, 150
# Gloss could pass for exposure, and flicker in a video. It waits until the exposures are known.
MATTE_STEPS, MATTE_SHARE = 200, 0.2
# The positions' gradients cost as much as their encodings, so only some steps find them.
POSES_EVERY, SETTLED_POSES_EVERY = 2, 8
POSE_RATE = 3.0  # times a Gauss-Newton step, which the grid's roughness makes too timid
FIRST_DAMPING, LAST_DAMPING = 0.1, 3e-4  # parallax misleads until the scene has taken shape

# Photos that are many pixels out would each paint their own copy of a fine detail. So the grid's
# levels open in turn, over this many steps or this share of the budget, whichever comes first.
FIRST_LEVELS = 0.4  # of them
OPENING_STEPS, OPENING_SHARE = 2000, 0.5
# If the pictures have moved by less than this angle after so many updates, all open at once.
GOOD_POSES, TRIAL_UPDATES = 0.003, 60


class Corrector:
    def __init__(self, storage: Storage, pipeline: Pipeline, picker: PixelPicker) -> None:
        scene, compositor = pipeline.scene, pipeline.compositor
        self._poses, self._exposures, self._encoding = None, None, scene.field.encoding
        if scene.corrections and scene.settings.refine_poses == "on":
            stages = picker, compositor, pipeline.passes, scene.occupancy.warp
            self._poses = PoseRefiner(storage, scene.corrections, *stages)
        if scene.corrections and scene.settings.fit_exposure == "on":
            self._exposures = ExposureFitter(storage, scene.corrections, picker, compositor)
        self._pipeline = pipeline
        self._opened, self._levels, self._updates = 0.0, 0, 0

    def correct_batch(self, steps: int, share_used: float) -> None:
        """Call this once the pixels are drawn."""
        if self._poses:
            due = max(steps / OPENING_STEPS, share_used / OPENING_SHARE, self._opened)
            self._open_levels(min(due, 1))
            self._poses.correct_rays()
        if self._exposures:
            early = steps < MATTE_STEPS and share_used < MATTE_SHARE
            self._pipeline.matte = early or (self._poses is not None and self._opened < 1)
            self._exposures.correct_pixels()

    def learn(self, steps: int, rate: float, force: bool) -> None:
        """Call this after the backward pass. `force` runs every kernel, so that it is compiled."""
        if self._exposures:
            self._exposures.learn(rate * (steps >= FIRST_EXPOSURE_STEP), self._pipeline.matte)
        every = POSES_EVERY if self._opened < 1 else SETTLED_POSES_EVERY
        due = steps >= FIRST_POSE_STEP and steps % every == 0
        if self._poses and (due or force):
            damping = FIRST_DAMPING * (LAST_DAMPING / FIRST_DAMPING) ** self._opened
            self._poses.learn(POSE_RATE * rate * due, damping)
            self._updates += 1
            if self._updates == TRIAL_UPDATES and self._poses.miss[None] < GOOD_POSES:
                self._opened = 1

    def _open_levels(self, opened: float) -> None:
        assert isinstance(grid := self._encoding, HashGrid)
        self._opened, share = opened, FIRST_LEVELS + (1 - FIRST_LEVELS) * opened
        if (levels := max(1, int(share * grid.levels))) != self._levels:
            grid.open_levels[None] = self._levels = levels
