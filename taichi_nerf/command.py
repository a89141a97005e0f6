"""What all commands share: their options' style, and how they end."""

import io
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from shlex import quote
from subprocess import list2cmdline
from typing import TypeVar

import tyro

from taichi_nerf.errors import NerfError

Options = TypeVar("Options")

BAD_INPUT, INTERRUPTED = 2, 130  # exit statuses


def parse(
    kind: type[Options],
    name: str,
    arguments: Sequence[str] | None,
    default: Options | None = None,
) -> Options:
    """Flat flags, in any order, from a dataclass's fields and their docstrings."""
    options = tyro.cli(
        kind,
        prog=f"taichi-nerf {name}",
        args=arguments,
        default=default or tyro.MISSING_NONPROP,
        config=[tyro.conf.OmitArgPrefixes],
    )
    # Not every shell expands ~, and none does in --out=~/run.
    paths = {name: value for name, value in vars(options).items() if isinstance(value, Path)}
    return kind(**vars(options) | {name: Path(os.path.expanduser(p)) for name, p in paths.items()})


@contextmanager
def clean_exit() -> Iterator[None]:
    """End with a message instead of a traceback."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a path may not fit its encoding
    try:
        yield
    except (NerfError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(BAD_INPUT)
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)


def say(line: str) -> None:
    print(line, flush=True)


def command_line(name: str, *arguments: str | Path) -> str:
    """A command that the user can paste into their shell."""
    python = Path(sys.executable)  # plain `python` may be another one, without this package
    if python.parent.parent.parent == Path.cwd():
        python = python.relative_to(Path.cwd())
    words = [str(python), "-m", f"taichi_nerf.{name}", *map(str, arguments)]
    return list2cmdline(words) if sys.platform == "win32" else " ".join(map(quote, words))
