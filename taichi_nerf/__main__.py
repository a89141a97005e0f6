"""`taichi-nerf NAME ...` is `python -m taichi_nerf.NAME ...`."""

import argparse
from importlib import import_module

import taichi_nerf

COMMANDS = {
    "train": "turn photos or a video into a radiance field",
    "prepare": "estimate camera poses for photos or a video",
    "check": "say what a scene holds and what is wrong with it",
    "evaluate": "score a run on all its held-out views",
    "render": "render a run as a video or frames, with depth and normals",
    "export": "save a run as a mesh, a point cloud or its refined cameras",
    "view": "fly through a run in a window",
}


def main() -> None:
    parser = argparse.ArgumentParser(
        "taichi-nerf",
        description="\n".join(f"{name:10}{job}" for name, job in COMMANDS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=taichi_nerf.__version__)
    parser.add_argument("command", choices=COMMANDS)
    parser.add_argument("options", nargs=argparse.REMAINDER, help="see COMMAND --help")
    chosen = parser.parse_args()
    import_module(f"taichi_nerf.{chosen.command}").main(chosen.options)


if __name__ == "__main__":
    main()
