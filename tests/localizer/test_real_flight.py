"""A stretch of a real flight, with the shipped model and a map of another date."""

from dataclasses import replace

import numpy as np
import pytest

from onloc_edge.area.area import Area
from onloc_edge.area.writer import write_area
from onloc_edge.engines import open_engine
from onloc_edge.flight.folder import Flight
from onloc_edge.flight.truth import read_truth
from onloc_edge.geometry.plane import distance_m
from onloc_edge.localizer.localizer import Localizer
from onloc_edge.localizer.settings import LocalizerSettings
from onloc_edge.localizer.verdict import Fault, Status
from onloc_edge.replay.replay import localize
from onloc_edge.simulation.scene import Scene
from tests import injected

pytestmark = pytest.mark.desktop

# Both are from the part of their flight that may be tuned on.
STRETCHES = {"arroio1": slice(0, 20), "campus": slice(70, 90)}
MAP_SIDE_M = 800


@pytest.fixture(scope="module")
def engine(data_dir, tmp_path_factory):
    from onloc_train.export import export

    path = tmp_path_factory.mktemp("model") / "model.onnx"
    export(path)
    opened = open_engine(path)
    yield opened
    opened.close()


@pytest.fixture(scope="module")
def sites(data_dir, engine, tmp_path_factory):
    """Each stretch, its truth, and the area round it."""
    made = {}
    for name, rows in STRETCHES.items():
        flight = Flight.open(data_dir / "flights" / name)
        flight, truth = replace(flight, frames=flight.frames[rows]), read_truth(flight.path)
        places_deg = np.array([truth[frame.image] for frame in flight.frames])
        scene = Scene.from_maps([flight.path / "map.tif"])
        middle_ne_m = scene.plane.ne_from_geodetic(*places_deg.mean(axis=0))
        path = tmp_path_factory.mktemp(name) / "area.bin"
        write_area(scene.cropped(*middle_ne_m, MAP_SIDE_M), engine, path)
        made[name] = flight, places_deg, Area.open(path)
    yield made
    for *_, area in made.values():
        area.close()


def verdicts_of(flight, engine, area):
    return [outcome.verdict for outcome in localize(flight, engine, area, LocalizerSettings())]


# The campus map lies about 8 m from its GNSS.
@pytest.mark.parametrize(("name", "median_m"), [("arroio1", 6.5), ("campus", 12.0)])
def test_the_track_is_unbroken_and_within_its_sigma(sites, engine, name, median_m):
    flight, places_deg, area = sites[name]
    verdicts = verdicts_of(flight, engine, area)
    assert all(verdict.position for verdict in verdicts[2:])
    assert np.mean([verdict.status is Status.FIX for verdict in verdicts]) >= 0.9
    assert verdicts[-1].resets == 0

    errors_m, sigmas_m = np.transpose(
        [
            (distance_m(found.lat_deg, found.lon_deg, *place_deg), found.sigma_m)
            for verdict, place_deg in zip(verdicts, places_deg, strict=True)
            if (found := verdict.position)
        ]
    )
    assert np.median(errors_m) <= median_m
    assert np.mean(errors_m < 2.45 * sigmas_m) >= 0.9
    assert np.median(sigmas_m) <= 8


def verdicts_with(fault, flight, engine, area):
    frames, localizer = flight.frames, Localizer(area, engine, flight.camera)
    at = injected.Moment(
        lambda n: flight.read_frame(frames[n]), [f.observation for f in frames], 0, 0
    )
    return [localizer.locate(*fault(replace(at, now=n))) for n in range(len(frames))]


def errors_in_sigmas(verdicts, places_deg):
    return [
        distance_m(found.lat_deg, found.lon_deg, *place_deg) / found.sigma_m
        for verdict, place_deg in zip(verdicts, places_deg, strict=True)
        if (found := verdict.position)
    ]


@pytest.mark.parametrize("frames", [slice(0, 8), slice(4, 12)])
def test_a_lens_that_is_a_fifth_too_short_is_named_and_never_misleads(sites, engine, frames):
    flight, places_deg, area = sites["campus"]
    flight = replace(flight, camera=flight.camera.zoomed(0.8, 0.8), frames=flight.frames[frames])
    verdicts = verdicts_of(flight, engine, area)
    assert Fault.WRONG_LENS in verdicts[-1].faults
    assert max(errors_in_sigmas(verdicts, places_deg[frames]), default=0) < 3


@pytest.mark.parametrize("down", [0.75, 1.33])
def test_a_squeeze_that_a_tilt_can_mimic_is_named_and_gives_no_position(sites, engine, down):
    flight, _, area = sites["campus"]
    flight = replace(flight, frames=flight.frames[10:16])
    verdicts = verdicts_with(injected.scaled(1, down), flight, engine, area)
    assert not any(verdict.position for verdict in verdicts)
    assert any(Fault.WRONG_LENS in verdict.faults for verdict in verdicts)


def test_a_slight_squeeze_that_is_learnt_as_a_tilt_and_a_lens_never_misleads(sites, engine):
    flight, places_deg, area = sites["campus"]
    verdicts = verdicts_with(injected.scaled(1, 0.85), flight, engine, area)
    assert max(errors_in_sigmas(verdicts, places_deg), default=0) < 4


def test_a_camera_whose_tilt_and_lens_are_both_wrong_still_gives_fixes(sites, engine):
    flight, places_deg, area = sites["campus"]
    flight = replace(flight, camera=flight.camera.zoomed(0.9, 0.9))
    verdicts = verdicts_with(injected.offset(pitch_deg=6), flight, engine, area)
    assert all(verdict.status is Status.FIX for verdict in verdicts[-5:])
    assert max(errors_in_sigmas(verdicts, places_deg)) < 4


@pytest.mark.parametrize(("name", "other"), [("arroio1", "campus"), ("campus", "arroio1")])
def test_the_map_of_another_place_gives_no_position(sites, engine, name, other):
    flight = sites[name][0]
    verdicts = verdicts_of(replace(flight, frames=flight.frames[:8]), engine, sites[other][2])
    assert not any(verdict.position for verdict in verdicts)
