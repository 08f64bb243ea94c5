from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from onloc_edge.geometry.attitude import rotation_from_angles, rotation_from_vector
from onloc_edge.imaging.correlate import BlockPictures, correlate_blocks
from onloc_edge.imaging.orientation import orientation_features
from onloc_edge.localizer.integrity import aspect
from onloc_edge.localizer.integrity.aspect import AspectCheck
from onloc_edge.localizer.matching.solve import solve
from onloc_edge.localizer.measurement import POSITION, PosePrior
from onloc_edge.localizer.pose import Pose
from onloc_edge.localizer.settings import LocalizerSettings
from onloc_edge.replay.scoring import FALSE_FIX_M
from tests.localizer.world import CAMERA

TRUTH = Pose(np.array([0.0, 0, -120]), rotation_from_angles(0, -45, 0), None, np.array([130.0, 0]))
GROUND_NE_M = np.stack(np.meshgrid(np.linspace(70, 220, 7), np.linspace(-80, 80, 7)), -1).reshape(
    -1, 2
)
PRIOR_SIGMAS = [100, 100, 20, *np.radians([1, 1, 5]), 0.02, 0.04, 0.04]


def test_a_squeeze_that_would_make_a_false_fix_passes_the_limit_of_sigma():
    learnt = TRUTH.reframed(rotation_from_angles(0, -33, 0), 1.22)
    estimator = SimpleNamespace(pose=learnt, camera=CAMERA)
    believed = SimpleNamespace(estimator=estimator, stated_tilt=(TRUTH.ned_from_camera, 1.0))
    apart_m = np.linalg.norm((learnt.camera_ned_m - TRUTH.camera_ned_m)[:2])
    sigma_m = np.linalg.norm(AspectCheck(CAMERA).mimicry_doubt_ne_m(believed))
    assert sigma_m * FALSE_FIX_M / apart_m > LocalizerSettings().max_sigma_m


@pytest.mark.parametrize(("squeezed_views", "is_caught"), [(0, False), (4, True)])
def test_a_sure_squeeze_is_still_watched_after_forgiving_views(
    monkeypatch, squeezed_views, is_caught
):
    estimator = SimpleNamespace(camera=CAMERA, position_ne_m=np.zeros(2))
    believed = SimpleNamespace(
        estimator=estimator,
        match=SimpleNamespace(pose=TRUTH),
        stated_tilt=(TRUTH.ned_from_camera, 1.0),
    )
    check = AspectCheck(CAMERA)
    for view, share in enumerate([1.5] * squeezed_views + [0.4] * 5 + [1.5]):
        assert view != squeezed_views + 5 or not check.is_wrong
        estimator.ground_covered = view
        monkeypatch.setattr(aspect, "_compare", lambda *_, share=share: (share, TRUTH))
        check.check(None, believed, {})
    assert check.is_wrong == is_caught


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
        expected = replace(start, camera_ned_m=np.array([4.0, 4, -125]))
        prior = PosePrior(expected, np.diag(np.square(PRIOR_SIGMAS)))
        solution = solve(start, rays, matched_m, 0.7**2 * np.eye(2), prior)
        covariance = np.linalg.inv(solution.information + np.linalg.inv(prior.covariance))
        error_m = solution.pose.camera_ned_m[:2]
        errors_m.append(error_m)
        squares.append(error_m @ np.linalg.solve(covariance[POSITION, POSITION], error_m))
    assert np.linalg.norm(np.mean(errors_m, axis=0)) < 1
    assert np.mean(np.array(squares) < 2.45**2) >= 0.9
