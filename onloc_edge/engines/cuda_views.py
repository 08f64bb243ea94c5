"""Fills the model's input on the GPU, as `rectify` and `normalise` do on the CPU."""

import math

import cv2
import numpy as np

from onloc_edge.embedding import ModelInfo
from onloc_edge.engines.cuda import DeviceMemory, Gpu
from onloc_edge.geometry.camera import Camera
from onloc_edge.geometry.rectify import FILL_BGR, SUPERSAMPLING, GroundWindow

# `struct View` in kernels.cu.
_VIEW = np.dtype(
    [
        ("camera_from_sample", "f4", (3, 3)),
        ("fx_fy_cx_cy_px", "f4", 4),
        ("distortion", "f4", 8),
        ("lens_limit", "f4"),
        ("fill_bgr", "f4", 3),
        ("fisheye", "i4"),
        ("width_px", "i4"),
        ("height_px", "i4"),
        ("supersampling", "i4"),
    ]
)
# A few rows tell nearly every new frame from the last without reading all of both.
_GLANCE_ROW_STEP = 64


class _Picture:
    """A pinned picture and its copy on the device."""

    def __init__(self, gpu: Gpu, shape: tuple[int, ...]) -> None:
        self._gpu = gpu
        self.pinned = gpu.pinned(shape, np.uint8)
        self.on_device = gpu.allocate(self.pinned.nbytes)
        self._uploaded = False

    def upload(self, picture: np.ndarray) -> bool:
        """Send the picture unless it is there already, and say whether it was sent."""
        if picture.shape != self.pinned.shape or picture.dtype != np.uint8:
            raise ValueError(f"Expected {self.pinned.shape} uint8, not {picture.shape}")
        # Contents are compared, not identities: a camera may refill the same array.
        if (
            self._uploaded
            and np.array_equal(picture[::_GLANCE_ROW_STEP], self.pinned[::_GLANCE_ROW_STEP])
            and cv2.norm(picture, self.pinned, cv2.NORM_INF) == 0
        ):
            return False
        np.copyto(self.pinned, picture)
        self._gpu.upload(self.on_device, self.pinned)
        self._uploaded = True
        return True


class CudaViews:
    """Writes into `planes`, the model's input on the device.

    Use it inside `gpu.current()`, and call `gpu.wait()` before giving it the next picture.
    """

    def __init__(self, gpu: Gpu, model: ModelInfo) -> None:
        self._gpu, self.side_px = gpu, model.input_px
        mean, std = np.array(model.mean_rgb), np.array(model.std_rgb)
        self._normalisation = np.array([1 / (255 * std), -mean / std], np.float32).tobytes()
        self._patch = _Picture(gpu, (self.side_px, self.side_px, 3))
        self.planes = gpu.allocate(4 * self._patch.pinned.size)
        self._camera: Camera | None = None
        self._frame: _Picture
        self._small: DeviceMemory
        self._small_factor = 0
        # How many different frames have been set.
        self.frames = 0

    @property
    def frame_on_device(self) -> DeviceMemory:
        """The frame that was last set."""
        return self._frame.on_device

    def write_patch(self, patch_bgr: np.ndarray) -> None:
        """The input for a picture that is already the model's size."""
        self._patch.upload(patch_bgr)
        side_px, source = self.side_px, self._patch.on_device
        self._gpu.launch(
            "normalise", side_px, side_px, source, self.planes, side_px, self._normalisation
        )

    def set_frame(self, frame_bgr: np.ndarray, camera: Camera) -> None:
        """The frame for `write_window`. It crosses to the device once, however often it is set."""
        shape = (camera.height_px, camera.width_px, 3)
        if self._camera is None or self._frame.pinned.shape != shape:
            self._frame = _Picture(self._gpu, shape)
            self._small = self._gpu.allocate(self._frame.pinned.nbytes // 4)
        self._camera = camera
        if self._frame.upload(frame_bgr):
            self._small_factor, self.frames = 0, self.frames + 1

    def write_window(self, window: GroundWindow) -> None:
        """The input for one ground window of the frame."""
        camera, side_px = self._camera, self.side_px
        assert camera is not None
        factor = window.shrink_factor(camera, side_px)
        source = self._frame.on_device
        if factor > 1:
            cols, rows = camera.width_px // factor, camera.height_px // factor
            if factor != self._small_factor:
                arguments = (source, self._small, camera.width_px, factor, cols, rows)
                self._gpu.launch("shrink", cols, rows, *arguments)
                self._small_factor = factor
            source = self._small
        view = _view_struct(camera, factor, window.camera_from_pixel(side_px * SUPERSAMPLING))
        self._gpu.launch(
            "rectify", side_px, side_px, source, self.planes, side_px, view, self._normalisation
        )


def _view_struct(camera: Camera, factor: int, camera_from_sample: np.ndarray) -> bytes:
    cols, rows = camera.width_px // factor, camera.height_px // factor
    small = camera.cropped(cols * factor, rows * factor).resized(cols, rows)
    fisheye = camera.model == "fisheye"
    fields = (
        camera_from_sample,
        (small.fx_px, small.fy_px, small.cx_px, small.cy_px),
        camera.coefficients + (0.0,) * (8 - len(camera.coefficients)),
        camera.max_off_axis_rad if fisheye else math.tan(camera.max_off_axis_rad),
        FILL_BGR,
        fisheye,
        cols,
        rows,
        SUPERSAMPLING,
    )
    return np.array(fields, _VIEW).tobytes()
