"""One flight through the localizer of any checkout, in a process of its own.

The child imports only what every release has, and hands back plain numbers. It never sees truth.
"""

import hashlib
import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

from onloc_edge.area.area import Area
from onloc_edge.atomic import atomic_file
from onloc_edge.engines import open_engine
from onloc_edge.flight.folder import Flight
from onloc_edge.localizer.settings import LocalizerSettings
from onloc_edge.replay.replay import localize

_ONE_CORE = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"), "1"
)


@dataclass(frozen=True)
class Replay:
    """The first `frames` of a flight, in sequence and with default settings."""

    flight: Path
    frames: int | None
    area: Path
    model: Path

    def run(self, checkout: Path, cache_folder: Path) -> dict[str, Any]:
        """`cpu_s` and a row for each of the `frames`, kept until the code or an input changes."""
        inputs = [self.flight / "frames.csv", self.area, self.model]
        key = f"{_code_digest(checkout)} {self.frames} {[_file_digest(path) for path in inputs]}"
        path = cache_folder / f"{hashlib.sha256(key.encode()).hexdigest()[:24]}.json"
        if not path.exists():
            arguments = [self.flight, self.frames or 0, self.area, self.model, path]
            command = [sys.executable, __file__, *map(str, arguments)]
            subprocess.run(command, env=environment(checkout), check=True)
        return json.loads(path.read_text())

    def rows(self) -> Iterator[dict[str, Any]]:
        """Each frame's verdict."""
        flight = Flight.open(self.flight)
        flight = replace(flight, frames=flight.frames[: self.frames])
        with Area.open(self.area) as area:
            for outcome in localize(flight, open_engine(self.model), area, LocalizerSettings()):
                verdict, position = outcome.verdict, outcome.verdict.position
                yield {
                    "image": outcome.image,
                    "time_s": verdict.time_s,
                    "status": verdict.status,
                    "refusal": verdict.refusal,
                    "is_matched": verdict.match is not None,
                    "position": position and [position.lat_deg, position.lon_deg, position.sigma_m],
                    "velocity": verdict.velocity and asdict(verdict.velocity),
                    # The first release has none.
                    "test_ratios": dict(getattr(verdict, "test_ratios", {})),
                }


def environment(checkout: Path) -> dict[str, str]:
    """That of a process that runs the checkout's code on one core."""
    return {**os.environ, **_ONE_CORE, "PYTHONPATH": str(checkout.resolve())}


@cache
def _file_digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


@cache
def _code_digest(checkout: Path) -> str:
    return " ".join(map(_file_digest, sorted((checkout / "onloc_edge").rglob("*.py"))))


if __name__ == "__main__":
    flight, frames, area, model, out = sys.argv[1:]
    rows = list(Replay(Path(flight), int(frames) or None, Path(area), Path(model)).rows())
    with atomic_file(Path(out)) as draft:
        draft.write_text(json.dumps({"cpu_s": time.process_time(), "frames": rows}, default=float))
