"""What the runtime wants of a camera."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from onloc_edge.observation import Observation


@dataclass(frozen=True, eq=False)
class Frame:
    """`time_s` is on the monotonic clock. `read` gives BGR, and is called only if it is used."""

    time_s: float
    read: Callable[[], np.ndarray]
    # A recorded frame brings its own attitude and height.
    observation: Observation | None = None
    # How often the camera has been opened again, and what backlog the last time may have hidden.
    reopenings: int = 0
    backlog_s: float = 0.0


class FrameSource(Protocol):
    """Neither method blocks."""

    def newest(self) -> Frame | None:
        """The last frame to arrive, however old. Raises `OnlocError` if there will be no more."""

    def reopen(self) -> None:
        """Ask for a fresh start, because the pictures are of no use."""
