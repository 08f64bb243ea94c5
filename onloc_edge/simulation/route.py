"""Paths over the ground, on a scene's plane."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter1d

# Between samples a route is straight: at 30 m/s and 30°/s that is under a centimetre off the arc.
STEP_S = 0.05
# A multirotor takes two or three seconds to change its speed or its rate of turn.
_EASING_S = 0.7


@dataclass(frozen=True)
class Leg:
    """A stretch of steady flight. With no speed it is a hover, and a turn is to the right."""

    duration_s: float
    speed_mps: float = 0.0
    turn_rate_dps: float = 0.0
    climb_mps: float = 0.0


@dataclass(frozen=True, eq=False)
class Route:
    """(N, 2) positions and (N,) courses, unwrapped, every `STEP_S` from time 0."""

    ne_m: np.ndarray
    course_deg: np.ndarray
    # (N,) heights gained since the start, or zero for level flight.
    climbed_m: np.ndarray | float = 0.0

    @property
    def duration_s(self) -> float:
        """The time of the last sample."""
        return STEP_S * (len(self.ne_m) - 1)

    @classmethod
    def arc(
        cls,
        start_ne_m: Sequence[float],
        course_deg: float,
        speed_mps: float,
        duration_s: float,
        turn_rate_dps: float = 0.0,
    ) -> "Route":
        """A steady turn to the right, or a straight line, or with no speed a hover."""
        courses_deg = course_deg + turn_rate_dps * STEP_S * np.arange(
            round(duration_s / STEP_S) + 1
        )
        return cls._steered(start_ne_m, courses_deg, speed_mps)

    @classmethod
    def from_legs(
        cls, start_ne_m: Sequence[float] | np.ndarray, course_deg: float, legs: Sequence[Leg]
    ) -> "Route":
        """One leg after another, each easing into the next."""
        rates = np.repeat(
            np.array([(leg.speed_mps, leg.turn_rate_dps, leg.climb_mps) for leg in legs], float),
            [round(leg.duration_s / STEP_S) for leg in legs],
            axis=0,
        )
        rates = gaussian_filter1d(rates, _EASING_S / STEP_S, axis=0, mode="nearest")
        _, turned_deg, climbed_m = np.cumsum(np.vstack([np.zeros(3), rates * STEP_S]), axis=0).T
        level = cls._steered(start_ne_m, course_deg + turned_deg, rates[:, :1])
        return cls(level.ne_m, level.course_deg, climbed_m)

    @classmethod
    def figure_of_eight(
        cls, centre_ne_m: np.ndarray, radius_m: float, speed_mps: float, duration_s: float
    ) -> "Route":
        """Two loops, a right and a left one, that stay within `radius_m` of the centre."""
        turn_rate_dps = math.degrees(speed_mps / (radius_m / 2))
        turned_deg = turn_rate_dps * STEP_S * np.arange(round(duration_s / STEP_S) + 1)
        return cls._steered(centre_ne_m, 360 - np.abs(turned_deg % 720 - 360), speed_mps)

    @classmethod
    def _steered(
        cls,
        start_ne_m: Sequence[float] | np.ndarray,
        courses_deg: np.ndarray,
        speed_mps: float | np.ndarray,
    ) -> "Route":
        middles_rad = np.radians(courses_deg[1:] + courses_deg[:-1]) / 2
        steps_m = speed_mps * STEP_S * np.stack([np.cos(middles_rad), np.sin(middles_rad)], axis=-1)
        return cls(np.cumsum(np.vstack([start_ne_m, steps_m]), axis=0), courses_deg)
