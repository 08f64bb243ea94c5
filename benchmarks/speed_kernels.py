"""Times our CUDA kernels against the same work in torch, and against the GPU's memory bandwidth.

gpu_check.sh runs this. `--rehearse` runs it on the CPU stand-in, where the times mean nothing.
"""

import argparse
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import torch
from torch.nn import functional

from onloc_edge.engines.cuda import Gpu, compile_kernels
from onloc_edge.engines.cuda_blocks import CudaBlocks
from onloc_edge.engines.cuda_pyramid import CudaPyramids
from onloc_edge.engines.cuda_views import CudaViews
from onloc_edge.engines.kernel_check import check_kernels, example_blocks
from onloc_edge.engines.onnx_engine import normalise
from onloc_edge.engines.references import reference_pictures
from onloc_edge.geometry.attitude import rotation_from_angles
from onloc_edge.geometry.camera import Camera
from onloc_edge.geometry.rectify import FILL_BGR, SUPERSAMPLING, GroundWindow, rectify
from onloc_edge.imaging.correlate import BlockPictures, correlate_blocks
from onloc_edge.imaging.pyramid import CpuPyramid
from tests.gpu_stand_ins import cuda_driver, cupy_driver
from tests.toy_model import TOY_MODEL

CAMERA = Camera.from_field_of_view(1920, 1080, 70)
WINDOW = GroundWindow(rotation_from_angles(0, -60, 30), 120.0, 70.0, 40.0, 200.0)
FACTOR = WINDOW.shrink_factor(CAMERA, TOY_MODEL.input_px)
# The least that a thread must read and write. `correlate` is bound by arithmetic instead.
_BYTES_PER_THREAD = {
    "shrink": 3 * FACTOR**2 + 3,
    "rectify": 3 * SUPERSAMPLING**2 + 12,
    "to_grey": 4,
    "halve": 5,
    "sample_grey": 10,
    "sum_grey_rows": 3,
    "remove_mean": 4,
    "gradients": 17,
    "sum_rows": 32,
    "weigh_edges": 48,
    "centre_edges": 49,
}


def rectify_in_torch(frame_bgr: torch.Tensor) -> torch.Tensor:
    """The model's input for `WINDOW`. It spares torch the lens's distortion."""
    device, samples = frame_bgr.device, TOY_MODEL.input_px * SUPERSAMPLING
    small = functional.avg_pool2d(frame_bgr.permute(2, 0, 1)[None].float(), FACTOR)
    steps = torch.arange(samples, device=device, dtype=torch.float32)
    forward, right, down = (
        per_col * steps + (per_row * steps[:, None] + offset)
        for per_col, per_row, offset in WINDOW.camera_from_pixel(samples).tolist()
    )
    sides = (CAMERA.width_px / 2 / CAMERA.fx_px, CAMERA.height_px / 2 / CAMERA.fy_px)
    grid = torch.stack([right / forward / sides[0], down / forward / sides[1]], dim=-1)[None]
    sampled = functional.grid_sample(small, grid, padding_mode="border", align_corners=False)
    fill, mean, std = torch.tensor(
        [FILL_BGR, TOY_MODEL.mean_rgb, TOY_MODEL.std_rgb], device=device
    )[..., None, None]
    sampled = torch.where((grid.abs().amax(-1) <= 1) & (forward > 0), sampled, fill)
    return (functional.avg_pool2d(sampled, SUPERSAMPLING).flip(1) / 255 - mean) / std


def _structure_in_torch(grey: np.ndarray, valid: np.ndarray, device: str) -> torch.Tensor:
    def blur(planes: torch.Tensor) -> torch.Tensor:
        return functional.avg_pool2d(functional.pad(planes, (7,) * 4, "reflect"), 15, 1)

    image, mask = torch.from_numpy(np.stack([grey, valid])).to(device).float()[:, None]
    padded = functional.pad(image, (1,) * 4, "reflect")
    across, down = padded[..., 2:] - padded[..., :-2], padded[:, 2:] - padded[:, :-2]
    across = across[:, :-2] + 2 * across[:, 1:-1] + across[:, 2:]
    down = down[..., :-2] + 2 * down[..., 1:-1] + down[..., 2:]
    energy, brightness = across**2 + down**2, image - blur(image)
    edges = torch.cat([across**2 - down**2, 2 * across * down, energy])
    edges /= energy + 0.5 * blur(energy) + 100
    brightness *= 0.3 / torch.sqrt(blur(brightness**2) + 4)
    inside = -functional.max_pool2d(-mask, 3, 1, 1)
    return torch.cat([edges - blur(edges), brightness]) * inside


def correlate_in_torch(pictures: BlockPictures, device: str) -> np.ndarray:
    """From host to host, by FFT."""
    side, shifts = pictures.side_px, 2 * pictures.reach_px + 1
    size = side + shifts - 1
    rows, cols = torch.from_numpy(np.stack([pictures.rows, pictures.cols])).to(device)
    view = _structure_in_torch(pictures.view_grey, pictures.seen, device)
    around = _structure_in_torch(pictures.map_grey, pictures.mapped, device)
    blocks, windows = (
        torch.fft.rfft2(planes.unfold(1, n, 1).unfold(2, n, 1)[:, rows, cols], (size, size))
        for planes, n in ((view, side), (around, size))
    )
    scores = torch.fft.irfft2((blocks.conj() * windows).sum(0), (size, size))
    return scores[:, :shifts, :shifts].cpu().numpy()


class Stopwatch:
    """Times work as the mean of many calls between two waits for the GPU."""

    def __init__(self, gpu: Gpu, device: str, repeats: int) -> None:
        self._gpu, self._device, self._repeats = gpu, device, repeats

    def us(self, work: Callable[[], object]) -> float:
        for _ in ("warm-up", "timed"):
            started_s = time.perf_counter()
            for _ in range(self._repeats):
                work()
            self._gpu.wait()
            if self._device == "cuda":
                torch.cuda.synchronize()
        return 1e6 * (time.perf_counter() - started_s) / self._repeats

    def each_kernel(self, work: Callable[[], object], peak_gb_per_s: float) -> None:
        """Replays each launch of `work` by itself. A small one measures Python's launch."""
        launches, launch = [], self._gpu.launch
        self._gpu.launch = lambda *arguments: launches.append(arguments)
        work()
        self._gpu.launch = launch
        for name, cols, rows, *rest in launches:
            time_us = self.us(lambda a=(name, cols, rows, *rest): launch(*a))
            gb_per_s = _BYTES_PER_THREAD.get(name, 0) * cols * rows / time_us / 1e3
            share = f"{gb_per_s:8.1f} GB/s, {gb_per_s / peak_gb_per_s:.0%} of a copy's"
            print(f"  {name:<14}{cols:>4} × {rows:<4}{time_us:9.1f} µs{share if gb_per_s else ''}")


def _open_gpu(rehearse: bool) -> Gpu:
    if rehearse:
        with tempfile.TemporaryDirectory() as folder:
            shim = cuda_driver.compile_host_shim(Path(folder))
        sys.modules["pycuda"] = SimpleNamespace(driver=cuda_driver.Driver(shim))
    cupy_driver.install_if_needed()
    gpu = Gpu()
    with gpu.current():
        gpu.load_kernels(cuda_driver.CUBIN if rehearse else compile_kernels(gpu.architecture))
    return gpu


def _compare(gpu: Gpu, watch: Stopwatch, device: str) -> bool:
    source = torch.zeros(2**28 if device == "cuda" else 2**22, dtype=torch.uint8, device=device)
    target = torch.empty_like(source)
    peak_gb_per_s = 2 * len(source) / watch.us(lambda: target.copy_(source)) / 1e3
    print(f"A copy on the device reads and writes {peak_gb_per_s:.0f} GB/s")

    frame_bgr = cv2.resize(reference_pictures(320)[0], (CAMERA.width_px, CAMERA.height_px))
    frame = torch.from_numpy(frame_bgr).to(device)
    expected = normalise(rectify(frame_bgr, CAMERA, WINDOW, TOY_MODEL.input_px), TOY_MODEL)
    assert np.abs(rectify_in_torch(frame).cpu().numpy() - expected).mean() < 0.01
    views, blocks = CudaViews(gpu, TOY_MODEL), CudaBlocks(gpu)
    views.set_frame(frame_bgr, CAMERA)

    def rectify_afresh() -> None:
        # As after a new frame, without its upload.
        views._small_factor = 0
        views.write_window(WINDOW)

    jobs = {"rectify 1080p, on the device": (rectify_afresh, lambda: rectify_in_torch(frame))}
    pyramids = CudaPyramids(gpu, views)
    source_xy = np.dstack(np.meshgrid(np.arange(480), np.arange(270))).astype(np.float32)
    # The frame is there already, so only the comparison with it and the way back are counted.
    jobs["preview 1080p, beside the CPU's"] = (
        lambda: pyramids(frame_bgr, CAMERA).sampled(2, source_xy),
        lambda: CpuPyramid(frame_bgr, CAMERA).sampled(2, source_xy),
    )
    for name, pictures in {
        "align, host to host": example_blocks((140, 160), 24, 20, 6),
        "register, host to host": example_blocks((260, 300), 20, 17, 10),
    }.items():
        assert np.allclose(
            correlate_in_torch(pictures, device), correlate_blocks(pictures), 0, 0.01
        )
        jobs[name] = (
            lambda p=pictures: blocks.correlate(p),
            lambda p=pictures: correlate_in_torch(p, device),
        )
    is_faster = True
    for name, (ours, other) in jobs.items():
        ours_us, other_us = watch.us(ours), watch.us(other)
        print(f"{name}: {ours_us:.0f} µs, and {other_us:.0f} µs without our kernels")
        watch.each_kernel(ours, peak_gb_per_s)
        is_faster &= ours_us < other_us
    return is_faster


def main() -> int:
    """Exits non-zero if a kernel is wrong, or slower than torch or OpenCV."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rehearse", action="store_true")
    rehearse = parser.parse_args().rehearse
    gpu, device = _open_gpu(rehearse), "cpu" if rehearse else "cuda"
    print(f"{'A rehearsal on the CPU' if rehearse else gpu.name}: {check_kernels(gpu, TOY_MODEL)}")
    with gpu.current():
        is_faster = _compare(gpu, Stopwatch(gpu, device, 1 if rehearse else 200), device)
    return 0 if is_faster or rehearse else 1


if __name__ == "__main__":
    sys.exit(main())
