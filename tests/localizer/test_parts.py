from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from onloc_edge.localizer.judge import SEARCH_EVIDENCE, objection
from onloc_edge.localizer.register import Registration
from onloc_edge.localizer.solve import Prior, solve
from onloc_edge.localizer.tracker import Tracker

from onloc_edge.geometry.attitude import rotation_from_angles, rotation_from_vector
from onloc_edge.imaging.correlate import BlockPictures, correlate_blocks
from onloc_edge.imaging.orientation import orientation_features
from onloc_edge.localizer.pose import Pose
from onloc_edge.localizer.settings import LocalizerSettings
from onloc_edge.localizer.verdict import Status
from tests.localizer.world import CAMERA

TRUTH = Pose(np.array([0.0, 0, -120]), rotation_from_angles(0, -45, 0), None, np.array([130.0, 0]))
GROUND_NE_M = np.stack(np.meshgrid(np.linspace(70, 220, 7), np.linspace(-80, 80, 7)), -1).reshape(
    -1, 2
)


def test_block_correlation_equals_the_direct_sum():
    rng = np.random.default_rng(0)
    view, around = (rng.integers(0, 255, (side, side), np.uint8) for side in (40, 50))
    pictures = BlockPictures(
        view, view > 2, around, around > 2, np.array([3]), np.array([9]), 16, 5
    )
    block = orientation_features(view, view > 2)[:, 3:19, 9:25]
    under = orientation_features(around, around > 2)[:, 3 + 2 : 19 + 2, 9 + 7 : 25 + 7]
    assert correlate_blocks(pictures)[0, 2, 7] == pytest.approx(
        np.vdot(block, under).real, abs=1e-3
    )


def test_the_solver_is_unbiased_and_its_covariance_honest():
    rng, errors_m, squares = np.random.default_rng(0), [], []
    for _ in range(100):
        stated = rotation_from_vector(np.radians(rng.normal(0, 1, 3))) @ TRUTH.ned_from_camera
        roofs_m = np.column_stack([GROUND_NE_M, rng.normal(0, 3, len(GROUND_NE_M))])
        rays = (roofs_m - TRUTH.camera_ned_m) @ TRUTH.ned_from_camera
        matched_m = GROUND_NE_M + rng.normal(0, 0.7, GROUND_NE_M.shape)
        matched_m[::7] += rng.uniform(-12, 12, (7, 2))
        start = replace(TRUTH, camera_ned_m=TRUTH.camera_ned_m + 4, ned_from_camera=stated)
        solution = solve(start, rays, matched_m, 0.7, Prior(stated, 1, 5, -125, 20))
        error_m = solution.pose.camera_ned_m[:2]
        errors_m.append(error_m)
        squares.append(error_m @ np.linalg.solve(solution.covariance_ne_m2, error_m))
    assert np.linalg.norm(np.mean(errors_m, axis=0)) < 1
    assert np.mean(np.array(squares) < 2.45**2) >= 0.9


def registration(support, north_m=0.0):
    pose = TRUTH.moved(np.array([north_m, 0.0]))
    support = np.broadcast_to(support, len(GROUND_NE_M)) / len(GROUND_NE_M)
    return Registration(
        SimpleNamespace(pose=pose), TRUTH.rays_to(GROUND_NE_M), GROUND_NE_M, support
    )


def test_a_match_of_one_side_of_the_frame_is_inconsistent():
    one_sided = registration(np.where(GROUND_NE_M[:, 1] > 0, 150, -5))
    assert one_sided.evidence > SEARCH_EVIDENCE
    assert objection(None, one_sided, [], None) is Status.INCONSISTENT


@pytest.mark.parametrize(
    ("evidence", "north_m", "verdict"), [(30, 60, Status.AMBIGUOUS), (10, 60, None), (45, 5, None)]
)
def test_a_rival_counts_when_it_is_strong_and_elsewhere(evidence, north_m, verdict):
    assert objection(None, registration(50), [registration(evidence, north_m)], None) is verdict


@pytest.mark.parametrize(("step_m", "locked"), [(0, False), (200, True)], ids=["hover", "flight"])
def test_weak_evidence_adds_up_only_over_new_ground(town_area, step_m, locked):
    tracker = Tracker(town_area, CAMERA, LocalizerSettings())
    for index in range(5):
        weak = registration(15, index * step_m)
        assert tracker.renew(20.0 * index, weak, np.eye(2), followed=index > 0) is None
        assert index > 0 or tracker.position() is None
    assert (tracker.position() is not None) is locked
