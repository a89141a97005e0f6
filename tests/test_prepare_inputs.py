"""Photos and video as cameras write them, up to the pictures that COLMAP is given."""

import struct
import subprocess
from dataclasses import replace

import numpy as np
import pillow_heif
import pytest
from PIL import Image, ImageCms
from PIL.ExifTags import IFD
from PIL.ExifTags import Base as Tag

from benchmarks import phone
from taichi_nerf.errors import NerfError
from taichi_nerf.outputs.pictures import write_png
from taichi_nerf.preparation import video
from taichi_nerf.preparation.footage import find_footage
from taichi_nerf.preparation.frames import extract_frames
from taichi_nerf.preparation.motion import Odometer
from taichi_nerf.preparation.photos import copy_photos
from taichi_nerf.preparation.selection import ENOUGH_FRAMES, Candidate, Selection
from taichi_nerf.preparation.settings import PrepareSettings

pytestmark = pytest.mark.once

DEFAULTS = PrepareSettings()


@pytest.fixture(scope="module")
def view():
    return phone.photograph(phone.on_circle(0), (192, 256))


@pytest.fixture
def folders(tmp_path):
    for name in ("in", "out"):
        (tmp_path / name).mkdir()
    return tmp_path / "in", tmp_path / "out"


def tags(orientation=1, **details):
    exif = Image.Exif()
    exif[Tag.Orientation] = orientation
    exif.get_ifd(IFD.Exif).update({Tag[name]: value for name, value in details.items()})
    return exif.tobytes()


def difference(path, expected):
    found = Image.open(path).convert("RGB")
    assert found.size == expected.size
    return np.abs(np.asarray(found, float) - expected).mean()


def display_p3():
    """An sRGB profile with P3's primaries, as seen under D50, and another name."""
    data = bytearray(ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes())
    primaries = (0.5151, 0.2412, -0.001), (0.292, 0.6922, 0.0419), (0.1571, 0.0666, 0.7841)
    for tag, xyz in zip((b"rXYZ", b"gXYZ", b"bXYZ"), primaries, strict=True):
        (offset,) = struct.unpack_from(">I", data, data.index(tag) + 4)
        struct.pack_into(">3i", data, offset + 8, *(round(65536 * value) for value in xyz))
    return bytes(data).replace("sRGB".encode("utf-16-be"), "P3  ".encode("utf-16-be"))


def test_a_phones_folder_gives_each_photo_once_and_upright(folders, view):
    source, out = folders
    on_its_side = view.transpose(Image.Transpose.ROTATE_90)
    pillow_heif.register_heif_opener()
    on_its_side.save(source / "IMG 1.HEIC", exif=tags(6), quality=90)
    on_its_side.save(source / "IMG 1.JPG", exif=tags(6), quality=95)
    on_its_side.save(source / "img_1.tiff", exif=tags(6))
    view.rotate(180).save(source / "größe #2.Png", exif=tags(3))
    view.save(source / "plain.jpeg", quality=95)
    (source / "cut.jpg").write_bytes((source / "plain.jpeg").read_bytes()[:3000])
    for junk in ("._plain.jpeg", "IMG 1.MOV", "IMG 1.AAE", "Thumbs.db"):
        (source / junk).write_bytes(b"junk")
    for derived in ("masks", "images_4"):
        (source / derived).mkdir()
        view.save(source / derived / "plain.png")

    footage = find_footage(source)
    pictures, notes = copy_photos(footage, out, DEFAULTS)
    names = ["größe_2.png", "IMG_1.jpg", "IMG_1_2.jpg", "img_1_3.jpg", "plain.jpg"]
    assert [picture.name for picture in pictures] == names
    assert max(difference(out / name, view) for name in names) < 7
    assert all(Tag.Orientation not in Image.open(out / name).getexif() for name in names)
    assert (out / "plain.jpg").read_bytes() == (source / "plain.jpeg").read_bytes()
    assert len(notes) == 1 and "cut.jpg" in notes[0]
    assert "1 videos" in footage.notes[0]


def test_tags_give_the_order_the_cameras_and_their_focal_lengths(folders, view):
    source, out = folders
    reflex = dict(FocalLength=50.0, FocalPlaneXResolution=100.0, FocalPlaneResolutionUnit=4)
    for name, second, lens in [
        ("a", 4, dict(FocalLengthIn35mmFilm=26)),
        ("b", 3, dict(FocalLengthIn35mmFilm=13)),
        ("c", 2, dict(FocalLengthIn35mmFilm=26)),
        ("d", 1, dict(ExifImageWidth=2400, ExifImageHeight=3200, **reflex)),
        ("e", 5, dict(FocalLengthIn35mmFilm=0)),
    ]:
        exif = tags(DateTimeOriginal=f"2020:01:01 10:00:0{second}", **lens)
        view.save(source / f"{name}.jpg", exif=exif)
    (d, c, b, a, e), _ = copy_photos(find_footage(source), out, PrepareSettings(size=128))
    assert [p.name[0] for p in (a, b, c, d, e)] == list("abcde")
    assert Image.open(out / a.name).size == (96, 128)
    assert a.camera == c.camera and len({p.camera for p in (a, b, d, e)}) == 4
    assert [a.focal, b.focal, d.focal] == pytest.approx([96.15, 48.07, 50 / 32 * 128], rel=1e-3)
    assert e.focal is None


def test_colours_come_out_in_srgb(folders):
    source, out = folders
    for name in ("a.jpg", "b.png"):  # sRGB's pure red, as P3 writes it
        Image.new("RGB", (64, 64), (234, 51, 35)).save(source / name, icc_profile=display_p3())
    Image.fromarray(np.full((64, 64), 0x8080, np.uint16)).save(source / "c.png")
    Image.new("RGBA", (64, 64), (9, 99, 199, 50)).save(source / "d.png", icc_profile=b"broken")
    pictures, _ = copy_photos(find_footage(source), out, DEFAULTS)
    expected = [(255, 0, 0), (255, 0, 0), (128, 128, 128), (9, 99, 199, 50)]
    for picture, colour in zip(pictures, expected, strict=True):
        copy = Image.open(out / picture.name)
        assert copy.getpixel((9, 9)) == pytest.approx(colour, abs=6)
        assert "icc_profile" not in copy.info


def test_a_phones_video_gives_sharp_upright_frames_spread_by_motion(tmp_path, monkeypatch):
    monkeypatch.setattr(video, "PLENTY_OF_FRAMES", 100)
    size, seconds, degrees = (216, 384), 8, 90
    path = phone.write_video(tmp_path / "a: b%d.MOV", seconds, size, degrees)
    pictures, notes = extract_frames(find_footage(path), tmp_path, PrepareSettings(frames=20))
    assert (len(pictures), notes, list(tmp_path.glob("*.npy"))) == (20, [], [])

    shares = np.array([int(p.name[-10:-4]) - 1 for p in pictures]) / video.SAMPLING_RATE / seconds
    assert not any(start + 0.008 < s < end - 0.008 for s in shares for start, end in phone.BLURS)
    bearings = [np.degrees(np.arctan2(*phone.walk(s, degrees)[1::-1, 3])) for s in shares]
    steps = np.diff([0, *bearings, degrees])
    assert steps[1:-1].min() > 0.3 * degrees / 20 and steps.max() < 3 * degrees / 20
    near_first = [phone.walk(n / 30 / seconds, degrees) for n in range(round(shares[1] * 240))]
    views = [phone.photograph(pose, size) for pose in near_first]
    assert min(difference(tmp_path / pictures[0].name, view) for view in views) < 8


def hlg(light):
    """ITU-R BT.2100's signal for a grey, as a share of paper white, on a screen of 1,000 nits."""
    scene = (light * 203 / 1000) ** (1 / 1.2)
    return (
        (3 * scene) ** 0.5
        if scene < 1 / 12
        else 0.178833 * np.log(12 * scene - 0.284669) + 0.559911
    )


def pq(light):
    power = (light * 203 / 10_000) ** 0.159302
    return ((0.835938 + 18.851563 * power) / (1 + 18.6875 * power)) ** 78.84375


@pytest.mark.parametrize(("transfer", "signal"), [("arib-std-b67", hlg), ("smpte2084", pq)])
def test_hdr_keeps_its_middle_tones_and_its_highlights(tmp_path, transfer, signal):
    frame = np.full((96, 128), 512, "<u2")
    frame[:64] = np.repeat([64 + 876 * signal(light) for light in (0.05, 0.18, 1, 2)], 32)
    labels = f"setparams=range=tv:colorspace=bt2020nc:color_primaries=bt2020:color_trc={transfer}"
    options = f"-f rawvideo -pix_fmt yuv420p10le -s 128x64 -i - -vf {labels} -c:v ffv1".split()
    subprocess.run(phone.ffmpeg(*options, tmp_path / "a.mkv"), input=frame.tobytes(), check=True)
    clip = video.open_video(tmp_path / "a.mkv", DEFAULTS)
    (read,) = video.read_frames(clip)
    dark, middle, white, bright = np.asarray(video.develop(read, clip), int)[32, 16::32, 1]
    assert (dark, middle) == pytest.approx((63, 118), abs=3)  # sRGB's values for 5% and 18%
    assert 215 < white < bright - 10 < 245


@pytest.mark.parametrize("options", ["-pix_fmt yuv420p", "-pix_fmt yuvj420p", "-c:v mjpeg"])
def test_ordinary_video_keeps_its_colours(tmp_path, options):
    Image.new("RGB", (160, 96), (200, 60, 30)).save(tmp_path / "a.png")
    path = tmp_path / "a.mp4"
    subprocess.run(phone.ffmpeg("-i", tmp_path / "a.png", *options.split(), path), check=True)
    clip = video.open_video(path, DEFAULTS)
    (frame,) = video.read_frames(clip)
    assert video.develop(frame, clip).getpixel((9, 9)) == pytest.approx((200, 60, 30), abs=4)
    with pytest.raises(NerfError, match="ffmpeg cannot decode it.*unheard"):
        list(video.read_frames(replace(clip, matrix="unheard")))


def test_a_video_cut_short_is_used_as_far_as_it_goes(tmp_path):
    path = tmp_path / "walk, 60 fps.MP4"
    options = "-f lavfi -i testsrc2=s=160x96:r=20:d=2 -c:v mjpeg -movflags faststart"
    subprocess.run(phone.ffmpeg(*options.split(), path), check=True)
    assert extract_frames(find_footage(path), tmp_path, DEFAULTS)[1] == []
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    pictures, (note,) = extract_frames(find_footage(path), tmp_path, DEFAULTS)
    assert pictures and "cut short" in note


def test_photos_of_200_megapixels_are_read(folders, view):
    source, out = folders
    Image.new("L", (16320, 12240), 99).save(source / "a.jpg")
    for name in "bcd":
        view.save(source / f"{name}.jpg")
    assert copy_photos(find_footage(source), out, DEFAULTS)[1] == []
    assert Image.open(out / "a.jpg").size == (1920, 1440)


def test_our_own_pictures_among_the_photos_are_left_out(folders, view):
    photos, renders = folders
    for number in range(8):
        view.save(photos / f"{number}.png")
        write_png(renders / f"{number}.png", np.asarray(view))
    assert find_footage(photos.parent).files == find_footage(photos).files
    assert len(find_footage(renders).files) == 8


def test_what_is_not_footage_is_refused_by_name(tmp_path):
    (tmp_path / "cut.mov").write_bytes(b"\0\0\0\x14ftypqt  ")
    (tmp_path / "one.jpg").touch()
    (tmp_path / "empty").mkdir()
    for name, message in [
        ("cut.mov", "cannot read this as a video"),
        ("one.jpg", "single photo"),
        ("empty", "0 photos and no video"),
        ("absent", "does not exist"),
    ]:
        with pytest.raises(NerfError, match=f"{name}.*{message}"):
            extract_frames(find_footage(tmp_path / name), tmp_path, DEFAULTS)


def test_the_odometer_counts_motion_but_not_trembling():
    wide = np.asarray(phone.photograph(phone.on_circle(0), (600, 300)).convert("L"))
    odometer = Odometer()
    assert [odometer.read(wide[:, x : x + 384]) for x in [0, 3] * 20][-1] < 4 / 384
    assert [odometer.read(wide[:, x : x + 384]) for x in range(0, 193, 4)][-1] == pytest.approx(0.5)


def test_a_long_walk_takes_more_frames_and_the_sharper_ones():
    def choose(length):
        selection, random = Selection(), np.random.default_rng(0)
        for number, distance in enumerate(np.linspace(0, length, 1500)):
            selection.offer(Candidate(number, distance, random.choice([0.4, 1])))
        return np.array(selection.kept).T[1:]

    (orbit, sharpness), (walk, _) = choose(5), choose(25)
    assert len(orbit) == ENOUGH_FRAMES and sharpness.mean() > 0.97
    assert np.diff(orbit).max() < 2 * 5 / ENOUGH_FRAMES
    assert len(walk) > 1.5 * ENOUGH_FRAMES and np.diff(walk).max() < 0.25
