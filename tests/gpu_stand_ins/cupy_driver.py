"""The part of `pycuda.driver` that we use, on CuPy, for a GPU machine that has no pycuda."""

import importlib.util
import sys
import tempfile
from types import ModuleType, SimpleNamespace

import numpy as np

_SCALARS = {"P": np.uint64, "i": np.int32}


def install_if_needed():
    has_pycuda = "pycuda" in sys.modules or importlib.util.find_spec("pycuda")
    if not has_pycuda and importlib.util.find_spec("cupy"):
        driver = ModuleType("driver")
        vars(driver).update(vars(_driver()))
        sys.modules["pycuda"] = SimpleNamespace(driver=driver)


class _Allocation:
    def __init__(self, memory):
        self.memory = memory

    def __int__(self):
        return self.memory.ptr


class _Function:
    def __init__(self, kernel):
        self._kernel = kernel

    def prepare(self, codes):
        self._codes = codes
        return self

    def prepared_async_call(self, grid, block, stream, *values):
        # CuPy passes an array of one element by value.
        arguments = tuple(
            _SCALARS[code](value) if code in _SCALARS else np.frombuffer(value, f"V{len(value)}")
            for code, value in zip(self._codes, values, strict=True)
        )
        with stream.cupy:
            self._kernel(grid, block, arguments)


def _driver():
    import cupy
    import cupyx

    cuda, runtime = cupy.cuda, cupy.cuda.runtime

    def device(ordinal):
        properties = runtime.getDeviceProperties(ordinal)
        # The runtime API keeps the primary context current by itself.
        context = SimpleNamespace(push=lambda: None, pop=lambda: None)
        return SimpleNamespace(
            name=lambda: properties["name"].decode(),
            compute_capability=lambda: (properties["major"], properties["minor"]),
            retain_primary_context=lambda: context,
        )

    def stream():
        created = cuda.Stream(non_blocking=True)
        return SimpleNamespace(cupy=created, handle=created.ptr)

    def event(flags):
        done = cuda.Event(block=True, disable_timing=True)
        return SimpleNamespace(record=lambda on: done.record(on.cupy), synchronize=done.synchronize)

    def module_from_buffer(cubin):
        module = cuda.function.Module()
        with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
            file.write(cubin)
            file.flush()
            module.load_file(file.name)
        return SimpleNamespace(get_function=lambda name: _Function(module.get_function(name)))

    return SimpleNamespace(
        Error=(runtime.CUDARuntimeError, cuda.driver.CUDADriverError),
        event_flags=SimpleNamespace(BLOCKING_SYNC=1, DISABLE_TIMING=2),
        init=runtime.getDeviceCount,
        Device=device,
        Stream=stream,
        Event=event,
        module_from_buffer=module_from_buffer,
        # Not from CuPy's pool, in which compute-sanitizer could not see an overrun.
        mem_alloc=lambda size: _Allocation(cuda.Memory(size)),
        pagelocked_empty=cupyx.empty_pinned,
        memcpy_htod_async=lambda target, host, on: runtime.memcpyAsync(
            int(target), host.ctypes.data, host.nbytes, runtime.memcpyHostToDevice, on.handle
        ),
        memcpy_dtoh_async=lambda host, source, on: runtime.memcpyAsync(
            host.ctypes.data, int(source), host.nbytes, runtime.memcpyDeviceToHost, on.handle
        ),
    )
