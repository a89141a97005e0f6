"""When, in the course of training, the photos' poses and exposures are corrected."""

import taichi as ti

from taichi_nerf.field.hash_grid import HashGrid
from taichi_nerf.methods.pipelines import Pipeline
from taichi_nerf.runtime.storage import Storage
from taichi_nerf.training.exposure import ExposureFitter
from taichi_nerf.training.pixels import PixelPicker
from taichi_nerf.training.poses import PoseRefiner

# Before this step, there is no scene to measure a photo against.
FIRST_STEP = 20
# Gloss could pass for exposure, and flicker in a video. It waits until the exposures are known.
MATTE_STEPS, MATTE_SHARE = 200, 0.2
# The positions' gradients cost as much as their encodings, so only some steps find them.
POSES_EVERY, GOOD_POSES_EVERY = 2, 8
POSE_RATE = 5.0  # times a Gauss-Newton step, which the grid's roughness makes too timid
FIRST_DAMPING, LAST_DAMPING = 0.1, 3e-4  # parallax misleads until the scene has taken shape

# Photos that are many pixels out would each paint their own copy of a fine detail. So the grid's
# levels open in turn, over this many steps or this share of the budget, whichever comes first.
OPENING_STEPS, OPENING_SHARE = 2000, 0.6
# The step at which poses start to move, and the share of the levels that are open from the start.
# Silhouettes give an object its shape at once. Other scenes have to find their depth first, or the
# cameras would move until a flat one fitted.
OBJECT_START, SCENE_START = (FIRST_STEP, 0.2), (300, 0.5)
# At first the poses move freely. If the pictures have moved by less than this angle after so many
# rays each, the poses were good, and all levels open at once.
GOOD_POSES, TRIAL_RAYS = 4e-3, 4000


class Corrector:
    def __init__(self, storage: Storage, pipeline: Pipeline, picker: PixelPicker) -> None:
        scene, compositor = pipeline.scene, pipeline.compositor
        self._poses, self._exposures, self._encoding = None, None, scene.field.encoding
        if scene.corrections and scene.settings.refine_poses == "on":
            stages = picker, compositor, pipeline.passes, scene.occupancy.warp
            self._poses = PoseRefiner(storage, scene.corrections, *stages)
        if scene.corrections and scene.settings.fit_exposure == "on":
            self._exposures = ExposureFitter(storage, scene.corrections, picker, compositor)
        self._pipeline, self._on_trial = pipeline, True
        self._every = POSES_EVERY
        start = OBJECT_START if scene.settings.kind == "object" else SCENE_START
        self._poses_from, self._first_levels = start
        with storage.tree() as tree:  # for checkpoints, so that a resumed run never goes back
            self._stage = tree.field(ti.f32, 2)  # `_opened` and `_glossy`
            self._verdict = tree.field(ti.i32)  # `_every` once the trial is over; until then 0
        self._opened, self._glossy = 0.0, False
        self.state = {"correction_stage": self._stage} if scene.corrections else {}
        self.carried = self._poses.carried | {"pose_verdict": self._verdict} if self._poses else {}
        self.carried |= self._exposures.carried if self._exposures else {}

    def note(self) -> None:
        """Call this before `state` and `carried` are saved."""
        self._stage[0], self._stage[1] = self._opened, self._glossy
        self._verdict[None] = 0 if self._on_trial else self._every

    def recall(self) -> None:
        """Call this after `state` and `carried` have been restored."""
        self._enter(min(self._stage[0], 1), self._stage[1] > 0)  # no level lies beyond the last
        if verdict := self._verdict[None]:
            self._on_trial, self._every = False, verdict

    def correct_batch(self, steps: int, share_used: float) -> None:
        """Call this once the pixels are drawn."""
        if self.state and not self._glossy:
            due = max(steps / OPENING_STEPS, share_used / OPENING_SHARE, self._opened)
            opened = min(due, 1) if self._poses else 1
            self._enter(opened, opened == 1 and (steps >= MATTE_STEPS or share_used >= MATTE_SHARE))
        if self._poses:
            self._poses.correct_rays()
        if self._exposures:
            self._exposures.correct_pixels()

    def learn(self, steps: int, rate: float, force: bool) -> None:
        """Call this after the backward pass. `force` runs every kernel, so that it is compiled."""
        if self._exposures:
            self._exposures.learn(rate * (steps >= FIRST_STEP), self._pipeline.matte)
        due = steps >= self._poses_from and steps % self._every == 0
        if self._poses and (due or force):
            damping = FIRST_DAMPING * (LAST_DAMPING / FIRST_DAMPING) ** self._opened
            self._poses.learn(POSE_RATE * rate * due, damping, free=self._on_trial)
            if self._on_trial and self._poses.mean_rays_seen[None] > TRIAL_RAYS:
                self._on_trial = False
                if self._poses.miss[None] < GOOD_POSES:
                    self._every, self._opened = GOOD_POSES_EVERY, 1

    def _enter(self, opened: float, glossy: bool) -> None:
        self._opened, self._glossy = opened, glossy
        self._pipeline.matte = bool(self._exposures) and not glossy
        if isinstance(grid := self._encoding, HashGrid):
            share = 1 - (1 - self._first_levels) * (1 - opened)
            grid.open(max(1, int(share * grid.levels)))
