"""Whether the places that `inspect` marks as weak are those where the localizer refuses.

python benchmarks/area_weak.py MAP --engine model.onnx --index area.bin

Frames are rendered from MAP, of which the area was built with no DEM, looking straight down.
"""

import argparse
import sys
from contextlib import closing
from pathlib import Path

import numpy as np

from onloc_edge.area.area import Area
from onloc_edge.embedding import Engine
from onloc_edge.engines import open_engine
from onloc_edge.geometry.attitude import rotation_from_angles
from onloc_edge.geometry.camera import Camera
from onloc_edge.inspection.weakness import Weakness, weaknesses
from onloc_edge.localizer.localizer import Localizer
from onloc_edge.localizer.settings import LocalizerSettings, StartHint
from onloc_edge.replay.outcome import Outcome
from onloc_edge.replay.scoring import score
from onloc_edge.simulation.conditions import Conditions
from onloc_edge.simulation.renderer import render
from onloc_edge.simulation.scene import Scene
from onloc_edge.simulation.sensors import SensorErrors, SimulatedAutopilot

_CAMERA, _HEIGHT_M = Camera.from_field_of_view(500, 300, 70), 120.0
_FRAMES_PER_KIND = 40
# The start is known this well, so that the map is judged and not the retrieval.
_START_RADIUS_M = 100.0


def look_down(scene: Scene, area: Area, engine: Engine, patch: int) -> Outcome:
    """One cold frame over the middle of a patch, on a random day and heading."""
    rng = np.random.default_rng(patch)
    truth = area.plane.geodetic_from_ne(*area.patch_centres_ne_m[patch])
    ned_m = np.array([*scene.plane.ne_from_geodetic(*truth), -_HEIGHT_M])
    attitude = rotation_from_angles(0.0, -89.0, rng.uniform(0, 360))
    frame_bgr = render(scene, _CAMERA, ned_m, attitude, Conditions.random(rng), rng)
    observation = SimulatedAutopilot(scene.plane, 0.0, SensorErrors(), rng).observe(
        0.0, ned_m, attitude
    )
    start = StartHint(lat_deg=truth[0], lon_deg=truth[1], radius_m=_START_RADIUS_M)
    localizer = Localizer(area, engine, _CAMERA, LocalizerSettings(start=start))
    return Outcome(localizer.locate(frame_bgr, observation), truth)


def main() -> int:
    """Print the table. It fails unless marked ground gets fewer fixes than the rest."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("map", type=Path)
    parser.add_argument("--engine", type=Path, required=True)
    parser.add_argument("--index", type=Path, required=True)
    options = parser.parse_args()
    scene, marked, unmarked = Scene.from_maps([options.map]), [], []
    with closing(open_engine(options.engine)) as engine, Area.open(options.index) as area:
        found = list(weaknesses(area))
        for kind in (None, *Weakness):
            patches = [patch for patch, weakness in enumerate(found) if weakness is kind]
            chosen = np.random.default_rng(0).permutation(patches)[:_FRAMES_PER_KIND]
            outcomes = [look_down(scene, area, engine, patch) for patch in chosen]
            (marked if kind else unmarked).extend(outcomes)
            if outcomes:
                result = score(outcomes)
                print(
                    f"{kind.value if kind else 'not marked':<38}{len(patches) / len(found):4.0%} of"
                    f" the area, fixes in {result.fix_share:.0%} of {len(outcomes)} frames,"
                    f" {result.false_fixes} false"
                )
    return int(bool(marked) and score(marked).fix_share >= score(unmarked).fix_share)


if __name__ == "__main__":
    sys.exit(main())
