"""What all commands share: their options' style, and how they end."""

import io
import os
import re
import shlex
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path, PureWindowsPath
from typing import NoReturn, TypeVar

import tyro

from taichi_nerf.errors import NerfError

Options = TypeVar("Options")

BAD_INPUT, INTERRUPTED = 2, 130  # exit statuses
NO_MEMORY = (
    "Out of memory. Ask for less: a larger --downscale, or a smaller --size, --resolution or "
    "--count."
)
NO_X11 = (
    "Taichi needs the system library libX11, even without a window. Install it: the package is "
    "libx11-6 on Debian and Ubuntu, and libX11 on Fedora."
)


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
        _refuse(str(error))
    except MemoryError:
        _refuse(NO_MEMORY)
    except ImportError as error:
        if "libX11" in str(error):
            _refuse(NO_X11)
        raise
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)


def _refuse(message: str) -> NoReturn:
    print(f"error: {message}", file=sys.stderr)
    sys.exit(BAD_INPUT)


def say(line: str) -> None:
    print(line, flush=True)


def command_line(name: str, *arguments: str | Path) -> str:
    """A command that the user can paste into their shell."""
    python = Path(sys.executable)  # plain `python` may be another one, without this package
    if python.parent.parent.parent == Path.cwd():
        python = python.relative_to(Path.cwd())
    words = [str(python), "-m", f"taichi_nerf.{name}", *map(str, arguments)]
    return " ".join(map(_quote_for_windows if sys.platform == "win32" else shlex.quote, words))


def _quote_for_windows(word: str) -> str:
    """For cmd and PowerShell alike. The latter runs no command that starts with a quote."""
    if re.fullmatch(r"[\w.:\\/-]+", word):
        return word
    drive = PureWindowsPath(word).anchor if word[1:2] == ":" else ""
    return f'{drive}"{word.removeprefix(drive)}"'
