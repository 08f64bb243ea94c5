"""The CUDA kernels against the CPU's result, on generated pictures."""

from collections.abc import Iterator

import cv2
import numpy as np

from onloc_edge.embedding import ModelInfo
from onloc_edge.engines.cuda import Gpu
from onloc_edge.engines.cuda_blocks import CudaBlocks
from onloc_edge.engines.cuda_pyramid import CudaPyramids
from onloc_edge.engines.cuda_views import CudaViews
from onloc_edge.engines.onnx_engine import normalise
from onloc_edge.engines.references import reference_pictures
from onloc_edge.errors import InputError
from onloc_edge.geometry.attitude import rotation_from_angles
from onloc_edge.geometry.camera import Camera
from onloc_edge.geometry.rectify import GroundWindow, rectify
from onloc_edge.imaging.correlate import BlockPictures, correlate_blocks
from onloc_edge.imaging.pyramid import CpuPyramid

# OpenCV rounds to bytes twice, and before version 5 interpolates in steps of 1/32 pixel.
MAX_DIFFERENCE_LEVELS = 3.0
# A sample on the very edge of the frame may be seen by one side and not by the other.
_EDGE_PERCENT = 0.05
# In standard deviations of the scores, where a true peak has three or more.
MAX_SCORE_DIFFERENCE = 0.01
_PREVIEW_PX = (161, 91)
_CAMERAS = (
    Camera(1283, 721, 900, 905, 650, 355, "pinhole", (-0.28, 0.09, 0.002, -0.001, -0.01)),
    Camera(1283, 721, 520, 518, 635, 365, "fisheye", (0.04, -0.01, 0.003, -0.001)),
)


def kernel_difference_levels(
    gpu: Gpu, model: ModelInfo, frame_bgr: np.ndarray, camera: Camera, window: GroundWindow
) -> float:
    """How many grey levels apart the GPU and the CPU put one window, edge samples aside."""
    with gpu.current():
        views = CudaViews(gpu, model)
        planes = gpu.pinned((1, 3, model.input_px, model.input_px), np.float32)
        views.set_frame(frame_bgr, camera)
        views.write_window(window)
        gpu.download(planes, views.planes)
        gpu.wait()
    expected = normalise(rectify(frame_bgr, camera, window, model.input_px), model)
    levels = np.abs(planes - expected) * 255 * np.array(model.std_rgb)[:, None, None]
    return float(np.percentile(levels, 100 - _EDGE_PERCENT))


def preview_difference_levels(
    gpu: Gpu, model: ModelInfo, frame_bgr: np.ndarray, camera: Camera, halvings: int
) -> int:
    """How many grey levels apart the GPU and the CPU put a level, and a preview from beyond it."""
    with gpu.current():
        pyramids = CudaPyramids(gpu, CudaViews(gpu, model))
    rims_px = np.array([camera.width_px, camera.height_px]) / 2**halvings + 3
    across, down = np.meshgrid(
        *(np.linspace(-3, *each) for each in zip(rims_px, _PREVIEW_PX, strict=True))
    )
    source_xy = np.dstack([across + down / 50, down]).astype(np.float32)
    found, expected = (
        (pyramid.level(halvings), *pyramid.sampled(halvings, source_xy))
        for pyramid in (pyramids(frame_bgr, camera), CpuPyramid(frame_bgr, camera))
    )
    return max(int(cv2.absdiff(*pair).max()) for pair in zip(found, expected, strict=True))


def _cases() -> Iterator[tuple[np.ndarray, Camera, GroundWindow]]:
    picture = reference_pictures(320)[0]
    for camera in _CAMERAS:
        frame_bgr = cv2.resize(picture, (camera.width_px, camera.height_px))
        # The low view needs the frame shrunk, and the oblique one does not.
        for pitch_deg, height_m, ahead_m in ((-80.0, 60.0, 10.0), (-25.0, 150.0, 250.0)):
            rotation = rotation_from_angles(7.0, pitch_deg, 20.0)
            yield frame_bgr, camera, GroundWindow(rotation, height_m, ahead_m, ahead_m / 3, 200.0)


def example_blocks(
    shape: tuple[int, int], side_px: int, reach_px: int, across: int, picture: int = 0
) -> BlockPictures:
    """A view of this shape on its map, both with holes, and `across`² blocks out to its corners."""
    rows, cols = shape
    whole = reference_pictures(max(shape) + 2 * reach_px)[picture]
    map_bgr = whole[: rows + 2 * reach_px, : cols + 2 * reach_px]
    view_grey = map_bgr[1 : rows + 1, reach_px : reach_px + cols, 0]
    seen = ~np.tri(rows, cols, -rows // 2, bool)
    mapped = ~np.tri(map_bgr.shape[1], map_bgr.shape[0], -cols, bool).T
    corners = np.meshgrid(*(np.linspace(0, n - side_px, across, dtype=int) for n in shape))
    tops, lefts = (corner.ravel() for corner in corners)
    return BlockPictures(view_grey, seen, map_bgr[..., 1], mapped, tops, lefts, side_px, reach_px)


def score_difference(gpu: Gpu, pictures: BlockPictures) -> float:
    """How far apart the GPU and the CPU put a block's score at worst, in standard deviations."""
    with gpu.current():
        found = CudaBlocks(gpu).correlate(pictures)
    expected = correlate_blocks(pictures)
    return float(np.abs(found - expected).max() / expected.std())


def check_kernels(gpu: Gpu, model: ModelInfo) -> str:
    """How closely the GPU follows the CPU, or an error if rounding does not explain it."""
    cases = list(_cases())
    preview_levels = preview_difference_levels(gpu, model, *cases[0][:2], halvings=2)
    levels = np.max([preview_levels, *(kernel_difference_levels(gpu, model, *c) for c in cases)])
    sigmas = score_difference(gpu, example_blocks((90, 117), 32, 14, 3))
    found = f"views within {levels:.1f} grey levels of the CPU's, and scores within {sigmas:.1e} σ"
    # Written so that a NaN fails.
    if not (levels <= MAX_DIFFERENCE_LEVELS and sigmas <= MAX_SCORE_DIFFERENCE):
        raise InputError(
            gpu.name,
            f"runs the kernels wrongly (only {found})",
            "Fly with the .onnx model, and report this with the output of `onloc-edge doctor`",
        )
    return found
