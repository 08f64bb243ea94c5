"""An area ten times as large as a real one, made in a minute. It measures cost, not accuracy.

python benchmarks/area_repeat.py 48km2.bin 480km2.bin
"""

import math
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from onloc_edge.area import layout
from onloc_edge.area.archive import npy_bytes, write_archive
from onloc_edge.area.area import Area
from onloc_edge.area.index import write_index
from onloc_edge.area.tiles import TILE_PX
from onloc_edge.area.tokens import BLOCK_CELLS

# A copy's descriptors keep a cosine of 0.8 with the original's, so they compete in retrieval.
_NOISE_LENGTH = 0.75
# Keeps a tile near its size.
_QUALITY = 78


def repeat_area(source: Path, out: Path, down: int = 5, across: int = 2) -> Path:
    """The source stays where it is, so a flight over it keeps its fixes. Copies lie south and east.

    Their descriptors are perturbed, and their imagery and tokens are mirrored piece by piece: they
    cost what real ground costs, but are not twins that would make every fix ambiguous.
    """
    with Area.open(source) as area, write_archive(out) as archive:
        grid, cells = area.grid, area.token_grid
        side_m = {"tiles": TILE_PX * grid.resolution_m, "tokens": BLOCK_CELLS * cells.resolution_m}
        # In whole token blocks, and far enough that no two copies share a tile.
        extent_m = np.array([cells.rows, cells.cols]) * cells.resolution_m + side_m["tiles"]
        pitch_m = np.ceil(extent_m / side_m["tokens"]) * side_m["tokens"]
        shifts_m = [pitch_m * copy for copy in np.ndindex(down, across)]
        grown = {
            name: replace(
                old,
                rows=old.rows + math.ceil(shifts_m[-1][0] / old.resolution_m),
                cols=old.cols + math.ceil(shifts_m[-1][1] / old.resolution_m),
            )
            for name, old in (("grid", grid), ("token_grid", cells))
        }
        archive.add(layout.HEADER, area.header.model_copy(update=grown).model_dump_json().encode())
        centres_ne_m = np.vstack([area.patch_centres_ne_m + m * (-1, 1) for m in shifts_m])
        archive.add(layout.PATCHES, npy_bytes(centres_ne_m))
        if terrain := area.archive.get(layout.TERRAIN):
            archive.add(layout.TERRAIN, terrain, deflate=True)
        with archive.open(layout.INDEX) as member:
            descriptors = _descriptors(area.descriptors, len(shifts_m))
            write_index(descriptors, len(centres_ne_m), area.header.descriptor_size, member)
        for name in (name for name in area.archive.sizes if "/" in name):
            path, content = Path(name), area.archive.get(name) or b""
            kind, place = path.parent.name, np.array(path.stem.split("_"), int)
            if kind == "tiles":
                tile = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_UNCHANGED)
                options = [cv2.IMWRITE_JPEG_QUALITY, _QUALITY] * (path.suffix == ".jpg")
                copied = cv2.imencode(path.suffix, cv2.flip(tile, 1), options)[1].tobytes()
            else:
                block = np.frombuffer(content, np.int8).reshape(BLOCK_CELLS, BLOCK_CELLS, -1)
                copied = block[:, ::-1].tobytes()
            for shift_m in shifts_m:
                row, col = place + (shift_m // side_m[kind]).astype(int)
                archive.add(
                    f"{kind}/{row}_{col}{path.suffix}", copied if shift_m.any() else content
                )
    return out


def _descriptors(real: np.ndarray, copies: int) -> Iterator[np.ndarray]:
    yield from real
    random = np.random.default_rng(0)
    for _ in range(copies - 1):
        # Differences between real patches, so that the noise lies where descriptors do.
        noise = real[random.permutation(len(real))] - real[random.permutation(len(real))]
        noise *= _NOISE_LENGTH / np.sqrt((noise**2).sum(axis=1).mean() + 1e-12)
        yield from (real + noise) / np.linalg.norm(real + noise, axis=1, keepdims=True)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    repeat_area(Path(sys.argv[1]), Path(sys.argv[2]))
