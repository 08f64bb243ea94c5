"""The only module that touches pycuda and nvcc: one GPU, one stream, and our kernels."""

import hashlib
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, SupportsInt

import numpy as np
from numpy.typing import DTypeLike

from onloc_edge.errors import InputError

KERNEL_SOURCE = Path(__file__).with_name("kernels.cu")
# JetPack leaves the toolkit off the PATH.
_TOOLKIT_BIN = "/usr/local/cuda/bin"
# A warp along each row, so that its reads and writes coalesce.
_BLOCK = (32, 8, 1)

# An allocation on the GPU. It is freed with its last reference.
DeviceMemory = SupportsInt


def kernel_source_sha256() -> str:
    """Tells a plan that holds the kernels of another release."""
    return hashlib.sha256(KERNEL_SOURCE.read_bytes()).hexdigest()


def find_nvcc() -> str | None:
    """The CUDA compiler's path."""
    return shutil.which("nvcc") or shutil.which("nvcc", path=_TOOLKIT_BIN)


def compile_kernels(architecture: str) -> bytes:
    """The cubin for an architecture such as `sm_87`."""
    nvcc = find_nvcc()
    remedy = "Install the CUDA toolkit and g++ (on a Jetson: sudo apt install nvidia-jetpack)"
    if nvcc is None:
        raise InputError("nvcc", f"is neither on the PATH nor in {_TOOLKIT_BIN}", remedy)
    with tempfile.TemporaryDirectory() as folder:
        cubin = Path(folder, "kernels.cubin")
        options = ["--cubin", "-lineinfo", f"-arch={architecture}", "-o", str(cubin)]
        run = subprocess.run([nvcc, *options, KERNEL_SOURCE], capture_output=True, text=True)
        if run.returncode:
            cause = f"cannot compile the kernels for {architecture} ({run.stderr.strip()[:300]})"
            raise InputError(nvcc, cause, remedy)
        return cubin.read_bytes()


@cache
def _primary_context(driver: Any) -> Any:
    """TensorRT works in this context, so one of our own would not share memory.

    It is kept for ever: pycuda's destructor detaches it, under whoever else is using it.
    """
    return driver.Device(0).retain_primary_context()


class Gpu:
    """The first CUDA device. Call its methods inside `current()`; all but `wait` only enqueue."""

    def __init__(self) -> None:
        try:
            from pycuda import driver
        except ImportError as error:
            raise InputError(
                "pycuda",
                f"cannot be imported ({error})",
                "Install NVIDIA's driver and onloc-edge's [jetson] extra, or use the .onnx model",
            ) from error
        self._driver = driver
        try:
            driver.init()
            device = driver.Device(0)
            self._context = _primary_context(driver)
        except driver.Error as error:
            raise InputError(
                "CUDA",
                f"has no usable GPU ({error})",
                "Check the driver, and that this user is in the groups video and render",
            ) from error
        self.name: str = device.name()
        self.architecture = "sm_{}{}".format(*device.compute_capability())
        self._module: Any = None
        self._kernels: dict[str, Any] = {}
        with self.current():
            self._stream = driver.Stream()
            # Waiting on a blocking event sleeps, where waiting on the stream would spin a core.
            flags = driver.event_flags.BLOCKING_SYNC | driver.event_flags.DISABLE_TIMING
            self._done = driver.Event(flags)

    @contextmanager
    def current(self) -> Iterator[None]:
        """Hold the context for a block only: pycuda aborts a process that exits with one pushed."""
        try:
            self._context.push()
            try:
                yield
            finally:
                self._context.pop()
        except self._driver.Error as error:
            raise InputError(
                self.name, f"failed ({error})", "Restart, then run `onloc-edge doctor`"
            ) from error

    @property
    def stream_handle(self) -> int:
        """The stream, as TensorRT takes it."""
        return self._stream.handle

    def load_kernels(self, cubin: bytes) -> None:
        """Make the kernels from `compile_kernels` available to `launch`."""
        self._module = self._driver.module_from_buffer(cubin)
        self._kernels = {}

    def allocate(self, size_bytes: int) -> DeviceMemory:
        """Device memory."""
        return self._driver.mem_alloc(size_bytes)

    def pinned(self, shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
        """Page-locked host memory, the only kind that is copied asynchronously."""
        return self._driver.pagelocked_empty(shape, np.dtype(dtype))

    def upload(self, target: DeviceMemory, pinned: np.ndarray) -> None:
        """Leave `pinned` unchanged until `wait` returns."""
        self._driver.memcpy_htod_async(target, pinned, self._stream)

    def download(self, pinned: np.ndarray, source: DeviceMemory) -> None:
        """`pinned` is filled once `wait` returns."""
        self._driver.memcpy_dtoh_async(pinned, source, self._stream)

    def launch(
        self, name: str, cols: int, rows: int, *arguments: DeviceMemory | int | bytes
    ) -> None:
        """Run a thread for each of `cols` × `rows`. Bytes are structs, passed by value."""
        if name not in self._kernels:
            layout = [_struct_code(argument) for argument in arguments]
            self._kernels[name] = self._module.get_function(name).prepare(layout)
        grid = (-(-cols // _BLOCK[0]), -(-rows // _BLOCK[1]))
        values = [value if isinstance(value, bytes) else int(value) for value in arguments]
        self._kernels[name].prepared_async_call(grid, _BLOCK, self._stream, *values)

    def wait(self) -> None:
        """Sleep, without the GIL, until all that was enqueued is done."""
        self._done.record(self._stream)
        self._done.synchronize()


def _struct_code(argument: DeviceMemory | int | bytes) -> str:
    if isinstance(argument, bytes):
        return f"{len(argument)}s"
    return "i" if isinstance(argument, int | np.integer) else "P"
