"""Running jobs so that the GPU does not wait for the compiler. Needs Linux or macOS.

Compiling takes one core far longer than most measurements take the GPU. So a group of jobs get
ready side by side, each in its own process, and then take turns at having the machine to
themselves. A job is a generator: it yields its findings as it goes, and `MY_TURN` to wait.
"""

import multiprocessing
import os
import shutil
import signal
import subprocess
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, suppress
from multiprocessing.connection import Connection, wait
from time import monotonic
from typing import Any

Findings = dict[str, Any]
Work = Callable[[], Iterator[Findings]]

MY_TURN: Findings = {"status": "waiting"}


def take_turns(jobs: Mapping[str, Work], deadline: float) -> Iterator[tuple[str, Findings]]:
    """Each job's findings, as they come. At the `deadline`, all that still run are ended."""
    with ExitStack() as cleanup:
        children = [_Child(name, work, cleanup) for name, work in jobs.items()]
        yield from _listen(children, deadline)
        for child in children:
            if child.status == "waiting" and monotonic() < deadline:
                held = _used_megabytes()
                child.resume()
                yield from _listen([child], deadline)
                if held and child.status == "done":
                    yield child.name, {"device_megabytes": held - _used_megabytes()}
        for child in children:
            if child.status in ("running", "waiting"):
                yield child.name, {"status": "out of time"}


def ask_nvidia(quantities: str) -> str:
    """What nvidia-smi says of the first card; nothing on a machine without it."""
    if not shutil.which("nvidia-smi"):
        return ""
    words = ["nvidia-smi", "--id=0", f"--query-gpu={quantities}", "--format=csv,noheader,nounits"]
    return subprocess.check_output(words, text=True).strip()


def _used_megabytes() -> float:
    return float(ask_nvidia("memory.used") or 0) * 2**20 / 1e6


class _Child:
    def __init__(self, name: str, work: Work, cleanup: ExitStack) -> None:
        context = multiprocessing.get_context("spawn")
        self.name, self.status = name, "running"
        self.pipe, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(work, theirs))
        self._process.start()
        theirs.close()
        cleanup.callback(self._end)

    def resume(self) -> None:
        self.status = "running"
        with suppress(BrokenPipeError):  # `receive` reports it
            self.pipe.send(None)

    def receive(self) -> Findings:
        try:
            findings = self.pipe.recv()
        except EOFError:
            self._process.join()
            findings = {"status": "failed", "error": f"Exit status {self._process.exitcode}"}
        self.status = findings.get("status", self.status)
        if self.status == "done":
            self._process.join()  # it writes the kernel cache, and gives its memory back
        return findings

    def _end(self) -> None:
        assert self._process.pid
        if self._process.is_alive():
            with suppress(ProcessLookupError):  # it has no group of its own yet
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.kill()
        self._process.join()


def _listen(children: list[_Child], deadline: float) -> Iterator[tuple[str, Findings]]:
    while running := [child for child in children if child.status == "running"]:
        left = deadline - monotonic()
        if left <= 0:
            return
        ready = wait([child.pipe for child in running], left)
        yield from ((child.name, child.receive()) for child in running if child.pipe in ready)


def _serve(work: Work, pipe: Connection) -> None:
    os.setpgrp()  # so that its own children end with it
    try:
        for findings in work():
            pipe.send(findings)
            if findings is MY_TURN:
                pipe.recv()
    except Exception:
        pipe.send({"status": "failed", "error": traceback.format_exc()})
    else:
        pipe.send({"status": "done"})
