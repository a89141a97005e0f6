"""Which back end to compute on.

`auto` takes a GPU only after it has won a trial: the same short training on it and on the CPU must
reach the same quality, and sooner. The verdict is remembered for that device and release.
"""

import json
import platform
import re
import subprocess
import sys
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from glob import glob
from importlib.metadata import version
from pathlib import Path
from typing import Literal, NamedTuple

from platformdirs import user_cache_path

import taichi_nerf
from taichi_nerf.errors import NerfError
from taichi_nerf.files import read_json, write_json
from taichi_nerf.runtime.drivers import DRIVERS, load_driver
from taichi_nerf.validation import check_choice

Arch = Literal["auto", "cpu", "cuda", "vulkan", "metal"]

GPU_FILES = ("/dev/dri/renderD*", "/dev/nvidia*", "/dev/dxg")  # Mesa's, NVIDIA's and WSL's
SOFTWARE_DEVICES = re.compile("llvmpipe|lavapipe|swiftshader|basic render", re.IGNORECASE)
PSNR_TOLERANCE = 1.0  # dB; atomic additions come in any order, so GPU runs differ a little
PROBE_TIMEOUT, TRIAL_TIMEOUT = 60, 300  # seconds


class Trial(NamedTuple):
    psnr: float
    seconds: float


def foresee(arch: Arch) -> None:
    """Start probing the devices now, so that it takes no longer than importing Taichi does."""
    if arch == "auto" and "taichi" not in sys.modules:
        _search()


def use_device(arch: Arch = "auto") -> str:
    """Start the back end, once for the process, and return its name."""
    from taichi_nerf.runtime import backend  # here, so that `--help` need not wait for Taichi

    check_choice("arch", arch, Arch)
    if running := backend.running():
        return backend.start(running.arch if arch == "auto" else arch).arch
    if arch not in ("auto", "cpu") and find_device(arch) is None:
        raise NerfError(
            f"The {arch} back end is not available: no working driver and device were found. "
            "Install the GPU's driver, or use --arch auto or --arch cpu."
        )
    return backend.start(_search().result() if arch == "auto" else arch).arch


@cache
def _search() -> "Future[str]":
    return ThreadPoolExecutor(1).submit(best_arch)


def best_arch() -> str:
    if sys.platform == "linux" and not any(map(glob, GPU_FILES)):
        return "cpu"  # a probe would take half a second to find only software
    for arch in DRIVERS:
        name = find_device(arch)
        if name and not SOFTWARE_DEVICES.search(name) and _has_won_trial(arch, name):
            return arch
    return "cpu"


def find_device(arch: str) -> str | None:
    """The name of the device on which `arch` runs a kernel, if it does."""
    if not load_driver(arch):
        return None
    output = _in_child("probe", [arch], PROBE_TIMEOUT)
    if output is None:
        return None
    # Only Taichi's log tells which Vulkan device it took.
    named = re.search(r'Vulkan Device "(.*?)"', output)
    return named[1] if named else arch


def run_trial(arch: str, batch: int = 2**15) -> Trial | None:
    output = _in_child("trial", [arch, str(batch)], TRIAL_TIMEOUT)
    result = re.search(r"^trial: (.*)$", output or "", re.MULTILINE)
    return Trial(*json.loads(result[1])) if result else None


def _has_won_trial(arch: str, name: str) -> bool:
    path = user_cache_path("taichi_nerf") / "devices.json"
    key = (
        f"{platform.node()}, {arch}, {name}, {taichi_nerf.__version__}, taichi {version('taichi')}"
    )
    verdicts = {}
    with suppress(NerfError):
        verdicts = read_json(path)
    if key not in verdicts:
        print(f"Comparing {name} with the CPU. This takes a minute, once.", file=sys.stderr)
        gpu = run_trial(arch)
        cpu = gpu and run_trial("cpu")
        if not gpu or not cpu:  # perhaps only busy or out of memory: try again next time
            advice = f"--arch cpu skips it; --arch {arch} shows why, or uses the device anyway."
            print(f"The trial failed, and will be repeated. {advice}", file=sys.stderr)
            return False
        verdicts[key] = abs(gpu.psnr - cpu.psnr) < PSNR_TOLERANCE and gpu.seconds < cpu.seconds
        with suppress(NerfError, OSError):  # a read-only home folder only costs the trial again
            path.parent.mkdir(parents=True, exist_ok=True)
            write_json(path, verdicts)
    return verdicts[key] is True


def _in_child(module: str, arguments: list[str], timeout: float) -> str | None:
    """What a module of this package prints, or None if it fails."""
    command = [sys.executable, "-m", f"{__package__}.{module}", *arguments]
    root = Path(taichi_nerf.__file__).parents[1]  # finds the package even if it is not installed
    try:
        return subprocess.check_output(
            command, cwd=root, stderr=subprocess.STDOUT, errors="replace", timeout=timeout
        )
    except (subprocess.SubprocessError, OSError):
        return None
