"""Odometry takes the scene to stand still, and only the map can confirm that it does."""

import math
from collections import deque

import numpy as np

from onloc_edge.geometry.attitude import rotation_about_down, turn_between_deg

# Water or cloud takes the corners over within this time, which shows as a change of velocity.
_TAKEOVER_S = 1.1
# The change may come this long before the map is lost, while some of the ground still shows.
_BEFORE_LOSS_S = 1.5
# Until then the map has only missed a view or two.
_GRACE_S = 1.0
# The whole of the change is the scene's only now and then, so it counts as this many sigmas.
_SIGMAS = 3.0
# An aircraft does not change its velocity by this much in so short a time.
_SURE_MPS = 7.0


class SceneMotion:
    """`speed_mps` is the fastest that the scene may have moved since the map last matched."""

    def __init__(self) -> None:
        self._velocities: deque[tuple[float, np.ndarray, np.ndarray]] = deque()
        self._changes: deque[tuple[float, float]] = deque()
        self.speed_mps = self._drift_m = 0.0
        self._time_s, self.is_moving = -math.inf, False

    def add(self, time_s: float, ne_mps: np.ndarray, ned_from_camera: np.ndarray) -> None:
        """Take a measured velocity. One that only turns with the camera is the aircraft's own."""
        velocities = self._velocities
        while len(velocities) > 1 and time_s - velocities[0][0] > _TAKEOVER_S:
            velocities.popleft()
        if velocities:
            _, before_mps, ned_from_before = velocities[0]
            turn = rotation_about_down(turn_between_deg(ned_from_before, ned_from_camera))[:2, :2]
            change_mps = min(math.dist(ne_mps, each) for each in (before_mps, turn @ before_mps))
            self._changes.append((time_s, change_mps))
        velocities.append((time_s, ne_mps, ned_from_camera))

    def further_sigma_m(self, time_s: float, known_s: float) -> float:
        """What the position's sigma must gain in this frame. It was last known at `known_s`."""
        while self._changes and self._changes[0][0] < known_s - _BEFORE_LOSS_S:
            self._changes.popleft()
        self.speed_mps = max((change_mps for _, change_mps in self._changes), default=0.0)
        before_m, since_s = self._drift_m * (self._time_s > known_s), max(self._time_s, known_s)
        self._time_s, self._drift_m = time_s, before_m + self.speed_mps * (time_s - since_s)
        self.is_moving = time_s - known_s > _GRACE_S and self.speed_mps > _SURE_MPS
        if time_s - known_s <= _GRACE_S:
            return 0.0
        return math.sqrt(self._drift_m**2 - before_m**2) / _SIGMAS
