"""The flight as one estimate: carried by odometry, held by the sensors, and placed by the map."""

import copy
import math

import numpy as np

from onloc_edge.geometry.attitude import vector_between_rad
from onloc_edge.geometry.camera import Camera
from onloc_edge.geometry.plane import LocalPlane
from onloc_edge.geometry.terrain import Terrain
from onloc_edge.localizer.estimator import faults, ground, placing, telemetry, travel
from onloc_edge.localizer.estimator import state as at
from onloc_edge.localizer.estimator.state import State
from onloc_edge.localizer.measurement import Correspondences, PosePrior, change_between
from onloc_edge.localizer.odometry.motion import Expectation, Lens, Motion
from onloc_edge.localizer.pose import Pose, footprint_side_m, view_centre_ne_m
from onloc_edge.localizer.sensors import Reading
from onloc_edge.localizer.settings import LocalizerSettings

# With no map, the ground in view is this much nearer or farther than take-off level.
_FIRST_GROUND_SHARE = 0.1
# A calibrated focal length is good to the first; a data sheet's, or cropped video's, the second.
_FOCAL_SIGMA, _WRONG_FOCAL_SIGMA = 0.01, 0.06
# Odometry's focal scale is news once its variance falls by this factor, and never better than this.
_LEAST_NEWS, _TRACKED_FOCAL_SIGMA = 0.9, 0.01
# A first view that shows the focal length out by this many sigmas is believed over the lens file.
_WRONG_FOCAL_SIGMAS = 2.5
# The fastest that an aircraft may fly lies this many sigmas out.
_MAX_SPEED_SIGMAS = 4.0
# Before the first reading, the sensors' errors alone must decide the pose.
_FREE_SIGMA_M, _FREE_TURN_DEG = 100.0, 30.0
# The ground's errors move on once this share of the view is new. Sway alone stays under it.
_NEW_GROUND_SHARE = 0.1
# A view that rocks back onto one of so many earlier ones is not new either.
_REMEMBERED_VIEWS = 8
# On its take-off point the aircraft stands on the ground, whatever the DEM says.
_ANCHOR_GROUND_SIGMA_M = 0.2


class Estimator:
    """Until it is placed, its position means nothing and only its motion and attitude do.

    `ground_covered` counts the new ground that has come into view, in whole views. `progress_m` is
    the last frame's travel along the course before it, and so negative for a jump back.
    """

    def __init__(
        self, camera: Camera, settings: LocalizerSettings, first: Reading, plane: LocalPlane
    ) -> None:
        self.camera, self._settings, self._plane = camera, settings, plane
        self._first_s = first.time_s
        self.reading, self.ground_covered, self.progress_m = first, 0.0, 0.0
        # The true bearing of the plane's north, where the aircraft was last known to be.
        self.convergence_deg = 0.0
        # Whether a compass or the map has said which way north is, and whether a compass has.
        self.has_north = self._has_compass = False
        self.telemetry_nis = 0.0
        # What the faults that are likely, but not yet admitted, would add to the position's errors.
        self.suspected_ne_m2 = np.zeros((2, 2))
        # What a wrong lens file may have done to the last match.
        self.unproven_ne_m2 = np.zeros((2, 2))
        # How far down the corners last lay, as a share of the height. Among roofs it is small.
        self._corner_share = 1.0
        # How often the map has been matched since the ground in view, or the key frame, was new.
        self._repeats = 0
        # The middles and heights of the last few views that were new.
        self._earlier_views: tuple[tuple[np.ndarray, float], ...] = ()
        height_m = first.rel_alt_m if first.agl_m is None else first.agl_m
        self.state = state = State(
            first.ned_from_camera, first.ned_from_camera, np.zeros(2), height_m
        )
        state.values[[at.DOWN, at.GROUND]] = -first.rel_alt_m, first.rel_alt_m - height_m
        state.pivot_ne_m, state.pivot_height_m = (
            view_centre_ne_m(camera, self.pose),
            self.pose.height_m,
        )
        state.add_noise(at.DOWN, first.has_height * _FREE_SIGMA_M**2)
        state.add_noise(slice(at.ATTITUDE.start, at.HEADING), math.radians(_FREE_TURN_DEG) ** 2)
        state.add_noise(at.VELOCITY, (settings.max_speed_mps / _MAX_SPEED_SIGMAS) ** 2)
        state.add_noise(at.GROUND, (_FIRST_GROUND_SHARE * state.pivot_height_m) ** 2)
        state.add_noise(at.FOCAL, max(_FOCAL_SIGMA, settings.focal_sigma) ** 2)
        state.add_noise(at.BEND, travel.BEND_SIGMA_RAD**2)
        ground.renew(state, math.inf, state.pivot_height_m)
        telemetry.start(state, first)
        faults.start(state)
        self._read(first, 0.0, np.zeros(3))

    def copy(self) -> "Estimator":
        """One that can try another place."""
        twin = copy.copy(self)
        twin.state = self.state.copy()
        return twin

    @property
    def pose(self) -> Pose:
        """The camera over the estimated ground."""
        return ground.true_pose(self.state)

    @property
    def position_ne_m(self) -> np.ndarray:
        """(2,) on the map."""
        return self.state.values[at.POSITION].copy()

    @property
    def covariance_ne_m2(self) -> np.ndarray:
        """(2, 2) of the position on the map, without the map's own offset."""
        return self.state.covariance(at.POSITION).copy()

    @property
    def attitude_sigmas_deg(self) -> tuple[float, float]:
        """Of the tilt, about its worse axis, and of the heading, which is 180 when unknown."""
        north, east, down = np.degrees(np.sqrt(self.state.covariance(at.ATTITUDE).diagonal()))
        return max(north, east), min(down, 180.0) if self.has_north else 180.0

    @property
    def last_velocity_ne_mps(self) -> np.ndarray:
        """(2,) as last measured."""
        return self.state.values[at.VELOCITY].copy()

    @property
    def speed_mps(self) -> float:
        """As last measured."""
        return math.hypot(*self.last_velocity_ne_mps)

    @property
    def barometer_bias_m(self) -> float:
        """By how much the stated height has stepped or drifted."""
        return float(self.state.values[at.BAROMETER_BIAS])

    @property
    def odometry_height(self) -> float:
        """The height over the ground, in odometry's own unit of length."""
        return self.pose.height_m / math.exp(self.state.values[at.SCALE])

    def expect(self, reading: Reading) -> Expectation:
        """What odometry may start from, for the frame of the next reading."""
        return telemetry.expect(
            self.state, self.pose.height_m, self.reading, reading, self._settings.timing_sigma_s
        )

    def advance(self, reading: Reading, motion: Motion | None, rate_dps: float) -> None:
        """Move on to the next frame."""
        state, interval_s = self.state, reading.time_s - self.reading.time_s
        before_ne_m, course_ne = (
            self.position_ne_m,
            state.values[at.VELOCITY] / (self.speed_mps or 1),
        )
        before, before_down_m = state.ned_from_camera, state.values[at.DOWN]
        if motion is None or motion.is_key_new:
            self._repeats = 0
        if motion is None:
            expected = self.expect(reading)
            travel.coast(
                state,
                interval_s,
                expected.ned_from_camera,
                expected.yaw_sigma_rad,
                reading.has_tilt,
            )
        else:
            was_tracking = state.lens is not None
            self._see_lens(motion.lens)
            if motion.is_key_new:
                travel.take_key(state, motion, interval_s)
            if motion.unit_height_m is not None:
                travel.start_unit(
                    state,
                    self.pose.height_m,
                    self._corner_share,
                    motion.unit_height_m,
                    was_tracking,
                )
                travel.keep_speed(state, motion, interval_s)
            travel.follow(state, motion)
        self.progress_m = float((self.position_ne_m - before_ne_m) @ course_ne)
        telemetry.wander(state, reading, interval_s)
        faults.settle(state, interval_s)
        climb_m, sight_ned_m = before_down_m - state.values[at.DOWN], self.pose.sight_ned_m
        faults.drift(state, reading.time_s - self._first_s, interval_s, climb_m, sight_ned_m)
        turn_deg = np.degrees(vector_between_rad(before, state.ned_from_camera))
        self._read(reading, rate_dps, turn_deg / interval_s)
        self._cover_ground(motion)
        self._monitor()
        if motion is not None:
            travel.keep_velocity(state, *self.velocity_ne(motion))

    def velocity_ne(self, motion: Motion) -> tuple[np.ndarray, np.ndarray]:
        """This frame's measured velocity on the area's plane: (2,) m/s, and its covariance."""
        return travel.velocity_ne(self.state, motion.velocity)

    def predict_match(self) -> PosePrior:
        """Where this frame should lie on the map."""
        pose, jacobian = ground.pose_on_map(self.state)
        return PosePrior(pose, self.state.covariance_of(jacobian))

    def see_map(self, matches: Correspondences, doubt_lens: bool = False) -> None:
        """Take a view's matches. They are linearised at their own pose, the last iterate."""
        pose, by_state = ground.pose_on_map(self.state)
        misses, by_pose = matches.linearised()
        # The same blocks are as wrong each time, so a hover's matches add up to less than two.
        self._repeats += 1
        by_stretch = ground.stretching(self.state, matches)
        basis, reduced = np.linalg.qr(np.column_stack([by_pose, by_stretch]))
        change = np.append(change_between(pose, matches.pose), -self.state.values[at.VIEW_STRETCH])
        innovations = (reduced @ change - basis.T @ misses) / self._repeats
        jacobian = reduced @ np.vstack([by_state, np.eye(at.SIZE)[at.VIEW_STRETCH]]) / self._repeats
        if doubt_lens:
            # A wrong focal length shows as a stretch, so the map's own is not allowed for here.
            rigid = jacobian.copy()
            rigid[:, at.VIEW_STRETCH] = 0.0
            step = self.state.shown_step(at.FOCAL, rigid, innovations, _WRONG_FOCAL_SIGMAS)
            self.state.add_noise(at.FOCAL, min(step, _WRONG_FOCAL_SIGMA) ** 2)
        self.state.update(jacobian, innovations)
        self._monitor()
        self.unproven_ne_m2 = faults.unproven_focal_m2(self.state)
        self.convergence_deg = self._plane.convergence_deg(*self.position_ne_m)

    def place(self, matches: Correspondences, tilt_doubt_rad: float = 0.0) -> None:
        """Start again from a view that was found with no prediction."""
        self._converge_at(matches.pose.camera_ned_m[:2])
        placing.place(self.state, matches.pose, self._has_compass, self.reading)
        # A fit at a wrong tilt is that of ground which seems to slope.
        self.state.add_noise(at.SLOPE, tilt_doubt_rad**2)
        self.has_north, self._repeats = True, 0
        self.see_map(matches, doubt_lens=True)

    def anchor(self, ne_m: np.ndarray, sigma_m: float, terrain: Terrain | None) -> None:
        """The aircraft hangs still over a known point."""
        placing.lay_on(self.state, None)
        placing.shift(self.state, ne_m, sigma_m)
        placing.lay_on(self.state, terrain, _ANCHOR_GROUND_SIGMA_M)
        travel.keep_velocity(self.state, np.zeros(2), np.zeros((2, 2)))
        self.unproven_ne_m2 = np.zeros((2, 2))
        self._converge_at(ne_m)

    def blur(self, sigma_m: float) -> None:
        """Allow for a shift between the position's frame and the map's."""
        placing.blur(self.state, sigma_m)

    def change_lens(self, camera: Camera, focal_sigma: float) -> None:
        """The picture has been zoomed or squeezed, by a factor that is known this well."""
        self.camera = camera
        self.state.add_noise(at.FOCAL, focal_sigma**2)

    def take_focal_scale(self) -> float:
        """Hand the focal scale that was learnt over to the lens, for a new odometry."""
        scale, state = self.pose.focal_scale, self.state
        state.settled_focal -= state.values[at.FOCAL]
        state.values[at.FOCAL], state.lens = 0.0, None
        state.relax(at.BEND, 0.0, travel.BEND_SIGMA_RAD)
        return scale

    def forget_place(self) -> None:
        """The position is no longer believed, and so neither is the terrain under it."""
        placing.lay_on(self.state, None)

    def _monitor(self) -> None:
        age_s = self.reading.time_s - self._first_s
        self.suspected_ne_m2 = faults.monitor(self.state, age_s, self.pose.height_m)

    def _see_lens(self, lens: Lens) -> None:
        """Take what odometry has learnt of the focal scale, and shed the distortion it took."""
        before, self.state.lens = self.state.lens, lens
        if before is None:
            return
        given = lens.given_distortion - before.given_distortion
        self.state.values[at.BEND] -= given / travel.DISTORTION_PER_BEND
        if lens.key_focal_variance >= _LEAST_NEWS * before.key_focal_variance:
            return
        gain = 1 - lens.key_focal_variance / before.key_focal_variance
        measured = before.key_log_focal + (lens.key_log_focal - before.key_log_focal) / gain
        sigma = math.hypot(math.sqrt(lens.key_focal_variance / gain), _TRACKED_FOCAL_SIGMA)
        innovation = np.array([measured - self.state.values[at.FOCAL]])
        self.state.update(np.eye(at.SIZE)[[at.FOCAL]] / sigma, innovation / sigma)

    def _converge_at(self, ne_m: np.ndarray) -> None:
        """Keep the true heading, at a place where the plane's north is turned by another angle."""
        before_deg, self.convergence_deg = self.convergence_deg, self._plane.convergence_deg(*ne_m)
        placing.turn(self.state, before_deg - self.convergence_deg, 0.0, blame_compass=False)

    def _read(self, reading: Reading, rate_dps: float, rates_ned_dps: np.ndarray) -> None:
        self.reading, state = reading, self.state
        if reading.has_heading and not self.has_north:
            heading_rad = telemetry.innovations(state, reading, self.convergence_deg)[1][-1]
            placing.turn(state, math.degrees(heading_rad), _FREE_TURN_DEG, blame_compass=False)
            self.has_north = True
        self._has_compass |= reading.has_heading
        # The sensors show a turn first if the delay is longer than believed, or else the pictures.
        shown_deg = np.abs(rates_ned_dps) * reading.delay_sigma_s
        delay_deg = np.maximum(reading.delay_sigmas_deg, shown_deg)
        late_deg = np.hypot(rate_dps * self._settings.timing_sigma_s, delay_deg)
        self.telemetry_nis = telemetry.update(state, reading, self.convergence_deg, late_deg)

    def _cover_ground(self, motion: Motion | None) -> None:
        state, pose = self.state, self.pose
        centre_ne_m = view_centre_ne_m(self.camera, pose)
        side_m = max(footprint_side_m(self.camera, pose), pose.height_m / 10)
        views = (*self._earlier_views, (state.pivot_ne_m, state.pivot_height_m))
        shares = [
            math.hypot(math.dist(centre_ne_m, ne_m) / side_m, math.log(pose.height_m / height_m))
            for ne_m, height_m in views
        ]
        if min(shares) < _NEW_GROUND_SHARE:
            return
        new_share, self._earlier_views = shares[-1], views[-_REMEMBERED_VIEWS:]
        self.ground_covered, self._repeats = self.ground_covered + min(new_share, 1.0), 0
        ground.move_pivot(state, centre_ne_m, new_share)
        if motion is not None:
            ground.see_surface(state, motion, new_share)
            self._corner_share = ground.corner_share(state, motion)
        if self.reading.agl_m is not None:
            ground.see_range(state, self.reading.agl_m, new_share)
