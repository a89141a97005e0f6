"""Stored runs: those of every format open, and files that are not what they should be do not."""

import io
import json
import shutil
import tracemalloc
import zipfile
from pathlib import Path

import numpy as np
import pytest
from small_scenes import ball

from taichi_nerf import api, train
from taichi_nerf.training.checkpoint import VERSION, read_checkpoint

pytestmark = pytest.mark.usefixtures("recycled_fields")
# The PSNR of each tests/format_N. Never make one of them again. Format 3 was saved by Vulkan.
SCORES = {1: 32.13, 2: 31.72, 3: 30.07, 4: 31.55, 5: 31.11}


def stored_run(version, folder):
    return shutil.copytree(Path(__file__).parent / f"format_{version}", folder / "moved")


@pytest.fixture
def path(tmp_path):
    return stored_run(VERSION, tmp_path) / "checkpoint.npz"


def rewrite(path, **changes):
    """Put other arrays into a checkpoint, or other bytes in their place."""
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    for name, contents in changes.items():
        if isinstance(contents, np.ndarray):
            np.save(stream := io.BytesIO(), contents)
            contents = stream.getvalue()
        members[f"{name}.npy"] = contents
    with zipfile.ZipFile(path, "w") as archive:
        for name, contents in members.items():
            archive.writestr(name, contents)


def rewrite_header(path, **changes):
    with np.load(path) as archive:
        header = json.loads(archive["header"].tobytes())
    for name, value in changes.items():
        header[name] = header[name] | value if isinstance(value, dict) else value
    rewrite(path, header=np.frombuffer(json.dumps(header).encode(), np.uint8))


def claiming(*shape):
    """The start of an array, without its numbers."""
    stream, header = io.BytesIO(), {"descr": "|u1", "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(stream, header)
    return stream.getvalue()


@pytest.mark.once
@pytest.mark.parametrize("version", range(1, VERSION + 1))
def test_a_run_of_any_format_opens_and_resumes(tmp_path, version):
    run, capture = stored_run(version, tmp_path), ball()
    assert read_checkpoint(run / "checkpoint.npz").version == version
    with api.open_run(run) as stored:
        score = api.evaluate(stored, capture.held_out).psnr
    assert score == pytest.approx(SCORES[version], abs=0.05)
    with api.train(capture, steps=200, out=run, resume=True) as resumed:
        assert api.evaluate(resumed, capture.held_out).psnr > score


def test_a_run_from_a_cpu_opens_on_any_back_end(path):
    with api.open_run(path.parent) as model, np.load(path) as stored:
        state = model.scene.state()
        np.testing.assert_equal(state, {name: stored[name] for name in state})
        assert api.evaluate(model, ball().held_out).psnr == pytest.approx(SCORES[VERSION], abs=0.05)


SPOILT = {
    "halved": ("cut off", lambda p: p.write_bytes(p.read_bytes()[: p.stat().st_size // 2])),
    "empty": ("cut off", lambda p: p.write_bytes(b"")),
    "text": ("not a taichi_nerf", lambda p: p.write_text("version https://git-lfs")),
    "other arrays": ("not a taichi_nerf", lambda p: np.savez(p, other=np.ones(3))),
    "other format": ("another format", lambda p: rewrite_header(p, format="mesh")),
    "newer": ("version 99.*Upgrade", lambda p: rewrite_header(p, version=99, settings=0)),
    "wrong shape": ("'grid' does not fit", lambda p: rewrite(p, grid=np.ones(3))),
    "NaN": ("'grid' does not fit", lambda p: rewrite(p, grid=np.full((4096, 4), np.nan))),
    "unset": ("setting is missing", lambda p: rewrite_header(p, settings={"strata": None})),
    "no cameras": ("no cameras", lambda p: rewrite_header(p, origin={"cameras": []})),
    "negative": ("steps is -1", lambda p: rewrite_header(p, steps=-1)),
    "huge table": ("table-bits is 40", lambda p: rewrite_header(p, settings={"table_bits": 40})),
    "huge array": ("'grid' .* claims", lambda p: rewrite(p, grid=claiming(2**30, 4))),
    "huge header": ("'header' .* claims", lambda p: rewrite(p, header=claiming(2**32))),
}


@pytest.mark.once
@pytest.mark.parametrize(("message", "spoil"), SPOILT.values(), ids=SPOILT)
def test_a_bad_checkpoint_is_refused_by_name_and_in_little_memory(path, message, spoil):
    spoil(path)
    tracemalloc.start()  # NumPy reports to it even the pages that it never touches
    try:
        with pytest.raises(api.NerfError, match=f"checkpoint.npz.*{message}"):
            api.open_run(path.parent)
        assert tracemalloc.get_traced_memory()[1] < 2**26
    finally:
        tracemalloc.stop()


@pytest.mark.once
def test_a_changed_byte_is_noticed_or_does_no_harm(path):
    def contents():
        checkpoint = read_checkpoint(path)
        return checkpoint.settings, checkpoint.arrays({"grid": (4096, 4)})["grid"].tobytes()

    whole, expected, rng, refusals = path.read_bytes(), contents(), np.random.default_rng(0), 0
    for place in rng.integers(-1500, 5000, 200):  # the directory at the end, and the first arrays
        spoilt = bytearray(whole)
        spoilt[place] ^= 1 << rng.integers(8)
        path.write_bytes(spoilt)
        try:
            assert contents() == expected
        except api.NerfError:
            refusals += 1
    assert refusals > 100


class Trap:
    """Unpickling it makes a file."""

    def __init__(self, mark):
        self.mark = mark

    def __reduce__(self):
        return self.mark.touch, ()


@pytest.mark.once
def test_opening_a_run_executes_nothing(path, tmp_path):
    mark, script = tmp_path / "executed", tmp_path / "own.py"
    script.write_text(f"open({str(mark)!r}, 'w')")
    rewrite_header(path, settings={"encoding": f"{script}:Own"})
    assert train.read_options(["--resume", "--out", str(path.parent)]).own_encoding is None
    with pytest.raises(api.NerfError, match="a class of your own"):
        api.open_run(path.parent)
    rewrite(path, header=np.array([Trap(mark)]))
    with pytest.raises(api.NerfError, match="other than numbers"):
        api.open_run(path.parent)
    assert not mark.exists()
    with np.load(path, allow_pickle=True) as trusting:
        trusting["header"]
    assert mark.exists()
