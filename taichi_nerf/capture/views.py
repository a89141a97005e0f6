"""Pairing a listing's cameras with its photos, from the photos' headers alone."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import compress

from taichi_nerf.capture.camera import Camera, Size
from taichi_nerf.capture.choices import Axes, MaskUse
from taichi_nerf.capture.images import Header, Photo, read_header
from taichi_nerf.capture.listing import MAKING_POSES, Entry, Listing, blaming
from taichi_nerf.capture.masks import apply_use, find_mask
from taichi_nerf.capture.paths import PhotoSet, SceneFiles, photos_in
from taichi_nerf.capture.record import View
from taichi_nerf.errors import NerfError

FEWEST_POSED = 8


@dataclass(frozen=True)
class Pairing:
    """A view at the size that its camera declares, and its photo at every size that exists."""

    view: View
    held_out: bool
    copies: dict[int, tuple[Photo, Size]]  # by the N of images_N

    @property
    def largest(self) -> Size:
        return self.copies[min(self.copies)][1]


def pair(
    listing: Listing, files: SceneFiles, axes: Axes, masks: MaskUse
) -> tuple[list[Pairing], list[str]]:
    notes = _check_missing(listing, files) + _check_unposed(listing)
    used = (entry.split != "unused" for entry in listing.entries)
    found = {n: path for n, path in compress(enumerate(listing.photos), used) if path}
    entries, paths = [listing.entries[n] for n in found], list(found.values())
    headers = list(map(read_header, paths))
    reduction = listing.photo_sets[0].reduction
    cameras = [
        _camera(e, h, reduction).read_as(e.axes or axes)
        for e, h in zip(entries, headers, strict=True)
    ]

    copies = {reduction: _oriented(cameras, headers)}
    if count := sum(photo.turned for photo, _ in copies[reduction]):
        notes.append(f"Turned {count} photos by their EXIF tags, to match their cameras.")
    for photos in listing.photo_sets[1:]:
        if reduced := _reduced_copies(photos, found, cameras):
            copies[photos.reduction] = reduced
        else:
            notes.append(f"Passed over images_{photos.reduction}/: it does not match the photos.")

    named = [e.mask or find_mask(path, files) for e, path in zip(entries, paths, strict=True)]
    settled, mask_notes = apply_use(named, masks)
    pairings = []
    for n, (entry, camera, mask) in enumerate(zip(entries, cameras, settled, strict=True)):
        mask, turned = mask and mask.fitted_to(camera), copies[reduction][n][0].turned
        held = 1 if turned else headers[n].orientation
        view = View(entry.name, camera, paths[n], entry.depth_range, mask, orientation=held)
        own = {reduction: photos[n] for reduction, photos in copies.items()}
        pairings.append(Pairing(view, entry.split == "held out", own))
    return pairings, notes + mask_notes


def too_few_posed(posed: int, photos: int) -> bool:
    """So few, and so small a share, that the reconstruction must have failed."""
    return posed < min(FEWEST_POSED, photos / 2)


def _check_missing(listing: Listing, files: SceneFiles) -> list[str]:
    pairs = list(zip(listing.entries, listing.photos, strict=True))
    train = [(entry.name, path) for entry, path in pairs if entry.split == "train"]
    absent = [name for name, path in train if not path]
    if 2 * len(absent) > len(train):
        raise NerfError(
            f"{listing.path} lists {len(train)} images, but only {len(train) - len(absent)} exist. "
            f"The first that is missing is '{absent[0]}', which was sought at that path, in "
            f"images/ and images_N/, and by its name. Put the images under {files.folder}."
        )
    notes = []
    if missing := [entry.name for entry, path in pairs if not path]:
        notes.append(f"Skipped {len(missing)} frames with no image, such as '{missing[0]}'.")
    if listing.photo_sets[0].moved and listing.photo_sets[0].found:
        home = next(filter(None, listing.photos)).parent
        notes.append(f"The photos are not where {listing.path.name} says; found them in {home}.")
    return notes


def _check_unposed(listing: Listing) -> list[str]:
    if listing.format == "Blender":  # rendered, and often stored among depth and normal maps
        return []
    posed = set(filter(None, listing.photos))
    folders = {path.parent for path in posed}
    total = len(posed.union(*map(photos_in, folders)))
    count = f"Only {len(posed)} of {total} photos have poses"
    if too_few_posed(len(posed), total):
        raise NerfError(
            f"{count} in {listing.path}, too few to train on. Take sharp photos that overlap "
            f"more, and estimate the poses again. {MAKING_POSES}"
        )
    return [f"{count}; the others are not used."] if total > len(posed) else []


def _camera(entry: Entry, header: Header, reduction: int) -> Camera:
    width, height = header.size
    with blaming(entry.place):
        camera = entry.camera((width * reduction, height * reduction))
        if not camera.fits(header.upright_size):
            camera.check_fits(header.size)
    return camera


def _oriented(cameras: Sequence[Camera], headers: Sequence[Header]) -> list[tuple[Photo, Size]]:
    """Poses refer to the pixels as stored, unless a camera's shape shows that EXIF was obeyed.

    That then goes for upside-down and square photos too, whose shapes cannot tell.
    """
    pairs = list(zip(cameras, headers, strict=True))
    obeyed = any(not camera.fits(header.size) for camera, header in pairs)
    return [
        (Photo(header.path, turned=True), header.upright_size)
        if obeyed and header.orientation != 1 and camera.fits(header.upright_size)
        else (Photo(header.path), header.size)
        for camera, header in pairs
    ]


def _reduced_copies(
    photos: PhotoSet, wanted: Collection[int], cameras: Sequence[Camera]
) -> list[tuple[Photo, Size]] | None:
    """A folder's copies, if every one is there, can be opened and has its camera's shape."""
    try:
        headers = [read_header(path) for n in wanted if (path := photos.paths[n])]
    except NerfError:
        return None
    if len(headers) < len(wanted):
        return None
    copies = _oriented(cameras, headers)
    return copies if all(map(Camera.fits, cameras, (size for _, size in copies))) else None
