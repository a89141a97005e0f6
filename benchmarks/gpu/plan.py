"""The jobs, by name, in the order of their importance."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from benchmarks.gpu.jobs import Choice, Job, Script, Start, Training
from benchmarks.targets import SAMPLE
from taichi_nerf import api
from taichi_nerf.devices.choice import Arch

SQUARE, FULL_HD = (800, 800), (1920, 1080)
LEGO_TARGETS = {3: 33.1, 12: 35.2, 60: 36.0, 300: 36.6}  # seconds, and dB
SWEEP_SECONDS = 6
TEST_WORKERS = 4  # to each run of the tests
TIMED_LESSONS = "02_threads", "05_mlp_ladder", "08_atomics"

FUSED, LAYERED = "taichi_nerf.field.mlp_fused", "taichi_nerf.field.mlp_gpu"
SETTINGS: dict[str, dict[str, Any]] = {
    **{f"batch={2**bits}": {"batch": 2**bits} for bits in (15, 16, 18, 19)},
    **{f"table_bits={bits}": {"table_bits": bits} for bits in (18, 20)},
    "widths=64": {"density_width": 64, "colour_width": 64},
    "refining_steps=1000": {"refining_steps": 1000},
}
CONSTANTS: dict[str, dict[str, Any]] = {
    "unfused": {f"{FUSED}.WIDEST": 0},
    "fused_tile=64x128": {f"{FUSED}.ROWS": 64, f"{FUSED}.THREADS": 128},
    "fused_blocks=4096": {f"{FUSED}.BLOCKS": 4096},
    "no_scouts": {"taichi_nerf.tracing.scouts.WIDEST_GAP": 0},
    "rays_per_launch=131072": {"taichi_nerf.tracing.frame.CUDA_RAYS_PER_LAUNCH": 2**17},
}
TAICHI_OPTIONS = {"saturating_grid_dim": 2048, "default_gpu_block_dim": 256}
ONE_PART = {"taichi_nerf.methods.scene.GPU_ACTIVATIONS": 2**30}
CLASSIC_CONSTANTS = {"THREADS": 256, "SLAB": 32, "BLOCKS": 4096}


def plan(data: Path, arch: Arch) -> dict[str, Job]:
    def lego(seconds: float, **more: Any) -> Training:
        return Training(arch, data / "lego", api.Budget(seconds), **more)

    def classic(seconds: float, **more: Any) -> Training:
        return lego(seconds, settings=api.PaperSettings(), **more)

    def tests(arch: Arch, *flags: str) -> Script:
        words = f"-m pytest --arch {arch} -n {TEST_WORKERS} -v --tb=short -p no:cacheprovider"
        return Script((*words.split(), *flags))

    fox = Training(arch, data / "fox", api.Budget(20), frames=(FULL_HD,))
    equal = Training(
        arch, data / "lego", api.Budget(steps=2000), api.FastSettings(batch=2**15, table_bits=19)
    )
    swept = lego(SWEEP_SECONDS, frames=(SQUARE,))
    return {
        "check/gpu": equal,
        "check/cpu": replace(equal, arch="cpu"),
        "profile/lego": lego(SWEEP_SECONDS, profile=True),
        "profile/classic": classic(2, profile=True, downscale=8),
        "target/start": Start(arch, data / "lego", api.Budget(3)),
        **{f"target/lego-{s}": lego(s, frames=(SQUARE, FULL_HD)) for s in (3, 12, 60)},
        "target/classic": classic(SWEEP_SECONDS),
        "check/auto": Choice(),
        "fox/target": fox,
        "fox/profile": replace(fox, budget=swept.budget, frames=(), profile=True),
        "sweep/defaults": swept,
        **{
            f"sweep/{name}": replace(swept, settings=api.FastSettings(**values))
            for name, values in SETTINGS.items()
        },
        **{f"sweep/{name}": replace(swept, constants=values) for name, values in CONSTANTS.items()},
        **{
            f"sweep/{name}={value}": replace(swept, environment={f"TI_{name.upper()}": str(value)})
            for name, value in TAICHI_OPTIONS.items()
        },
        **{
            f"sweep/classic_{name.lower()}={value}": classic(
                SWEEP_SECONDS, constants={f"{LAYERED}.{name}": value}
            )
            for name, value in CLASSIC_CONSTANTS.items()
        },
        "sweep/classic_parts=1": classic(SWEEP_SECONDS, constants=ONE_PART),
        "tests/plain": tests(arch),
        "tests/bounds": tests(arch, "--guards"),
        **({} if arch == "vulkan" else {"tests/vulkan": tests("vulkan")}),
        **{
            f"lessons/{name}": Script((f"examples/{name}.py", "--arch", arch), timed=True)
            for name in TIMED_LESSONS
        },
        "long/lego-300": lego(300),
        "long/classic": classic(420),
    }


def rehearsal(job: Job) -> Job:
    """The same job at a size that a software device manages, on the sample scene."""
    if isinstance(job, Script) and "pytest" in job.arguments:
        return replace(job, arguments=(*job.arguments, "-n", "0", "tests/test_compositing.py"))
    if isinstance(job, Start | Training):
        job = replace(job, scene=SAMPLE, downscale=8, budget=api.Budget(steps=20))
    if isinstance(job, Training):
        tiny: dict[str, Any] = {"batch": 2048, "table_bits": 12, "occupancy_resolution": 32}
        if job.settings.method == "classic":
            tiny |= {"rays": 16, "trunk_layers": 2, "trunk_width": 96, "fine_samples": 8}
        frames = tuple((width // 40, height // 40) for width, height in job.frames)
        job = replace(job, settings=replace(job.settings, **tiny), frames=frames)
    return job
