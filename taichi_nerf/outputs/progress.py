"""The progress bar of a training run."""

from tqdm import tqdm

from taichi_nerf.outputs.bars import seconds_between_redraws
from taichi_nerf.training.budget import Budget
from taichi_nerf.training.trainer import Progress


class TrainingBar:
    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        self._bar: tqdm | None = None  # made at the first step, once compiling is over
        self._psnr: float | None = None

    def show(self, progress: Progress) -> None:
        # A report covers few rays; smooth it so that the figure can be read.
        self._psnr = progress.psnr if self._psnr is None else 0.8 * self._psnr + 0.2 * progress.psnr
        total = self._budget.seconds or progress.seconds / progress.share_used
        left = tqdm.format_interval(max(0, total - progress.seconds))
        status = f"{left} left, step {progress.steps:,}, PSNR {self._psnr:.1f} dB"
        if self._bar is None:
            self._bar = tqdm(
                desc=status,
                total=1,
                initial=progress.share_used,
                bar_format="Training {percentage:3.0f}%|{bar}| {desc}",
                mininterval=seconds_between_redraws(),
                miniters=0,
            )
        self._bar.set_description_str(status, refresh=False)
        self._bar.n = progress.share_used
        self._bar.update(0)

    def __enter__(self) -> "TrainingBar":
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()
