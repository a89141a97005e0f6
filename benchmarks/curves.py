"""PSNR against seconds of training, as a table and a plot: python -m benchmarks.curves DATA

Each point is a run of its own, because the learning rate falls as a budget ends.
"""

from pathlib import Path

import tyro
from matplotlib.figure import Figure

from taichi_nerf import api
from taichi_nerf.capture.thinning import spread
from taichi_nerf.devices.choice import Arch

DOWNSCALES = {"lego": 1, "chair": 1, "fox": 2, "fern": 8}


def main(
    data: Path,
    /,
    budgets: tuple[int, ...] = (5, 15, 45),
    views: int = 7,
    plot: Path = Path("runs/curves.png"),
    arch: Arch = "auto",
) -> None:
    """Train each scene with the defaults.

    Args:
        data: The folder that holds lego, chair, fox and fern.
        budgets: Seconds of training.
        views: The most held-out views to score.
        plot: Where the picture goes.
        arch: The back end.
    """
    figure = Figure((6, 3.6), layout="constrained")
    axes = figure.subplots()
    print(f"| | {' | '.join(f'{seconds} s' for seconds in budgets)} |")
    print("|---" * (1 + len(budgets)) + "|")
    for name, downscale in DOWNSCALES.items():
        capture, scores = api.load_capture(data / name, downscale), []
        scored = spread(capture.held_out, views)
        for seconds in budgets:
            with api.train(capture, seconds=seconds, arch=arch) as model:
                scores.append(api.evaluate(model, scored).psnr)
        label = "{}, {} views of {}×{}".format(name, len(scored), *scored[0].camera.size)
        print(f"| {label} | {' | '.join(f'{score:.2f}' for score in scores)} |", flush=True)
        axes.semilogx(budgets, scores, marker="o", label=label)
    axes.set(xlabel="Seconds of training", ylabel="Held-out PSNR, dB")
    axes.set_xticks(budgets, map(str, budgets))
    axes.minorticks_off()
    axes.grid(alpha=0.3)
    axes.legend()
    plot.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(plot, dpi=110)


if __name__ == "__main__":
    tyro.cli(main)
