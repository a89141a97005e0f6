"""The check command."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scene_files import CAMERAS, picture, save, write_colmap, write_json, write_photos

from taichi_nerf import check

pytestmark = pytest.mark.once


@pytest.fixture
def scene(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_photos(tmp_path / "toy" / "images")
    return tmp_path / "toy"


def posed(pose_of):
    return lambda scene: write_json(scene, lambda n: {"transform_matrix": pose_of(n).tolist()})


def test_it_reports_and_draws_without_taichi(scene):
    write_colmap(scene)
    program = "import sys; from taichi_nerf import check; check.main(); print(*sys.modules)"
    done = subprocess.run(
        [sys.executable, "-c", program, scene, "--out", scene / "new" / "plot.png"],
        cwd=Path(check.__file__).parents[1],
        capture_output=True,
        text=True,
        check=True,
    )
    for fact in ("COLMAP binary", "10 photos of 64x48; 2 more", "pinhole, focal 70", "0.1 MB"):
        assert fact in done.stdout
    assert "views, such as" not in done.stdout and "taichi" not in done.stdout.split()
    red, _, blue = np.asarray(Image.open(scene / "new/plot.png").convert("RGB"), int).T
    assert (blue - red > 60).sum() > 2 * (red - blue > 60).sum() > 400  # training and held out


SUSPECTS = {
    "'images/03.png', have mirrored": posed(
        lambda n: CAMERAS[n].pose * (1 - 2 * (n == 3), 1, 1, 1)
    ),
    "'images/03.png', lie far": posed(lambda n: CAMERAS[n].pose * (1, 1, 1, 50 if n == 3 else 1)),
    "2 of 12 views, such as 'images/10.png', have the same": posed(
        lambda n: CAMERAS[min(n, 10)].pose
    ),
    "is the focal in pixels": lambda scene: write_json(scene, fl_x=4.2, fl_y=4.2),
    "principal point": lambda scene: write_json(scene, cx=0.5, cy=0.5),
    "no true ray": lambda scene: write_json(scene, k1=-0.7),
    "'images/03.png', are much darker": lambda scene: save(
        scene / "images/03.png", picture(3) // 3
    ),
}


@pytest.mark.parametrize(("finding", "change"), SUSPECTS.items(), ids=SUSPECTS)
def test_suspects_are_named(scene, capsys, finding, change):
    write_json(scene)
    change(scene)
    check.main([str(scene)])
    assert finding in capsys.readouterr().out


def test_impossible_poses_are_refused_but_still_drawn(scene, capsys):
    posed(lambda number: np.eye(4))(scene)
    with pytest.raises(SystemExit, match="2"):
        check.main([str(scene)])
    assert capsys.readouterr().err.startswith("error:")
    assert Path("runs/toy-cameras.png").exists()
