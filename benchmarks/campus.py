"""The main job through the command line: a real flight in, positions out over MAVLink.

    ONLOC_DATA=... python benchmarks/campus.py [--model model.onnx]

Exports the model, builds the campus area, replays the flight cold on it and on a map of somewhere
else, then plays it in real time (252 s) to a pymavlink client on loopback. Exits 1 on a miss.
"""

import argparse
import csv
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from pymavlink import mavutil
from scipy.interpolate import make_interp_spline

from onloc_edge.flight.folder import Flight
from onloc_edge.flight.truth import truth_at_exposure
from onloc_edge.geometry.plane import LocalPlane, distance_m
from onloc_edge.replay.scoring import FALSE_FIX_M

_MIN_FIX_SHARE, _MAX_MEDIAN_M = 0.85, 12.0
_3D_FIX = 3


def command(*arguments: object) -> list[str]:
    return [sys.executable, "-m", "onloc_edge", *map(str, arguments)]


def cold_positions(flight: Flight, model: Path, area: Path) -> dict[str, tuple[float, float]]:
    """The positions in fixes.csv, by image."""
    out = area.with_suffix("")
    replay = command("replay", flight.path, "--engine", model, "--index", area, "--out", out)
    subprocess.run([*replay, "--cold"], check=True, stdout=subprocess.DEVNULL)
    with (out / "fixes.csv").open(newline="", encoding="utf-8") as fixes:
        rows = [row for row in csv.DictReader(fixes) if row["lat_deg"]]
    return {row["image"]: (float(row["lat_deg"]), float(row["lon_deg"])) for row in rows}


def received_positions(flight: Flight, model: Path, area: Path) -> np.ndarray:
    """(N, 3): the flight's time, latitude and longitude of what a client hears from `run`.

    An autopilot goes by the time of arrival, so a message that is late describes a later moment.
    """
    client = mavutil.mavlink_connection("udpin:127.0.0.1:0")
    link = f"udpout:127.0.0.1:{client.port.getsockname()[1]}"
    run = command("run", "--engine", model, "--index", area, "--source", flight.path)
    heard = []
    with subprocess.Popen([*run, "--mavlink", link], stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            message = client.recv_match(type="GPS_INPUT", blocking=True, timeout=1)
            if message and message.fix_type >= _3D_FIX:
                stamp_s, place = message.time_usec / 1e6, (message.lat / 1e7, message.lon / 1e7)
                heard.append((time.monotonic(), stamp_s, *place))
    if process.returncode or not heard:
        sys.exit("`run` failed, or sent no position.")
    arrived_s, stamps_s, lat_deg, lon_deg = np.transpose(heard)
    return np.column_stack([arrived_s - np.min(arrived_s - stamps_s), lat_deg, lon_deg])


def errors_ne_m(flight: Flight, timed_positions: np.ndarray) -> np.ndarray:
    """(N, 2) from where the aircraft was at each position's own time."""
    truth = truth_at_exposure(flight)
    plane = LocalPlane(*next(iter(truth.values())))
    track_m = plane.ne_from_geodetic(*np.transpose([truth[each.image] for each in flight.frames]))
    track = make_interp_spline([each.observation.time_s for each in flight.frames], track_m, k=1)
    times_s, lat_deg, lon_deg = timed_positions.T
    return plane.ne_from_geodetic(lat_deg, lon_deg) - track(times_s)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--model", type=Path, help="default: export the shipped weights")
    model = parser.parse_args().model
    if "ONLOC_DATA" not in os.environ:
        parser.error("ONLOC_DATA must name the folder of real data")
    data = Path(os.environ["ONLOC_DATA"])
    flight = Flight.open(data / "flights/campus")
    with tempfile.TemporaryDirectory() as scratch:
        here, elsewhere = Path(scratch, "campus.bin"), Path(scratch, "namie.bin")
        if model is None:
            model = Path(scratch, "model.onnx")
            subprocess.run(command("export", "--out", model), check=True)
        maps = {here: flight.path / "map.tif", elsewhere: data / "maps/namie_2017.tif"}
        for area, source in maps.items():
            subprocess.run(command("gallery", source, "--engine", model, "--out", area), check=True)
        positions = cold_positions(flight, model, here)
        strays = cold_positions(flight, model, elsewhere)
        received = received_positions(flight, model, here)

    truth = truth_at_exposure(flight)
    errors_m = {image: distance_m(*found, *truth[image]) for image, found in positions.items()}
    with_yaw = [frame.image for frame in flight.frames if frame.observation.yaw_deg is not None]
    scored_m = [errors_m[image] for image in with_yaw if image in errors_m]
    share, median_m = len(scored_m) / len(with_yaw), np.median(scored_m)
    false = sum(error_m > FALSE_FIX_M for error_m in errors_m.values())
    heard_ne_m = errors_ne_m(flight, received)
    heard_m = np.linalg.norm(heard_ne_m, axis=1)
    centred_m = np.linalg.norm(heard_ne_m - np.median(heard_ne_m, axis=0), axis=1)
    print(f"Cold, with yaw: {len(scored_m)} of {len(with_yaw)} fixes, median {median_m:.1f} m")
    print(f"Cold, all frames: {len(positions)} of {len(flight.frames)} fixes, {false} false")
    print(f"On another map: {len(strays)} fixes")
    print(
        f"Received: {len(received)}, median {np.median(heard_m):.1f} m"
        f" ({np.median(centred_m):.1f} m without the offset), worst {heard_m.max():.1f} m"
    )
    good = share >= _MIN_FIX_SHARE and median_m <= _MAX_MEDIAN_M and not false and not strays
    prompt = np.median(heard_m) <= _MAX_MEDIAN_M and heard_m.max() <= FALSE_FIX_M
    sys.exit(0 if good and prompt else "Missed a target.")


if __name__ == "__main__":
    main()
