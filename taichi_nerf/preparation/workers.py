"""Spreading a stage's work over the cores, with a progress bar."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from tqdm import tqdm

from taichi_nerf.outputs.bars import seconds_between_redraws
from taichi_nerf.runtime.cores import usable_cores

Item = TypeVar("Item")
Result = TypeVar("Result")

MOST_THREADS = 12  # each holds a decoded photo or its pyramid, a few hundred MB


def threads() -> int:
    return min(usable_cores(), MOST_THREADS)


def progress_bar(stage: str, total: float | None) -> tqdm:
    return tqdm(
        desc=f"{stage:18}",
        total=total,
        bar_format="{desc}{percentage:3.0f}%|{bar}| {elapsed}, {remaining} left",
        mininterval=seconds_between_redraws(),
    )


def in_parallel(stage: str, work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """For work that releases the GIL, as Pillow, ffmpeg and COLMAP's estimators do."""
    results = []
    with progress_bar(stage, len(items)) as bar, ThreadPoolExecutor(threads()) as pool:
        for result in pool.map(work, items):
            results.append(result)
            bar.update()
    return results


def in_batches(
    stage: str, work: Callable[[Sequence[Item]], None], items: Sequence[Item], per_thread: int
) -> None:
    """For COLMAP's own stages, which bring their threads but report no progress."""
    size = per_thread * threads()
    with progress_bar(stage, len(items)) as bar:
        for start in range(0, len(items), size):
            work(batch := items[start : start + size])
            bar.update(len(batch))
