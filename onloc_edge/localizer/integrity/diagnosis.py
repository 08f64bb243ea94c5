"""What has been learnt of the camera and the sensors, and the faults that it amounts to."""

import math
from dataclasses import replace

import numpy as np

from onloc_edge.geometry.attitude import angles_from_rotation, rotation_from_vector, skew, wrap_deg
from onloc_edge.geometry.camera import Camera
from onloc_edge.localizer.estimator import state as at
from onloc_edge.localizer.estimator.estimator import Estimator
from onloc_edge.localizer.integrity.contest import Contest
from onloc_edge.localizer.timing.delay import Delay
from onloc_edge.localizer.verdict import Fault, Learnt, Status, Verdict, worst_sigma

# Up to these, an error is that of an uncalibrated camera or an ordinary sensor.
_TILT_DEG, _FOCAL_SHARE, _HEADING_DEG, _HEIGHT_M = 5.0, 0.15, 30.0, 20.0
# A straight leg shows the focal length only to a few percent, so a wrong one is sure of just this.
_SURE_FOCAL_SHARE = 0.1
_FAULT_OF_STATUS = {
    Status.FROZEN_CAMERA: Fault.STUCK_CAMERA,
    Status.LATE_VIDEO: Fault.LATE_VIDEO,
    Status.WRONG_LENS: Fault.WRONG_LENS,
}


class Diagnosis:
    """Adds to each verdict what has been learnt, and the faults that are known."""

    def __init__(self, stated: Camera) -> None:
        self._stated = stated

    def __call__(self, verdict: Verdict, contest: Contest | None, delay: Delay) -> Verdict:
        named = {_FAULT_OF_STATUS.get(verdict.status)}
        if contest is not None:
            estimator = contest.believed.estimator
            learnt = _learnt(estimator, self._stated, delay)
            verdict = replace(verdict, resets=contest.jumps, learnt=learnt)
            tests = [
                *_sensor_faults(estimator, self._stated).items(),
                (Fault.WRONG_LENS, contest.focal.is_wrong),
                (Fault.MAP_SEAM, contest.seam_ne_m.any()),
                (Fault.MOVING_SCENE, contest.scene.is_moving),
            ]
            named |= {fault for fault, is_shown in tests if is_shown}
        return replace(verdict, faults=tuple(each for each in Fault if each in named))


def _learnt(estimator: Estimator, stated: Camera, delay: Delay) -> Learnt:
    """On top of the `stated` lens and the settings' calibration."""
    state = estimator.state
    roll_deg, pitch_deg, yaw_deg = angles_from_rotation(
        rotation_from_vector(state.values[at.MOUNT])
    )
    return Learnt(
        roll_deg,
        pitch_deg,
        wrap_deg(yaw_deg),
        math.degrees(worst_sigma(state.covariance(at.MOUNT))),
        math.exp(state.values[at.FOCAL]) * estimator.camera.fx_px / stated.fx_px,
        math.sqrt(state.covariance(at.FOCAL)),
        delay.delay_s,
        delay.sigma_s,
    )


def _sensor_faults(estimator: Estimator, stated: Camera) -> dict[Fault, bool]:
    """Whether each error is large, and surely so."""
    state, camera = estimator.state, estimator.camera
    values, down_camera = state.values, state.ned_from_camera[2]

    def sure(size: float, index: at.Index) -> float:
        return abs(size) - 2 * worst_sigma(np.atleast_2d(state.covariance(index)))

    tilt_rad = float(np.linalg.norm(skew(values[at.MOUNT]) @ down_camera))
    heading_rad = values[at.COMPASS_BIAS] - values[at.MOUNT] @ down_camera
    zooms = np.log([camera.fx_px / stated.fx_px, camera.fy_px / stated.fy_px]) + values[at.FOCAL]
    zoom = float(np.abs(zooms).max())
    ratios = {
        Fault.WRONG_TILT: math.degrees(tilt_rad) / _TILT_DEG,
        Fault.WRONG_LENS: min(zoom / _FOCAL_SHARE, sure(zoom, at.FOCAL) / _SURE_FOCAL_SHARE),
        Fault.WRONG_HEADING: abs(wrap_deg(math.degrees(heading_rad))) / _HEADING_DEG,
        Fault.WRONG_HEIGHT: sure(values[at.BAROMETER_BIAS], at.BAROMETER_BIAS) / _HEIGHT_M,
    }
    return {fault: ratio > 1 for fault, ratio in ratios.items()}
