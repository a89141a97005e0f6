"""The choice of back end, and the GPU schedule's agreement with the CPU's."""

import sys

import pytest

from taichi_nerf.devices import choice
from taichi_nerf.devices.choice import Trial
from taichi_nerf.devices.trial import trial

CPU = Trial(psnr=30, seconds=2)


@pytest.mark.usefixtures("recycled_fields")
def test_this_back_end_trains_as_well_as_the_cpu(arch, guard):
    psnr, _ = trial(4096)
    assert psnr > 23
    # Guarded kernels are optimised in other ways, and so round differently.
    tolerance = 0 if arch == "cpu" and not guard else choice.PSNR_TOLERANCE
    assert psnr == pytest.approx(choice.run_trial("cpu", 4096).psnr, abs=tolerance)


@pytest.mark.once
@pytest.mark.parametrize(
    ("name", "gpu", "expected", "trials"),
    [
        ("A quick card", Trial(30.2, 0.2), "vulkan", ["vulkan", "cpu"]),
        ("A slow card", Trial(30, 3), "cpu", ["vulkan", "cpu"]),
        ("A wrong card", Trial(21, 0.2), "cpu", ["vulkan", "cpu"]),
        ("A card that crashes", None, "cpu", ["vulkan", "vulkan"]),
        ("llvmpipe (LLVM 15)", Trial(30, 0.2), "cpu", []),
        (None, None, "cpu", []),
    ],
)
def test_auto_takes_only_a_gpu_that_is_right_and_quicker_and_remembers(
    monkeypatch, tmp_path, name, gpu, expected, trials
):
    tried = []
    monkeypatch.setattr(choice, "GPU_FILES", [str(tmp_path)])
    monkeypatch.setattr(choice, "user_cache_path", lambda _: tmp_path / "cache")
    monkeypatch.setattr(choice, "find_device", {"vulkan": name}.get)
    monkeypatch.setattr(
        choice, "run_trial", lambda a: tried.append(a) or (CPU if a == "cpu" else gpu)
    )
    assert [choice.best_arch(), choice.best_arch()] == [expected] * 2
    assert tried == trials


@pytest.mark.once
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has a file for each GPU")
def test_auto_probes_only_once_a_gpu_has_its_device_file(monkeypatch, tmp_path):
    probed = []
    monkeypatch.setattr(choice, "GPU_FILES", [str(tmp_path / "renderD*")])
    monkeypatch.setattr(choice, "find_device", probed.append)
    assert (choice.best_arch(), probed) == ("cpu", [])
    (tmp_path / "renderD128").touch()
    assert (choice.best_arch(), probed) == ("cpu", ["cuda", "metal", "vulkan"])


@pytest.mark.once
def test_a_loader_without_a_driver_is_no_device(monkeypatch, tmp_path):
    for variable in ("VK_ICD_FILENAMES", "VK_DRIVER_FILES"):
        monkeypatch.setenv(variable, str(tmp_path / "none.json"))
    assert choice.find_device("vulkan") is None
