"""Reading JSON, and writing files so that a crash or a full disk never leaves half of one."""

import itertools
import json
import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from filelock import FileLock, Timeout

from taichi_nerf.errors import NerfError

# One that is never closed runs to the end, so that no text is searched twice.
STRING_OR_COMMENT = re.compile(r'("[^"\\]*(?:\\.[^"\\]*)*"?)|//[^\n]*|/\*.*?(?:\*/|\Z)', re.DOTALL)


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn the operating system's refusals into a message."""
    try:
        yield
    except OSError as error:
        raise NerfError(
            f"Cannot write {path}: {error.strerror or error}. "
            "Make room there, or choose another --out."
        ) from None


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A stream whose contents take the place of `path` once they are all on the disk."""
    partial = path.with_name(path.name + ".partial")
    try:
        with writing(path):
            with partial.open("wb") as stream:
                yield stream
                stream.flush()
                os.fsync(stream.fileno())
            _replace(partial, path)
    finally:
        with suppress(OSError):
            partial.unlink()


def _replace(partial: Path, path: Path) -> None:
    for _ in range(20):  # Windows refuses while another program is reading the old file
        with suppress(PermissionError):
            return os.replace(partial, path)
        time.sleep(0.25)
    os.replace(partial, path)


def take_lock(lock_file: Path, folder: Path, doing: str) -> FileLock:
    """Keep other processes out of a folder, until the lock is released or this process ends."""
    with writing(folder):
        lock_file.parent.mkdir(parents=True, exist_ok=True)
        lock = FileLock(lock_file, timeout=0)
        try:
            lock.acquire()
        except Timeout:
            raise NerfError(
                f"Another process is {doing} {folder}. Wait for it, or choose another --out."
            ) from None
    return lock


def free_path(wanted: Path) -> Path:
    """NAME, or else NAME-2 and so on: the first that does not exist."""
    others = (wanted.with_name(f"{wanted.name}-{n}") for n in itertools.count(2))
    return next(path for path in itertools.chain([wanted], others) if not os.path.lexists(path))


def write_json(path: Path, document: dict[str, Any]) -> None:
    with replacing(path) as stream:
        stream.write(json.dumps(document, indent=2, default=os.fspath).encode() + b"\n")


def read_json(path: Path) -> dict[str, Any]:
    try:
        document = json.loads(_without_comments(path.read_bytes()))
    except OSError as error:
        raise NerfError(f"{path}: {error.strerror}. Check the path.") from None
    except (ValueError, RecursionError) as error:
        raise NerfError(
            f"{path} is not valid JSON ({error}). Correct it or save it again."
        ) from None
    if not isinstance(document, dict):
        raise NerfError(f"{path} does not hold a JSON object, {{...}}. Is it the right file?")
    return document


def _without_comments(data: bytes) -> str:
    """instant-ngp accepts // and /* */. Their line breaks stay, so errors name the right line."""
    # Windows tools write a BOM, or UTF-16, or an old code page.
    text = data.decode(json.detect_encoding(data), "surrogateescape")
    return STRING_OR_COMMENT.sub(lambda found: found[1] or " " + "\n" * found[0].count("\n"), text)
