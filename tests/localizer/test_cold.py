import math
from dataclasses import replace

import numpy as np
import pytest

from onloc_edge.area.layout import MapOffset
from onloc_edge.errors import InputError
from onloc_edge.geometry.attitude import wrap_deg
from onloc_edge.geometry.camera import Camera
from onloc_edge.localizer.settings import Calibration, LocalizerSettings
from onloc_edge.localizer.verdict import Status
from onloc_edge.simulation.landscape import surveyed, with_relief
from onloc_edge.simulation.sensors import PERFECT_SENSORS, SensorErrors
from tests.hard_cases import (
    HARD_CONDITIONS,
    housing_scene,
    orchard_scene,
    water_scene,
)
from tests.localizer.world import error_m, fly, locate, town

FISHEYE = Camera(500, 300, 190, 190, 249.5, 149.5, "fisheye", (0.02, -0.004))
VIEWS = {
    "oblique": {},
    "nadir": {"off_nadir_deg": 0},
    "steep": {"off_nadir_deg": 80, "start": (-330, -280)},
    "rolled": {"roll_deg": 115},
    "low": {"height_m": 55},
    "high": {"height_m": 400, "off_nadir_deg": 10},
    "ground nearer": {"height_m": 84, "errors": SensorErrors(height_bias_m=36)},
    "ground farther": {"height_m": 156, "errors": SensorErrors(height_bias_m=-36)},
}


def assert_good_fix(verdict, shot, within_m=6):
    assert verdict.status is Status.FIX
    assert error_m(verdict, shot) < min(within_m, 3.5 * verdict.position.sigma_m)


@pytest.mark.parametrize("view", VIEWS)
def test_a_first_frame_gives_a_fix(localizer_on, view):
    (shot,) = fly(**VIEWS[view])
    (verdict,) = locate(localizer_on(), [shot])
    assert_good_fix(verdict, shot, within_m=10 if view == "high" else 6)
    assert verdict.match.candidate_rank >= 1


def test_a_fisheye_gives_a_fix(localizer_on):
    (shot,) = fly(camera=FISHEYE)
    assert_good_fix(*locate(localizer_on(camera=FISHEYE), [shot]), shot)


@pytest.mark.parametrize("off_nadir_deg", [0, 45])
@pytest.mark.parametrize("yaw_deg", [None, 100, 220])
def test_an_unknown_or_wrong_heading_is_found(localizer_on, yaw_deg, off_nadir_deg):
    (shot,) = fly(off_nadir_deg=off_nadir_deg, sway_deg=0, errors=PERFECT_SENSORS)
    (verdict,) = locate(localizer_on(), [shot], yaw_deg=yaw_deg, roll_deg=0)
    assert_good_fix(verdict, shot)
    assert abs(wrap_deg(verdict.match.yaw_deg - 40)) < 1


def test_a_focal_length_that_is_out_by_6_percent_does_not_move_the_fix_by_as_much(localizer_on):
    (shot,) = fly(errors=replace(PERFECT_SENSORS, planted=Calibration(focal_scale=1.06)))
    (verdict,) = locate(localizer_on(), [shot])
    assert error_m(verdict, shot) < 0.03 * 120


def test_a_calibration_undoes_the_errors_that_it_describes(localizer_on, town_area):
    known = Calibration(roll_deg=2, pitch_deg=-3, focal_scale=0.9)
    area = town_area.with_offset(MapOffset(north_m=9, east_m=-7))
    (shot,) = fly(errors=replace(PERFECT_SENSORS, planted=known, map_offset_ne_m=(9, -7)))
    assert_good_fix(*locate(localizer_on(area, calibration=known), [shot]), shot, within_m=2)


def test_sigma_includes_the_maps_error_and_grows_with_the_rate_of_turn(localizer_on):
    shots = fly()
    (still,), (coarse,) = (locate(localizer_on(map_sigma_m=each), shots) for each in (0, 5))
    (turning,) = locate(localizer_on(), shots, angular_rate_dps=60)
    assert coarse.position.sigma_m == pytest.approx(math.hypot(still.position.sigma_m, 5))
    range_m = 120 / math.cos(math.radians(45))
    swept_m = math.radians(60) * range_m * LocalizerSettings().timing_sigma_s
    added_m = math.sqrt(turning.position.sigma_m**2 - still.position.sigma_m**2)
    assert added_m == pytest.approx(swept_m, rel=0.15)


def test_over_hills_a_fix_needs_an_absolute_height_but_not_an_exact_one(localizer_on, area_of):
    hills = with_relief(town(), seed=2, relief_m=120, hill_m=900)
    area, shots = area_of(hills, surveyed(hills.terrain, seed=3)), fly(scene=hills)
    (refused,) = locate(localizer_on(area), shots, alt_m=None)
    assert refused.status is Status.NO_ABSOLUTE_HEIGHT
    takeoff_m = hills.ground_m(*shots[0].camera_ned_m[:2]) + 18
    assert_good_fix(
        *locate(localizer_on(area, takeoff_elevation_m=takeoff_m), shots, alt_m=None), *shots
    )


@pytest.mark.parametrize("seed", [2, 3, 4])
def test_another_town_gives_no_position(localizer_on, seed):
    (verdict,) = locate(localizer_on(), fly(scene=town(seed)))
    assert (verdict.status, verdict.position) == (Status.NO_MATCH, None)


@pytest.mark.parametrize("pattern", [orchard_scene, housing_scene])
def test_a_repeating_pattern_is_ambiguous(localizer_on, area_of, pattern):
    area = area_of(pattern(1, 700))
    (verdict,) = locate(localizer_on(area), fly(scene=pattern(2, 700)))
    assert (verdict.status, verdict.position) == (Status.AMBIGUOUS, None)


def test_a_twin_some_streets_away_is_noticed_when_retrieval_offers_no_rival(
    localizer_on, area_of, monkeypatch
):
    monkeypatch.setattr("onloc_edge.localizer.matching.search._MAX_RIVALS", 0)
    area, estate = area_of(housing_scene(1, 700)), housing_scene(2, 700)
    # These views hold a crossing, whose nearest copy is a block away.
    shots = [fly(scene=estate, height_m=50, start=(24, east_m))[0] for east_m in (54, 72)]
    verdicts = [locate(localizer_on(area), [shot])[0] for shot in shots]
    assert {verdict.status for verdict in verdicts} == {Status.AMBIGUOUS}


def test_water_on_another_day_gives_no_position(localizer_on, area_of):
    (verdict,) = locate(localizer_on(area_of(water_scene(1, 600))), fly(scene=water_scene(2, 600)))
    assert verdict.position is None


@pytest.mark.parametrize("weather", HARD_CONDITIONS)
def test_bad_weather_ends_in_a_refusal_or_a_right_fix(localizer_on, weather):
    (shot,) = fly(conditions=HARD_CONDITIONS[weather])
    (verdict,) = locate(localizer_on(), [shot])
    assert verdict.position is None or error_m(verdict, shot) < 15


@pytest.mark.parametrize(
    ("changes", "refusal"),
    [
        ({"pitch_deg": math.nan}, Status.NO_ATTITUDE),
        ({"rel_alt_m": math.inf}, Status.NO_ATTITUDE),
        ({"time_s": math.nan}, Status.NO_ATTITUDE),
        ({"pitch_deg": 30}, Status.NO_GROUND_IN_VIEW),
        ({"rel_alt_m": 5}, Status.TOO_LOW),
        ({"rel_alt_m": -50}, Status.TOO_LOW),
        ({"rel_alt_m": 1e7}, Status.NO_MATCH),
        ({"angular_rate_dps": 200}, Status.TURNING_TOO_FAST),
        ({"tilt_sigma_deg": 20, "angular_rate_dps": 110}, Status.TOO_UNCERTAIN),
    ],
)
def test_each_useless_observation_is_refused_by_name(localizer_on, changes, refusal):
    (verdict,) = locate(localizer_on(max_sigma_m=8), fly(), **changes)
    assert (verdict.status, verdict.position) == (refusal, None)


@pytest.mark.parametrize(("level", "refusal"), [(3, Status.TOO_DARK), (200, Status.FEATURELESS)])
def test_a_blank_frame_is_refused_by_name(localizer_on, level, refusal):
    (shot,) = fly()
    assert (
        localizer_on().locate(np.full_like(shot.frame_bgr, level), shot.observation).status
        is refusal
    )


def test_a_frame_of_another_size_is_an_error(localizer_on):
    (shot,) = fly()
    with pytest.raises(InputError, match=r"\(300, 500, 3\)"):
        localizer_on().locate(shot.frame_bgr[1:], shot.observation)


def test_a_frame_that_was_not_read_is_an_error(localizer_on):
    with pytest.raises(InputError, match="is NoneType"):
        localizer_on().locate(None, fly()[0].observation)


@pytest.mark.parametrize(
    "changes",
    [
        {"lat_deg": 40.1},
        {"lon_deg": 35.0},
        {"lat_deg": -35.0, "lon_deg": 40.0},
        {"lat_deg": 0.0, "lon_deg": 0.0},
        {"lat_deg": 140.0},
        {"lon_deg": math.nan},
        {"sigma_m": -1.0},
        {"sigma_m": math.inf},
        {"time_s": math.nan},
    ],
    ids=str,
)
def test_an_anchor_that_cannot_be_right_is_an_error_and_is_not_kept(localizer_on, changes):
    (shot,), localizer = fly(), localizer_on()
    good = {"lat_deg": shot.lat_deg, "lon_deg": shot.lon_deg, "sigma_m": 1.0, "time_s": 0.0}
    with pytest.raises(InputError, match="the anchor"):
        localizer.anchor(**good | changes)
    assert_good_fix(*locate(localizer, [shot]), shot)


def test_a_start_hint_chooses_between_two_copies_of_a_place(localizer_on, area_of):
    one = town()
    gap = np.zeros((one.grid.rows, 2400, 3), np.uint8)
    ortho_bgr = np.hstack([one.ortho_bgr, gap, one.ortho_bgr])
    grid = replace(one.grid, cols=ortho_bgr.shape[1])
    area = area_of(replace(one, grid=grid, ortho_bgr=ortho_bgr, valid=ortho_bgr.any(axis=2)))
    (shot,) = fly()
    assert locate(localizer_on(area), [shot])[0].status is Status.AMBIGUOUS
    hint = {"lat_deg": shot.lat_deg + 0.001, "lon_deg": shot.lon_deg, "radius_m": 300}
    assert_good_fix(*locate(localizer_on(area, start=hint), [shot]), shot)
