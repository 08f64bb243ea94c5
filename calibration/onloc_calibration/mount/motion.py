"""What the aircraft reported, as smooth functions of time around each frame."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.spatial.transform import Rotation

from onloc_edge.flight.retiming import MAX_GAP_S
from onloc_edge.geometry.attitude import rotation_about_down, rotation_from_angles, turn_between_deg
from onloc_edge.observation import Observation


class Curve:
    """Changes of a (3,) quantity, from its (N - 1, 3) steps between N rising times."""

    def __init__(self, times_s: np.ndarray, steps: np.ndarray) -> None:
        self._ends_s = times_s[[0, -1]]
        self._spline = CubicSpline(
            times_s, np.cumsum(np.vstack([np.zeros(3), steps]), axis=0), bc_type="natural"
        )

    def change(self, times_s: np.ndarray, delay_s: float) -> np.ndarray:
        """(N, 3) from each time to `delay_s` before it. Past the ends it runs straight on."""
        inside_s = np.clip(times_s - delay_s, *self._ends_s)
        beyond = (times_s - delay_s - inside_s)[:, None] * self.rate(inside_s)
        return self._spline(inside_s) + beyond - self._spline(times_s)

    def rate(self, times_s: np.ndarray) -> np.ndarray:
        """(N, 3) per second."""
        return self._spline(np.clip(times_s, *self._ends_s), 1)


def turning(times_s: np.ndarray, attitudes: np.ndarray, has_yaw: np.ndarray) -> Curve:
    """How (N, 3, 3) attitudes turn about north, east and down. An unknown heading holds still."""
    after = attitudes[1:].copy()
    for index in np.flatnonzero(~(has_yaw[:-1] & has_yaw[1:])):
        after[index] = headed_as(after[index], attitudes[index])
    return Curve(times_s, Rotation.from_matrix(after @ attitudes[:-1].swapaxes(1, 2)).as_rotvec())


def headed_as(attitude: np.ndarray, other: np.ndarray) -> np.ndarray:
    """`attitude`, turned about the vertical to the heading of `other`."""
    return rotation_about_down(turn_between_deg(attitude, other)) @ attitude


def has_neighbours(times_s: np.ndarray) -> np.ndarray:
    """(N,) whether samples lie close enough on both sides to give a rate."""
    close = np.diff(times_s, prepend=-np.inf, append=np.inf) <= MAX_GAP_S
    return close[:-1] & close[1:]


class Reports:
    """N frames' stated attitudes and places: north, east, and down from take-off."""

    def __init__(
        self, observations: Sequence[Observation], ne_m: np.ndarray, convergence_deg: float
    ) -> None:
        self.times_s = np.array([o.time_s for o in observations])
        self.has_yaw = np.array([o.yaw_deg is not None for o in observations])
        self.yaw_sigmas_deg = np.array([o.yaw_sigma_deg or math.nan for o in observations])
        self.attitudes = np.array(
            [
                rotation_from_angles(o.roll_deg, o.pitch_deg, (o.yaw_deg or 0) - convergence_deg)
                for o in observations
            ]
        )
        self.ned_m = np.column_stack([ne_m, [-o.rel_alt_m for o in observations]])
        self.turn = turning(self.times_s, self.attitudes, self.has_yaw)
        self.travel = Curve(self.times_s, np.diff(self.ned_m, axis=0))

    def level_axes(self) -> np.ndarray:
        """(3, 3) columns: level ahead, level right and down, in the camera's usual axes."""
        down = self.attitudes[:, 2].mean(axis=0)
        down /= np.linalg.norm(down)
        # Ahead of a camera that looks straight down is the top of its picture.
        right = np.cross(down, [1, 0, 0] if abs(down[0]) < 0.95 else [0, 0, -1])
        right /= np.linalg.norm(right)
        return np.column_stack([np.cross(right, down), right, down])
