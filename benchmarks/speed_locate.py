"""`Localizer.locate` of any checkout, timed in a process of its own with all of its threads.

The child imports only what every release has, and hands back plain numbers. It never sees truth.
"""

import json
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from track_replay import environment

from onloc_edge import Area, Localizer, Status, open_engine
from onloc_edge.flight.folder import Flight
from onloc_edge.flight.truth import read_truth
from onloc_edge.geometry.plane import distance_m


@dataclass(frozen=True)
class Located:
    """For each of N frames, the processor's time and the fix's error, which is NaN without one."""

    cpu_ms: np.ndarray
    errors_m: np.ndarray

    @property
    def is_fix(self) -> np.ndarray:
        return np.isfinite(self.errors_m)


def locate(checkout: Path, model: Path, area: Path, flight: Path, frames: int | None) -> Located:
    """The first `frames` in sequence, or with None every frame from a cold start."""
    command = [sys.executable, __file__, model, area, flight, str(frames or 0)]
    child = subprocess.run(command, env=environment(checkout), stdout=subprocess.PIPE, check=True)
    rows, truth = json.loads(child.stdout), read_truth(flight)
    errors_m = [distance_m(*fix, *truth[image]) if fix else np.nan for image, _, fix in rows]
    return Located(np.array([cpu_ms for _, cpu_ms, _ in rows]), np.array(errors_m))


def _timed(model: Path, area_path: Path, flight: Flight, frames: int) -> Iterator[tuple]:
    with Area.open(area_path) as area:
        localizer = Localizer(area, open_engine(model), flight.camera)
        # A first pass of the model is slow, and is no part of a fix in flight.
        localizer.locate(flight.read_frame(flight.frames[0]), flight.frames[0].observation)
        localizer.reset()
        for record in flight.frames[: frames or None]:
            frame_bgr, started_s = flight.read_frame(record), time.process_time()
            if not frames:
                localizer.reset()
            verdict = localizer.locate(frame_bgr, record.observation)
            cpu_ms, fix = 1000 * (time.process_time() - started_s), verdict.position
            is_fix = verdict.status is Status.FIX
            yield record.image, cpu_ms, is_fix and (fix.lat_deg, fix.lon_deg)


if __name__ == "__main__":
    model, area, flight = map(Path, sys.argv[1:4])
    print(json.dumps(list(_timed(model, area, Flight.open(flight), int(sys.argv[4])))))
