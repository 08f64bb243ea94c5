"""After each fault the `bench` fixture also checks that no position was stale or invented."""

import math

import pytest

from onloc_edge.errors import OnlocError
from tests.runtime_bench import LIT, STUCK


def stops_and_recovers(flown, plant, mend, within_s=1.8, lasting_s=4.5):
    plant()
    start_s = flown.run(lasting_s)
    assert not flown.autopilot.heard(since_s=start_s + within_s)
    mend()
    flown.run(2.5)
    assert len(flown.autopilot.heard(since_s=flown.run(0.5))) == 5


def setter(target, name, value):
    return lambda: setattr(target, name, value)


def test_a_camera_that_is_unplugged_or_stalls(bench):
    flown = bench().airborne()
    stops_and_recovers(flown, setter(flown, "picture", None), setter(flown, "picture", LIT))
    assert flown.said("no camera")


def test_a_frozen_camera_is_reopened(bench):
    flown = bench().airborne()
    stops_and_recovers(flown, setter(flown, "picture", STUCK), setter(flown, "picture", LIT), 0.5)
    assert flown.reopened and flown.said("frozen camera")


def test_the_localizer_hears_once_of_a_reopening(bench):
    flown = bench().airborne()
    flown.reopened, flown.backlog_s = 1, 1.5
    flown.run(2)
    told_s = [seen.backlog_s for seen in flown.localizer.observations]
    assert [each for each in told_s if each is not None] == [1.5]


def test_a_lost_link(bench):
    flown = bench().airborne()
    stops_and_recovers(flown, setter(flown, "is_linked", False), setter(flown, "is_linked", True))


def test_attitude_that_stops(bench):
    flown = bench().airborne()
    muted = flown.autopilot.muted
    stops_and_recovers(flown, lambda: muted.add("ATTITUDE"), muted.clear, 0.7)
    assert flown.said("no attitude")


def test_attitude_that_is_nan(bench):
    flown = bench().airborne()
    plant, mend = (setter(flown.autopilot, "roll_rad", value) for value in (math.nan, 0.0))
    stops_and_recovers(flown, plant, mend, 0.7)
    assert all(math.isfinite(seen.roll_deg) for seen in flown.localizer.observations)


def test_a_rebooted_autopilot_is_asked_and_judged_again(bench):
    flown = bench()
    flown.run(2)
    flown.autopilot.reboot(flown.now_s)
    flown.run(4)
    assert len(flown.autopilot.heard(since_s=flown.run(0.5))) == 5
    flown.autopilot.params["GPS_AUTO_SWITCH"] = 1
    flown.autopilot.reboot(flown.now_s)
    with pytest.raises(OnlocError, match="GPS_AUTO_SWITCH"):
        flown.run(4)


@pytest.mark.parametrize("jump_s", [-10, -0.5, 0.5, 3600])
def test_a_jump_of_the_autopilots_clock_pairs_no_frame_with_the_wrong_moment(bench, jump_s):
    flown = bench()
    flown.autopilot._path = lambda time_s, path=flown.autopilot._path: path(time_s)._replace(
        yaw_deg=20 * time_s
    )
    flown.airborne().autopilot.booted_s -= jump_s
    flown.run(3)
    assert len(flown.autopilot.heard(since_s=flown.run(0.5))) == 5
    for seen in flown.localizer.observations:
        assert seen.yaw_deg == pytest.approx(flown.autopilot.state(seen.time_s).yaw_deg, abs=1)


def test_a_process_that_was_stopped_for_a_while_sends_nothing_old(bench):
    flown = bench().airborne()
    flown._to_autopilot = []
    flown.now_s += 20
    flown.run(3)
    assert len(flown.autopilot.heard(since_s=flown.run(0.5))) == 5


def test_a_wall_clock_jump_does_not_touch_a_flight(bench):
    flown = bench().airborne()
    flown.wall_s += 86_400
    assert len(flown.autopilot.heard(since_s=flown.run(1))) == 10


def test_a_slow_frame_leaves_the_stream_steady_and_a_slower_one_ends_it(bench):
    flown = bench().airborne()
    flown.latency_s = 0.7
    assert len(flown.autopilot.heard(since_s=flown.run(3))) == 30
    flown.latency_s = 5.0
    start_s = flown.run(12)
    assert not flown.autopilot.heard(since_s=start_s + 2.5)


def test_one_engine_error_is_survived_and_a_broken_engine_ends_the_process(bench):
    flown = bench().airborne()
    flown.localizer.failures = 2
    flown.run(1)
    assert len(flown.autopilot.heard(since_s=flown.run(0.5))) == 5
    flown.localizer.failures = 99
    with pytest.raises(OnlocError, match=r"3 frames in a row \(RuntimeError: CUDA error: launch"):
        flown.run(2)


def test_a_hung_engine_ends_the_process(bench):
    flown = bench().airborne()
    flown.latency_s = math.inf
    flown.run(1)
    flown.now_s += 30
    with pytest.raises(OnlocError, match="hung"):
        flown.run(0.1)


def test_a_restart_in_cruise_is_sending_again_within_two_seconds(bench):
    flown = bench().airborne()
    flown.restart()
    start_s = flown.run(2)
    assert flown.autopilot.heard(since_s=start_s + 0.2)
