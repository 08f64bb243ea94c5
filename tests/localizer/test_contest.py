"""Evidence and the contest between places, on a map whose likeness to the ground is dictated."""

from dataclasses import replace

import numpy as np
import pytest

from onloc_edge.localizer.integrity.contest import Contest
from onloc_edge.localizer.integrity.evidence import Evidence
from onloc_edge.localizer.integrity.hypothesis import LOCK_EVIDENCE, evidence_ratio
from onloc_edge.localizer.matching.register import Registration
from onloc_edge.localizer.matching.repeats import SlidFits
from onloc_edge.localizer.measurement import Correspondences
from onloc_edge.localizer.pose import view_centre_ne_m
from onloc_edge.localizer.verdict import Gate, Status
from tests.localizer.measured import SETTINGS, Course, Run
from tests.localizer.world import CAMERA

STRONG, WEAK, WRONG = 3 * LOCK_EVIDENCE, 0.6 * LOCK_EVIDENCE, -10.0
HERE, ELSEWHERE = 0.0, 150.0
FLIGHT, HOVER = Course(turn_dps=0, pitch_deg=-90), Course(0, 0, pitch_deg=-90)


def registration(matches, support):
    support = np.broadcast_to(support, len(matches.map_ne_m)) / len(matches.map_ne_m)
    return Registration(matches, support > 0, support, 20.0, innovation=3.0, fitting_cost=3.0)


class Trial:
    """A contest that is run as the localizer runs it. It is its own matcher.

    A place is a copy of the true ground, so many metres east of it.
    """

    def __init__(self, course=FLIGHT, fault_deg=None):
        self.run = Run(course, seed=0, rate_hz=2, fault_deg=fault_deg)
        self.contest = Contest(self.run.estimator, SETTINGS)
        self.innovation, self.look_alike_share = 3.0, 0.2

    def frame(self, evidence):
        """`evidence` gives each place's log likelihood ratio, or a function of its blocks."""
        contest, self.evidence, self.ratios = self.contest, evidence, {}
        contest.advance(*self.run.measure(), rate_dps=0.0)
        refusal = contest.follow(self, self.ratios)
        if refusal is not None:
            found = [self._view(east_m) for east_m in evidence]
            contest.enter([each for each in found if each.log_likelihood_ratio > 0])
        return contest.decide(self, refusal, self.ratios)

    def frames(self, count, evidence):
        return [self.frame(evidence) for _ in range(count)]

    @property
    def believed_east_m(self):
        return self.contest.believed.estimator.position_ne_m[1] - self.run.truth.camera_ned_m[1]

    def follow(self, predicted):
        east_m = predicted.pose.camera_ned_m[1] - self.run.truth.camera_ned_m[1]
        found = self._view(min(self.evidence, key=lambda each: abs(each - east_m)), predicted.pose)
        return replace(found, innovation=self.innovation)

    def slide(self, pose, like):
        fits = np.zeros((81, 81))
        fits[40, 40], fits[40, 60] = 1.0, self.look_alike_share
        return SlidFits(fits, 2.0)

    def _view(self, east_m, near=None):
        truth, support = self.run.truth, self.evidence[east_m]
        if near is None:
            near = replace(truth, camera_ned_m=truth.camera_ned_m + np.array([0, east_m, 0]))
            near = replace(near, pivot_ne_m=view_centre_ne_m(CAMERA, near))
        matches = self.run.landmarks.match(truth, near)
        if callable(support):
            support = support(matches.map_ne_m - truth.camera_ned_m[:2])
        matches = replace(matches, map_ne_m=matches.map_ne_m + np.array([0, east_m]))
        return registration(matches, support)


@pytest.fixture
def locked():
    trial = Trial()
    assert trial.frames(4, {HERE: STRONG}) == [None] * 4
    return trial


def square(north_m, support):
    """A view of 100 m, in 25 blocks."""
    axis_m = np.arange(10, 100, 20)
    ne_m = np.dstack(np.meshgrid(axis_m + north_m, axis_m)).reshape(-1, 2)
    return registration(Correspondences(None, None, ne_m, None), support)


def summed(*views):
    """Of (north, ground covered, support) views, with no cost."""
    evidence = Evidence()
    for north_m, covered, support in views:
        evidence.add(square(north_m, support), 0.0, covered)
    return evidence.log_likelihood_ratio


def test_ground_counts_once_however_often_it_is_seen():
    assert summed(*[(0, 0, 10)] * 20) == pytest.approx(10)
    assert summed(*[(0, 0.1 * lap, 10) for lap in range(20)]) <= 10


def test_new_ground_adds_and_half_a_new_view_adds_less():
    assert 10 < summed((0, 0, 10), (40, 0.4, 10)) < summed((0, 0, 10), (100, 1, 10)) < 20


def test_ground_that_does_not_match_counts_against_and_old_ground_is_forgotten():
    assert summed((0, 0, 10), (100, 1, -10)) < 0
    assert summed((0, 0, 100), (3000, 30, 1)) == pytest.approx(1)


def test_the_evidence_ratio_is_one_at_the_need_and_rises_on_through_zero():
    ratios = [evidence_ratio(24, evidence) for evidence in np.arange(48, -25, -1)]
    assert evidence_ratio(24, 24) == 1
    assert (np.diff(ratios) > 0).all()


def test_one_strong_view_locks_at_once():
    trial = Trial()
    assert trial.frame({HERE: STRONG}) is None
    assert (trial.contest.is_placed, trial.contest.jumps) == (True, 0)
    assert trial.ratios[Gate.EVIDENCE] == pytest.approx(LOCK_EVIDENCE / STRONG)


@pytest.mark.parametrize(("compass_error_deg", "extra"), [(0, 0), (180, 7.5)])
def test_a_place_that_contradicts_the_compass_needs_more(compass_error_deg, extra):
    trial = Trial(fault_deg=lambda time_s: np.array([0, 0, compass_error_deg]))
    assert trial.frame({HERE: STRONG}) is None
    assert trial.ratios[Gate.EVIDENCE] * STRONG == pytest.approx(LOCK_EVIDENCE + extra, abs=0.1)


def test_weak_views_add_up_to_a_lock_over_new_ground():
    trial = Trial()
    refusals = trial.frames(60, {HERE: WEAK})
    assert refusals[:4] == [Status.NO_MATCH] * 4
    assert refusals[-1] is None
    assert abs(trial.believed_east_m) < 5


def test_weak_views_of_the_same_ground_never_do():
    trial = Trial(HOVER)
    assert set(trial.frames(60, {HERE: WEAK})) == {Status.NO_MATCH}
    assert trial.ratios[Gate.EVIDENCE] > 1


def test_a_fluke_is_forgotten():
    trial = Trial()
    refusals = [trial.frame({HERE: WEAK if index % 20 == 0 else WRONG}) for index in range(80)]
    assert set(refusals) == {Status.NO_MATCH}


@pytest.mark.parametrize(
    ("rival", "refusal"),
    [
        ({ELSEWHERE: 0.6 * STRONG}, Status.AMBIGUOUS),
        ({ELSEWHERE: 0.2 * STRONG}, None),
        ({5.0: 0.9 * STRONG}, None),
    ],
)
def test_a_rival_blocks_a_lock_when_it_is_strong_and_elsewhere(rival, refusal):
    trial = Trial()
    assert trial.frame({HERE: STRONG, **rival}) is refusal
    assert trial.contest.is_placed is (refusal is None)
    assert (trial.ratios[Gate.RIVAL] > 1) == (refusal is not None)


def test_new_ground_settles_a_tie():
    trial = Trial()
    assert set(trial.frames(6, {HERE: STRONG, ELSEWHERE: STRONG})) == {Status.AMBIGUOUS}
    assert trial.frames(20, {HERE: STRONG, ELSEWHERE: WRONG})[-1] is None
    assert abs(trial.believed_east_m) < 5
    assert trial.contest.jumps == 0


def test_a_look_alike_that_no_search_offered_blocks_a_lock():
    trial = Trial()
    trial.look_alike_share = 0.9
    assert trial.frame({HERE: STRONG}) is Status.AMBIGUOUS
    assert trial.ratios[Gate.RIVAL] > 1


@pytest.mark.parametrize(
    ("east_m", "radius_m"),
    [(35, 25), (50, 45), (0, 25)],
    ids=["one", "a courtyard", "in the middle"],
)
def test_one_matching_building_is_inconsistent(east_m, radius_m):
    def one_building(ne_m):
        on_it = np.linalg.norm(ne_m - [0, east_m], axis=1) < radius_m
        return np.where(on_it, STRONG / on_it.mean(), -5)

    assert Trial().frame({HERE: one_building}) is Status.INCONSISTENT


def test_half_a_view_of_a_town_is_enough():
    def half(ne_m):
        return np.where(ne_m[:, 1] > 0, 2 * STRONG, -5)

    assert Trial(replace(FLIGHT, height_m=150)).frame({HERE: half}) is None


def test_a_followed_view_fills_in_its_test_ratios(locked):
    assert set(locked.ratios) == {Gate.EVIDENCE, Gate.INNOVATION, Gate.RIVAL}
    assert all(0 < ratio < 1 for ratio in locked.ratios.values())


@pytest.mark.parametrize(
    ("evidence", "innovation", "refusal", "gate"),
    [
        (WRONG, 3, Status.NO_MATCH, Gate.EVIDENCE),
        (WEAK, 100, Status.IMPLAUSIBLE_MOTION, Gate.INNOVATION),
    ],
)
def test_a_refused_view_says_by_how_much(locked, evidence, innovation, refusal, gate):
    locked.innovation = innovation
    locked.contest.advance(*locked.run.measure(), rate_dps=0.0)
    locked.evidence, ratios = {HERE: evidence}, {}
    assert locked.contest.follow(locked, ratios) is refusal
    assert [each for each, ratio in ratios.items() if ratio > 1] == [gate]


def test_a_rival_silences_the_believed_place_and_then_overturns_it_with_one_reset(locked):
    moved, contest = {HERE: WRONG, ELSEWHERE: STRONG}, locked.contest
    assert locked.frame(moved) is Status.IMPLAUSIBLE_MOTION
    assert (contest.is_contradicted, contest.jumps) == (True, 0)
    assert locked.ratios[Gate.INNOVATION] > 1
    assert abs(locked.believed_east_m) < 5

    assert locked.frames(30, moved)[-10:] == [None] * 10
    assert (contest.is_contradicted, contest.jumps) == (False, 1)
    assert abs(locked.believed_east_m - ELSEWHERE) < 5


def test_a_rival_of_one_frame_does_not_overturn(locked):
    locked.frame({HERE: WRONG, ELSEWHERE: STRONG})
    assert locked.frames(20, {HERE: STRONG, ELSEWHERE: WRONG})[-1] is None
    assert (locked.contest.is_contradicted, locked.contest.jumps) == (False, 0)
    assert abs(locked.believed_east_m) < 5


def test_a_rival_beyond_the_aircrafts_reach_does_not_overturn(locked):
    assert set(locked.frames(20, {HERE: WRONG, 5000.0: STRONG})) == {Status.IMPLAUSIBLE_MOTION}
    assert locked.contest.jumps == 0


def test_a_lock_elsewhere_after_giving_up_counts_a_reset(locked):
    locked.frames(62, {HERE: WRONG})
    locked.contest.give_up_if_lost()
    assert not locked.contest.is_placed
    assert locked.frame({HERE: WRONG, ELSEWHERE: STRONG}) is None
    assert locked.contest.jumps == 1


def test_an_anchor_ends_a_contradiction(locked):
    locked.frame({HERE: WRONG, ELSEWHERE: STRONG})
    assert locked.contest.is_contradicted
    locked.contest.anchor(locked.run.truth.camera_ned_m[:2], 1.0, locked.run.time_s)
    assert not locked.contest.is_contradicted
