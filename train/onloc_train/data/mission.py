"""What a user has of one mission area, split into a part to learn from and a part held back."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

from onloc_edge.errors import InputError
from onloc_train.data.changes import redated
from onloc_train.data.flights import FlownViews
from onloc_train.data.patches import Survey, overlapping, patch_protocol
from onloc_train.data.pictures import Footprint, Group, Kind, Located, TestSet
from onloc_train.data.rendered import World

# Each place is seen once. These cover the ground eight times, up to a quarter of an hour on a core.
_PLACES_PER_KM2, _PLACES = 200, (48, 2000)
# The aircraft embeds only rectified views.
_RECTIFIED_VIEWS = 2
# Real frames are few and teach the most, so each is seen in about as many forms as it has turns.
_FRAME_REPEATS = 8
_HELD_BACK_SHARE = 0.3
# Patches this far apart no longer count as the same place.
_GAP_M = 150.0
# Neighbouring frames show the same ground, so with fewer, chance decides which model is better.
_MIN_HELD_BACK = 30
# More would take longer than the learning does. The patches still hold each view's nearest one.
_MAX_JUDGED, _MAX_PATCHES = 200, 1000


@dataclass(frozen=True, eq=False)
class Split:
    """The groups of each source, and views of other ground by which to judge what they taught.

    A gain at one end of the ground can hide a loss elsewhere, so the `rest` is judged as well.
    """

    sources: list[list[Group]]
    held_back: TestSet
    rest: TestSet


def split_mission(
    maps: Sequence[Path], dem: Path | None, years: Sequence[Path], flights: Sequence[Path]
) -> Split:
    """Real frames are held back where there are any, and otherwise renders."""
    flown = [FlownViews(folder, maps, dem) for folder in flights]
    world = World.of_maps(maps, dem).with_years(years)
    places = int(np.clip(world.mapped_km2 * _PLACES_PER_KM2, *_PLACES))
    rendered = world.groups(places, 0, _RECTIFIED_VIEWS, seed=0)
    if not flown:
        survey = world.survey(places, 0, 1, seed=1)
        if not years:
            # On its map's own day, a render is found by any model.
            views = [replace(v, picture=redated(v.picture, n)) for n, v in enumerate(survey.views)]
            survey = replace(survey, views=views)
        learnt, held_back, rest = _hold_back(rendered, survey)
        if not learnt:
            raise InputError(maps[0], "is too small to hold a part of it back", "Use a larger map")
        return Split([learnt], held_back, rest)
    surveys = [each.survey() for each in flown]
    views = [v for each in surveys for v in each.views if v.picture.kind is Kind.RECTIFIED]
    groups = [replace(group, views=group.views[:1]) for each in flown for group in each.groups()]
    learnt, held_back, rest = _hold_back(groups, Survey("flights", surveys[0].basemap, views))
    if min(len(held_back.queries), len(rest.queries)) < _MIN_HELD_BACK:
        raise InputError(
            flights[0],
            f"has too few frames over the map to hold {_MIN_HELD_BACK} back",
            "Add a longer flight, or another one",
        )
    repeats = min(_FRAME_REPEATS, max(1, _PLACES[1] // max(1, len(learnt))))
    return Split([rendered, learnt * repeats], held_back, rest)


def _centres_ne_m(footprints: Sequence[Footprint]) -> np.ndarray:
    return np.array([(each.north_m, each.east_m) for each in footprints]).reshape(-1, 2)


def _hold_back(groups: Sequence[Group], survey: Survey) -> tuple[list[Group], TestSet, TestSet]:
    """The groups clear of one end of the ground's long axis, the views there, and the other views.

    A split by time would not do, because a flight comes back over its own track.
    """
    (whole,) = patch_protocol([survey])
    views_ne_m = _centres_ne_m([view.footprint for view in whole.queries])
    axis_ne = np.linalg.svd(views_ne_m - views_ne_m.mean(axis=0), full_matrices=False)[2][0]
    along_m = views_ne_m @ axis_ne
    cut_m = np.quantile(along_m, 1 - _HELD_BACK_SHARE)
    beyond, others = (
        [whole.queries[index] for index in part[:: max(math.ceil(len(part) / _MAX_JUDGED), 1)]]
        for part in (np.flatnonzero(along_m >= cut_m), np.flatnonzero(along_m < cut_m))
    )
    gallery = _nearest(whole.gallery, beyond + others)
    held_back, rest = (
        replace(
            whole, name=name, queries=views, gallery=gallery, positives=overlapping(views, gallery)
        )
        for name, views in (("held back", beyond), ("rest", others))
    )
    is_clear = _centres_ne_m([group.place for group in groups]) @ axis_ne <= cut_m - _GAP_M
    return [group for group, kept in zip(groups, is_clear, strict=True) if kept], held_back, rest


def _nearest(patches: Sequence[Located], views: Sequence[Located]) -> list[Located]:
    tree = KDTree(_centres_ne_m([view.footprint for view in views]))
    distances_m, _ = tree.query(_centres_ne_m([patch.footprint for patch in patches]))
    # They keep the map's order, or a tie would go to the patch nearest to the views.
    return [patches[i] for i in sorted(np.argsort(distances_m, kind="stable")[:_MAX_PATCHES])]
