"""The GPU benchmark's scheduling, which must lose nothing when a job or the time fails."""

import math
import os
import sys
import threading
import time
from functools import partial
from pathlib import Path
from pkgutil import resolve_name

import pytest

from benchmarks.gpu.plan import plan
from benchmarks.gpu.turns import MY_TURN, take_turns

pytestmark = [
    pytest.mark.once,
    pytest.mark.skipif(sys.platform == "win32", reason="it needs process groups"),
]


def job(ending):
    yield {"pid": os.getpid()}
    yield MY_TURN
    yield {"score": 1}
    if ending == "raises":
        raise ValueError("a mistake")
    if ending == "crashes":
        os._exit(7)
    if ending == "hangs":
        threading.Event().wait()


def test_jobs_get_ready_together_and_then_run_one_by_one_whatever_becomes_of_the_others():
    jobs = {ending: partial(job, ending) for ending in ("raises", "crashes", "returns")}
    found = list(take_turns(jobs, time.monotonic() + 3600))
    assert [findings for _, findings in found[:6]].count(MY_TURN) == 3
    assert [name for name, _ in found[6:12]] == [name for name in jobs for _ in range(2)]
    raised, crashed, returned = (findings for _, findings in found[7:12:2])
    assert (raised["status"], crashed["status"], returned["status"]) == ("failed", "failed", "done")
    assert "ValueError: a mistake" in raised["error"]
    assert crashed["error"] == "Exit status 7"


def test_at_the_deadline_jobs_are_ended_and_their_findings_kept(monkeypatch):
    results = {"first": {}, "second": {}}
    jobs = {name: partial(job, "hangs") for name in results}
    for name, findings in take_turns(jobs, time.monotonic() + 3600):
        results[name] |= findings
        if "score" in findings:
            monkeypatch.setattr("benchmarks.gpu.turns.monotonic", lambda: math.inf)
    assert [found.get("score") for found in results.values()] == [1, None]
    for found in results.values():
        assert found["status"] == "out of time"
        with pytest.raises(ProcessLookupError):
            os.kill(found["pid"], 0)


def test_every_swept_constant_exists_and_is_changed():
    swept = [getattr(job, "constants", {}) for job in plan(Path(), "cuda").values()]
    changes = [resolve_name(name) != value for each in swept for name, value in each.items()]
    assert changes and all(changes)
