"""The findings, beside their targets."""

from benchmarks.gpu.plan import LEGO_TARGETS
from benchmarks.gpu.turns import Findings
from benchmarks.targets import row

EQUAL_WITHIN = 0.2  # dB
TARGETS = {
    "check/gpu": f"Within {EQUAL_WITHIN} dB of the CPU",
    "check/auto": "The GPU",
    "fox/target": "≥ 60 frames/s",
    "target/classic": "≥ nerf-pytorch's rays/s",
    **{
        f"{'long' if seconds > 60 else 'target'}/lego-{seconds}": f"≥ {psnr} dB"
        for seconds, psnr in LEGO_TARGETS.items()
    },
}
TARGETS["target/lego-60"] += ", ≥ 300 and ≥ 120 frames/s, ≤ 2,000 MB"


def print_table(results: dict[str, Findings]) -> None:
    print("\n| | Target | Measured |\n|---|---|---|")
    for name, found in results.items():
        row(name, TARGETS.get(name, ""), describe(found))


def describe(found: Findings) -> str:
    parts = [] if found["status"] == "done" else [found["status"].upper()]
    if "psnr" in found:
        parts.append("{psnr:.2f} dB after {steps:,} steps in {seconds:.1f} s".format(**found))
        if found["settings"]["method"] == "classic":
            rays = found["settings"]["rays"] * (found["steps"] - 1)  # the first is not timed
            parts.append(f"{rays / found['seconds']:,.0f} rays/s")
    elif "first_seconds" in found and "seconds" in found:
        parts.append("{seconds:.2f} s, and {first_seconds:.2f} s at first".format(**found))
    if "step_ms" in found:
        parts.append("{step_ms:.2f} ms a step, launched in {launching_ms:.2f}".format(**found))
    for name, rates in found.items():
        if name.startswith("frames_"):
            speeds = "{on_device:.0f} frames/s ({to_host:.0f} to the host)".format(**rates)
            parts.append(f"{speeds} at {name.removeprefix('frames_')}")
    if "step" in found:
        counts = "{calls:.1f} calls, {launches:.1f} launches, {host_transfers:.2f} transfers a step"
        parts.append(counts.format(**found["step"]))
    if "settings" in found and "device_megabytes" in found:
        parts.append(f"{found['device_megabytes']:,.0f} MB")
    parts += [found["chosen"]] if "chosen" in found else []
    parts += found.get("output", [])[-1:] + found.get("error", "").strip().splitlines()[-1:]
    return "; ".join(parts)


def faults(results: dict[str, Findings]) -> list[str]:
    """What is wrong, as opposed to slow."""
    wrong = [f"{name} failed." for name, found in results.items() if found["status"] == "failed"]
    gpu, cpu = (results.get(f"check/{name}", {}).get("psnr") for name in ("gpu", "cpu"))
    if gpu is not None and cpu is not None and not abs(gpu - cpu) <= EQUAL_WITHIN:
        wrong.append(f"At equal steps the GPU scores {gpu:.2f} dB, and the CPU {cpu:.2f} dB.")
    if results.get("check/auto", {}).get("chosen") == "cpu":
        wrong.append("--arch auto takes the CPU.")
    return wrong
