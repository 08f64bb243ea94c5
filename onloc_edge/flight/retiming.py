"""Moving a flight's attitudes, rates and heights to the moment of exposure."""

import math
from dataclasses import replace

import numpy as np

from onloc_edge.geometry.attitude import angles_from_rotation, rotation_from_angles
from onloc_edge.geometry.interpolation import Blend, blend_at
from onloc_edge.observation import Observation

# Across a longer gap, a neighbour says nothing of the motion near a frame.
MAX_GAP_S = 2.5
# An interval is extended by its own length at most.
_LEAST_SHARE, _MOST_SHARE = -1.0, 2.0
_LINEAR = ("rel_alt_m", "alt_m", "agl_m", "roll_rate_dps", "pitch_rate_dps", "yaw_rate_dps")


def neighbours_earlier(times_s: np.ndarray, shift_s: float) -> list[Blend]:
    """For each time, where the moment `shift_s` earlier lies.

    At an end or a gap the next interval is extended; with none, a sample stands for itself.
    """
    listed_s, blends = times_s.tolist(), []
    for index, time_s in enumerate(listed_s):
        blend = (
            blend_at(listed_s, time_s - shift_s, MAX_GAP_S)
            or blend_at(listed_s, time_s - shift_s, MAX_GAP_S, step=1 if shift_s > 0 else -1)
            or Blend(index, index, 0.0)
        )
        blends.append(blend._replace(share=min(max(blend.share, _LEAST_SHARE), _MOST_SHARE)))
    return blends


def observations_earlier(observations: list[Observation], shift_s: float) -> list[Observation]:
    """Each observation as it stood `shift_s` earlier. Times and unknown values stay as they are."""
    times_s = np.array([observation.time_s for observation in observations])
    return [
        _blended(own, observations[blend.before], observations[blend.after], blend)
        for own, blend in zip(observations, neighbours_earlier(times_s, shift_s), strict=True)
    ]


def _blended(own: Observation, a: Observation, b: Observation, blend: Blend) -> Observation:
    changes = {}
    for name in _LINEAR:
        values = [getattr(observation, name) for observation in (own, a, b)]
        if all(value is not None and math.isfinite(value) for value in values):
            changes[name] = float(blend.linear(*values[1:]))
    if all(math.isfinite(o.roll_deg + o.pitch_deg) for o in (own, a, b)):
        has_yaw = all(o.yaw_deg is not None for o in (own, a, b))
        start, end = (
            rotation_from_angles(o.roll_deg, o.pitch_deg, (o if has_yaw else own).yaw_deg or 0.0)
            for o in (a, b)
        )
        roll_deg, pitch_deg, yaw_deg = angles_from_rotation(blend.rotation(start, end))
        changes |= {"roll_deg": roll_deg, "pitch_deg": pitch_deg}
        if own.yaw_deg is not None:
            changes["yaw_deg"] = yaw_deg
    return replace(own, **changes)
