"""Registration's arithmetic on the GPU, as imaging/correlate.py does it on the CPU."""

import numpy as np

from onloc_edge.engines.cuda import DeviceMemory, Gpu
from onloc_edge.engines.cuda_buffer import Buffer
from onloc_edge.imaging.correlate import BlockPictures

# Matches SHIFTS_PER_THREAD in kernels.cu.
_SHIFTS_PER_THREAD = 4
# The kernels reflect a border only once, so a picture must be wider than their filters' radius.
_SMALLEST_SIDE_PX = 8
_QUAD_BYTES = 16


class CudaBlocks:
    """Use it inside `gpu.current()`. Two bytes a pixel go to the device, and scores come back."""

    def __init__(self, gpu: Gpu) -> None:
        self._gpu = gpu
        self._view, self._map, self._corners, self._scores = (Buffer(gpu, True) for _ in range(4))
        self._view_edges, self._map_edges, self._row_sums = (Buffer(gpu) for _ in range(3))

    def correlate(self, pictures: BlockPictures) -> np.ndarray:
        """(N, 2 reach + 1, 2 reach + 1) float32, as `correlate_blocks` gives."""
        corners = np.stack([pictures.rows, pictures.cols], axis=1).astype(np.int32)
        count, shifts = len(corners), 2 * pictures.reach_px + 1
        _require_inside(pictures, corners, shifts)
        # The map goes first: it is the larger, so the view does not outgrow their shared scratch.
        around = self._structure(pictures.map_grey, pictures.mapped, self._map, self._map_edges)
        view = self._structure(pictures.view_grey, pictures.seen, self._view, self._view_edges)
        size_bytes = 4 * count * shifts * shifts
        buffers = (view, around, self._corners.upload(corners), self._scores.reserve(size_bytes))
        sizes = (count, pictures.view_grey.shape[1], pictures.side_px, shifts)
        threads = shifts * -(-shifts // _SHIFTS_PER_THREAD)
        self._gpu.launch("correlate", threads, count, *buffers, *sizes)
        return self._scores.download(size_bytes).view(np.float32).reshape(count, shifts, shifts)

    def _structure(
        self, grey: np.ndarray, valid: np.ndarray, source: Buffer, target: Buffer
    ) -> DeviceMemory:
        size, launch = grey.shape[::-1], self._gpu.launch
        picture = source.upload(np.stack([grey, valid]))
        edges = target.reserve(grey.size * _QUAD_BYTES)
        sums = self._row_sums.reserve(grey.size * _QUAD_BYTES)
        launch("gradients", *size, picture, edges, *size)
        launch("sum_rows", *size, edges, sums, *size, 0)
        launch("weigh_edges", *size, edges, sums, *size)
        launch("sum_rows", *size, edges, sums, *size, 1)
        launch("centre_edges", *size, edges, sums, picture, *size)
        return edges


def _require_inside(pictures: BlockPictures, corners: np.ndarray, shifts: int) -> None:
    """A kernel checks nothing, and would read whatever lies past a picture."""
    shape = np.array(pictures.view_grey.shape)
    if not (
        len(corners) > 0
        and pictures.view_grey.dtype == pictures.map_grey.dtype == np.uint8
        and pictures.seen.dtype == pictures.mapped.dtype == bool
        and pictures.map_grey.shape == tuple(shape + shifts - 1)
        and shifts >= _SHIFTS_PER_THREAD
        and shape.min() >= _SMALLEST_SIDE_PX
        and ((corners >= 0) & (corners + pictures.side_px <= shape)).all()
    ):
        raise ValueError("The blocks, the view and the map do not fit together")
