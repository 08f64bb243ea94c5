"""Where a mission flies, from a QGroundControl .plan or a Mission Planner .waypoints file."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from onloc_edge.errors import InputError
from onloc_edge.maps.region import Shapes, circle

WAYPOINTS_HEADER = re.compile(r'^[ \t"]*QGC[ \t",;]+WPL\b', re.IGNORECASE | re.MULTILINE)
_WAYPOINTS_COLUMNS = 12
# MAV_CMD numbers. Only these take the aircraft somewhere: a region of interest, say, does not.
_WAYPOINT, _RETURN_TO_LAUNCH = 16, 20
_FLOWN_TO = {_WAYPOINT, 17, 18, 19, 21, 22, 31, 34, 36, 82, 84, 85, 94, 192}
_JUMP, _TAG, _JUMP_TO_TAG = 177, 600, 601
# Loiters and orbits, each with the parameter that holds its radius.
_RADIUS_PARAMETER = {17: 2, 18: 2, 19: 2, 31: 1, 34: 0}
_FENCE_CORNER, _FENCE_CIRCLE, _RALLY_POINT = 5001, 5003, 5100
# MAV_FRAME numbers whose positions are metres, not degrees.
_LOCAL_FRAMES = {1, 4, 7, 8, 9, 12, 20, 21}
# A landing pattern's points in the order flown. The first two are one point's old and new name.
_LANDING_KEYS = ("loiterCoordinate", "landingApproachCoordinate", "landCoordinate")

Point = tuple[float, float]


@dataclass(frozen=True)
class _Item:
    """`number` is what a jump names. `parameters` are the first four."""

    command: int
    lat_deg: float | None
    lon_deg: float | None
    frame: int = 0
    number: float | None = None
    parameters: tuple[float, ...] = (0.0,) * 4

    @property
    def place(self) -> Point:
        """Its latitude and longitude as written, or NaN."""
        lat_deg, lon_deg = np.array([self.lat_deg, self.lon_deg], float)
        return lat_deg, lon_deg

    @property
    def point(self) -> Point | None:
        """None where the item stays wherever the aircraft is, which zeros and NaN both mean."""
        is_flown_to = self.command in _FLOWN_TO and np.nan_to_num(self.place).any()
        return self.place if is_flown_to else None


def plan_shapes(path: Path, plan: dict) -> Shapes:
    """A plan's routes, or its fences if it flies nowhere. Malformed JSON raises what it may."""
    mission, fence = plan["mission"], plan.get("geoFence") or {}
    home = mission.get("plannedHomePosition") or [None, None]
    items = [_Item(_WAYPOINT, home[0], home[1])]
    items += [item for entry in mission["items"] for item in _expand(path, entry)]
    fences = [
        np.array(p["polygon"], float)[:, :2] for p in fence.get("polygons", []) if p["inclusion"]
    ]
    circles = [c["circle"] for c in fence.get("circles", []) if c["inclusion"]]
    fences += [circle(c["center"][0], c["center"][1], float(c["radius"])) for c in circles]
    rally = [point[:2] for point in (plan.get("rallyPoints") or {}).get("points", [])]
    return _shapes(path, items, fences, rally)


def waypoints_shapes(path: Path, text: str) -> Shapes:
    """The same from text that has `WAYPOINTS_HEADER`."""
    lines = text.split("\n")
    header = next(number for number, line in enumerate(lines) if WAYPOINTS_HEADER.match(line))
    items = []
    for number, line in enumerate(lines[header + 1 :], start=header + 2):
        # A comma is a decimal mark wherever something else separates the columns.
        fields = re.findall(r'[^\s;"]+', line.partition("#")[0])
        if len(fields) < _WAYPOINTS_COLUMNS or any(field.endswith(",") for field in fields):
            fields = re.findall(r'[^\s;",]+', line.partition("#")[0])
        if not fields:
            continue
        try:
            values = [float(field.replace(",", ".")) for field in fields]
            index, _, frame, command, _, _, _, _, lat_deg, lon_deg, _, _ = values
            items.append(
                _Item(int(command), lat_deg, lon_deg, int(frame), index, tuple(values[4:8]))
            )
        except (ValueError, OverflowError) as error:
            raise InputError(
                path,
                f"line {number} is not a mission item of {_WAYPOINTS_COLUMNS} numbers",
                "Save the mission again from the ground station",
            ) from error
    rally = [item.place for item in items if item.command == _RALLY_POINT]
    return _shapes(path, items, _fences(items), rally)


def _fences(items: list[_Item]) -> list[np.ndarray]:
    """Each corner of a fence says how many its polygon has."""
    fences = [circle(*i.place, i.parameters[0]) for i in items if i.command == _FENCE_CIRCLE]
    corners = [item for item in items if item.command == _FENCE_CORNER]
    while corners:
        count = max(int(corners[0].parameters[0]), 3)
        fences.append(np.array([corner.place for corner in corners[:count]]))
        corners = corners[count:]
    return fences


def _expand(path: Path, entry: dict) -> Iterator[_Item]:
    """A plan's entry as plain items. Surveys, scans and landing patterns hold several."""
    if "command" in entry:
        lat_deg, lon_deg = (entry.get("coordinate") or entry["params"][4:])[:2]
        frame, parameters = entry.get("frame", 0), tuple(float(p or 0) for p in entry["params"][:4])
        yield _Item(entry["command"], lat_deg, lon_deg, frame, entry.get("doJumpId"), parameters)
        return
    transects = entry.get("TransectStyleComplexItem", {})
    for inner in transects.get("Items", []):
        yield from _expand(path, inner)
    if transects.get("Items"):
        return
    points = (
        transects.get("VisualTransectPoints")
        or entry.get("polygon", []) + entry.get("polygon", [])[:1]
        or [entry[key] for key in _LANDING_KEYS if key in entry]
    )
    if not points:
        raise InputError(
            path,
            f"holds a pattern with no known path ({str(entry.get('complexItemType'))[:40]})",
            "Cut the area with a GeoJSON outline or --bounds instead",
        )
    yield from (_Item(_WAYPOINT, point[0], point[1]) for point in points)


def _shapes(path: Path, items: list[_Item], fences: list[np.ndarray], rally: list) -> Shapes:
    """The first item is home."""
    if any(item.point and item.frame in _LOCAL_FRAMES for item in items):
        raise InputError(
            path, "has waypoints in a local frame", "Plan it in latitude and longitude"
        )
    routes = [np.array([point], float) for point in rally]
    if fences and not any(item.point for item in items[1:]):
        return [[fence] for fence in fences], routes
    home = next((item.point for item in items if item.point), None)
    stops = [home if item.command == _RETURN_TO_LAUNCH else item.point for item in items]
    if home:
        routes.append(np.array([stop for stop in stops if stop]))
    routes += [np.array(leg) for leg in _jump_legs(items, stops)]
    for item in items:
        if item.point and item.command in _RADIUS_PARAMETER:
            radius_m = abs(item.parameters[_RADIUS_PARAMETER[item.command]])
            routes += [circle(*item.point, radius_m)] if radius_m > 0 else []
    return [], routes


def _jump_legs(items: list[_Item], stops: list[Point | None]) -> Iterator[tuple[Point, Point]]:
    """From each stop, the legs to all those that jumps can lead to, also through other jumps."""
    # Of several with one number or one tag, the autopilot takes the first.
    backwards = list(enumerate(items))[::-1]
    landings: dict[int, dict[float | None, int]] = {
        _JUMP: {item.number: index for index, item in backwards},
        _JUMP_TO_TAG: {i.parameters[0]: index for index, i in backwards if i.command == _TAG},
    }
    for start, here in enumerate(stops):
        waiting, seen = [(start + 1, False)] if here else [], set()
        while waiting:
            index, has_jumped = step = waiting.pop()
            if index >= len(items) or step in seen:
                continue
            seen.add(step)
            if there := stops[index]:
                yield from [(here, there)] if here and has_jumped else []
                continue
            waiting.append((index + 1, has_jumped))
            if items[index].command in landings:
                target = landings[items[index].command].get(items[index].parameters[0], len(items))
                waiting.append((target, True))
