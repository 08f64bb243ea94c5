"""The Jetson's engine: our kernels work on the pictures and TensorRT embeds, on one stream."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from onloc_edge.embedding import DESCRIPTOR, INPUT, TOKENS, Embedding
from onloc_edge.engines import cuda
from onloc_edge.engines.cuda import Gpu
from onloc_edge.engines.cuda_blocks import CudaBlocks
from onloc_edge.engines.cuda_pyramid import CudaPyramids
from onloc_edge.engines.cuda_views import CudaViews
from onloc_edge.engines.kernel_check import check_kernels
from onloc_edge.engines.onnx_engine import tensor_shapes
from onloc_edge.engines.plan import BUILD_AGAIN, Plan, Target
from onloc_edge.engines.references import self_test
from onloc_edge.engines.tensorrt_api import current_target, import_tensorrt, logger
from onloc_edge.errors import InputError
from onloc_edge.geometry.camera import Camera
from onloc_edge.geometry.rectify import GroundWindow
from onloc_edge.imaging.correlate import BlockPictures
from onloc_edge.imaging.pyramid import Pyramid

# Windows enqueued before the CPU waits, each with pinned outputs of its own.
_SLOTS = 16


def _require_same_target(built: Target, here: Target, path: Path) -> None:
    if built.tensorrt != here.tensorrt:
        cause = f"was built with TensorRT {built.tensorrt}, and this is {here.tensorrt}"
    elif (built.gpu, built.architecture) != (here.gpu, here.architecture):
        cause = f"was built for {built.gpu} ({built.architecture}), not for {here.gpu}"
    else:
        return
    raise InputError(path, cause, BUILD_AGAIN)


class TensorRtEngine:
    """An `Engine` on a plan. Opening it runs the self-test, which also warms it up."""

    def __init__(self, plan: Plan, path: Path) -> None:
        trt = import_tensorrt(path)
        self.header, self.model = plan.header, plan.header.model
        self.gpu, self._path = Gpu(), path
        here = current_target(trt, self.gpu)
        _require_same_target(plan.header.target, here, path)
        # Another release's engine is still of use, and takes far longer to build than kernels.
        has_own_kernels = plan.header.target == here
        cubin = plan.cubin if has_own_kernels else cuda.compile_kernels(here.architecture)
        self._runtime: Any = None
        self._engine: Any = None
        self._context: Any = None
        self._views: Any = None
        self._pyramids: Any = None
        self._blocks: Any = CudaBlocks(self.gpu)
        try:
            with self.gpu.current():
                self._runtime = trt.Runtime(logger(trt))
                self._engine = self._runtime.deserialize_cuda_engine(plan.engine)
                if self._engine is not None:
                    self._context = self._engine.create_execution_context()
                if self._context is None:
                    raise InputError(path, "could not be loaded by TensorRT", BUILD_AGAIN)
                self.gpu.load_kernels(cubin)
                self._bind(trt.DataType.FLOAT)
            if not has_own_kernels:
                check_kernels(self.gpu, self.model)
            self.reference_distance = self_test(self, plan.header.references, path, BUILD_AGAIN)
        except BaseException:
            self.close()
            raise

    def _bind(self, float32: object) -> None:
        """Allocate every buffer but the frame's, whose size comes with the first frame."""
        model, gpu = self.model, self.gpu
        shapes = tensor_shapes(model)
        self._views = CudaViews(gpu, model)
        self._pyramids = CudaPyramids(gpu, self._views)
        self._outputs = {
            name: gpu.pinned((_SLOTS, *shapes[name][1:]), np.float32)
            for name in (DESCRIPTOR, TOKENS)
        }
        self._tensors = {name: gpu.allocate(out[0].nbytes) for name, out in self._outputs.items()}
        self._tensors[INPUT] = self._views.planes
        for name, memory in self._tensors.items():
            if not (
                self._engine.get_tensor_dtype(name) == float32
                and tuple(self._engine.get_tensor_shape(name)) == shapes[name]
                and self._context.set_tensor_address(name, int(memory))
            ):
                cause = f"has no float32 tensor '{name}' of the shape that its model states"
                raise InputError(self._path, cause, BUILD_AGAIN)

    def _enqueue(self, slot: int) -> None:
        if not self._context.execute_async_v3(self.gpu.stream_handle):
            raise InputError(self._path, "failed in TensorRT", "Run `onloc-edge doctor`")
        for name, pinned in self._outputs.items():
            self.gpu.download(pinned[slot], self._tensors[name])

    def _collect(self, count: int) -> list[Embedding]:
        self.gpu.wait()
        descriptors, tokens = self._outputs[DESCRIPTOR], self._outputs[TOKENS]
        return [Embedding(descriptors[slot].copy(), tokens[slot].copy()) for slot in range(count)]

    def embed_patch(self, patch_bgr: np.ndarray) -> Embedding:
        """Embed an (input_px, input_px, 3) uint8 picture."""
        with self.gpu.current():
            self._views.write_patch(patch_bgr)
            self._enqueue(0)
            return self._collect(1)[0]

    def embed_views(
        self, frame_bgr: np.ndarray, camera: Camera, windows: Sequence[GroundWindow]
    ) -> list[Embedding]:
        """Rectify each window from one frame, and embed it."""
        if not windows:
            return []
        embeddings = []
        with self.gpu.current():
            self._views.set_frame(frame_bgr, camera)
            for start in range(0, len(windows), _SLOTS):
                batch = windows[start : start + _SLOTS]
                for slot, window in enumerate(batch):
                    self._views.write_window(window)
                    self._enqueue(slot)
                embeddings += self._collect(len(batch))
        return embeddings

    def pyramid(self, frame_bgr: np.ndarray, camera: Camera) -> Pyramid:
        """The frame in grey, which makes this engine a `PyramidBuilder`."""
        return self._pyramids(frame_bgr, camera)

    def correlate_blocks(self, pictures: BlockPictures) -> np.ndarray:
        """Registration's scores, which makes this engine a `Correlator`."""
        with self.gpu.current():
            return self._blocks.correlate(pictures)

    def close(self) -> None:
        """Free TensorRT's objects in the order that it needs, while their context is current."""
        with self.gpu.current():
            self._context = None
            self._engine = None
            self._runtime = self._pyramids = None
            self._views, self._blocks, self._tensors, self._outputs = None, None, {}, {}
