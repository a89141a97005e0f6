"""A camera, in the input's own frame and units.

`pose` maps camera to world; the camera's x, y and z point right, up and back. Pixel coordinates
start at the image's top-left corner, so the first pixel's centre is (0.5, 0.5). Distortion follows
OpenCV, and acts on normalised coordinates whose y points down.
"""

import math
import reprlib
from dataclasses import astuple, dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from taichi_nerf.capture.choices import Axes
from taichi_nerf.capture.limits import MAX_COORDINATE, check_image_size
from taichi_nerf.errors import NerfError

Size = tuple[int, int]  # width, height


@dataclass(frozen=True, eq=False)
class Camera:
    pose: np.ndarray  # 4 x 4; 3 x 4 is accepted, and a uniform scale is removed
    size: Size
    focal: tuple[float, float]  # in pixels
    centre: tuple[float, float]  # the principal point, in pixels
    radial: tuple[float, float, float, float] = (0, 0, 0, 0)  # k1 to k4
    tangential: tuple[float, float] = (0, 0)  # p1, p2
    fisheye: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "pose", _rigid(self.pose))
        for name in ("size", "focal", "centre", "radial", "tangential"):
            number = int if name == "size" else float
            object.__setattr__(self, name, tuple(map(number, getattr(self, name))))
        check_image_size(*self.size)
        if not all(1e-3 < focal < 1e9 for focal in self.focal):
            raise NerfError(f"the focal length is {self.focal}; it must be positive, in pixels")
        if not np.abs(self.centre).max() < 1e7:
            raise NerfError(f"the principal point is {self.centre}; it must be near the image")
        if not np.abs(distortion := (*self.radial, *self.tangential)).max() < 1e3:
            raise NerfError(f"the distortion is {distortion}; no lens has such coefficients")

    @classmethod
    def pinhole(cls, pose: ArrayLike, width: int, height: int, focal: float) -> "Camera":
        return cls(np.asarray(pose), (width, height), (focal, focal), (width / 2, height / 2))

    @property
    def position(self) -> np.ndarray:
        return self.pose[:3, 3]

    @property
    def forward(self) -> np.ndarray:
        return -self.pose[:3, 2]

    @property
    def field_of_view(self) -> float:
        """From side to side, in degrees, leaving distortion aside."""
        half = self.size[0] / 2 / self.focal[0]
        return 2 * math.degrees(half if self.fisheye else math.atan(half))

    def rough_rays(self, places: np.ndarray) -> np.ndarray:
        """Unit directions through places given as shares of the size, leaving out distortion."""
        x, y = ((places * self.size - self.centre) / self.focal).T
        ahead = np.ones_like(x)
        if self.fisheye:
            ahead = np.cos(np.hypot(x, y)) / np.sinc(np.hypot(x, y) / np.pi)
        rays = np.column_stack([x, -y, -ahead]) @ self.pose[:3, :3].T
        return rays / np.linalg.norm(rays, axis=1, keepdims=True)

    def is_close_to(self, other: "Camera") -> bool:
        pairs = zip(astuple(self), astuple(other), strict=True)
        return all(np.allclose(mine, theirs, atol=1e-6) for mine, theirs in pairs)

    def fits(self, size: Size) -> bool:
        """A reduced photo will do, rounded either way. A turned or cropped one has other rays."""
        stretch = size[0] / self.size[0] * self.size[1] / size[1]
        return abs(stretch - 1) <= max(1.5 / min(*self.size, *size), 0.005)

    def check_fits(self, size: Size) -> None:
        if not self.fits(size):
            raise NerfError(
                f"its camera is {self.size[0]}x{self.size[1]} but its photo is {size[0]}x{size[1]}"
            )

    def resized(self, width: int, height: int) -> "Camera":
        """The same view, in another number of pixels."""
        x, y = width / self.size[0], height / self.size[1]
        return replace(
            self,
            size=(width, height),
            focal=(self.focal[0] * x, self.focal[1] * y),
            centre=(self.centre[0] * x, self.centre[1] * y),
        )

    def reframed(self, width: int, height: int) -> "Camera":
        """The same view from top to bottom, unstretched, with more or less of it at the sides."""
        scale = height / self.size[1]
        return replace(
            self,
            size=(width, height),
            focal=(self.focal[0] * scale, self.focal[1] * scale),
            centre=(
                (self.centre[0] - self.size[0] / 2) * scale + width / 2,
                self.centre[1] * scale,
            ),
        )

    def read_as(self, axes: Axes) -> "Camera":
        """This camera, if its pose was written with those axes."""
        return replace(self, pose=flip_axes(self.pose)) if axes == "opencv" else self

    def size_over(self, factor: float) -> Size:
        width, height = (max(1, round(side / factor)) for side in self.size)
        return width, height

    def downscaled(self, factor: float) -> "Camera":
        return self.resized(*self.size_over(factor))


def flip_axes(pose: np.ndarray) -> np.ndarray:
    """From right, down, forward to right, up, back; or the reverse."""
    return pose * (1, -1, -1, 1)


def check_pose_numbers(numbers: ArrayLike) -> None:
    if not np.abs(numbers).max() <= MAX_COORDINATE:
        raise NerfError(f"the pose holds NaN, infinity or a number beyond {MAX_COORDINATE:g}")


def _rigid(pose: ArrayLike) -> np.ndarray:
    try:
        matrix = np.array(pose, float)
    except (TypeError, ValueError, OverflowError):
        raise NerfError(f"the pose is not a matrix of numbers: {reprlib.repr(pose)}") from None
    if matrix.shape not in ((3, 4), (4, 4)):
        raise NerfError(f"the pose has shape {matrix.shape}; it must be 4x4 or 3x4")
    check_pose_numbers(matrix)
    left, scales, right = np.linalg.svd(matrix[:3, :3])
    if not scales[2] > 0.95 * scales[0]:  # room for poses typed with few digits
        raise NerfError("the pose's first three columns are not a rotation")
    if len(matrix) == 4 and np.abs(matrix[3, :3]).max() > 1e-3:
        raise NerfError("the pose's last row is not 0 0 0 1: is the matrix transposed?")
    rigid = np.eye(4)
    rigid[:3, :3], rigid[:3, 3] = left @ right, matrix[:3, 3]
    return rigid
