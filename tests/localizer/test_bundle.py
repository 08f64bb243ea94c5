"""Two views of simulated corners, on ground with roofs and crowns."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from onloc_edge.geometry.attitude import (
    rotation_from_angles,
    rotation_from_vector,
    vector_between_rad,
)
from onloc_edge.localizer.odometry.bundle import MIN_TRACKS, adjust
from onloc_edge.localizer.odometry.structure import Step, Structure
from onloc_edge.localizer.verdict import worst_sigma
from tests.localizer.measured import nees

FOCAL_PX, NOISE_PX, HEIGHT_M, RELIEF_M, TURN_SIGMA_RAD = 400.0, 0.25, 100.0, 10.0, 0.02
LENS_SIGMA = 0.02


@dataclass
class Views:
    """`known` takes every corner to be on the ground, and the lens to be as stated."""

    known: Structure
    tangents: np.ndarray
    guess: Step
    step: Step
    points: np.ndarray
    rates_rps: np.ndarray

    def solve(self):
        prior = TURN_SIGMA_RAD**2 * np.eye(3), FOCAL_PX, np.zeros(3)
        return adjust(self.known, self.tangents, self.guess, *prior, self.rates_rps)


def views(
    seed,
    pitch_deg=-45,
    pan_deg=1.0,
    focal_scale=1.0,
    distortion=0.0,
    count=100,
    travel_m=7,
    readout_s=0.0,
):
    """The camera flies north and pans. With a rolling shutter, it is still panning at the end."""
    rng, ned_from_key = np.random.default_rng(seed), rotation_from_angles(0, pitch_deg, 0)

    def stated_tangents(points):
        """Inverts true = stated (1 + distortion stated²) by a table, unlike the solver."""
        true = focal_scale * points[:, 1:] / points[:, :1]
        radii, table = np.linalg.norm(true, axis=1, keepdims=True), np.linspace(0, 1.5, 3000)
        return true * np.interp(radii, table * (1 + distortion * table**2), table) / radii

    rays = np.column_stack([np.ones(count), rng.uniform([-0.6, -0.35], [0.6, 0.35], (count, 2))])
    level_depths = HEIGHT_M / (rays @ ned_from_key[2])
    relief = rng.normal(0, RELIEF_M / HEIGHT_M, count)
    points = rays * (level_depths * np.exp(relief - relief.mean()))[:, None]
    # As in a key frame, the depths cannot all grow together: that is the unit of length.
    depth_covariance = (RELIEF_M / HEIGHT_M) ** 2 * (np.eye(count) - 0.98 / count)
    covariance = np.pad(depth_covariance, (3, 0))
    covariance[:3, :3] = LENS_SIGMA**2 * np.eye(3)
    log_depths = np.log(level_depths / focal_scale)
    known = Structure(stated_tangents(points), log_depths, np.zeros(3), covariance)

    step = Step(travel_m * ned_from_key[0], rotation_from_angles(0.5, -0.5, pan_deg))
    guess = Step(
        rng.normal(step.travel, 1),
        step.key_from_camera @ rotation_from_vector(rng.normal(0, TURN_SIGMA_RAD, 3)),
    )
    seen = step.seen(points)
    rates_rps = np.array([0.0, 0.0, 0.6 if readout_s else 0.0])
    turned_by_row = Rotation.from_rotvec(readout_s * seen[:, 2:] / seen[:, :1] * rates_rps)
    tangents = rng.normal(stated_tangents(turned_by_row.inv().apply(seen)), NOISE_PX / FOCAL_PX)
    return Views(known, tangents, guess, step, seen, rates_rps)


def step_error(made, solved):
    """(6,) of the travel, and of the turn about the camera's axes."""
    turn_rad = vector_between_rad(solved.step.key_from_camera.T, made.step.key_from_camera.T)
    return np.append(solved.step.travel - made.step.travel, turn_rad)


@pytest.mark.parametrize("travel_m", [1, 7])
@pytest.mark.parametrize("pitch_deg", [-45, -90])
def test_relief_does_not_bias_the_step_and_its_covariance_is_honest(pitch_deg, travel_m):
    made = [views(seed, pitch_deg, travel_m=travel_m) for seed in range(40)]
    solved = [each.solve() for each in made]
    errors = np.array([step_error(*pair) for pair in zip(made, solved, strict=True)])
    covariances = [each.covariance for each in solved]
    assert 0.5 < np.mean(list(map(nees, errors, covariances))) < 1.5
    # A bias, unlike noise, is the same at every key frame, and becomes an error of speed.
    sigma_m = worst_sigma(np.mean(covariances, axis=0)[:3, :3])
    assert np.linalg.norm(errors[:, :3].mean(axis=0)) < sigma_m


def test_one_step_triangulates_the_corners():
    made = views(0, pitch_deg=-90)
    structure = made.solve().structure
    kept = np.isin(made.tangents[:, 0], structure.tangents[:, 0])
    errors = np.log(structure.points[:, 0] / made.points[kept, 0])
    assert errors.std() < 0.2 * RELIEF_M / HEIGHT_M
    assert np.mean(np.abs(errors) < 2 * np.sqrt(structure.depth_variances)) > 0.9


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kind", ["scattered", "a train"])
def test_a_quarter_of_the_tracks_may_be_wrong(kind, seed):
    made = views(seed)
    slips_px = np.random.default_rng(seed).normal(0, 15, (25, 2)) if kind == "scattered" else [8, 0]
    made.tangents[:25] += np.divide(slips_px, FOCAL_PX)
    solved = made.solve()
    assert nees(step_error(made, solved), solved.covariance) < 4
    kept = np.isin(made.tangents[:, 0], solved.structure.tangents[:, 0])
    # A slip along a corner's parallax looks like its depth.
    assert kept[:25].sum() <= 5
    assert kept[25:].mean() > 0.9


@pytest.mark.parametrize(("focal_scale", "distortion"), [(1.03, 0.0), (1.0, 0.03), (0.98, -0.03)])
def test_a_pan_shows_the_lens(focal_scale, distortion):
    made = views(0, pan_deg=12, focal_scale=focal_scale, distortion=distortion)
    solved = made.solve()
    lens, covariance = solved.structure.lens, solved.structure.covariance[:2, :2]
    assert worst_sigma(covariance) < 0.6 * LENS_SIGMA
    assert nees(lens[:2] - [np.log(focal_scale), distortion], covariance) < 4
    assert nees(step_error(made, solved), solved.covariance) < 4


@pytest.mark.parametrize("readout_s", [0.03, -0.02])
def test_a_pan_shows_a_rolling_shutter_and_it_does_not_bias_the_step(readout_s):
    made = views(0, pan_deg=12, readout_s=readout_s)
    solved = made.solve()
    assert solved.structure.lens[2] == pytest.approx(readout_s, abs=0.004)
    assert nees(step_error(made, solved), solved.covariance) < 4


def test_new_corners_cannot_outvote_the_triangulated_ones_on_the_scale():
    made = views(0, pitch_deg=-90)
    # These were triangulated, and the guess and the others fit a travel of half the true one.
    log_depths = made.known.log_depths - np.log(2)
    log_depths[:12] = np.log(
        made.step.travel[0] + (made.points @ made.step.key_from_camera[0])[:12]
    )
    variances = np.repeat([LENS_SIGMA**2, 1e-4, 0.01], [3, 12, 88])
    known = replace(made.known, log_depths=log_depths, covariance=np.diag(variances))
    guess = replace(made.guess, travel=made.step.travel / 2)
    solved = replace(made, known=known, guess=guess).solve()
    assert solved is None or solved.step.travel == pytest.approx(made.step.travel, abs=0.5)


def test_straight_flight_at_nadir_leaves_the_lens_as_it_was():
    solved = views(0, pitch_deg=-90, focal_scale=1.03, distortion=0.03).solve()
    assert solved.structure.lens == pytest.approx([0, 0, 0])
    assert solved.structure.covariance[:2, :2] == pytest.approx(LENS_SIGMA**2 * np.eye(2))


def test_flow_that_no_motion_explains_gives_no_step():
    made = views(0)
    noise = np.random.default_rng(0).normal(0, 4 / FOCAL_PX, made.tangents.shape)
    assert replace(made, tangents=made.tangents + noise).solve() is None


def test_too_few_tracks_give_no_step():
    assert views(0, count=MIN_TRACKS - 1).solve() is None
