"""The lessons check their own results, and exit with a message if one is wrong."""

import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

ROOT = Path(__file__).parents[1]
LESSONS = sorted(path.stem for path in ROOT.glob("examples/0*.py"))

PROFILED = "02_threads"  # the profiler is an option of ti.init, so this needs its own process
TRAINING = "04_encodings", "09_nerf"
IN_PROCESS = [
    pytest.param(lesson, marks=[pytest.mark.once] * (lesson in TRAINING))
    for lesson in LESSONS
    if lesson != PROFILED
]


@pytest.fixture
def run(arch, tmp_path, monkeypatch, capsys):
    """Run a lesson as a script in an empty folder, and return what it prints."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(ROOT / "examples")

    def run_script(lesson, *flags):
        script = str(ROOT / "examples" / f"{lesson}.py")
        monkeypatch.setattr(sys, "argv", [script, "--arch", arch, *flags])
        runpy.run_path(script, run_name="__main__")
        return capsys.readouterr().out

    return run_script


def assert_has_picture(folder, lesson):
    with Image.open(folder / "runs" / "course" / f"{lesson}.png") as picture:
        assert np.asarray(picture)[..., :3].std() > 10


@pytest.mark.parametrize("lesson", IN_PROCESS)
def test_a_lesson_passes_its_checks_and_saves_a_picture(run, arch, tmp_path, lesson):
    printed = run(lesson)
    assert "ok: " in printed
    assert_has_picture(tmp_path, lesson)
    if lesson == "05_mlp_ladder":
        assert ("It needs a GPU" if arch == "cpu" else "ok: fusion") in printed
    if lesson == "06_gradients":  # if Taichi mends this, the page must change
        assert int(re.search(r"obvious has a gradient (\d+)% off", printed)[1]) > 10


def test_the_lesson_on_threads_runs_as_a_script_with_the_profiler(arch, tmp_path):
    command = [sys.executable, ROOT / "examples" / f"{PROFILED}.py", "--arch", arch]
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    printed = subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)
    assert ("It needs a GPU" if arch == "cpu" else "ok: sum_in_blocks") in printed
    assert ("ms] add_from_behind" in printed) == (arch in ("cpu", "cuda"))
    assert_has_picture(tmp_path, PROFILED)


@pytest.mark.parametrize("lesson", LESSONS)
def test_an_exercise_fails_until_it_is_solved(run, lesson):
    with pytest.raises(SystemExit, match="FAILED: "):
        run(lesson, "--exercise")


@pytest.mark.parametrize("lesson", LESSONS)
def test_a_solution_passes_the_exercises_check(run, lesson):
    assert "ok: " in run(lesson, "--solution")


@pytest.mark.once
def test_the_index_lists_nine_lessons():
    index = (ROOT / "docs" / "course.md").read_text("utf-8")
    assert re.findall(r"\(course/(\w+)\.md\)", index) == LESSONS
    assert len(LESSONS) == 9
