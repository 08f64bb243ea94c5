"""A `pycuda.driver` whose device is the host shim.

It is as strict as the real one is unforgiving. Nothing enqueued runs before a wait, every call
needs the context, copies need pinned memory, fresh memory holds garbage, and each allocation ends
at a page that faults.
"""

import ctypes
import mmap
import struct
import subprocess
import weakref
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from onloc_edge.engines.cuda import KERNEL_SOURCE

CUBIN = b"runs on the host shim"


def compile_host_shim(folder):
    library = folder / "host_shim.so"
    source = Path(__file__).with_name("host_shim.cpp")
    options = ["-std=c++17", "-O2", "-ffp-contract=off", "-Wall", "-Wno-unknown-pragmas", "-Werror"]
    command = ["g++", *options, "-shared", "-fPIC", "-I", KERNEL_SOURCE.parent, source]
    subprocess.run([*command, "-o", library], check=True)
    return ctypes.CDLL(str(library))


class Error(Exception):
    pass


class Allocation:
    def __init__(self, size):
        assert size > 0
        end = -(-size // mmap.PAGESIZE) * mmap.PAGESIZE
        pages = np.frombuffer(mmap.mmap(-1, end + mmap.PAGESIZE), np.uint8)
        self.bytes = pages[end - size : end]
        self.bytes[:] = 0xFF
        guard = ctypes.c_void_p(pages.ctypes.data + end)
        assert ctypes.CDLL(None).mprotect(guard, ctypes.c_size_t(mmap.PAGESIZE), 0) == 0

    def __int__(self):
        return self.bytes.ctypes.data


class Driver:
    """Takes the module's place. Tests read `uploaded_bytes`, `launches` and `pushed`."""

    Error = Error
    event_flags = SimpleNamespace(BLOCKING_SYNC=1, DISABLE_TIMING=2)

    def __init__(self, shim):
        self.shim, self.gpu_name, self.fault = shim, "Orin", None
        self.pushed, self.uploaded_bytes, self.launches, self.allocations = 0, 0, [], 0
        self.memory = weakref.WeakValueDictionary()
        self.streams, self.contexts = [], 0
        self._pinned = []

    def require_context(self):
        if not self.pushed:
            raise Error("invalid device context")

    def init(self):
        if self.gpu_name is None:
            raise Error("cuInit failed: no CUDA-capable device is detected")

    def Device(self, ordinal):
        def push(step):
            self.pushed += step
            assert self.pushed >= 0

        def retain():
            self.contexts += 1
            return SimpleNamespace(push=lambda: push(1), pop=lambda: push(-1))

        return SimpleNamespace(
            name=lambda: self.gpu_name,
            compute_capability=lambda: (8, 7),
            retain_primary_context=retain,
        )

    def Stream(self):
        self.require_context()
        self.streams.append(SimpleNamespace(handle=len(self.streams) + 1, queue=[]))
        return self.streams[-1]

    def Event(self, flags):
        recorded = []

        def record(stream):
            self.require_context()
            recorded.extend(stream.queue)
            stream.queue.clear()

        def synchronize():
            if self.fault:
                raise Error(self.fault)
            while recorded:
                recorded.pop(0)()

        return SimpleNamespace(record=record, synchronize=synchronize)

    def mem_alloc(self, size):
        self.require_context()
        self.allocations += 1
        allocation = Allocation(size)
        self.memory[int(allocation)] = allocation
        return allocation

    def pagelocked_empty(self, shape, dtype):
        self.require_context()
        self.allocations += 1
        array = np.full(shape, 77, dtype)
        self._pinned.append(weakref.ref(array))
        return array

    def _pinned_bytes(self, array):
        self.require_context()
        owner = array if array.base is None else array.base
        assert any(pinned() is owner for pinned in self._pinned), "not page-locked"
        assert array.flags.c_contiguous
        return array.reshape(-1).view(np.uint8)

    def memcpy_htod_async(self, dest, src, stream):
        host = self._pinned_bytes(src)
        self.uploaded_bytes += host.size
        stream.queue.append(lambda: np.copyto(dest.bytes[: host.size], host))

    def memcpy_dtoh_async(self, dest, src, stream):
        host = self._pinned_bytes(dest)
        stream.queue.append(lambda: np.copyto(host, src.bytes[: host.size]))

    def module_from_buffer(self, cubin):
        self.require_context()
        assert cubin == CUBIN
        return SimpleNamespace(get_function=lambda name: Function(self, name))


class Function:
    def __init__(self, driver, name):
        self._driver, self._name = driver, name
        self._launch = getattr(driver.shim, f"launch_{name}")
        self._launch.restype = ctypes.c_bool

    def prepare(self, arg_types):
        self._codes = list(arg_types)
        return self

    def prepared_async_call(self, grid, block, stream, *args):
        self._driver.require_context()
        self._driver.launches.append(self._name)
        assert min(grid) > 0 and block[2] == 1 and block[0] * block[1] <= 1024
        shape = (ctypes.c_uint * 4)(*grid, *block[:2])
        buffer = struct.pack("".join(self._codes), *args)

        def run():
            for code, value in zip(self._codes, args, strict=True):
                assert code != "P" or value in self._driver.memory, "freed before it was used"
            assert self._launch(shape, buffer, ctypes.c_size_t(len(buffer))), "wrong parameters"

        stream.queue.append(run)
