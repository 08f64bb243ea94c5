"""The frame that later ones are tracked against, with the depths of its corners."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from onloc_edge.geometry.attitude import rotation_about_down, vector_between_rad
from onloc_edge.localizer.frontend.corners import match_features, new_corners, track_corners
from onloc_edge.localizer.frontend.preview import Preview
from onloc_edge.localizer.odometry.bundle import MIN_TRACKS, Bundle, adjust
from onloc_edge.localizer.odometry.jump import Jump, explain
from onloc_edge.localizer.odometry.motion import SensedTurn
from onloc_edge.localizer.odometry.structure import LENS_SIZE, Step, Structure, project, true_rays

# Trees and roofs stand about this far off the ground; near the ground, a share of the height.
_RELIEF_SIGMA_M, _RELIEF_SIGMA_SHARES = 12.0, (0.08, 0.25)
# New corners may lie on roofs where the kept ones lie on the ground, and share this much variance.
_SHARED_RELIEF = 0.1
# How far ground that has not been triangulated may slope, together with the error of the tilt.
_SLOPE_SIGMA = 0.06
# A tracked corner creeps over its object, which changes its depth by this share at each key frame.
_CREEP_SIGMA = 0.004
# In a climb, ground that tilts and a camera that turns look alike. So the corners' tilt is then
# not taken as settled, and the sensors get a say.
_TILT_CREEP_SIGMA = 0.03
# The lens's errors are never taken as settled, since three numbers do not describe a real lens.
_LENS_CREEP_SIGMAS = (0.0005, 0.0005, 0.0005)
# What is left of the uncertainty of scale, which keeps the covariance invertible.
_KEPT_SCALE_SHARE = 0.02
# A key that is warped by a turn further out than this draws all corners one way, like travel.
_WARP_TOLERANCE_RAD = math.radians(2.0)
# Matched features agree with one motion of level ground to this share of the height.
_FEATURE_TOLERANCE, _MIN_FEATURES = 0.04, 8
# Levels of features that span what flight does to a picture, and a zoom of three.
_FLIGHT_LEVELS, _ZOOM_LEVELS = 4, 8
# Flatter rays (12°) meet level ground too far away to say where.
_MIN_FEATURE_DESCENT = 0.2
# In a few seconds the height changes by less than this factor.
_MAX_HEIGHT_RATIO = 2.0


@dataclass(frozen=True, eq=False)
class KeyFrame:
    """`ned_from_key` serves only to tell which way is down. `drop` is the depth of the ground.

    `scale_variance` is what the logarithm of the unit of length lost in the step to this key.
    """

    preview: Preview
    structure: Structure
    ned_from_key: np.ndarray
    drop: float
    scale_variance: float

    @classmethod
    def of(
        cls,
        preview: Preview,
        tracked: Structure,
        ned_from_key: np.ndarray,
        height_m: float,
        travel: np.ndarray,
    ) -> "KeyFrame":
        """Keep the `tracked` corners and add new ones. With none, the unit starts as the metre.

        `travel`, (3,) on this frame's axes, led here from the last key.
        """
        down_camera, kept = ned_from_key[2], len(tracked.tangents)
        drop = abs(float(np.median(tracked.points @ down_camera))) if kept else height_m
        added = preview.tangents_from_pixels(
            new_corners(preview, down_camera, preview.pixels_from_tangents(tracked.tangents))
        )
        tangents = np.vstack([tracked.tangents, added])
        rays_ned = true_rays(tangents, tracked.lens) @ ned_from_key.T
        added_ned = rays_ned[kept:]
        unit_ne = added_ned[:, :2] / added_ned[:, 2:]
        unit_ne -= unit_ne.sum(axis=0) / max(len(unit_ne), 1)
        relief = np.clip(_RELIEF_SIGMA_M / height_m, *_RELIEF_SIGMA_SHARES)
        creep = np.diag(np.square([*_LENS_CREEP_SIGMAS, *[_CREEP_SIGMA] * kept]))
        covariance = np.pad(tracked.covariance + creep, (0, len(added)))
        covariance[len(creep) :, len(creep) :] = (
            relief**2 * (np.eye(len(added)) + _SHARED_RELIEF)
            + _SLOPE_SIGMA**2 * unit_ne @ unit_ne.T
        )
        tilting = rays_ned[:, :2] / np.maximum(rays_ned[:, 2:], _MIN_FEATURE_DESCENT)
        tilting -= tilting.sum(axis=0) / max(len(tilting), 1)
        climb_share = travel @ down_camera / max(np.linalg.norm(travel), 1e-9)
        covariance[LENS_SIZE:, LENS_SIZE:] += (
            (climb_share * _TILT_CREEP_SIGMA) ** 2 * tilting @ tilting.T
        )
        scaling = np.append(np.zeros(LENS_SIZE), np.ones(kept + len(added)))
        scale_variance = (
            1 / (scaling @ np.linalg.solve(covariance, scaling)) if scaling.any() else 0.0
        )
        covariance -= (1 - _KEPT_SCALE_SHARE) * scale_variance * np.outer(scaling, scaling)
        log_depths = np.append(tracked.log_depths, np.log(drop / added_ned[:, 2]))
        structure = Structure(tangents, log_depths, tracked.lens, covariance, tracked.rates_rps)
        return cls(preview, structure, ned_from_key, drop, float(scale_variance))

    def track(self, preview: Preview, guess: Step, sensed: SensedTurn) -> Bundle | None:
        """Follow the corners into a frame that is roughly at `guess`, and solve for its step."""
        if len(self.structure.tangents) < MIN_TRACKS:
            return None
        bundle = self._track_from(guess, preview, guess, sensed)
        if bundle is None:
            return None
        miss_rad = vector_between_rad(guess.key_from_camera, bundle.step.key_from_camera)
        if np.linalg.norm(miss_rad) < _WARP_TOLERANCE_RAD:
            return bundle
        return self._track_from(bundle.step, preview, guess, sensed) or bundle

    def _track_from(
        self, warp: Step, preview: Preview, guess: Step, sensed: SensedTurn
    ) -> Bundle | None:
        """The corners are sought where `warp` puts them."""
        camera, known = preview.camera, self.structure
        pixel_from_ray = camera.pixel_from_ray(np.exp(known.lens[0]))
        across_ground = np.eye(3) - np.outer(warp.travel, self.ned_from_key[2] / self.drop)
        homography = (
            pixel_from_ray @ warp.key_from_camera.T @ across_ground @ np.linalg.inv(pixel_from_ray)
        )
        key_xy = preview.pixels_from_tangents(known.tangents)
        expected_xy = preview.pixels_from_tangents(project(known, warp, sensed.rates_rps)[0][:, 1:])
        seen_xy, found = track_corners(self.preview, key_xy, preview, homography, expected_xy)
        tangents = preview.tangents_from_pixels(seen_xy[found])
        turn_rad, covariance = sensed.prior(guess.key_from_camera)
        return adjust(
            known.chosen(found),
            tangents,
            guess,
            covariance,
            camera.fx_px,
            turn_rad,
            sensed.rates_rps,
        )

    def _features(self, preview: Preview, levels: int) -> tuple[np.ndarray, np.ndarray]:
        """Two (N, 3) sets of rays, here and in `preview`, that look alike. Many are wrong."""
        here, there = (
            true_rays(preview.tangents_from_pixels(each.reshape(-1, 2)), self.structure.lens)
            for each in match_features(self.preview, preview, levels)
        )
        return here, there

    def jump(self, preview: Preview, step: Step) -> Jump:
        """What else has changed the picture, if the aircraft made this step."""
        features = self._features(preview, _ZOOM_LEVELS)
        descents = features[0] @ self.ned_from_key[2]
        steep = descents > _MIN_FEATURE_DESCENT
        expected = step.seen(features[0][steep] * self.drop / descents[steep, None])
        ahead, seen = expected[:, 0] > 0, features[1][steep]
        parallax = float(np.linalg.norm(step.travel)) / self.drop
        expected, seen = (each[ahead, 1:] / each[ahead, :1] for each in (expected, seen))
        return explain(expected, seen, parallax)

    def guess_from_features(self, preview: Preview, key_from_camera: np.ndarray) -> Step | None:
        """A rough step that needs only the attitude's tilt to be right."""
        ned_from_camera = self.ned_from_key @ key_from_camera
        features = self._features(preview, _FLIGHT_LEVELS)
        before, after = features[0] @ self.ned_from_key.T, features[1] @ ned_from_camera.T
        steep = np.minimum(before[:, 2], after[:, 2]) > _MIN_FEATURE_DESCENT
        if steep.sum() < _MIN_FEATURES:
            return None
        before_from_after, agree = cv2.estimateAffinePartial2D(
            after[steep, :2] / after[steep, 2:],
            before[steep, :2] / before[steep, 2:],
            ransacReprojThreshold=_FEATURE_TOLERANCE,
        )
        if before_from_after is None or agree.sum() < _MIN_FEATURES:
            return None
        cos, sin = before_from_after[:, 0]
        height_ratio = np.hypot(cos, sin)
        if not 1 / _MAX_HEIGHT_RATIO < height_ratio < _MAX_HEIGHT_RATIO:
            return None
        travel_ned = np.append(before_from_after[:, 2], 1 - height_ratio) * self.drop
        turned = rotation_about_down(np.degrees(np.arctan2(sin, cos))) @ ned_from_camera
        return Step(travel_ned @ self.ned_from_key, self.ned_from_key.T @ turned)
