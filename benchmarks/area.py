"""What an area costs: its size, its index against exact search, and `gallery`'s time and memory.

ONLOC_DATA=... python benchmarks/area.py --engine model.onnx --index 48km2.bin [--index 480km2.bin]
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path

import numpy as np
import rasterio

from onloc_edge.area.area import Area
from onloc_edge.area.build import build_area
from onloc_edge.embedding import Engine
from onloc_edge.engines import open_engine
from onloc_edge.flight.folder import Flight
from onloc_edge.geometry.attitude import rotation_from_angles
from onloc_edge.geometry.footprint import ground_windows

# A label, what was found with its target, and whether that was met.
Row = tuple[str, str, bool]

_TOP = 5
# The model's own memory is the same for any map, so a toy stands in where only memory counts.
_TOY_MODEL = Path(__file__).parents[1] / "tests/fixtures/toy-v1.onnx"
_WEST_HALF = "15.7226,50.0101,15.7561,50.0533"
# In memory the index is there twice: as the graph, and as a matrix for exact search.
_INDEX_COPIES = 2
# What the allocator's luck may add to the peak.
_FLAT_SHARE = 0.05


def memory(data: Path, folder: Path) -> Iterator[Row]:
    """Half of a real map, then the whole of it twice, side by side."""
    source, beside = data / "maps/pardubice_ortho.tif", folder / "beside.tif"
    with rasterio.open(shutil.copyfile(source, beside), "r+") as raster:
        t = raster.transform
        raster.transform = rasterio.Affine(t.a, t.b, raster.bounds.right, t.d, t.e, t.f)
    peaks_mb, outs = [], [folder / "small.bin", folder / "large.bin"]
    for out, maps in zip(outs, ([source, "--bounds", _WEST_HALF], [source, beside]), strict=True):
        command = [sys.executable, "-m", "onloc_edge", "gallery", "--engine", _TOY_MODEL]
        child = subprocess.Popen([*command, *maps, "--out", out], stdout=subprocess.DEVNULL)
        peaks_mb.append(os.wait4(child.pid, 0)[2].ru_maxrss * 1024 / 1e6)
    with Area.open(outs[0]) as small, Area.open(outs[1]) as large:
        index_mb = (large.archive.sizes["index.hnsw"] - small.archive.sizes["index.hnsw"]) / 1e6
        limit_mb = peaks_mb[0] * (1 + _FLAT_SHARE) + _INDEX_COPIES * index_mb
        found = ", ".join(
            f"{peak_mb:.0f} MB for {area.covered_km2():.0f} km²"
            for peak_mb, area in zip(peaks_mb, (small, large), strict=True)
        )
    yield "gallery's peak memory", f"{found}; at most {limit_mb:.0f}", peaks_mb[1] <= limit_mb


def speed(data: Path, engine: Engine, folder: Path, clock: Callable[[], float]) -> Iterator[Row]:
    """All the work of building the campus area, against that of the model alone."""
    patch_bgr = np.zeros((engine.model.input_px, engine.model.input_px, 3), np.uint8)
    passes_s = timeit.repeat(lambda: engine.embed_patch(patch_bgr), timer=clock, repeat=9, number=1)
    started_s = clock()
    out = build_area([data / "flights/campus/map.tif"], engine, folder / "campus.bin")
    spent_s, model_ms = clock() - started_s, 1000 * np.median(passes_s)
    with Area.open(out) as area:
        each_ms = 1000 * spent_s / len(area.patch_centres_ne_m)
    found = f"{each_ms:.0f} ms, of which the model takes {model_ms:.0f}; at most 1.5 times that"
    yield "gallery, each embedding", found, each_ms <= 1.5 * model_ms


def camera_descriptors(data: Path, engine: Engine) -> np.ndarray:
    """Of the campus flight's real frames that have a yaw, rectified as the localizer does."""
    flight, descriptors = Flight.open(data / "flights/campus"), []
    for record in flight.frames:
        seen = record.observation
        if seen.yaw_deg is not None:
            attitude = rotation_from_angles(seen.roll_deg, seen.pitch_deg, seen.yaw_deg)
            windows = ground_windows(flight.camera, attitude, seen.rel_alt_m)
            views = engine.embed_views(flight.read_frame(record), flight.camera, windows)
            descriptors += [view.descriptor for view in views]
    return np.array(descriptors)


def contents(area: Area, queries: np.ndarray) -> Iterator[Row]:
    """The file's size for each km² with imagery, and how often the index is right."""
    km2 = area.covered_km2()
    tokens_mb = sum(n for name, n in area.archive.sizes.items() if "tokens/" in name) / 1e6 / km2
    rest_mb = area.path.stat().st_size / 1e6 / km2 - tokens_mb
    label = f"{km2:.0f} km² at {area.grid.resolution_m:.2f} m"
    yield f"{label}: size", f"{rest_mb:.2f} MB/km²; at most 2", rest_mb <= 2
    yield f"{label}: tokens", f"{tokens_mb:.2f} MB/km²; at most 3", tokens_mb <= 3
    exact = np.argsort(-queries @ area.descriptors.T, axis=1)[:, :_TOP]
    found = [area.nearest_patches(query, _TOP)[0] for query in queries]
    share = np.mean([np.isin(ids, best) for ids, best in zip(found, exact, strict=True)])
    yield f"{label}: top {_TOP}", f"{share:.1%} of {exact.size} agree; at least 99 %", share >= 0.99


def rows(options: argparse.Namespace, data: Path, folder: Path) -> Iterator[Row]:
    """Memory comes first, because a child's peak starts at its parent's size."""
    if "memory" in options.parts:
        yield from memory(data, folder)
    with closing(open_engine(options.engine)) as engine:
        if "speed" in options.parts:
            clock = time.process_time if options.cpu_time else time.perf_counter
            yield from speed(data, engine, folder, clock)
        queries = camera_descriptors(data, engine) if options.index else np.empty(0)
        for path in options.index:
            with Area.open(path) as area:
                area.require_model(engine.model)
                yield from contents(area, queries)


def main() -> int:
    """Print the table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--engine", type=Path, required=True)
    parser.add_argument("--index", type=Path, action="append", default=[])
    parts = ["memory", "speed"]
    parser.add_argument("--parts", nargs="*", choices=parts, default=parts, help="of gallery's")
    parser.add_argument("--cpu-time", action="store_true", help="for a busy machine")
    options = parser.parse_args()
    if "ONLOC_DATA" not in os.environ:
        parser.error("ONLOC_DATA must name the folder of real data")
    missed = False
    with tempfile.TemporaryDirectory() as folder:
        for label, found, is_met in rows(options, Path(os.environ["ONLOC_DATA"]), Path(folder)):
            print(f"{'ok    ' if is_met else 'MISSED'} {label:<30}{found}", flush=True)
            missed |= not is_met
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
