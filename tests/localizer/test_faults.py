"""No single fault gives a misleading position. Each is named, and fixes return when it ends."""

import copy
from dataclasses import replace

import numpy as np
import pytest

from onloc_edge.geometry.attitude import rotation_from_angles
from onloc_edge.localizer.localizer import Localizer
from onloc_edge.localizer.settings import Calibration, LocalizerSettings
from onloc_edge.localizer.timing.lag import Lag
from onloc_edge.localizer.verdict import Fault, Gate, Status
from onloc_edge.simulation.flight import SimulatedFlight
from onloc_edge.simulation.route import Leg, Route
from onloc_edge.simulation.sensors import SensorErrors
from tests import injected
from tests.localizer.world import CAMERA, START_NE_M, error_m, fly, locate, town, velocity_error_mps
from tests.toy_model import ToyEngine

FIRST, END = 7, 17


@pytest.fixture(scope="module")
def cruise():
    return fly(21, speed_mps=12)


@pytest.fixture(scope="module")
def under_way(town_area, cruise):
    """Makes localizers that have flown as far as the fault, and go on over a given area."""
    trunk = Localizer(town_area, ToyEngine(), CAMERA, LocalizerSettings(map_sigma_m=0))
    locate(trunk, cruise[:FIRST])
    return lambda area=town_area: copy.deepcopy(trunk, {id(town_area): area})


def track_ne_m(shots):
    return np.array([town().plane.ne_from_geodetic(s.lat_deg, s.lon_deg) for s in shots])


def with_fault(shots, fault, first=FIRST, end=END):
    """The shots from `first` on."""
    seen, track = [shot.observation for shot in shots], track_ne_m(shots)
    at = injected.Moment(lambda n: shots[n].frame_bgr, seen, first, first, CAMERA, track)
    faulty = (fault(replace(at, now=n)) for n in range(first, end))
    changed = zip(shots[first:end], faulty, strict=True)
    return [replace(s, frame_bgr=p, observation=o) for s, (p, o) in changed] + shots[end:]


def assert_none_misleads(verdicts, shots):
    for verdict, shot in zip(verdicts, shots, strict=True):
        if verdict.position:
            assert error_m(verdict, shot) < max(8, 4 * verdict.position.sigma_m)


def named(verdicts):
    return {fault for verdict in verdicts for fault in verdict.faults}


def test_an_undisturbed_flight_has_no_fault(under_way, cruise):
    assert not named(locate(under_way(), cruise[FIRST:]))


@pytest.mark.parametrize(
    ("fault", "name"),
    [
        (injected.scaled(1.4, 1.4), Fault.WRONG_LENS),
        (injected.scaled(1, 0.75), Fault.WRONG_LENS),
        (injected.offset(yaw_deg=120), Fault.WRONG_HEADING),
        (injected.offset(pitch_deg=8), Fault.WRONG_TILT),
        (injected.bumped(pitch_deg=-8), Fault.WRONG_TILT),
        (injected.offset(rel_alt_m=40, alt_m=40), Fault.WRONG_HEIGHT),
    ],
    ids=["zoom", "squeeze", "heading", "pitch", "bump", "height"],
)
def test_a_step_is_learnt_and_costs_no_fixes(under_way, cruise, fault, name):
    verdicts = locate(under_way(), with_fault(cruise, fault))
    assert_none_misleads(verdicts, cruise[FIRST:])
    assert named(verdicts) == {name}
    assert np.mean([each.status is Status.FIX for each in verdicts]) > 0.8
    assert verdicts[-1].faults == ()


@pytest.mark.parametrize(
    "fault",
    [injected.late(2), injected.late(2, rewinds=True), injected.late(growth=0.5)],
    ids=["stalled", "rewound", "growing"],
)
def test_late_video_gives_nothing_until_it_catches_up(under_way, cruise, fault):
    verdicts = locate(under_way(), with_fault(cruise, fault))
    assert_none_misleads(verdicts, cruise[FIRST:])
    assert Fault.LATE_VIDEO in named(verdicts)
    assert not any(each.position for each in verdicts[END - FIRST - 3 : END - FIRST])
    assert verdicts[-1].status is Status.FIX


def test_fixes_return_after_a_stop_that_passed_for_a_stall(localizer_on):
    route = Route.from_legs(START_NE_M, 40, (Leg(4, 10), Leg(8), Leg(12, 4)))
    shots = list(SimulatedFlight(town(), CAMERA, route, rate_hz=3, sway_deg=4))
    faulty = shots[:12] + with_fault(shots, injected.loop(1, noise=0), first=12, end=36)
    verdicts = locate(localizer_on(), faulty)
    assert_none_misleads(verdicts, shots)
    assert Fault.LATE_VIDEO in named(verdicts)
    assert verdicts[-1].status is Status.FIX


@pytest.mark.parametrize(
    ("behind_s", "shown_s", "jump_ratio", "has_skipped"),
    [
        (3, 4, 0, True),
        (3, 2, 0.9, True),
        (3, 1.4, 0.3, False),
        (3, 0.2, 0.9, False),
        (0, 2, 0.9, False),
    ],
    ids=["cruising", "braking while skipped", "speeding up", "stopping", "no lag"],
)
def test_a_lag_ends_with_a_skip_even_if_the_aircraft_braked(
    behind_s, shown_s, jump_ratio, has_skipped
):
    lag = Lag()
    lag.note_picture(10.0)
    lag.behind_s = behind_s
    assert lag.has_skipped(shown_s, 11.0, jump_ratio) == has_skipped


def test_late_video_that_catches_up_with_a_hover_is_no_stuck_camera(localizer_on):
    route = Route.from_legs(START_NE_M, 40, (Leg(13, 10), Leg(9)))
    shots = list(SimulatedFlight(town(), CAMERA, route, rate_hz=1, sway_deg=1))
    faulty = shots[:6] + with_fault(shots, injected.late(3), first=6, end=15)
    verdicts = locate(localizer_on(), faulty)
    assert_none_misleads(verdicts, shots)
    assert verdicts[14].status is Status.LATE_VIDEO
    assert [each.status for each in verdicts[17:20]] == [Status.FIX] * 3


def test_a_short_lag_is_allowed_for(under_way, cruise):
    last = locate(under_way(), with_fault(cruise, injected.late(0.5))[:5])[-1]
    assert last.learnt.delay_s == pytest.approx(0.5, abs=0.05)
    # The picture shows a place 6 m back.
    assert error_m(last, cruise[FIRST + 4]) < 3


class Leaning(SimulatedFlight):
    """After two seconds it pitches down by 12° within a fifth of a second, as a Copter does."""

    def _pose(self, track, time_s):
        ned_m, ned_from_camera = super()._pose(track, time_s)
        lean_deg = np.interp(time_s, [2.03, 2.23], [0, -12])
        return ned_m, ned_from_camera @ rotation_from_angles(0, lean_deg, 0)


@pytest.mark.parametrize("delay_s", [0.15, 0.3, 0.45])
def test_a_first_lean_shows_the_delay_and_no_fault(localizer_on, delay_s):
    hover = Route.from_legs(START_NE_M, 40, (Leg(3.6),))
    errors = SensorErrors(planted=Calibration(delay_s=delay_s))
    shots = list(Leaning(town(), CAMERA, hover, rate_hz=10, sway_deg=0, errors=errors))
    verdicts = locate(localizer_on(), shots)[15:]
    assert not named(verdicts)
    assert {each.status for each in verdicts} == {Status.FIX}
    assert max(abs(each.learnt.pitch_deg) for each in verdicts) < 1
    for verdict, shot in zip(verdicts, shots[15:], strict=True):
        assert velocity_error_mps(verdict, shot) < 3 * verdict.velocity.sigma_mps
        assert verdict.test_ratios[Gate.TRACKS] < 0.3
    assert verdicts[-1].learnt.delay_s == pytest.approx(delay_s, abs=0.05)


def after_a_reopening(shots, first, late_frames, backlog_s):
    """The shots from `first` on, with older pictures."""
    later = [
        replace(shot, frame_bgr=shots[n - late_frames].frame_bgr)
        for n, shot in enumerate(shots[first:], first)
    ]
    told = replace(later[0].observation, backlog_s=backlog_s)
    return [replace(later[0], observation=told), *later[1:]]


def test_a_backlog_that_outlives_a_reopening_on_a_straight_leg_is_in_the_sigma(localizer_on):
    shots = fly(26, speed_mps=15, sway_deg=0)
    localizer, later = localizer_on(), after_a_reopening(shots, 20, 4, 1.5)
    locate(localizer, shots[:6])
    verdicts = locate(localizer, later)
    assert error_m(verdicts[-1], later[-1]) > 25
    assert_none_misleads(verdicts, later)


@pytest.mark.parametrize("late_frames", [0, 8])
def test_rocking_shows_whether_a_reopening_cleared_the_backlog(localizer_on, late_frames):
    shots = fly(70, speed_mps=12, rate_hz=4, sway_deg=4)
    localizer, later = localizer_on(), after_a_reopening(shots, 40, late_frames, 2.0)
    locate(localizer, shots[:16])
    verdicts = locate(localizer, later)
    assert_none_misleads(verdicts, later)
    assert verdicts[-1].learnt.delay_s == pytest.approx(late_frames / 4, abs=0.1)
    assert verdicts[-1].learnt.delay_sigma_s < 0.1
    assert verdicts[-1].status is (Status.LATE_VIDEO if late_frames else Status.FIX)


def test_a_dropped_picture_that_is_filled_with_a_copy_is_no_lag(under_way, cruise):
    verdicts = locate(under_way(), with_fault(cruise, injected.loop(1, noise=0), end=FIRST + 1)[:4])
    assert verdicts[-1].status is Status.FIX
    assert verdicts[-1].learnt.delay_s == pytest.approx(0, abs=0.05)


def test_a_picture_that_was_always_squeezed_is_refused_until_it_is_whole(localizer_on, cruise):
    shots = with_fault(cruise, injected.scaled(1, 0.75), first=0, end=6)[:12]
    verdicts = locate(localizer_on(), shots)
    assert not any(each.position for each in verdicts[:6])
    assert verdicts[5].status is Status.WRONG_LENS
    assert verdicts[-1].status is Status.FIX and error_m(verdicts[-1], shots[-1]) < 5


def test_sigma_allows_for_a_wrong_lens_until_the_flight_has_shown_it(localizer_on, cruise):
    first, *_, last = locate(localizer_on(), cruise)
    assert first.status is last.status is Status.FIX
    assert first.position.sigma_m > 1.25 * last.position.sigma_m


def test_a_lens_that_is_only_unproven_costs_no_fix(localizer_on, cruise):
    (free,) = locate(localizer_on(), cruise[:1])
    limit_m = 0.8 * free.position.sigma_m
    (limited,) = locate(localizer_on(max_sigma_m=limit_m), cruise[:1])
    assert limited.status is Status.FIX
    assert 0.95 * limit_m < limited.position.sigma_m <= limit_m


def test_a_zoom_that_ends_in_the_dark_is_forgotten(under_way, cruise):
    shots = with_fault(cruise, injected.scaled(2, 2), end=FIRST + 3)
    later = [replace(shot, frame_bgr=shot.frame_bgr * 0) for shot in shots[3:10]] + shots[10:]
    verdicts = locate(under_way(), shots[:3] + later)
    assert Fault.WRONG_LENS in verdicts[2].faults
    assert_none_misleads(verdicts, cruise[FIRST:])
    assert verdicts[-1].status is Status.FIX and not verdicts[-1].faults


@pytest.mark.parametrize(
    "fault",
    [injected.moving_scene((0, 4), entry_s=1), injected.moving_scene((8, 0), 0.5, entry_s=1)],
    ids=["water", "cloud"],
)
def test_sigma_covers_a_scene_that_moves(under_way, cruise, fault):
    verdicts = locate(under_way(), with_fault(cruise, fault, end=len(cruise)))
    assert_none_misleads(verdicts, cruise[FIRST:])
    assert any(each.status is Status.ODOMETRY for each in verdicts)


def test_beyond_a_seam_sigma_covers_both_sides(under_way, town_area, cruise):
    track = track_ne_m(cruise)
    seamed = injected.Seamed(town_area, track[0], track[-1] - track[0], np.array([0, 25]))
    verdicts = locate(under_way(seamed), cruise[FIRST:])
    assert_none_misleads(verdicts, cruise[FIRST:])
    assert verdicts[-1].status is Status.FIX and verdicts[-1].faults == (Fault.MAP_SEAM,)


def test_a_loop_at_a_slow_pace_is_caught_by_its_jump_back(localizer_on):
    shots = fly(9, speed_mps=3, rate_hz=1, sway_deg=0)
    verdicts = locate(localizer_on(), shots[:5] + with_fault(shots, injected.loop(3), 5, 9))
    assert {each.status for each in verdicts[5:]} == {Status.FROZEN_CAMERA}
