"""From pictures of a room with known cameras to a scene, and what `prepare` says when it cannot."""

import shutil
import sys

import numpy as np
import pycolmap
import pytest
from PIL import Image

from benchmarks import phone
from taichi_nerf import api, prepare, train
from taichi_nerf.errors import NerfError
from taichi_nerf.files import write_json
from taichi_nerf.preparation import features, mapping, stages
from taichi_nerf.preparation.graph import ViewGraph
from taichi_nerf.preparation.matching import LOOKALIKES, NEIGHBOURS, likely_pairs
from taichi_nerf.prepare import with_poses
from taichi_nerf.training.run_folder import RunFolder

pytestmark = pytest.mark.once

SIZE = 320, 240
ARC = [phone.on_circle(8 * n) for n in range(8)]


@pytest.fixture(scope="module", autouse=True)
def few_features():
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(features.SIFT, "max_num_features", 400)
        yield


def shoot(folder, poses, size=SIZE, focal=phone.FOCAL, first=0):
    folder.mkdir(exist_ok=True)
    for number, pose in enumerate(poses, first):
        photo = phone.photograph(pose, (2 * size[0], 2 * size[1]), focal).reduce(2)
        photo.save(folder / f"{number:02d}.jpg", quality=92)
    return folder


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def cameras_of(scene):
    capture = api.load_capture(scene)
    views = sorted((*capture.train, *capture.held_out), key=lambda view: view.name)
    return [view.camera for view in views]


def position_error(cameras, poses):
    """The largest, in the room's units, once the scene has been turned and scaled to fit."""
    found, true = np.array([camera.position for camera in cameras]), np.array(poses)[:, :3, 3]
    return np.linalg.norm(pycolmap.estimate_sim3d(found, true) * found - true, axis=1).max()


@pytest.fixture(scope="module")
def arc(tmp_path_factory):
    """Photos, and the scene that `train` would look for."""
    home = tmp_path_factory.mktemp("größe 1")
    photos = shoot(home / "arc", ARC)
    before = contents(photos)
    prepare.main([str(photos), "--out", str(home / "runs/scenes/arc")])
    assert contents(photos) == before
    return photos, home / "runs/scenes/arc"


@pytest.fixture
def copies(arc, tmp_path):
    photos, scene = arc
    return shutil.copytree(photos, tmp_path / "photos"), shutil.copytree(scene, tmp_path / "scene")


def test_photos_get_their_poses_and_their_lens(arc):
    cameras, report = cameras_of(arc[1]), api.prepare(*arc)
    assert position_error(cameras, ARC) < 0.02
    assert cameras[0].focal[0] == pytest.approx(phone.FOCAL * 320, rel=0.03)
    assert (report.placed, report.pictures, report.cameras, report.notes) == (8, 8, 1, [])
    assert 0 < report.reprojection_error < 0.6
    assert sorted(path.name for path in arc[1].iterdir()) == ["images", "prepare.json", "sparse"]


def test_two_cameras_in_no_order_are_placed_and_a_stray_photo_is_named(tmp_path):
    poses = [phone.on_circle(6 * n) for n in np.random.default_rng(0).permutation(32)]
    photos = shoot(tmp_path / "photos", poses[:24])
    shoot(photos, poses[24:], (240, 300), focal=0.6, first=24)
    Image.new("RGB", SIZE).save(photos / "pocket.jpg")
    report = api.prepare(photos, photos / "scene")
    assert (report.placed, report.cameras, report.unplaced) == (32, 2, ["pocket.jpg"])
    cameras = cameras_of(report.scene)
    assert position_error(cameras, poses) < 0.03
    assert [cameras[n].focal[0] for n in (0, -1)] == pytest.approx([256, 180], rel=0.02)
    assert api.prepare(photos, photos / "scene") == report  # its own pictures are not input


def test_a_circle_is_not_folded_where_opposite_sides_look_alike(tmp_path, monkeypatch):
    def twice(face, width=1.0):
        half = face._replace(frame=face.frame * (width, 1, 1))
        turn = np.diag([-1, -1, 1])
        return [half, half._replace(frame=turn @ half.frame, normal=turn @ half.normal)]

    faces = phone.faces()
    walls, floor = twice(faces[0]) + twice(faces[2]), twice(faces[4], 0.5)
    box = twice(faces[6]) + twice(faces[8]) + twice(faces[11], 0.5)
    monkeypatch.setattr(phone, "faces", lambda: walls + floor + box)
    circle = [phone.on_circle(360 / 29 * n) for n in range(29)]
    report = api.prepare(shoot(tmp_path / "photos", circle), tmp_path / "scene")
    assert position_error(cameras_of(report.scene), circle) < 0.05


def test_pairs_grow_with_the_photos_and_join_bursts_of_them():
    places = np.random.default_rng(0).permutation(np.repeat(np.arange(20), 25))  # 20 bursts
    pairs = likely_pairs(np.cos((places[:, None] - places) / 10))
    assert len(pairs) <= len(places) * (LOOKALIKES + NEIGHBOURS + 1)
    joined = {tuple(sorted(places[[a, b]])) for a, b in pairs if b - a > NEIGHBOURS}
    assert len(joined & {(n, n + 1) for n in range(19)}) >= 10


def turning(radius):
    bearings, spot = np.radians(180 + 12 * np.arange(8)), np.array([1, 1, 1.5])
    ahead = np.column_stack([np.cos(bearings), np.sin(bearings), np.full(8, -0.3)])
    return [api.look_at(spot + radius * way, spot + way, (0, 0, 1)) for way in ahead]


def test_a_lens_whose_k_exceeds_one_keeps_its_pictures(tmp_path):
    pycolmap.set_random_seed(0)
    options = pycolmap.SyntheticDatasetOptions(num_rigs=1, num_frames_per_rig=6, num_points3D=80)
    options.camera_params, options.camera_has_prior_focal_length = [2000, 512, 384, -1.5], True
    with pycolmap.Database.open(path := tmp_path / "database.db") as database:
        truth = pycolmap.synthesize_dataset(options, database)
    graph = ViewGraph.read(path, [image.name for image in truth.images.values()])
    (model,) = mapping.final_models(path, graph, graph.verify("Testing", list(graph.matches)))
    assert model.num_reg_images() == 6
    assert model.camera(1).params[3] == pytest.approx(-1.5, abs=0.05)


def test_a_pan_from_one_spot_is_named(tmp_path):
    with pytest.raises(NerfError, match="tripod is a pan from one spot.*Walk around"):
        api.prepare(shoot(tmp_path / "tripod", turning(0)), tmp_path / "a")
    report = api.prepare(shoot(tmp_path / "hand", turning(0.3)), tmp_path / "b")
    assert "nearly a pan from one spot" in report.notes[-1]


def test_few_placed_photos_get_advice(copies, tmp_path):
    photos, _ = copies
    shoot(photos, [phone.on_circle(200 + 8 * n) for n in range(5)], first=8)
    report = api.prepare(photos, tmp_path / "a")
    assert "Only 8 of 13" in report.notes[-1] and "separate groups, of 5" in report.notes[-1]

    for path in photos.iterdir():
        Image.new("RGB", SIZE, "grey").save(path)
    with pytest.raises(NerfError, match="Only 0 of 13.*too little detail"):
        api.prepare(photos, tmp_path / "b")
    assert not (tmp_path / "b/images").exists()


def test_a_failure_says_what_was_left_out_and_leaves_the_users_folder(tmp_path):
    for name in ("in/images", "in/masks", "out"):
        (tmp_path / name).mkdir(parents=True)
    (tmp_path / "in/walk.MOV").write_bytes(b"junk")
    with pytest.raises(NerfError, match="walk.MOV: cannot read"):
        api.prepare(tmp_path / "in", tmp_path / "out")
    assert (tmp_path / "out").is_dir()

    for number in range(4):
        Image.new("RGB", SIZE).save(tmp_path / f"in/{number}.jpg")
    with pytest.raises(NerfError, match="Only 0 of 4.*\n.*1 videos.*\n.*masks is not copied"):
        api.prepare(tmp_path / "in", tmp_path / "out")


def test_finished_stages_are_kept_until_the_input_changes(copies, tmp_path, monkeypatch, capsys):
    def interrupt(*_):
        raise KeyboardInterrupt

    def run():
        prepare.main([str(photos), "--out", str(tmp_path / "new")])

    photos, searches = copies[0], []
    find = stages.find_features
    monkeypatch.setattr(stages, "find_features", lambda *a: searches.append(a) or find(*a))
    with monkeypatch.context() as patch:
        patch.setattr(mapping, "final_models", interrupt)
        for _ in range(2):
            shoot(photos, [phone.on_circle(60 + len(searches))], first=7)
            with pytest.raises(SystemExit, match="130"):
                run()
    assert len(searches) == 2
    run()
    assert len(searches) == 2
    assert "Keeping the pictures, features, matches" in capsys.readouterr().out
    assert position_error(cameras_of(tmp_path / "new"), [*ARC[:7], phone.on_circle(61)]) < 0.02


def test_nothing_of_the_users_is_replaced(copies, tmp_path):
    photos, scene = copies
    (photos / "07.jpg").unlink()
    for name in ("a/images/mine.jpg", "b/transforms.json", "c/prepare.json", "scene/notes.txt"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("{}")
    before, settings = contents(tmp_path), api.PrepareSettings(varying_zoom=True)
    for source, out, message in [
        (photos, "a", "images/mine.jpg"),
        (photos, "b", "transforms.json"),
        (photos, "c", "prepare.json"),
        (photos, "photos", "the input itself"),
        (scene / "images", "scene", "the input itself"),
        (photos, "scene/notes.txt", "is a file"),
    ]:
        with pytest.raises(NerfError, match=message):
            api.prepare(source, tmp_path / out, settings, overwrite=True)
    with pytest.raises(NerfError, match="other pictures.*--overwrite"):
        api.prepare(photos, scene)
    assert contents(tmp_path) == before

    assert api.prepare(photos, scene, settings, overwrite=True).cameras == 7
    assert (scene / "notes.txt").exists() and not (scene / "images/07.jpg").exists()


def test_pictures_deleted_from_a_scene_come_back_only_on_request(copies):
    stray = copies[1] / "images/03.jpg"
    stray.unlink()
    api.prepare(*copies, say=(said := []).append)
    assert not stray.exists() and "--overwrite" in said[-1]
    for clutter in ("Thumbs.db", "._04.jpg"):  # of a file manager, while the user looked
        stray.with_name(clutter).touch()
    api.prepare(*copies, overwrite=True)
    assert stray.exists()


@pytest.mark.parametrize(
    ("sign", "photos"),
    [
        ("sparse", "images"),
        ("mine.json", "images"),
        ("transforms_test.json", "train"),
        ("real/lego/transforms.json", "real/lego/images"),
    ],
)
def test_train_estimates_nothing_for_broken_or_nested_scenes(arc, tmp_path, capsys, sign, photos):
    shutil.copytree(arc[0], tmp_path / "scene" / photos)
    if (path := tmp_path / "scene" / sign).suffix:
        path.write_text('{"frames": [{"transform_matrix": [[1, 0,')
    else:
        path.mkdir()
    with pytest.raises(SystemExit, match="2"):
        train.main([str(tmp_path / "scene"), "--out", str(tmp_path / "runs/run")])
    assert str(path) in capsys.readouterr().err and not (tmp_path / "runs").exists()


def test_train_prepares_once_and_resumes_the_same_run(arc, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(train, "train", lambda options, _: trained.append(options))
    trained = []
    clip = phone.write_video(tmp_path / "my clip.MOV", 2, (240, 320), degrees=30)
    for _ in range(2):
        train.main([clip.name, "--seconds", "5"])
    first, second = trained
    assert first == second and first.scene == tmp_path / "runs/scenes/my clip"
    assert api.load_capture(first.scene).full_size == (240, 320)
    assert capsys.readouterr().out.count("Estimating poses") == 1

    again = api.prepare(clip, "runs/scenes/again", api.PrepareSettings(frames=10))
    train.main([clip.name])
    assert trained[-1].scene == again.scene
    stopped = RunFolder.new_for(first.scene)
    stopped.checkpoint.touch()
    write_json(stopped.settings, {"scene": first.scene})
    assert with_poses([clip.name], clip, None, resume=True) == [str(first.scene)]

    photos, scene = arc
    train.main(["--out", str(scene.parents[1] / "run"), str(photos)])
    assert trained[-1].scene == scene
    shutil.copytree(photos, "object")
    train.main(["--kind", "object", "--out", str(scene.parents[1] / "run"), "object"])
    assert (trained[-1].scene, trained[-1].settings.kind) == (scene, "object")


def test_a_missing_library_names_its_extra(copies, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pycolmap", None)
    monkeypatch.delitem(sys.modules, stages.__name__)
    assert api.prepare(*copies).placed == 8  # a finished scene needs none
    with pytest.raises(NerfError, match=r"needs pycolmap.*\[prepare\]"):
        api.prepare(copies[0], tmp_path / "new")
    assert not (tmp_path / "new").exists()
