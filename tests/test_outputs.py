"""Depth, normals, films, figures, scores and surfaces, against a ball that is known exactly."""

import json
import shutil
from dataclasses import replace
from types import SimpleNamespace

import imageio_ffmpeg
import known_ball
import numpy as np
import pytest
import trimesh
from known_ball import CENTRE, FLAGS, RADIUS, SHARPNESS, SIDE, STRATA
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from reference import pixel_rays, unit
from scene_files import in_order, write_json, write_llff, write_photos
from skimage.metrics import structural_similarity
from small_scenes import hit_balls, write_scene

from taichi_nerf import api, evaluate, export, render
from taichi_nerf.capture.images import to_bytes
from taichi_nerf.capture.masks import Mask
from taichi_nerf.outputs import fitting
from taichi_nerf.outputs.crop import read_crop, write_crop
from taichi_nerf.outputs.geometry.fusion import Fusion
from taichi_nerf.outputs.geometry.survey import survey
from taichi_nerf.outputs.video import video
from taichi_nerf.runtime.transfer import to_device
from taichi_nerf.runtime.types import Vec3
from taichi_nerf.tracing.onset import ONSET, median_to_onset
from taichi_nerf.viewer.controller import Controller

STEP = SIDE / STRATA
CAMERA = known_ball.cameras()[12]
SMALL = api.SurfaceSettings(resolution=48, views=16)
LOWER_PART = (*(CENTRE - 99), *(CENTRE + (99, 99, 40)))


@pytest.fixture(scope="module")
def built():
    with known_ball.build() as model:
        yield model


@pytest.fixture
def model(built):
    yield built
    built.crop = None


@pytest.fixture
def run(model, tmp_path):
    api.save_run(model, tmp_path / "run")
    return tmp_path / "run"


@pytest.fixture(scope="module")
def mesh(built):
    return api.extract_surface(built, replace(SMALL, closed=True))


def call(command, run, *arguments):
    command.main([str(word) for word in (run, *FLAGS, *arguments)])


def picture(path):
    return np.asarray(Image.open(path)) / 255


def read_video(path):
    reader = imageio_ffmpeg.read_frames(str(path))
    facts = next(reader)
    frames = np.array([np.frombuffer(frame, np.uint8) for frame in reader]) / 255
    return facts, frames.reshape(-1, *facts["size"][::-1], 3)


def true_surface(camera):
    """Which pixels face the ball squarely, and for those the rays and the points they hit."""
    rays = pixel_rays(camera)
    middle = np.isfinite(hit_balls(camera.position, rays, [(*CENTRE, 0.8 * RADIUS)]))
    distance = hit_balls(camera.position, rays[middle], [(*CENTRE, RADIUS)])
    return middle, rays[middle], camera.position + distance[:, None] * rays[middle]


def check_depth_and_normals(model):
    middle, _, points = true_surface(CAMERA)
    for kind in ("mean", "expected", "median", "onset"):
        depth = model.render(CAMERA, depth=kind).depth
        assert_allclose(depth[middle], (points - CAMERA.position) @ CAMERA.forward, atol=1.5 * STEP)
        assert depth.dtype == np.float32 and depth[0, 0] == pytest.approx(0, abs=1e-3)
    normals = model.render(CAMERA, normals=True).normals
    assert np.sum(normals[middle] * unit(points - CENTRE), axis=1).min() > np.cos(np.radians(15))
    assert_allclose(np.linalg.norm(normals[middle], axis=1), 1, atol=1e-4)
    assert not normals[0, 0].any()


def test_depth_and_normals_are_the_balls_in_the_inputs_units(model):
    check_depth_and_normals(model)


@pytest.mark.once
def test_the_hierarchical_sampler_gives_the_same_geometry():
    with known_ball.build(sampler="hierarchical", coarse_samples=STRATA) as model:
        check_depth_and_normals(model)
        vertices = api.extract_surface(model, SMALL).vertices
    assert_allclose(np.linalg.norm(vertices - CENTRE, axis=1), RADIUS, atol=4)


def test_an_off_centre_pixel_on_a_plane_has_the_depth_of_the_central_one(model):
    model.crop = LOWER_PART  # cuts a flat face, 57 in radius
    above = api.Camera.pinhole(api.look_at(CENTRE + (0, 0, 80), CENTRE, (0, 1, 0)), 9, 9, 5)
    depth = model.render(above).depth
    assert depth[4, 4] == pytest.approx(40, abs=STEP)
    assert depth[0, 0] == pytest.approx(40, abs=STEP)  # its ray is 60 long
    assert model.render(above, cropped=False).depth[4, 4] == pytest.approx(10, abs=STEP)


def test_each_kind_of_depth_follows_from_the_weights(model):
    grazing = replace(CAMERA, focal=(2000, 2000), centre=(-331, 24))  # a close-up of the rim
    rays = pixel_rays(grazing)
    along_axis = rays / (rays @ grazing.forward)[..., None]
    t, _, _, w = model.render_rays(grazing.position, along_axis, samples=True).samples
    opacity, moment = w.sum(-1), (w * t).sum(-1)
    assert ((opacity > 0.1) & (opacity < 0.9)).any()
    median = np.take_along_axis(t, (w.cumsum(-1) >= 0.5).argmax(-1)[..., None], -1)[..., 0]
    mean = moment / opacity.clip(1e-9)
    wanted = {
        "expected": moment,
        "mean": mean * (opacity > 0.5),
        "median": median * (opacity > 0.5),
    }
    for kind, depth in wanted.items():
        assert np.quantile(np.abs(model.render(grazing, depth=kind).depth - depth), 0.99) < 0.2


def test_the_onset_interpolates_the_opacity_within_a_stratum():
    weights = np.random.default_rng(0).dirichlet(np.ones(30), 50).astype(np.float32)
    weights[:, 0] = 0
    t, after = np.arange(1, 31, dtype=np.float32), weights.cumsum(axis=1)
    profile = np.dstack(np.broadcast_arrays(t, weights, 1 - after + weights, weights))
    medians = np.float32([0, 9] + [9] * 48)
    counts = np.int32([30, 1] + [30] * 48)  # a miss, and a ray that has not got there
    distances = to_device(np.column_stack([medians] * 3), Vec3)
    median_to_onset(to_device(profile), to_device(counts), distances)
    wanted = [0, 9, *(np.interp(ONSET, opacity, t + 0.5) for opacity in after[2:])]
    assert_allclose(distances.to_numpy()[:, 2], wanted, atol=1e-3)


def test_antialiasing_averages_a_finer_frame_and_keeps_the_centres_depth(model):
    for across in (2, 3):
        frame = model.render(CAMERA, antialias=across)
        fine = model.render(CAMERA.resized(48 * across, 48 * across)).colour
        assert_allclose(
            frame.colour, fine.reshape(48, across, 48, across, 3).mean((1, 3)), atol=0.01
        )
        assert_array_equal(frame.depth, model.render(CAMERA).depth)


def test_frames_have_their_layers_and_straight_alpha(model, tmp_path):
    settings = api.FilmSettings(depth=True, normals=True, opacity=True, alpha=True, antialias=2)
    api.write_film(model, [CAMERA], tmp_path, settings)
    frame, rgba = model.render(CAMERA, antialias=2, normals=True), picture(tmp_path / "0000.png")
    assert_allclose(rgba[..., :3] * rgba[..., 3:] + 1 - rgba[..., 3:], frame.colour, atol=0.01)
    assert_allclose(rgba[..., 3], frame.opacity, atol=0.003)
    for layer in ("depth", "normals", "opacity"):
        assert_allclose(np.load(tmp_path / f"0000_{layer}.npy"), getattr(frame, layer), atol=1e-5)
        assert picture(tmp_path / f"previews/0000_{layer}.png").std() > 0.05


def test_slices_share_a_folder_and_add_up_to_the_whole(model, tmp_path):
    cameras, settings = api.camera_path(model, "spiral", 3), api.FilmSettings(depth=True)
    whole, parts = tmp_path / "whole", tmp_path / "parts"
    api.write_film(model, cameras, whole, settings)
    for frames in (slice(2, 9), slice(0, 2)):
        api.write_film(model, cameras, parts, settings, frames=frames)
    with pytest.raises(api.NerfError, match="already holds 0001.png"):
        api.write_film(model, cameras, parts, settings, frames=slice(1, 2))
    api.write_film(model, cameras, parts, settings, frames=slice(1, 2), overwrite=True)
    files = [{p.relative_to(f): p.read_bytes() for p in f.rglob("*.*")} for f in (whole, parts)]
    assert len(files[0]) == 9 and files[0] == files[1]

    (parts / "notes.txt").touch()
    api.write_film(model, cameras[:1], parts, overwrite=True)
    assert sorted(path.name for path in parts.rglob("*.*")) == ["0000.png", "notes.txt"]


@pytest.mark.once
def test_the_command_makes_an_mp4_for_browsers_at_an_odd_size(model, run, tmp_path):
    out, path = tmp_path / "new" / "a b.mp4", tmp_path / "path.json"
    flags = "--size", 75, 51, "--length", 5, "--fps", 12, "--depth", "--background", 0, 0.5, 1
    call(render, run, "--out", out, "--save-cameras", path, *flags)
    facts, frames = read_video(out)
    assert (facts["codec"], facts["size"], facts["fps"], len(frames)) == ("h264", (76, 52), 12, 5)
    assert facts["pix_fmt"].startswith("yuv420p") and "bt709" in facts["pix_fmt"]
    assert out.read_bytes().index(b"moov") < out.read_bytes().index(b"mdat")
    for frame, camera in zip(frames, api.load_cameras(path, model), strict=True):
        wanted = model.render(camera, background=(0, 0.5, 1)).colour
        assert np.abs(frame[:51, :75] - wanted).mean() < 0.02
    assert sorted(file.name for file in out.parent.iterdir()) == ["a b.mp4", "a b_depth.mp4"]


@pytest.mark.once
def test_only_the_job_with_frame_0_saves_the_cameras(model, run, tmp_path):
    path = tmp_path / "path.json"
    flags = "--out", tmp_path / "frames", "--length", 3, "--size", 8, 8, "--save-cameras", path
    for frame, is_saved in ((2, False), (0, True), (1, True)):
        call(render, run, *flags, "--frames", frame)
        assert path.exists() == is_saved
    assert len(api.load_cameras(path, model)) == 3


@pytest.mark.once
def test_the_viewers_command_to_film_a_path_names_the_encoding(model, run, capsys):
    controller = Controller(model, (64, 64), run)
    controller.add_keyframe()
    controller.save_path()
    assert " ".join(FLAGS) in capsys.readouterr().out.replace("'", "")


@pytest.mark.once
def test_a_gif_loops_at_its_exact_size(model, tmp_path):
    cameras = [camera.reframed(33, 21) for camera in api.camera_path(model, frames=4)]
    api.write_film(model, cameras, tmp_path / "a.gif")
    with Image.open(tmp_path / "a.gif") as gif:
        assert (gif.size, gif.n_frames, gif.info["loop"]) == ((33, 21), 4, 0)
        gif.seek(3)
        assert_allclose(
            np.array(gif.convert("RGB")) / 255, model.render(cameras[3]).colour, atol=0.05
        )


@pytest.mark.once
def test_an_interrupted_or_truncated_video_leaves_the_old_file(tmp_path, monkeypatch):
    (path := tmp_path / "a.mp4").write_text("old")
    with pytest.raises(KeyboardInterrupt), video(path, (8, 8), 30) as add:
        add(np.zeros((8, 8, 3)))
        raise KeyboardInterrupt
    write_frames = imageio_ffmpeg.write_frames

    def fill_the_disk(partial, *arguments, **options):
        try:
            yield from write_frames(partial, *arguments, **options)
        finally:
            with open(partial, "r+b") as stream:
                stream.truncate(100)

    monkeypatch.setattr(imageio_ffmpeg, "write_frames", fill_the_disk)
    with pytest.raises(api.NerfError, match="Cannot write"), video(path, (8, 8), 30) as add:
        add(np.zeros((8, 8, 3)))
    assert list(tmp_path.iterdir()) == [path] and path.read_text() == "old"


def test_view_dependence_is_the_fields_colour_over_the_whole_sphere(model, tmp_path):
    figure = api.view_dependence(model, CAMERA, (28, 19))
    assert np.linalg.norm(figure.point - CENTRE) == pytest.approx(RADIUS, abs=STEP)
    assert_allclose(unit(figure.point - CAMERA.position), pixel_rays(CAMERA)[19, 28], atol=1e-4)
    assert_allclose(figure.directions[0, 64, 64], -pixel_rays(CAMERA)[19, 28], atol=0.02)
    assert (figure.directions.reshape(-1, 3) @ np.vstack([np.eye(3), -np.eye(3)]).T).max(
        0
    ).min() > 0.99
    assert_allclose(figure.colours, known_ball.colour(figure.point, -figure.directions), atol=1e-3)
    figure.save(tmp_path / "figure.png")
    assert picture(tmp_path / "figure.png").std() > 0.05
    for pixel, message in (((0, 0), "no surface"), ((48, 0), "outside")):
        with pytest.raises(api.NerfError, match=message):
            api.view_dependence(model, CAMERA, pixel)


def test_scores_leave_out_ignored_pixels_and_the_crop(model, tmp_path):
    render = model.render(CAMERA).colour
    photo = to_bytes(render * 0.9)
    photo[:, 30:] = 0  # a passer-by
    Image.fromarray(photo[..., 0] > 0).save(tmp_path / "mask.png")
    Image.new("L", (48, 48)).save(tmp_path / "blank.png")
    masks = (Mask(tmp_path / name, "ignore") for name in ("blank.png", "mask.png"))
    model.crop = LOWER_PART
    (score,) = api.evaluate(model, [api.View("a", CAMERA, photo, mask=m) for m in masks]).views
    kept = render[:, :30], photo[:, :30] / 255
    assert score.psnr == pytest.approx(-10 * np.log10(np.mean(np.subtract(*kept) ** 2)), abs=1e-3)
    window = {"gaussian_weights": True, "sigma": 1.5, "use_sample_covariance": False}
    wanted = structural_similarity(*kept, data_range=1, channel_axis=2, **window)
    assert score.ssim == pytest.approx(wanted, abs=1e-4)


@pytest.mark.parametrize("alpha_counts", [True, False])
def test_gaps_in_a_photo_are_scored_only_if_they_were_trained_on(model, monkeypatch, alpha_counts):
    monkeypatch.setattr(model, "origin", replace(model.origin, alpha_counts=alpha_counts))
    photo = np.dstack([model.render(CAMERA).colour, np.ones((48, 48))])
    photo[20:28, 20:28] = 0
    assert (api.evaluate(model, [api.View("a", CAMERA, photo)]).psnr < 40) == alpha_counts


def test_the_preview_is_the_first_scored_frame(model, tmp_path, monkeypatch):
    frame, rendered = model.render(CAMERA), []
    monkeypatch.setattr(model, "render", lambda camera, cropped: rendered.append(camera) or frame)
    views = [api.View("a", CAMERA, np.full((48, 48, 3), grey)) for grey in (0.2, 0.8)]
    api.evaluate(model, views, preview=tmp_path / "preview.png")
    render, truth, _ = np.hsplit(picture(tmp_path / "preview.png"), 3)
    assert len(rendered) == 2 and (truth == 0.2).all()
    assert_allclose(render, frame.colour, atol=0.003)


@pytest.mark.once
def test_a_pose_is_fitted_without_gains_if_training_had_none(model, monkeypatch):
    monkeypatch.setattr(fitting, "fit_exposure", lambda *_: pytest.fail("it fitted gains"))
    photo, kept = model.render(CAMERA).colour, np.ones((48, 48), bool)
    aside = replace(CAMERA, pose=api.look_at(CAMERA.position, CENTRE + 4, (0, 0, 1)))
    before, after = (
        np.abs(model.render(camera).colour - photo).mean()
        for camera in (aside, fitting.fit_pose(model, aside, photo, kept))
    )
    assert after < before / 3


@pytest.mark.once
@pytest.mark.parametrize("kind", ["JSON", "LLFF"])
def test_exported_cameras_lead_to_the_same_photos_and_masks(
    model, tmp_path, monkeypatch, capsys, kind
):
    if kind == "JSON":
        write_photos(tmp_path / "images")
        write_photos(tmp_path / "hidden")
        write_json(
            tmp_path, lambda n: {"mask_path": "hidden/03.png"} if n == 3 else {}, axes="opencv"
        )
    else:
        write_photos(tmp_path / "images_2", size=(32, 24))
        write_photos(tmp_path / "masks", ["03.png.png"])
        write_llff(tmp_path)
    capture = api.load_capture(tmp_path, 2)
    cameras, names = zip(*((view.camera, view.name) for view in capture.train), strict=True)
    origin = replace(model.origin, cameras=cameras, names=names, folder=tmp_path, downscale=2)
    monkeypatch.setattr(model, "origin", replace(origin, axes=capture.axes))
    api.save_run(model, run := tmp_path / "run")
    call(export, run, "--out", tmp_path / "again.json")
    again = in_order(api.load_capture(tmp_path / "again.json"))
    assert [(v.source, v.mask) for v in again] == [(v.source, v.mask) for v in capture.train]
    assert all(view.camera.is_close_to(c) for view, c in zip(again, cameras, strict=True))
    assert api.load_capture(tmp_path / "again.json").axes == capture.axes
    assert again[2].mask.path.name.startswith("03.png")
    capture.pose_file.unlink()
    (tmp_path / "again.json").unlink()
    call(export, run, "--out", tmp_path / "bare.json")
    assert "masks that it names are left out" in capsys.readouterr().out


@pytest.mark.once
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_crops_walls_may_be_as_far_away_as_numbers_go(model):
    model.crop = (*[-1e4] * 3, 1e4, 1e4, LOWER_PART[5])
    near = model.render(CAMERA).colour
    model.crop = (*[-1.7e308] * 3, 1.7e308, 1e99, LOWER_PART[5])
    assert_allclose(model.render(CAMERA).colour, near, atol=1e-3)


@pytest.mark.once
def test_evaluate_writes_pairs_that_give_its_scores_again(model, run, tmp_path):
    cameras = model.origin.cameras[:10]
    capture = api.capture_from_arrays([0.9 * model.render(c).colour for c in cameras], cameras)
    scene = "--scene", write_scene(tmp_path / "scene", capture)
    call(evaluate, run, *scene, "--pairs", "--errors")
    views = json.loads((run / "metrics.json").read_text())["views"]
    assert len(views) == 2
    for number, view in enumerate(views):
        kinds = ("render", "truth", "error")
        image, truth, error = (picture(run / f"evaluation/{k}/{number:04d}.png") for k in kinds)
        assert view["psnr"] == pytest.approx(-10 * np.log10(np.mean((image - truth) ** 2)), abs=0.1)
        assert error[0, 0].sum() > error[24, 24].sum()  # a tenth of white is the larger error
    call(render, run, *scene, "--path", "held-out", "--frames", 1, "--out", tmp_path / "frames")
    assert_array_equal(picture(tmp_path / "frames/0001.png"), image)


def test_fusion_agrees_with_numpy(model):
    views, band = survey(model, None, 6, 32, "Testing"), 0.05
    rng = np.random.default_rng(0)
    points, normals = np.float32(
        [rng.uniform(-0.3, 1.3, (4000, 3)), unit(rng.normal(size=(4000, 3)))]
    )
    x, y, depth = np.einsum("vij,pj->ivp", views.projections, np.insert(points, 3, 1, axis=1))
    framed = (np.minimum(x, y) > 0) & (np.maximum(x, y) < 32 * depth)
    pixels = np.arange(6)[:, None], *((a / depth).astype(int).clip(0, 31) for a in (y, x))
    gaps = np.where(views.depths[pixels] > 0, views.depths[pixels] - depth, 1e3) / band
    weights = framed * (2 + 2 * gaps).clip(0, 1)
    doubt = 3 * (framed.sum(0).clip(0, 1.5) - weights.sum(0)).clip(0)
    mean = ((weights * gaps.clip(max=1)).sum(0) - doubt) / (weights.sum(0) + doubt).clip(1e-9)
    facing = np.sum(normals * unit(views.eyes[:, None] - points), axis=2).clip(0.05)
    shares = (framed * (facing / (1 + 4 * gaps**2)) ** 2)[..., None]
    rgb = (views.colours[pixels][..., None] >> (0, 8, 16)) & 255

    fusion = Fusion(views, band)
    distances, seen = fusion.distances(points)
    # Rounding may put a point or two into the next pixel.
    assert np.quantile(np.abs(distances - np.where(framed.any(0), mean, 1)), 0.999) < 1e-3
    assert seen.any() and np.mean(seen == ((framed & (np.abs(gaps) < 1)).sum(0) >= 2)) > 0.999
    colours = (shares * rgb).sum(0) / (255 * shares.sum(0) + 1e-30)
    assert np.quantile(np.abs(fusion.colours(points, normals) - colours), 0.999) < 1e-3


def test_a_closed_mesh_is_the_ball_without_its_cavity_or_crumb(mesh):
    shape = trimesh.Trimesh(mesh.vertices, mesh.faces)
    assert shape.is_watertight and shape.body_count == 1
    assert shape.volume == pytest.approx(4 / 3 * np.pi * RADIUS**3, rel=0.05)  # so faces point out
    assert np.abs(np.linalg.norm(mesh.vertices - CENTRE, axis=1) - RADIUS).mean() < 0.25 * mesh.cell
    outwards = unit(mesh.vertices - CENTRE)
    assert np.sum(mesh.normals * outwards, axis=1).mean() > 0.97
    wanted = known_ball.colour(mesh.vertices, -outwards)
    assert np.abs(mesh.colours - wanted).mean() < 0.02


@pytest.mark.once
def test_a_mesh_is_open_where_no_camera_saw_it(model, monkeypatch):
    above = tuple(c for c in model.origin.cameras if c.position[2] > CENTRE[2] + SIDE)
    monkeypatch.setattr(model, "origin", replace(model.origin, cameras=above))
    vertices = api.extract_surface(model, SMALL).vertices - CENTRE
    assert_allclose(np.linalg.norm(vertices, axis=1), RADIUS, atol=8)
    assert -0.95 * RADIUS < vertices[:, 2].min() < 0


@pytest.mark.once
def test_an_unbounded_scene_gives_its_subject_with_or_without_a_crop():
    def heights(surface):
        return np.linalg.norm(surface.vertices - CENTRE, axis=1) - RADIUS

    few = replace(SMALL, views=10)
    with known_ball.build("unbounded") as model:
        found = api.extract_surface(model, few)
        model.crop = (*(CENTRE - 1e4), *(CENTRE + 1e4))
        cropped = api.extract_surface(model, few)
        whole = api.extract_surface(model, replace(few, smallest_piece=0.003))
    for mesh in (found, cropped):
        assert np.abs(heights(mesh)).mean() < 2 * STEP and heights(mesh).max() < 10
        assert_allclose(np.ptp(mesh.vertices, axis=0)[:2], 2 * RADIUS, atol=10)
    wanted = known_ball.colour(found.vertices, unit(CENTRE - found.vertices))
    assert np.abs(found.colours - wanted).mean() < 0.04
    assert cropped.box == pytest.approx(model.settings.bounds)
    assert heights(whole).max() > 40  # the cloud


@pytest.mark.once
def test_a_density_threshold_is_in_the_inputs_units_or_else_found(model):
    offset = 5  # outside the ball
    faint = np.exp(4 - SHARPNESS * offset / SIDE) / SIDE
    for options, radius in (
        ({"threshold": faint}, RADIUS + offset),
        ({"source": "density"}, RADIUS),
    ):
        mesh = api.extract_surface(model, replace(SMALL, resolution=96, **options))
        radii = np.linalg.norm(mesh.vertices - CENTRE, axis=1)
        assert np.median(radii) == pytest.approx(radius, abs=1) and radii.min() > 0.9 * RADIUS


@pytest.mark.once
@pytest.mark.parametrize("extension", ["ply", "obj", "GLB"])
def test_every_format_keeps_the_frame_and_the_colours(mesh, tmp_path, extension):
    mesh.save(path := tmp_path / f"mesh.{extension}")
    loaded = trimesh.load(path, force="mesh", process=False, skip_materials=True)
    assert_allclose(loaded.triangles, mesh.vertices[mesh.faces], atol=1e-3)
    colours = loaded.visual.vertex_colors[loaded.faces, :3] / 255
    gamma = 2.2 if extension == "GLB" else 1
    assert_allclose(colours, mesh.colours[mesh.faces] ** gamma, atol=0.012)

    replace(mesh, faces=None).save(path, overwrite=True)
    (cloud,) = trimesh.Scene(trimesh.load(path)).geometry.values()
    assert_allclose(cloud.vertices, mesh.vertices, atol=1e-3)


@pytest.mark.once
def test_the_command_exports_points_with_normals_within_the_runs_crop(model, tmp_path):
    model.crop = LOWER_PART
    api.save_run(model, run := tmp_path / "run")
    flags = "--points", "--count", 3000, "--resolution", 48, "--views", 16
    call(export, run, "--out", tmp_path / "points.ply", *flags)
    data = trimesh.load(tmp_path / "points.ply").metadata["_ply_raw"]["vertex"]["data"]
    points = np.column_stack([data[axis] for axis in "xyz"]) - CENTRE
    normals = np.column_stack([data[f"n{axis}"] for axis in "xyz"])
    assert len(points) == 3000 and 30 < points[:, 2].max() < 41
    assert np.abs(np.linalg.norm(points, axis=1) - RADIUS).mean() < 1.5
    assert np.sum(normals * unit(points), axis=1).mean() > 0.95
    assert np.corrcoef(data["red"], points[:, 0])[0, 1] > 0.95


@pytest.mark.once
def test_a_crop_is_saved_checked_and_removed(tmp_path):
    write_crop(tmp_path, np.reshape(LOWER_PART, (2, 3)))
    assert read_crop(tmp_path) == LOWER_PART
    (tmp_path / "crop.json").write_text('{"box": [0, 0, 0, 1, 1, 0]}')
    with pytest.raises(api.NerfError, match="crop.json"):
        read_crop(tmp_path)
    write_crop(tmp_path, None)
    assert read_crop(tmp_path) is None


@pytest.mark.once
def test_mistakes_are_reported_before_any_rendering(run, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(api.Model, "trace", lambda *_, **__: pytest.fail("it began to render"))
    monkeypatch.chdir(tmp_path)
    for name in ("old.mp4", "old.ply"):
        (tmp_path / name).write_text("old")

    def refused(message, command, flags):
        with pytest.raises(SystemExit, match="2"):
            call(command, run, *flags.split())
        assert message in capsys.readouterr().err

    refused("Give an .mp4", render, "--out a.avi")
    refused("End it in .ply", export, "--out a.stl")
    refused("End it in .png", render, "--out a --view-dependence 3 3")
    for flag in ("--depth", "--background 0 0 0", "--antialias 2"):
        refused("no effect", render, f"--out a.png --view-dependence 3 3 {flag}")
    refused("only for --path held-out", render, "--out a --scene .")
    refused("is for --points", export, "--out a.ply --count 1000000")
    refused("For --resolution, end", export, "--out a.json --resolution 64")
    refused("For --no-crop, end", export, "--out a.json --no-crop")
    refused("has no --fps", render, "--out a --fps 24")
    refused("--length", render, "--out a --length 65537")
    refused("--size: the image size", render, "--out a --size 20000 20000")
    refused("already exists", render, "--out old.mp4")
    refused("already exists", export, "--out old.ply")
    refused("Cannot write", render, "--out old.ply/frames")
    refused("Cannot write", export, "--out old.ply/a.ply")
    refused("--alpha", render, "--out a.mp4 --alpha")
    refused("50 or less", render, "--out a.gif --fps 60")
    refused("--frames", render, "--out a --frames 1-2")
    refused("has 120 frames", render, "--out a --frames 120:130")
    refused("--antialias", render, "--out a --antialias 0")
    refused("crop box", render, "--out a --crop 0 0 0 1 1 0")
    refused("outside the scene", export, "--out a.ply --crop 0 0 0 1 1 1")
    refused("--resolution", export, "--out a.ply --resolution 5000")
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=200_000))
    refused("MB free", render, "--out . --depth")
    refused("MB free", export, "--out a.ply")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["old.mp4", "old.ply", "run"]
    assert (tmp_path / "old.mp4").read_text() == "old"
