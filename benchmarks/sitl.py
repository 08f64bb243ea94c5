"""The runtime flown against real ArduCopter SITL, with the files of deploy/params.

    ONLOC_DATA=... ONLOC_ARDUCOPTER=... python benchmarks/sitl.py model.onnx WORK [FLIGHT...]

Prints each flight's checks, leaves its report in WORK, and exits non-zero if any check fails.
"""

import argparse
import logging
import os
import sys
from pathlib import Path

from borrowed import arducopter
from sitl_site import area_for, site_files, tall_town

from onloc_edge.config import Config
from onloc_edge.flight.folder import Flight
from onloc_edge.simulation.scene import Scene
from onloc_edge.simulation.sitl import worlds
from onloc_edge.simulation.sitl.harness import Options, sitl

SECOND_GPS, ODOMETRY = "ardupilot-second-gps.parm", "ardupilot-odometry.parm"
_AS_ODOMETRY = {"output": {"message": "odometry"}}
# The missions use a gimbal, because a fixed camera's angle changes by 25° as the aircraft leans.
FLIGHTS = {
    "mission-45": ("mission", SECOND_GPS, {"mount": {"gimbal": True, "pitch_deg": -45}}),
    "mission-75": ("mission", SECOND_GPS, {"mount": {"gimbal": True, "pitch_deg": -15}}),
    "no-gnss": ("no-gnss", "ardupilot-only-gps.parm", {}),
    "wrong-entry": ("wrong-entry", "ardupilot-only-gps.parm", {}),
    "faults": ("faults", SECOND_GPS, {}),
    # It turns to vision low in the climb, among tall obstacles, and one flight proves little.
    **{f"odometry-{n}": ("faults", ODOMETRY, _AS_ODOMETRY) for n in (1, 2, 3)},
    "looping-camera": ("looping-camera", SECOND_GPS, {}),
    "bad-gnss": ("bad-gnss", SECOND_GPS, {}),
    "campus": (None, SECOND_GPS, {}),
}


def fly(name: str, engine: Path, work: Path, rate_hz: float, record: bool) -> bool:
    scenario, params, settings = FLIGHTS[name]
    data = Path(os.environ["ONLOC_DATA"])
    if scenario:
        map_path, dem = (tall_town(work), None) if params == ODOMETRY else site_files(data, work)
        home = worlds.scene_home(Scene.from_maps([map_path], dem))
        frames = {"maps": [str(map_path)], "dem": dem, "scenario": scenario, "rate_hz": rate_hz}
    else:
        folder = data / "flights/campus"
        map_path, dem, frames = folder / "map.tif", None, {"flight": folder}
        home = worlds.recorded_track(Flight.open(folder))[0]
    index, out = area_for(engine, map_path, dem, work), work / name
    with arducopter(worlds.home_option(home), params) as url:
        config, recording = Config(**settings), out / "flight" if record else None
        checks = sitl(Options(engine, index, url, out, config, record=recording, **frames))
    for check in checks:
        verdict = "pass" if check.passed else "FAIL"
        print(f"{name:<16}{verdict}  {check.label:<30}{check.figure}", flush=True)
    return all(check.passed for check in checks)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("engine", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("flights", nargs="*", help=f"some of {', '.join(FLIGHTS)}")
    parser.add_argument("--rate", type=float, default=3.0, help="rendered frames a second")
    parser.add_argument("--record", action="store_true", help="keep each flight's frames")
    given = parser.parse_args()
    given.work.mkdir(parents=True, exist_ok=True)
    logging.basicConfig(format="%(message)s")
    logging.getLogger("onloc_edge").setLevel(logging.INFO)
    names = given.flights or FLIGHTS
    passed = [fly(name, given.engine, given.work, given.rate, given.record) for name in names]
    sys.exit(0 if all(passed) else 1)


if __name__ == "__main__":
    main()
