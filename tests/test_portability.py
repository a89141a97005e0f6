"""What differs between systems: shells, consoles, text files, renames and system libraries."""

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from taichi_nerf import files
from taichi_nerf.__main__ import COMMANDS
from taichi_nerf.command import clean_exit, command_line
from taichi_nerf.errors import NerfError

pytestmark = pytest.mark.once


def test_a_printed_command_survives_a_posix_shell(monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")
    assert shlex.split(command_line("view", "Jo's $run (2)"))[-1] == "Jo's $run (2)"


@pytest.mark.parametrize(
    ("python", "printed"),
    [
        (r"C:\Python313\python.exe", r"C:\Python313\python.exe"),
        (r"C:\Users\Jo Doe\python.exe", r'C:\"Users\Jo Doe\python.exe"'),
    ],
)
def test_a_printed_command_suits_both_shells_of_windows(monkeypatch, python, printed):
    monkeypatch.setattr(sys, "platform", "win32")
    monkeypatch.setattr(sys, "executable", python)
    line = command_line("render", r"runs\R&D", "--out", r"runs\a.mp4")
    assert line == rf'{printed} -m taichi_nerf.render "runs\R&D" --out runs\a.mp4'


def test_a_narrow_console_gets_the_message_and_no_traceback():
    script = (
        "from taichi_nerf.command import *\n"
        "with clean_exit(): say('\\u5ead'); raise NerfError('\\u5ead')"
    )
    ended = subprocess.run(
        [sys.executable, "-c", script],
        cwd=Path(__file__).parents[1],
        env=os.environ | {"PYTHONIOENCODING": "cp1252"},
        capture_output=True,
        text=True,
    )
    assert (ended.returncode, ended.stdout, ended.stderr) == (2, "\\u5ead\n", "error: \\u5ead\n")


def test_a_missing_libx11_is_named_with_its_package(capsys):
    with pytest.raises(SystemExit, match="2"), clean_exit():
        raise ImportError("libX11.so.6: cannot open shared object file: No such file or directory")
    assert "libx11-6" in capsys.readouterr().err
    with pytest.raises(ImportError), clean_exit():
        raise ImportError("a mistake in a user's own encoding")


def test_no_command_loads_taichi_before_it_can_say_what_is_missing():
    modules = ", ".join(f"taichi_nerf.{name}" for name in COMMANDS)
    script = f"import sys, {modules}; print('taichi' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"


def test_running_out_of_memory_names_what_to_reduce(capsys):
    with pytest.raises(SystemExit, match="2"), clean_exit():
        bytearray(2**62)
    assert "--downscale" in capsys.readouterr().err


def test_a_file_is_replaced_once_its_reader_lets_go(tmp_path, monkeypatch):
    path, replace = tmp_path / "metrics.json", os.replace
    monkeypatch.setattr(files.time, "sleep", lambda _: monkeypatch.setattr(os, "replace", replace))
    monkeypatch.setattr(os, "replace", Mock(side_effect=PermissionError))
    files.write_json(path, {"steps": 1})
    assert files.read_json(path) == {"steps": 1}


def test_a_file_is_kept_if_its_reader_never_lets_go(tmp_path, monkeypatch):
    files.write_json(path := tmp_path / "metrics.json", {"steps": 1})
    monkeypatch.setattr(files.time, "sleep", Mock())
    monkeypatch.setattr(os, "replace", Mock(side_effect=PermissionError))
    with pytest.raises(NerfError, match="Cannot write"):
        files.write_json(path, {"steps": 2})
    assert files.read_json(path) == {"steps": 1} and list(tmp_path.iterdir()) == [path]


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.text('/*"\\\né\udce9'))  # the last is how Python holds a name that is not UTF-8
def test_comments_are_dropped_and_strings_are_not(tmp_path_factory, name):
    path = tmp_path_factory.getbasetemp() / "commented.json"
    path.write_text(f'{{/* " */"name": {json.dumps(name)}, // " /*\r\n"n": 1/**/}}')
    assert files.read_json(path) == {"name": name, "n": 1}


def test_a_comment_may_be_in_a_windows_code_page(tmp_path):
    (path := tmp_path / "transforms.json").write_text('{"w": 8} // caméra', "cp1252")
    assert files.read_json(path) == {"w": 8}
