import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from onloc_edge.geometry.plane import LocalPlane
from onloc_edge.localizer.verdict import Status, Velocity
from onloc_edge.replay.outcome import offset_ne_m
from onloc_edge.replay.scoring import score
from tests.replay.sortie import outcome

METRES = st.floats(-500, 500)


@given(st.floats(-80, 80), st.sampled_from([-180.0, -35.0, 179.999]), METRES, METRES)
def test_offsets_are_metres_north_and_east_anywhere(lat_deg, lon_deg, north_m, east_m):
    end = LocalPlane(lat_deg, lon_deg).geodetic_from_ne(north_m, east_m)
    assert offset_ne_m((lat_deg, lon_deg), end) == pytest.approx([north_m, east_m], abs=0.01)


def test_figures_of_a_known_flight():
    result = score(
        [
            outcome(0, (3, 4), (0, 0), sigma_m=2.0),
            outcome(1, (3, 5), (0, 1), sigma_m=2.1),
            outcome(2, (6, 10), (0, 2), sigma_m=5.0),
            outcome(3, (9, 9), None, sigma_m=5.0),
            outcome(4, None, (0, 4), Status.NO_MATCH),
        ]
    )
    assert (result.frames, result.fixes, result.scored, result.fix_share) == (5, 4, 3, 0.8)
    assert result.refusals == {"no_match": 1}
    assert (result.median_m, result.p95_m, result.worst_m) == pytest.approx((5, 9.5, 10), abs=1e-3)
    assert result.offset_ne_m == pytest.approx((3, 4), abs=1e-3)
    assert (result.centred_median_m, result.centred_p95_m) == pytest.approx((0, 4.5), abs=1e-3)
    # 5 m is outside 2.45 × 2.0 and inside 2.45 × 2.1.
    assert result.within_sigma_share == pytest.approx(2 / 3)
    assert result.median_sigma_m == pytest.approx(3.55)
    assert result.false_fixes == 0


def flight_with_positions_at(*times_s):
    """Frames from 100 to 130 s. The positions are odometry, which fills a gap as a fix does."""
    return [
        outcome(100 + n, (0, 0), status=Status.ODOMETRY)
        if n in times_s
        else outcome(100 + n, status=Status.NO_MATCH)
        for n in range(31)
    ]


@pytest.mark.parametrize(
    ("times_s", "longest", "failsafes"),
    [
        (range(31), (0, 1), 0),
        (range(20, 31), (20, 1), 0),
        ((2, 9, 16, 23, 30), (2, 7), 0),
        ((2, 10, 22, 29), (10, 12), 2),
        ((0, 1), (1, 29), 1),
    ],
)
def test_gaps_run_from_the_first_position_to_the_end(times_s, longest, failsafes):
    result = score(flight_with_positions_at(*times_s))
    assert (result.longest_gap, result.failsafes) == (longest, failsafes)
    assert result.first_position_s == times_s[0]


def test_the_summary_leads_with_the_gap_and_its_failsafes():
    first, second, *_ = str(score(flight_with_positions_at(3, 15, 20, 25))).splitlines()
    assert first.split() == ["Longest", "gap", "12.0", "s,", "from", "3.0", "s"]
    assert second.split()[:2] == ["Failsafes", "1"]
    assert "no position" in str(score(flight_with_positions_at())).splitlines()[0]


def test_odometry_can_be_false_but_is_no_fix():
    result = score(
        [outcome(0, (49.9, 0), (0, 0)), outcome(1, (0, 50.1), (0, 0), status=Status.ODOMETRY)]
    )
    assert (result.fixes, result.odometry, result.false_fixes) == (1, 1, 1)
    assert (result.median_m, result.worst_m) == pytest.approx((49.9, 50.1), abs=1e-3)


def test_a_position_that_is_not_a_number_is_false():
    assert score([outcome(0, (np.nan, np.nan), (0, 0))]).false_fixes == 1


def test_velocity_is_checked_over_its_own_interval():
    def moving(time_s, east_m, east_mps, interval_s):
        velocity = Velocity(0.0, east_mps, 1.5, interval_s)
        return outcome(time_s, None, (0, east_m), Status.NO_MATCH, velocity=velocity)

    flight = [
        moving(0, 0, 99, 1),
        moving(1, 10, 13, 1),
        moving(2, 30, 11, 2),
        moving(3, 9, 99, 0.5),
    ]
    # Twice over, as when a benchmark pools flights whose clocks all start at zero.
    result = score(flight * 2)
    assert result.velocities == 4
    assert result.velocity_rms_mps == pytest.approx(math.sqrt((3**2 + 4**2) / 2), abs=1e-3)
    # 3 m/s is inside 2.45 × 1.5, and 4 m/s is not.
    assert result.velocity_within_sigma_share == 0.5
    between = score([*flight[:2], moving(2, 30, 25 / 1.5 + 2, 1.5)])
    assert between.velocity_rms_mps == pytest.approx(math.sqrt((3**2 + 2**2) / 2), abs=1e-3)


@pytest.mark.parametrize(
    "outcomes", [[], [outcome(0, None, (0, 0), Status.TOO_DARK)], [outcome(0, (1, 1))]]
)
@pytest.mark.filterwarnings("error")
def test_what_cannot_be_known_is_not_stated(outcomes):
    result = score(outcomes)
    assert math.isnan(result.median_m)
    assert not any(word in str(result) for word in ("nan", "False", "Error of"))
