"""Moving a flight's attitudes and heights to the moment of exposure."""

import math
from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from onloc_edge.geometry.attitude import angles_from_rotation, rotation_from_angles
from onloc_edge.observation import Observation

# Across a longer gap, a neighbour says nothing of the motion near a frame.
MAX_GAP_S = 2.5


def neighbours_earlier(times_s: np.ndarray, shift_s: float) -> list[tuple[int, int, float]]:
    """For each time, `(a, b, share)` such that `shift_s` earlier lies at a + share × (b − a).

    At an end or a gap the next interval is extended; with none, a sample stands for itself.
    """
    steps_s = np.diff(times_s)
    blends = []
    for index, wanted_s in enumerate(times_s - shift_s):
        around = int(np.searchsorted(times_s, wanted_s)) - 1
        for start in (around, around + (1 if shift_s > 0 else -1)):
            if 0 <= start < len(steps_s) and 0 < steps_s[start] <= MAX_GAP_S:
                share = float((wanted_s - times_s[start]) / steps_s[start])
                blends.append((start, start + 1, min(max(share, -1.0), 2.0)))
                break
        else:
            blends.append((index, index, 0.0))
    return blends


def observations_earlier(observations: list[Observation], shift_s: float) -> list[Observation]:
    """Each observation as it stood `shift_s` earlier. Times and unknown values stay as they are."""
    times_s = np.array([observation.time_s for observation in observations])
    return [
        _blend(own, observations[a], observations[b], share)
        for own, (a, b, share) in zip(
            observations, neighbours_earlier(times_s, shift_s), strict=True
        )
    ]


def _blend(own: Observation, a: Observation, b: Observation, share: float) -> Observation:
    changes = {}
    for name in ("rel_alt_m", "alt_m", "agl_m"):
        values = [getattr(observation, name) for observation in (own, a, b)]
        if all(value is not None and math.isfinite(value) for value in values):
            changes[name] = values[1] + share * (values[2] - values[1])
    if all(math.isfinite(o.roll_deg + o.pitch_deg) for o in (own, a, b)):
        has_yaw = all(o.yaw_deg is not None for o in (own, a, b))
        yaws_deg = [(o.yaw_deg if has_yaw else own.yaw_deg) or 0.0 for o in (a, b)]
        start = rotation_from_angles(a.roll_deg, a.pitch_deg, yaws_deg[0])
        end = rotation_from_angles(b.roll_deg, b.pitch_deg, yaws_deg[1])
        turn = Rotation.from_rotvec(share * Rotation.from_matrix(start.T @ end).as_rotvec())
        roll_deg, pitch_deg, yaw_deg = angles_from_rotation(start @ turn.as_matrix())
        changes |= {"roll_deg": roll_deg, "pitch_deg": pitch_deg}
        if own.yaw_deg is not None:
            changes["yaw_deg"] = yaw_deg
    return replace(own, **changes)
