import math

import numpy as np
import pytest

from onloc_edge.localizer.unseen import unseen_travel_m
from onloc_edge.localizer.verdict import Position, Status, Velocity, Verdict
from onloc_edge.runtime.predictor import Predictor
from tests.runtime_bench import HOME

HERE = Position(HOME.lat_deg, HOME.lon_deg, np.eye(2))


def lifted_off(thrust_ne_mps2, duration_s):
    predictor = Predictor()
    predictor.rest(HOME, 0.0)
    for time_s in np.arange(0, duration_s + 0.01, 0.02):
        predictor.feel(time_s, thrust_ne_mps2(time_s))
    return predictor


def test_a_steady_lean_is_covered_and_moves_nothing():
    _, place, velocity_ne_mps, sigma_mps = lifted_off(lambda _: (1.2, -1.6), 5).standing(5)
    assert place.distance_m(HOME) == 0 and velocity_ne_mps == (0, 0)
    assert 25 / 2.45 < place.sigma_m < 25 and 10 / 2.45 < sigma_mps < 10


def test_a_wobble_cancels():
    level = lifted_off(lambda _: (0, 0), 5).standing(5)
    wobbly = lifted_off(lambda time_s: (2 * math.cos(math.tau * time_s), 0), 5).standing(5)
    assert wobbly.place.sigma_m == pytest.approx(level.place.sigma_m, rel=0.02)


def test_a_dash_is_still_covered_once_the_aircraft_is_level_again():
    predictor = lifted_off(lambda time_s: (3 * (time_s < 2), 0), 5)
    assert predictor.standing(5).place.sigma_m > (6 + 6 * 3) / 2.45


def test_with_no_lean_known_it_strays_as_the_localizer_expects():
    predictor = lifted_off(lambda _: (0, 0), 0)
    assert predictor.standing(3).place.sigma_m == pytest.approx(unseen_travel_m(3), rel=0.02)


def test_a_gap_in_the_leans_is_not_taken_for_level_flight():
    predictor = lifted_off(lambda _: (0, 0), 1)
    predictor.feel(4.0, (0, 0))
    assert predictor.standing(4.1).place.sigma_m > unseen_travel_m(3)


def test_standing_covers_the_speed_that_was_last_measured():
    predictor = lifted_off(lambda _: (0, 0), 3)
    predictor.add(Verdict(1.0, Status.ODOMETRY, HERE, Velocity(1.4, 0, 0.1, 0.1)))
    assert predictor.moving(2).place.distance_m(HOME) == pytest.approx(1.4)
    assert predictor.standing(3).place.sigma_m > 2.8


def test_a_flights_velocity_does_not_outlast_the_touchdown():
    predictor = Predictor()
    predictor.add(Verdict(1.0, Status.ODOMETRY, HERE, Velocity(1.4, 0, 0.1, 0.1)))
    predictor.rest(HOME, 1.1)
    assert not predictor.is_tracking
    predictor.add(Verdict(1.2, Status.ODOMETRY, HERE))
    assert predictor.moving(1.3).velocity_ne_mps is None


def test_each_jump_counts_once_and_only_with_its_position():
    predictor, counts = Predictor(), []
    for status, resets in [
        (Status.FIX, 0),
        (Status.TOO_UNCERTAIN, 1),
        (Status.FIX, 1),
        (Status.UNREADABLE_FRAME, 0),
        (Status.FIX, 1),
        # The localizer has been reset.
        (Status.FIX, 0),
        (Status.FIX, 1),
    ]:
        position = HERE if status is Status.FIX else None
        predictor.add(Verdict(len(counts), status, position, resets=resets))
        counts.append(predictor.jumps)
    assert counts == [0, 0, 1, 1, 1, 1, 2]
