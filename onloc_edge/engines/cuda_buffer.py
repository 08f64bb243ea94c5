"""Device memory for pictures whose size changes."""

import numpy as np

from onloc_edge.engines.cuda import DeviceMemory, Gpu


class Buffer:
    """Device memory that only grows, with a pinned twin if it is ever copied."""

    def __init__(self, gpu: Gpu, is_copied: bool = False) -> None:
        self._gpu, self._is_copied, self._capacity_bytes = gpu, is_copied, 0
        self.on_device: DeviceMemory
        self._pinned: np.ndarray

    def reserve(self, size_bytes: int) -> DeviceMemory:
        """Nothing that is enqueued may still need the old memory."""
        if size_bytes > self._capacity_bytes:
            # Views change size with every frame, and an allocation stalls the GPU.
            self._capacity_bytes = 2 * size_bytes if self._capacity_bytes else size_bytes
            self.on_device = self._gpu.allocate(self._capacity_bytes)
            if self._is_copied:
                self._pinned = self._gpu.pinned((self._capacity_bytes,), np.uint8)
        return self.on_device

    def upload(self, values: np.ndarray) -> DeviceMemory:
        """Wait for the GPU before the next upload."""
        self.reserve(values.nbytes)
        pinned = self._pinned[: values.nbytes]
        pinned[:] = values.reshape(-1).view(np.uint8)
        self._gpu.upload(self.on_device, pinned)
        return self.on_device

    def download(self, size_bytes: int) -> np.ndarray:
        """Waits for the GPU."""
        self._gpu.download(self._pinned[:size_bytes], self.on_device)
        self._gpu.wait()
        return self._pinned[:size_bytes].copy()
