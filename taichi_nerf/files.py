"""Reading JSON, and writing files so that a crash or a full disk never leaves half of one."""

import json
import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

import rapidjson

from taichi_nerf.errors import NerfError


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


def write_json(path: Path, document: dict[str, Any]) -> None:
    with replacing(path) as stream:
        stream.write(json.dumps(document, indent=2, default=os.fspath).encode() + b"\n")


def read_json(path: Path) -> dict[str, Any]:
    try:
        document = _parse(path.read_bytes())
    except OSError as error:
        raise NerfError(f"{path}: {error.strerror}. Check the path.") from None
    except (ValueError, RecursionError) as error:
        raise NerfError(
            f"{path} is not valid JSON ({error}). Correct it or save it again."
        ) from None
    if not isinstance(document, dict):
        raise NerfError(f"{path} does not hold a JSON object, {{...}}. Is it the right file?")
    return document


def _parse(data: bytes) -> Any:
    """With the // and /* */ comments that instant-ngp accepts."""
    text = data.decode(json.detect_encoding(data))  # Windows tools write a BOM, or UTF-16
    with suppress(
        ValueError
    ):  # only Python's own reads what it writes for a name that is not UTF-8
        return json.loads(text)
    try:
        return rapidjson.loads(text, parse_mode=rapidjson.PM_COMMENTS)
    except rapidjson.JSONDecodeError as error:  # "Parse error at offset 11: Invalid value."
        offset, cause = re.findall(r"(\d+): (.*?)\.?$", str(error))[0]
        line = text.encode()[: int(offset)].count(b"\n") + 1
        raise ValueError(f"line {line}: {cause}") from None
