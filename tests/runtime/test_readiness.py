from dataclasses import replace

import cv2
import numpy as np
import pytest
from pymavlink.dialects.v20 import ardupilotmega as mavlink
from scipy.spatial.transform import Rotation

from onloc_edge.autopilot.place import Place
from onloc_edge.config import TakeoffEntry
from onloc_edge.geometry.attitude import rotation_from_angles
from onloc_edge.runtime.readiness import is_covered
from onloc_edge.runtime.takeoff import TakeoffPoint
from onloc_edge.simulation.renderer import render
from onloc_edge.simulation.synthetic import synthetic_scene
from tests.live_rig import LENS
from tests.runtime_bench import AREA, DARK, HOME, LIT, NOON, entry


def picture(level, noise_sigma=0.0):
    noise = np.random.default_rng(0).normal(0, noise_sigma, (720, 1280, 1))
    return np.clip(level + noise + np.zeros(3), 0, 255).astype(np.uint8)


def is_ready(flown):
    flown.run(3)
    return bool(flown.autopilot.heard(since_s=flown.run(1)))


@pytest.mark.parametrize(("level", "noise_sigma"), [(0, 0), (16, 0), (4, 3), (20, 6), (30, 15)])
def test_a_cap_is_seen_at_any_gain_and_through_a_clock_in_the_picture(level, noise_sigma):
    capped = picture(level, noise_sigma)
    cv2.putText(capped, "2026-05-01 14:03:22", (20, 60), 0, 1.5, (255, 255, 255), 4)
    assert is_covered(capped)


@pytest.mark.parametrize(("level", "noise_sigma"), [(30, 2), (128, 0), (70, 40), (235, 2)])
def test_bare_ground_in_shade_or_sun_is_no_cap(level, noise_sigma):
    assert not is_covered(picture(level, noise_sigma))


@pytest.mark.parametrize("pitch_deg", [-30, -90])
def test_a_camera_a_hand_above_any_ground_is_not_covered(pitch_deg):
    scene, pointing = synthetic_scene(1, 300), rotation_from_angles(0, pitch_deg, 0)
    for north_m, east_m in np.random.default_rng(0).uniform(-120, 120, (12, 2)):
        down_m = -scene.ground_m(north_m, east_m) - 0.1
        bare = replace(scene, heights=None)
        assert not is_covered(render(bare, LENS, np.array([north_m, east_m, down_m]), pointing))


def test_nothing_is_sent_until_the_cap_is_off_or_once_it_is_back(bench):
    flown = bench()
    flown.picture = DARK
    flown.run(12)
    assert not flown.autopilot.positions and not flown.autopilot.would_arm()
    assert flown.said("camera is covered") and not flown.said("ready")
    flown.picture = LIT
    flown.run(12)
    assert flown.autopilot.would_arm() and flown.said("ready for take-off")
    flown.picture = DARK
    assert not is_ready(flown)


@pytest.mark.parametrize(
    ("pitch_deg", "is_skyward"),
    [(45, True), (90, True), (135, True), (0, False), (-90, False), (-135, False)],
)
def test_a_mount_that_looks_at_the_sky_is_not_ready(bench, pitch_deg, is_skyward):
    flown = bench(mount={"pitch_deg": pitch_deg})
    flown.run(3)
    assert flown.said("camera looks at the sky") == is_skyward
    assert flown.said("ready") == bool(flown.autopilot.positions) != is_skyward


@pytest.mark.parametrize(("pitch_deg", "ready"), [(None, False), (30, False), (1, True)])
def test_a_gimbal_is_judged_by_what_it_reports(bench, pitch_deg, ready):
    flown = bench(mount={"gimbal": True})
    wxyz = np.roll(Rotation.from_euler("Y", pitch_deg or 0, degrees=True).as_quat(), 1)
    report = mavlink.MAVLink_gimbal_device_attitude_status_message(0, 0, 0, 0, wxyz, 0, 0, 0, 0)
    report.pack(flown.autopilot.codec)
    flown.extra = lambda: [report] * (pitch_deg is not None)
    assert is_ready(flown) == ready


def test_an_entry_that_gnss_contradicts_is_never_sent(bench):
    flown = bench(takeoff=entry(place=HOME.moved(70, 0)))
    flown.run(12)
    assert flown.said("GNSS and takeoff entry 70 m apart") and not flown.said("ready")
    flown.autopilot.has_gnss = False
    flown.run(3)
    assert not flown.autopilot.positions


def test_an_entry_returns_when_gnss_agrees_again(bench):
    flown = bench(takeoff=entry())
    flown.autopilot.gnss_error_ne_m = (70, 0)
    assert not is_ready(flown)
    flown.autopilot.gnss_error_ne_m = (5, 0)
    assert is_ready(flown)


def test_a_poor_fix_does_not_void_an_entry(tmp_path):
    clocks = (NOON.timestamp() + 120, 600.0)
    point = TakeoffPoint(AREA, TakeoffEntry(**entry()), tmp_path, lambda: clocks)
    jammed = Place(HOME.lat_deg, HOME.lon_deg, sigma_m=30).moved(500, 0)
    assert point.find(jammed).distance_m(HOME) == 0


@pytest.mark.parametrize(("handled_s", "is_void"), [(1, False), (4, True)])
def test_carrying_the_aircraft_voids_its_entry_and_a_knock_does_not(bench, handled_s, is_void):
    flown = bench(takeoff=entry(), params="ardupilot-only-gps.parm", output={"gps": 1})
    assert is_ready(flown)
    flown.autopilot.sway_dps = 15
    flown.run(handled_s)
    flown.autopilot.sway_dps = 0
    assert is_ready(flown) != is_void and flown.said("aircraft was moved") == is_void
    flown.restart()
    assert is_ready(flown) != is_void
