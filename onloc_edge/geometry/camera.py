"""Lens models. Rays are forward-right-down; pixel (0, 0) is the centre of the top-left pixel."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

LensModel = Literal["pinhole", "fisheye"]

# No lens of the kind sees further off its axis; the pinhole's tangent diverges at 90°.
_WIDEST_OFF_AXIS_RAD = {"pinhole": math.radians(85.0), "fisheye": math.radians(115.0)}
_COEFFICIENT_COUNT = {"pinhole": 8, "fisheye": 4}
_PROFILE_SAMPLES = 4096
# Tangential terms are about a thousandth of the radial ones, so they settle in a few rounds.
_TANGENTIAL_ROUNDS = 5


@dataclass(frozen=True)
class Camera:
    """Intrinsics in OpenCV's conventions.

    `distortion` is k1 k2 p1 p2 k3 k4 k5 k6 for a pinhole and k1 k2 k3 k4 for a fisheye
    (equidistant); coefficients left off the end are zero.
    """

    width_px: int
    height_px: int
    fx_px: float
    fy_px: float
    cx_px: float
    cy_px: float
    model: LensModel = "pinhole"
    distortion: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        # NumPy scalars would widen the float32 pixel maps, which OpenCV then refuses.
        for name in ("fx_px", "fy_px", "cx_px", "cy_px"):
            object.__setattr__(self, name, float(getattr(self, name)))
        object.__setattr__(self, "distortion", tuple(map(float, self.distortion)))

    @classmethod
    def from_field_of_view(cls, width_px: int, height_px: int, horizontal_deg: float) -> "Camera":
        """An ideal pinhole with square pixels."""
        focal_px = width_px / 2 / math.tan(math.radians(horizontal_deg) / 2)
        return cls(width_px, height_px, focal_px, focal_px, (width_px - 1) / 2, (height_px - 1) / 2)

    def pixel_from_ray(self, focal_scale: float = 1.0) -> np.ndarray:
        """The (3, 3) projection of forward-right-down rays, without the distortion."""
        fx_px, fy_px = focal_scale * self.fx_px, focal_scale * self.fy_px
        return np.array([[self.cx_px, fx_px, 0], [self.cy_px, 0, fy_px], [1, 0, 0]])

    def resized(self, width_px: int, height_px: int) -> "Camera":
        """The same lens, for frames resized without cropping."""
        across, down = width_px / self.width_px, height_px / self.height_px
        return replace(
            self,
            width_px=width_px,
            height_px=height_px,
            fx_px=self.fx_px * across,
            fy_px=self.fy_px * down,
            cx_px=(self.cx_px + 0.5) * across - 0.5,
            cy_px=(self.cy_px + 0.5) * down - 0.5,
        )

    def zoomed(self, across: float, down: float) -> "Camera":
        """The lens of a picture that is magnified about its axis by these factors."""
        return replace(self, fx_px=self.fx_px * across, fy_px=self.fy_px * down)

    def cropped(self, width_px: int, height_px: int) -> "Camera":
        """The same lens, for frames cut short at the right and the bottom."""
        return replace(self, width_px=width_px, height_px=height_px)

    @cached_property
    def coefficients(self) -> tuple[float, ...]:
        """`distortion`, padded to the model's full length."""
        return self.distortion + (0.0,) * (_COEFFICIENT_COUNT[self.model] - len(self.distortion))

    @cached_property
    def max_off_axis_rad(self) -> float:
        """Past this angle the lens polynomial folds back and would draw ghosts into the frame."""
        return float(self._profile[0][-1])

    def pixels_from_rays(self, rays_camera: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Project (..., 3) rays of any length to (..., 2) pixels and a (...) mask of those seen."""
        x_px, y_px, seen = self.project(
            rays_camera[..., 0], rays_camera[..., 1], rays_camera[..., 2]
        )
        return np.stack([x_px, y_px], axis=-1), seen

    def project(
        self, forward: np.ndarray, right: np.ndarray, down: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """`pixels_from_rays` on separate components, which is several times faster for images."""
        sideways = np.sqrt(right * right + down * down)
        if self.model == "fisheye":
            off_axis_rad = np.arctan2(sideways, forward)
            in_lens = off_axis_rad <= self.max_off_axis_rad
            gain = self._fisheye_radius(off_axis_rad) / np.maximum(sideways, 1e-12)
            x, y = right * gain, down * gain
        else:
            in_lens = sideways < forward * math.tan(self.max_off_axis_rad)
            depth = np.where(in_lens, forward, np.maximum(sideways, 1.0))
            x, y = right / depth, down / depth
            if any(self.distortion):
                gain = self._pinhole_gain(x * x + y * y)
                shift_x, shift_y = self._tangential_shift(x, y)
                x, y = x * gain + shift_x, y * gain + shift_y
        x_px, y_px = x * self.fx_px + self.cx_px, y * self.fy_px + self.cy_px
        inside = (
            (x_px >= 0) & (x_px <= self.width_px - 1) & (y_px >= 0) & (y_px <= self.height_px - 1)
        )
        return x_px, y_px, in_lens & inside

    def rays_from_pixels(self, pixels_xy: np.ndarray) -> np.ndarray:
        """Unit (..., 3) rays through (..., 2) pixels; those past the lens's edge stop at it."""
        seen_x = (pixels_xy[..., 0] - self.cx_px) / self.fx_px
        seen_y = (pixels_xy[..., 1] - self.cy_px) / self.fy_px
        rays = self._undo_radial(seen_x, seen_y)
        if self.model == "pinhole" and any(self.coefficients[2:4]):
            for _ in range(_TANGENTIAL_ROUNDS):
                shift_x, shift_y = self._tangential_shift(
                    rays[..., 1] / rays[..., 0], rays[..., 2] / rays[..., 0]
                )
                rays = self._undo_radial(seen_x - shift_x, seen_y - shift_y)
        return rays

    def _undo_radial(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        angles_rad, radii = self._profile
        radius = np.hypot(x, y)
        off_axis_rad = np.interp(radius, radii, angles_rad)
        gain = np.sin(off_axis_rad) / np.maximum(radius, 1e-12)
        return np.stack([np.cos(off_axis_rad), x * gain, y * gain], axis=-1)

    @cached_property
    def _profile(self) -> tuple[np.ndarray, np.ndarray]:
        """Angles off the axis and their image radii, as far as the radius keeps growing."""
        angles_rad = np.linspace(0.0, _WIDEST_OFF_AXIS_RAD[self.model], _PROFILE_SAMPLES)
        if self.model == "fisheye":
            radii = self._fisheye_radius(angles_rad)
        else:
            radii = np.tan(angles_rad) * self._pinhole_gain(np.tan(angles_rad) ** 2)
        folds = np.flatnonzero(np.diff(radii) <= 0)
        end = folds[0] + 1 if folds.size else _PROFILE_SAMPLES
        return angles_rad[:end], radii[:end]

    def _fisheye_radius(self, off_axis_rad: np.ndarray) -> np.ndarray:
        k1, k2, k3, k4 = self.coefficients
        squared = off_axis_rad * off_axis_rad
        return off_axis_rad * (1 + squared * (k1 + squared * (k2 + squared * (k3 + squared * k4))))

    def _pinhole_gain(self, r2: np.ndarray) -> np.ndarray:
        k1, k2, _, _, k3, k4, k5, k6 = self.coefficients
        return (1 + r2 * (k1 + r2 * (k2 + r2 * k3))) / (1 + r2 * (k4 + r2 * (k5 + r2 * k6)))

    def _tangential_shift(self, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        p1, p2 = self.coefficients[2:4]
        r2, cross = x * x + y * y, 2 * x * y
        return p1 * cross + p2 * (r2 + 2 * x * x), p1 * (r2 + 2 * y * y) + p2 * cross
