"""At a high frame rate most frames only confirm the last solved one."""

from dataclasses import replace

import numpy as np
import pytest

from onloc_edge.localizer.verdict import Status
from tests.localizer.world import error_m, fly, locate, town, velocity_error_mps


@pytest.fixture(scope="module")
def cruise():
    return fly(31, rate_hz=30)


def test_two_frames_in_three_are_carried_and_are_as_good_as_the_rest(localizer_on, cruise):
    verdicts = locate(localizer_on(), cruise)[13:]
    assert sum(each.is_carried for each in verdicts) == 12
    assert {each.status for each in verdicts} == {Status.FIX}
    solved_m = None
    for verdict, shot in zip(verdicts, cruise[13:], strict=True):
        assert velocity_error_mps(verdict, shot) < 1.5
        if verdict.is_carried and solved_m is not None:
            assert verdict.match is None
            assert error_m(verdict, shot) == pytest.approx(solved_m, abs=0.1)
        solved_m = error_m(verdict, shot)


def test_a_flight_takes_the_same_course_without_its_carried_frames(localizer_on, cruise):
    pairs = zip(locate(localizer_on(), cruise), cruise, strict=True)
    solved = [(verdict, shot) for verdict, shot in pairs if not verdict.is_carried]
    again = locate(localizer_on(), [shot for _, shot in solved])
    assert len(again) < 15
    assert again[-1].position.lat_deg == solved[-1][0].position.lat_deg


@pytest.mark.parametrize(
    "spoil",
    [np.zeros_like, lambda frame: np.roll(frame, 60, axis=1), lambda frame: frame[::-1].copy()],
    ids=["dark", "jerked", "another picture"],
)
def test_a_frame_with_news_is_never_carried(localizer_on, cruise, spoil):
    localizer = localizer_on()
    verdicts = locate(localizer_on(), cruise[:12])
    first = next(n for n in range(6, 12) if verdicts[n].is_carried)
    locate(localizer, cruise[:first])
    spoilt = replace(cruise[first], frame_bgr=spoil(cruise[first].frame_bgr))
    assert not locate(localizer, [spoilt])[0].is_carried


def test_a_carried_fix_is_never_older_than_half_a_second(localizer_on, cruise):
    elsewhere = fly(19, town(2), rate_hz=30)
    later = [
        replace(there, observation=replace(there.observation, time_s=0.4 + index / 30))
        for index, there in enumerate(elsewhere)
    ]
    verdicts = locate(localizer_on(), cruise[:12] + later)
    matched_s = max(each.time_s for each in verdicts if each.match)
    assert matched_s < 0.4
    fixed_s = max(each.time_s for each in verdicts if each.status is Status.FIX)
    assert round(fixed_s - matched_s, 6) <= 0.5
