"""One small scene, saved in each format. COLMAP's files are written by pycolmap, not by us."""

import json
from dataclasses import replace

import numpy as np
from PIL import Image
from small_scenes import orbit

WIDTH, HEIGHT, FOCAL = 64, 48, 70.0
CAMERAS = [
    replace(camera, size=(WIDTH, HEIGHT), focal=(FOCAL, FOCAL), centre=(WIDTH / 2, HEIGHT / 2))
    for camera in orbit(12, 48)
]
NAMES = [f"{n:02d}.png" for n in range(len(CAMERAS))]
POINTS = np.random.default_rng(0).uniform(-0.5, 0.5, (30, 3))
PINHOLE = ("SIMPLE_PINHOLE", WIDTH, HEIGHT, [FOCAL, WIDTH / 2, HEIGHT / 2])


def picture(number):
    """Red rises to the right and green downwards; blue tells the photos apart."""
    x, y = np.meshgrid(np.arange(WIDTH), np.arange(HEIGHT))
    return np.dstack([4 * x, 4 * y, np.full_like(x, 100 + 4 * number)]).astype(np.uint8)


def save(path, pixels, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, **options)


def write_photos(folder, names=NAMES, size=(WIDTH, HEIGHT)):
    for number, name in enumerate(names):
        small = Image.fromarray(picture(number)).resize(size, Image.Resampling.BOX)
        save(folder / name, np.asarray(small))


def write_json(scene, each=lambda number: {}, names=NAMES, **top):
    """Frames are in reverse, as COLMAP's converters may leave them. A key set to None is absent."""
    frames = [
        {"file_path": f"images/{name}", "transform_matrix": camera.pose.tolist()} | each(number)
        for number, (name, camera) in enumerate(zip(names, CAMERAS, strict=True))
    ]
    top = {"fl_x": FOCAL, "fl_y": FOCAL, "w": WIDTH, "h": HEIGHT, "frames": frames[::-1]} | top
    document = {key: value for key, value in top.items() if value is not None}
    (scene / "transforms.json").write_text(json.dumps(document, indent=1))


def write_nerfstudio(scene, each=lambda number: {}, **top):
    header = f"ply\nformat ascii 1.0\nelement vertex {len(POINTS)}\n"
    header += "".join(f"property double {axis}\n" for axis in "xyz") + "end_header"
    np.savetxt(scene / "points.ply", POINTS, header=header, comments="")
    done = [[1, 0, 0, 0], [0, 0, 1, 0], [0, -1, 0, 0]]
    keys = {"camera_model": "OPENCV", "ply_file_path": "points.ply", "applied_transform": done}
    write_json(scene, each, **keys | top)


def write_llff(scene, cameras=CAMERAS):
    rows = []
    for camera in cameras:
        right, up, back, position = camera.pose[:3].T
        matrix = np.column_stack([-up, right, back, position, (HEIGHT, WIDTH, FOCAL)])
        rows.append([*matrix.flat, 3, 5])
    np.save(scene / "poses_bounds.npy", rows)


def write_colmap(scene, text=False, place="sparse/0", names=NAMES, lens=lambda number: PINHOLE):
    """Ids have holes and run against the names. Every other image has no keypoints."""
    import pycolmap  # only here, so that the GPU tests run without the `prepare` extra

    model = pycolmap.Reconstruction()
    for number, (name, camera) in enumerate(zip(names, CAMERAS, strict=False)):
        kind, width, height, parameters = lens(number)
        own_id = 100 - 3 * number
        model.add_camera_with_trivial_rig(
            pycolmap.Camera(
                camera_id=own_id, model=kind, width=width, height=height, params=parameters
            )
        )
        keypoints = np.ones((0 if number % 2 else len(POINTS), 2))
        image = pycolmap.Image(name=name, keypoints=keypoints, camera_id=own_id, image_id=own_id)
        to_camera = np.linalg.inv(camera.pose @ np.diag([1, -1, -1, 1]))
        model.add_image_with_trivial_frame(image, pycolmap.Rigid3d(to_camera[:3]))
    for number, point in enumerate(POINTS):
        model.add_point3D(point, pycolmap.Track([pycolmap.TrackElement(100, number)]))
    (scene / place).mkdir(parents=True, exist_ok=True)
    (model.write_text if text else model.write_binary)(str(scene / place))
    return scene / place


WRITERS = {
    "instant-ngp": write_json,
    "nerfstudio": write_nerfstudio,
    "COLMAP binary": write_colmap,
    "COLMAP text": lambda scene: write_colmap(scene, text=True),
    "LLFF": write_llff,
}


def in_order(capture):
    return sorted(capture.train + capture.held_out, key=lambda view: view.name)


def assert_clean(capture):
    """Every photo is there, and has its own camera."""
    for number, (view, camera) in enumerate(zip(in_order(capture), CAMERAS, strict=True)):
        assert view.camera.is_close_to(camera)
        np.testing.assert_array_equal(view.read()[..., :3], picture(number))


def notes(capture):
    return "\n".join(capture.notes)
