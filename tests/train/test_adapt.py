from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from onloc_edge.errors import InputError
from onloc_edge.geometry.plane import LocalPlane
from onloc_edge.simulation.geotiff import write_map
from onloc_train import adapt
from onloc_train.data import mission
from onloc_train.data.mission import split_mission
from onloc_train.data.patches import PATCH_STRIDE_M, Survey
from onloc_train.data.pictures import Footprint, Kind, Located, Picture
from onloc_train.evaluation.validation import Check, Result
from onloc_train.model.checkpoint import Checkpoint

pytestmark = pytest.mark.desktop


@pytest.fixture
def short_flights(monkeypatch):
    monkeypatch.setattr(mission, "_MIN_HELD_BACK", 10)


def least_gap_m(groups, views):
    return min(
        np.hypot(g.place.north_m - v.footprint.north_m, g.place.east_m - v.footprint.east_m)
        for g in groups
        for v in views
    )


def learn_at(monkeypatch, rate):
    rates = {"learning_rate": rate, "token_learning_rate": rate}
    monkeypatch.setattr(adapt, "_SETTINGS", adapt._SETTINGS.model_copy(update=rates))


def test_with_a_flight_its_frames_of_other_ground_are_held_back(map_file, flight, short_flights):
    split = split_mission([map_file], None, [], [flight])
    _, frames = split.sources
    assert not split.held_back.is_rendered
    assert (len(split.held_back.queries), len(split.rest.queries)) == (14, 31)
    assert {view.picture.kind for view in split.held_back.queries} == {Kind.RECTIFIED}
    assert 150 <= least_gap_m(frames, split.held_back.queries) < 165


def test_with_another_year_the_held_back_views_show_that_year(scene, map_file, tmp_path):
    write_map(replace(scene, ortho_bgr=np.full_like(scene.ortho_bgr, 30)), tmp_path / "night.tif")
    split = split_mission([map_file], None, [tmp_path / "night.tif"], [])
    held_back = split.held_back
    assert held_back.is_rendered
    assert least_gap_m(split.sources[0], held_back.queries) >= 150
    views, patches = (
        np.median([each.picture.shoot(56).bgr[28, 28].mean() for each in located[:9]])
        for located in (held_back.queries, held_back.gallery)
    )
    assert views < patches / 2


def test_on_a_large_map_every_judged_view_keeps_a_right_patch():
    def located(ne_m):
        return [Located(Picture("", Kind.RECTIFIED, None), Footprint("map", *at)) for at in ne_m]

    patches = located(np.indices((70, 70)).reshape(2, -1).T * PATCH_STRIDE_M)
    views = located(np.random.default_rng(0).uniform(0, 69 * PATCH_STRIDE_M, (2000, 2)))
    basemap = SimpleNamespace(name="map", patches=lambda: patches)
    for judged in mission._hold_back([], Survey("views", basemap, views))[1:]:
        assert (len(judged.queries), len(judged.gallery)) == (200, 1000)
        assert all(len(right) for right in judged.positives)


def test_data_that_cannot_be_split_is_refused(scene, map_file, flight, tmp_path):
    write_map(replace(scene, plane=LocalPlane(10, 10)), tmp_path / "elsewhere.tif")
    with pytest.raises(InputError, match="none of the map's ground"):
        split_mission([map_file], None, [tmp_path / "elsewhere.tif"], [])
    write_map(scene.cropped(0, 0, 300), tmp_path / "small.tif")
    with pytest.raises(InputError, match="too small to hold a part"):
        split_mission([tmp_path / "small.tif"], None, [], [])
    with pytest.raises(InputError, match="too few frames over the map to hold 30 back"):
        split_mission([map_file], None, [], [flight])


@pytest.mark.parametrize(
    ("recall", "precision", "is_better"), [(80, 53, True), (80, 51, False), (79, 70, False)]
)
def test_better_means_a_clear_gain_and_no_loss(recall, precision, is_better):
    before, after = (
        Result(figures={"R@1": r, "AP": p}, is_guarded=True)
        for r, p in ((80, 50), (recall, precision))
    )
    assert adapt.is_clearly_better(after, before) == is_better


def test_a_model_that_learns_nothing_replaces_no_file(
    onloc, trained, map_file, tmp_path, monkeypatch
):
    learn_at(monkeypatch, 1e-12)
    out = tmp_path / "adapted.safetensors"
    out.write_text("an earlier model")
    printed = onloc("adapt", map_file, "--checkpoint", trained / "model.safetensors", "--out", out)
    assert "rendered views held back" in printed
    assert "nothing was written" in printed
    assert list(tmp_path.iterdir()) == [out]
    assert out.read_text() == "an earlier model"


@pytest.mark.parametrize(("rest_recall", "is_written"), [(90, True), (80, False), (70, False)])
def test_a_gain_at_the_held_back_end_alone_is_not_enough(
    trained, map_file, tmp_path, monkeypatch, rest_recall, is_written
):
    def train(config, sources, judged, run, *_):
        checks = [
            Check(
                step=step,
                results={
                    each.name: Result(figures={"R@1": recall}, is_guarded=False)
                    for each, recall in zip(judged, recalls, strict=True)
                },
            )
            for step, recalls in enumerate([(80, 80), (100, rest_recall)])
        ]
        (run / "weights").touch()
        return SimpleNamespace(checks=checks, weights=run / "weights", skipped=set())

    monkeypatch.setattr(adapt, "train", train)
    out = tmp_path / "adapted.safetensors"
    adapted = adapt.adapt([map_file], out, checkpoint=trained / "model.safetensors")
    assert out.exists() == is_written
    assert f"others: R@1 80.0 to {rest_recall}.0" in str(adapted)


def test_a_better_model_is_written_and_its_trained_blocks_learn(
    onloc, with_blocks, map_file, flight, tmp_path, monkeypatch, short_flights
):
    learn_at(monkeypatch, 3e-3)
    start, out = tmp_path / "start.safetensors", tmp_path / "new/adapted.safetensors"
    # It tells no two pictures apart, so whatever it learns is a gain.
    blind = {
        n: 0 * with_blocks.tensors[n] for n in ("head.compact.weight", "head.tokens.second.weight")
    }
    blind["head.tokens.second.bias"] = 1 + with_blocks.tensors["head.tokens.second.bias"]
    replace(with_blocks, tensors=with_blocks.tensors | blind).write(start)
    printed = onloc("adapt", map_file, "--flight", flight, "--checkpoint", start, "--out", out)
    assert "On 14 frames held back" in printed
    assert list(out.parent.iterdir()) == [out], printed
    after = Checkpoint.read(out)
    blocks, first = after.part("backbone"), with_blocks.part("backbone")
    assert blocks.keys() == first.keys()
    assert not all(torch.equal(blocks[name], first[name]) for name in first)
    assert after.tensors["head.compact.weight"].any()
