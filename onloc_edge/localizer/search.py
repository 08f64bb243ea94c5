"""Finding a frame on the map: near a prediction, or anywhere by retrieval."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace

import numpy as np

from onloc_edge.embedding import Engine
from onloc_edge.geometry.attitude import rotation_from_angles
from onloc_edge.geometry.footprint import PATCH_SIDE_M, ground_windows
from onloc_edge.geometry.rectify import GroundWindow
from onloc_edge.localizer.align import Alignment, align
from onloc_edge.localizer.blocks import Overlay
from onloc_edge.localizer.judge import (
    SEARCH_EVIDENCE,
    SEARCH_REPEAT_SHARE,
    TRACKING_EVIDENCE,
    TRACKING_REPEAT_SHARE,
    has_twin,
    objection,
)
from onloc_edge.localizer.pose import Pose
from onloc_edge.localizer.register import Registration, register
from onloc_edge.localizer.retrieve import Place, Query, find_places
from onloc_edge.localizer.stance import Stance
from onloc_edge.localizer.verdict import Status

Stage = Callable[[str], AbstractContextManager[object]]

# Each costs a pass of the model, which bounds the time that a refusal takes.
MAX_EMBEDDINGS = 5
_PLACES_PER_TRIAL = 5
# Tokens survive a turn of 45°, so four embeddings, each searched at these turns, cover any heading.
_QUARTER_TURNS_DEG = (0.0, 180.0, 90.0, 270.0)
_TURNS_WITHIN_QUARTER_DEG = (-37.5, -22.5, -7.5, 7.5, 22.5, 37.5)
# Alignment absorbs about two of these sigmas without help.
_TRUSTED_YAW_SIGMA_DEG = 6.0
# One embedding serves ground heights within this ratio.
_HEIGHT_RATIO = 1.8
# Below this the view is too small to tell from others.
MIN_MATCH_HEIGHT_M = 20.0
# Unrelated ground scores up to about this in alignment; below it, registration is a waste of time.
_PROMISING_SCORE = 6.5
# Alignments within this share of the best are registered too, as its rivals.
_RIVAL_SCORE_SHARE, _MAX_RIVALS = 0.75, 2
# A registration with this much evidence is worth repeating, on a drape from its own result.
_REFINE_EVIDENCE = 3.0
# Under half the spacing of orchard rows: a view this near its prediction has not slipped.
_SLIP_M = 2.0
# A rank is nearly always within this, which spares a search of every patch.
_USUAL_RANK = 200


@dataclass(frozen=True, eq=False)
class Finding:
    """A registration that nothing speaks against. Its evidence may still be too weak."""

    registration: Registration
    checked_for_repeats: bool
    candidate_rank: int | None = None


@dataclass(frozen=True, eq=False)
class _Trial:
    stance: Stance
    window: GroundWindow
    turns_deg: tuple[float, ...]


class Matcher:
    """Matches one frame with the area."""

    def __init__(
        self, overlay: Overlay, engine: Engine, frame_bgr: np.ndarray, stage: Stage
    ) -> None:
        self._overlay, self._area, self._camera = overlay, overlay.area, overlay.frame.camera
        self._engine, self._frame_bgr, self._stage = engine, frame_bgr, stage

    def follow(
        self, stance: Stance, expected: Pose, precise: bool, lately_unique: bool
    ) -> Finding | Status:
        """Register the frame around an expected pose; a `precise` one needs no alignment.

        `lately_unique` says that a view of a moment ago matched no look-alike beside it.
        """
        best = self._register(stance, expected, once=True) if precise else None
        if best is None or best.evidence < SEARCH_EVIDENCE:
            return self._judge(
                self._register(stance, self._align(expected).pose), [], TRACKING_REPEAT_SHARE
            )
        ray_ned = best.pose.ned_from_ray @ expected.rays_to(expected.pivot_ne_m)
        landed_ne_m = best.pose.meet_ground(ray_ned[None, :2] / ray_ned[2])[0]
        slipped = np.linalg.norm(landed_ne_m - expected.pivot_ne_m) > _SLIP_M
        return self._judge(
            best, [], TRACKING_REPEAT_SHARE if slipped or not lately_unique else None
        )

    def search(
        self, stance: Stance, among: np.ndarray | None, only_trial: int | None = None
    ) -> Finding | Status:
        """Try windows, heights and headings in turn, until one gives a decisive match.

        `among` limits the search to those patches, and `only_trial` to one step of it.
        """
        trials = self._plan(stance, among)
        if trials and only_trial is not None:
            trials = [trials[only_trial % len(trials)]]
        outcome: Finding | Status = Status.NO_MATCH
        queries: dict[GroundWindow, Query] = {}
        for trial in trials:
            if trial.window not in queries:
                queries[trial.window] = self._embed(trial.window)
            result = self._try(trial, queries[trial.window], among)
            if isinstance(result, Finding):
                if result.registration.evidence >= SEARCH_EVIDENCE:
                    return result
                outcome = result
            elif result is Status.AMBIGUOUS:
                # Another trial might find just one of the look-alikes, and believe it.
                return result
            elif outcome is Status.NO_MATCH:
                outcome = result
        return outcome

    def _plan(self, stance: Stance, among: np.ndarray | None) -> list[_Trial]:
        camera = self._camera
        heights_m = self._heights_m(stance, among)
        if not heights_m:
            return []
        trials: list[_Trial] = []
        first = ground_windows(camera, stance.ned_from_camera, heights_m[0], 2)
        others = [
            w for h in heights_m[1:] for w in ground_windows(camera, stance.ned_from_camera, h)
        ]
        trusted = stance.yaw_sigma_deg <= _TRUSTED_YAW_SIGMA_DEG
        if trusted:
            trials += [_Trial(stance, window, (0.0,)) for window in first[:1] + others + first[1:]]
        for quarter_deg in _QUARTER_TURNS_DEG:
            turned = stance.turned(quarter_deg)
            windows = first[:1]
            if quarter_deg:
                windows = ground_windows(camera, turned.ned_from_camera, heights_m[0])
            trials += [_Trial(turned, window, _TURNS_WITHIN_QUARTER_DEG) for window in windows]
        if not trusted:
            trials += [_Trial(stance, window, _TURNS_WITHIN_QUARTER_DEG) for window in others]
        affordable = list(dict.fromkeys(trial.window for trial in trials))[:MAX_EMBEDDINGS]
        return [trial for trial in trials if trial.window in affordable]

    def _heights_m(self, stance: Stance, among: np.ndarray | None) -> list[float]:
        """Heights over the ground that between them suit most patches, the commonest first."""
        centres_ne_m = self._area.patch_centres_ne_m[slice(None) if among is None else among]
        heights_m = stance.height_over_m(centres_ne_m[:: len(centres_ne_m) // 500 + 1])
        remaining = np.log(heights_m[heights_m >= MIN_MATCH_HEIGHT_M])
        chosen_m = []
        while remaining.size:
            near = np.abs(remaining[:, None] - remaining) <= np.log(_HEIGHT_RATIO) / 2
            served = near[near.sum(axis=1).argmax()]
            chosen_m.append(float(np.exp(np.median(remaining[served]))))
            remaining = remaining[~served]
        return chosen_m

    def _embed(self, window: GroundWindow) -> Query:
        camera = self._camera
        with self._stage("embed"):
            (embedding,) = self._engine.embed_views(self._frame_bgr, camera, [window])
        return Query.of(camera, window, embedding)

    def _try(self, trial: _Trial, query: Query, among: np.ndarray | None) -> Finding | Status:
        with self._stage("retrieve"):
            places = find_places(
                self._area, query, trial.stance, trial.turns_deg, among, _PLACES_PER_TRIAL
            )
        alignments = [self._align(_pose_at(trial, place)) for place in places]
        alignments.sort(key=lambda alignment: -alignment.score)
        if not alignments or alignments[0].score < _PROMISING_SCORE:
            return Status.NO_MATCH
        registrations: list[Registration] = []
        for alignment in alignments[: 1 + _MAX_RIVALS]:
            if alignment.score < max(_RIVAL_SCORE_SHARE * alignments[0].score, _PROMISING_SCORE):
                break
            registration = self._register(trial.stance, alignment.pose)
            registrations += [registration] if registration is not None else []
        registrations.sort(key=lambda registration: -registration.evidence)
        result = self._judge(
            registrations[0] if registrations else None, registrations[1:], SEARCH_REPEAT_SHARE
        )
        if isinstance(result, Finding):
            with self._stage("judge"):
                if has_twin(self._overlay, result.registration):
                    result = Status.AMBIGUOUS
        if isinstance(result, Status):
            # A search turns up weak flukes, and what is wrong with one says nothing of the frame.
            decisive = registrations and registrations[0].evidence >= SEARCH_EVIDENCE
            return result if decisive else Status.NO_MATCH
        return replace(result, candidate_rank=self._rank(query, result.registration.pose))

    def _align(self, pose: Pose) -> Alignment:
        with self._stage("align"):
            return align(self._overlay, pose)

    def _register(self, stance: Stance, pose: Pose, once: bool = False) -> Registration | None:
        with self._stage("register"):
            prior = stance.prior(pose)
            first = register(self._overlay, pose, prior)
            if once or first is None or first.evidence < _REFINE_EVIDENCE:
                return first
            return register(self._overlay, first.pose, prior)

    def _judge(
        self, best: Registration | None, rivals: list[Registration], max_repeat_share: float | None
    ) -> Finding | Status:
        if best is None or best.evidence < TRACKING_EVIDENCE:
            return Status.NO_MATCH
        with self._stage("judge"):
            refusal = objection(self._overlay, best, rivals, max_repeat_share)
        return refusal or Finding(best, checked_for_repeats=max_repeat_share is not None)

    def _rank(self, query: Query, pose: Pose) -> int | None:
        """The best rank, from 1, among the patches that contain the middle of the matched view."""
        for depth in (_USUAL_RANK, len(self._area.patch_centres_ne_m)):
            patches, _ = self._area.nearest_patches(query.descriptor, depth)
            offsets_m = np.abs(self._area.patch_centres_ne_m[patches] - pose.pivot_ne_m)
            ranks = np.flatnonzero(offsets_m.max(axis=1) <= PATCH_SIDE_M / 2)
            if ranks.size:
                return int(ranks[0]) + 1
        return None


def _pose_at(trial: _Trial, place: Place) -> Pose:
    """The pose that puts the window's centre on the place."""
    window = trial.window
    centre_ned_m = np.array([window.centre_north_m, window.centre_east_m, window.height_agl_m])
    turn = rotation_from_angles(0.0, 0.0, place.turn_deg)
    stance = trial.stance.turned(place.turn_deg)
    return stance.pose_looking_at(place.ne_m, place.scale * turn @ centre_ned_m)
