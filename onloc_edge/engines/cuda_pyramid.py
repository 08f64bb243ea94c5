"""A frame's grey levels and its preview on the GPU, as imaging/pyramid.py makes them on the CPU."""

import numpy as np

from onloc_edge.engines.cuda import Gpu
from onloc_edge.engines.cuda_buffer import Buffer
from onloc_edge.engines.cuda_views import CudaViews
from onloc_edge.geometry.camera import Camera
from onloc_edge.imaging.pyramid import DETAIL_PX

_ROW_SUM_BYTES = 2


class CudaPyramids:
    """The device memory that each frame's pyramid uses in turn. The frame is that of `views`."""

    def __init__(self, gpu: Gpu, views: CudaViews) -> None:
        self.gpu, self.views = gpu, views
        self.levels: list[Buffer] = []
        self.preview, self.row_sums = Buffer(gpu, is_copied=True), Buffer(gpu)
        self.source = Buffer(gpu, is_copied=True)
        # The pixels to sample change only with the lens, so they cross once.
        self.source_xy: np.ndarray | None = None

    def __call__(self, frame_bgr: np.ndarray, camera: Camera) -> "CudaPyramid":
        with self.gpu.current():
            self.views.set_frame(frame_bgr, camera)
            self.gpu.wait()
        return CudaPyramid(self, (camera.width_px, camera.height_px))


class CudaPyramid:
    """Its levels stay on the device, and only those that are asked for come back."""

    def __init__(self, memory: CudaPyramids, size_px: tuple[int, int]) -> None:
        self._memory, self._gpu, self._frame = memory, memory.gpu, memory.views.frames
        self._sizes_px: list[tuple[int, int]] = []
        self._size_px = size_px
        self._copies: dict[int, np.ndarray] = {}

    def level(self, halvings: int) -> np.ndarray:
        """(rows, cols) uint8."""
        if halvings not in self._copies:
            with self._gpu.current():
                level, (cols, rows) = self._made(halvings)
                self._copies[halvings] = level.download(rows * cols).reshape(rows, cols)
        return self._copies[halvings]

    def sampled(self, halvings: int, source_xy: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A level at (rows, cols, 2) float32 pixels, and that picture's detail about 128."""
        memory, launch, (rows, cols, _) = self._memory, self._gpu.launch, source_xy.shape
        # The kernels reflect a border only once.
        if source_xy.dtype != np.float32 or min(rows, cols) <= DETAIL_PX // 2:
            raise ValueError(f"Cannot sample {source_xy.shape} {source_xy.dtype} pixels")
        with self._gpu.current():
            level, level_px = self._made(halvings)
            if source_xy is not memory.source_xy:
                memory.source.upload(source_xy)
                memory.source_xy = source_xy
            both = memory.preview.reserve(2 * rows * cols)
            sums = memory.row_sums.reserve(_ROW_SUM_BYTES * rows * cols)
            sources = level.on_device, *level_px, memory.source.on_device
            launch("sample_grey", cols, rows, *sources, both, cols, rows)
            launch("sum_grey_rows", cols, rows, both, sums, cols, rows, DETAIL_PX // 2)
            launch("remove_mean", cols, rows, both, sums, cols, rows, DETAIL_PX // 2)
            grey, detail = memory.preview.download(2 * rows * cols).reshape(2, rows, cols)
        return grey, detail

    def _made(self, halvings: int) -> tuple[Buffer, tuple[int, int]]:
        memory, sizes_px, levels = self._memory, self._sizes_px, self._memory.levels
        if memory.views.frames != self._frame:
            raise ValueError("The device holds another frame by now")
        for number in range(len(sizes_px), halvings + 1):
            if number == len(levels):
                levels.append(Buffer(self._gpu, is_copied=True))
            cols, rows = (-(-side_px // 2**number) for side_px in self._size_px)
            target = levels[number].reserve(rows * cols), cols, rows
            if number == 0:
                self._gpu.launch("to_grey", cols, rows, memory.views.frame_on_device, *target)
            else:
                source = levels[number - 1].on_device, *sizes_px[-1]
                self._gpu.launch("halve", cols, rows, *source, *target)
            sizes_px.append((cols, rows))
        return levels[halvings], sizes_px[halvings]
