import re

import cv2
import numpy as np
import pytest
from scipy.interpolate import CubicSpline

from onloc_edge.errors import InputError
from onloc_edge.geometry.attitude import rotation_from_angles
from tests.footage import view, write_video
from tests.importers import logs

pytestmark = pytest.mark.desktop
START_S = 21.37


def wandering(seed, sizes):
    times_s = np.arange(-2, 64, 1.5)
    return CubicSpline(
        times_s, np.random.default_rng(seed).normal(size=(len(times_s), len(sizes))) * sizes
    )


def filmed(tmp_path, ned_from_camera, north_m, start_s=START_S):
    """14 s over level ground of 1 m pixels, from 100 m, by a camera whose clock is hours out."""
    noise = np.random.default_rng(0).normal(size=(1200, 1200)).astype(np.float32)
    ground = (128 + 300 * cv2.GaussianBlur(noise, None, 2)).clip(0, 255).astype(np.uint8)
    times_s = start_s + np.arange(0, 14, 1 / 25)
    pictures = [view(ground, 1, (north_m(t) - 900, 600), 100, ned_from_camera(t)) for t in times_s]
    return write_video(tmp_path / "clip.mp4", 14, 25, "2025-06-01T09:00:00Z", pictures=pictures)


def start_s(run, tmp_path, video, body_deg, north_m, flags=""):
    log = logs.write_swaying_tlog(tmp_path / "a.tlog", np.arange(0, 60, 0.2), body_deg, north_m)
    said = run(video, log, flags=f"--fov 84 --pitch -60 {flags}")[1]
    return float(re.search(r"its start at (\S+) s", said)[1])


def fixed(body_deg):
    return lambda t: rotation_from_angles(*body_deg(t)) @ rotation_from_angles(0, -60, 0)


def cruise_m(t):
    return 8 * t


def test_a_fixed_camera_is_placed_by_the_airframes_sway(run, tmp_path):
    body_deg = wandering(1, [4, 4, 3])
    video = filmed(tmp_path, fixed(body_deg), cruise_m)
    assert start_s(run, tmp_path, video, body_deg, cruise_m) == pytest.approx(START_S, abs=0.03)
    with pytest.raises(InputError, match="fits no one moment"):
        start_s(run, tmp_path, video, wandering(2, [4, 4, 3]), cruise_m)


def test_a_gimbal_is_placed_by_the_changes_of_speed(run, tmp_path):
    def north_m(t):
        return 6 * t + wandering(3, [4])(t)[0]

    def body_deg(t):
        return *wandering(1, [4, 4])(t), 0

    video = filmed(tmp_path, lambda t: rotation_from_angles(0, -60, 0), north_m, -3.0)
    assert start_s(run, tmp_path, video, body_deg, north_m, "--gimbal") == pytest.approx(
        -3, abs=0.05
    )


@pytest.mark.parametrize("sway_deg", [0, 5], ids=["steady", "periodic"])
def test_motion_that_fits_many_moments_is_refused(run, tmp_path, sway_deg):
    def body_deg(t):
        return sway_deg * np.sin(t), 0, 0

    with pytest.raises(InputError, match=r"fits no one moment.*Give --start"):
        start_s(run, tmp_path, filmed(tmp_path, fixed(body_deg), cruise_m), body_deg, cruise_m)
