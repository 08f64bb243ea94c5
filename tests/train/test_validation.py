import csv
from dataclasses import replace

import numpy as np
import pytest
import torch

from onloc_edge.errors import InputError
from onloc_train.config import Source, load_config
from onloc_train.data import sources
from onloc_train.data.pictures import Kind, Located
from onloc_train.evaluation.validation import TOKEN_RECALL, Check, Result, Validation, best
from onloc_train.model.checkpoint import Checkpoint
from onloc_train.training.trainer import Trainer

pytestmark = pytest.mark.desktop


def check(step, real, rendered):
    results = {
        "real": Result(figures={"R@1": real}, is_guarded=True),
        "rendered": Result(figures={"R@1": rendered}, is_guarded=False),
    }
    return Check(step=step, results=results)


def test_no_gain_on_renders_makes_up_for_a_loss_on_real_frames():
    start = check(0, real=80, rendered=20)
    assert best([start, check(1, 79, 90)]).step == 0
    assert best([start, check(1, 80, 20)]).step == 0
    assert best([start, check(1, 90, 15), check(2, 81, 22), check(3, 79, 90)]).step == 1


def test_only_real_rectified_frames_are_guarded(trained, map_file, flight):
    held_back = [
        Source(kind="map", maps=[map_file], places=3),
        Source(kind="flight", folder=flight, maps=[map_file], until_s=2),
    ]
    weights = Checkpoint.read(trained / "model.safetensors")
    results = Validation(sources.test_sets(held_back)).check(weights, 0).results
    assert len(results) == 4
    assert [name for name, each in results.items() if each.is_guarded] == ["flight, rectified"]


def test_the_tokens_find_the_patch_that_a_view_is_cut_from(trained, map_file):
    (renders,) = sources.test_sets([Source(kind="map", maps=[map_file], places=1, raw_views=0)])
    views = [
        Located(replace(patch.picture, kind=Kind.RECTIFIED), patch.footprint)
        for patch in renders.gallery
    ]
    weights, own = Checkpoint.read(trained / "model.safetensors"), np.arange(len(views))[:, None]
    for positives, expected in ((own, 100), (np.roll(own, 9), 0)):
        validation = Validation([replace(renders, queries=views, positives=positives)])
        (result,) = validation.check(weights, 0).results.values()
        assert result.figures[TOKEN_RECALL] == expected


@pytest.fixture(scope="module")
def config(write_config, trained, boxes_folder, tmp_path_factory):
    """Carries on from a frozen model, with a block learning and all that a long run uses."""
    training = {"warmup_steps": 1, "averaged_steps": 2, "vary_pictures": True}
    return write_config(
        tmp_path_factory.mktemp("validated") / "config.yaml",
        {"trained_blocks": 1},
        training | {"epochs": 5, "validation_steps": 2},
        start_from=str(trained / "model.safetensors"),
        validation=[{"kind": "boxes", "folder": str(boxes_folder), "regions": ["south"]}],
        test=None,
    )


@pytest.fixture(scope="module")
def validated(onloc, config):
    onloc("train", config, "--out", config.parent / "run")
    return config.parent / "run"


def test_the_model_is_the_best_of_the_validated_steps(validated):
    with (validated / "validation.csv").open() as table:
        merits = {int(r["step"]): float(r["R@1"]) + float(r["AP"]) for r in csv.DictReader(table)}
    assert list(merits) == [0, 2, 4, 5]
    kept = validated / "steps" / f"{max(merits, key=merits.get):06d}.safetensors"
    assert (validated / "model.safetensors").read_bytes() == kept.read_bytes()


def test_a_frozen_models_last_block_learns_and_is_averaged(validated):
    first, mean, present = (
        Checkpoint.read(validated / f"{name}.safetensors").part("backbone")
        for name in ("steps/000000", "steps/000005", "state")
    )
    assert all(".layer.1." in name for name in mean)
    mean_moved, moved = (
        sum((each[name] - first[name]).abs().sum() for name in first) for each in (mean, present)
    )
    assert 0.5 * moved < mean_moved < moved


def test_a_validated_run_resumes_to_the_same_bits(onloc, config, validated, tmp_path, monkeypatch):
    step = Trainer.step

    def fail_at_the_fourth(self, *arguments):
        if len(self.curves) == 3:
            raise MemoryError
        step(self, *arguments)

    # Only the clock asks for the save after step 3.
    hasty = tmp_path / "config.yaml"
    hasty.write_text(
        config.read_text().replace("training:\n", "training:\n  checkpoint_s: 1.0e-9\n")
    )
    with monkeypatch.context() as patch, pytest.raises(MemoryError):
        patch.setattr(Trainer, "step", fail_at_the_fourth)
        onloc("train", hasty, "--out", tmp_path / "run")
    assert "resumed at step 3" in onloc("train", config, "--out", tmp_path / "run")
    for name in ("state.safetensors", "model.safetensors"):
        resumed, whole = (Checkpoint.read(run / name) for run in (tmp_path / "run", validated))
        torch.testing.assert_close(resumed.tensors, whole.tensors, rtol=0, atol=0)
        assert resumed.notes == whole.notes


FLIGHT = "{kind: flight, folder: f, maps: [m.tif], %s}"


@pytest.mark.parametrize(
    ("validation", "test", "cause"),
    [
        ("{kind: years, folder: a}", "", "validation source 1 is also trained on"),
        ("{kind: years, folder: b}", "{kind: years, folder: b}", "also used for validation"),
        (FLIGHT % "until_s: 100", FLIGHT % "after_s: 99", "also used for validation"),
        (FLIGHT % "after_s: 5, until_s: 5", "", "after_s must be less"),
        (FLIGHT % "until_s: 100", FLIGHT % "after_s: 100", None),
    ],
)
def test_validation_data_is_kept_apart(tmp_path, validation, test, cause):
    path = tmp_path / "config.yaml"
    path.write_text(
        f"train: [{{kind: years, folder: a}}]\nvalidation: [{validation}]\ntest: [{test}]"
    )
    if cause:
        with pytest.raises(InputError, match=cause):
            load_config(path, "train")
    else:
        assert load_config(path, "train", tmp_path).validation[0].folder == tmp_path / "f"


def test_a_flight_splits_by_time_and_can_be_repeated(flight, map_file):
    def keys(**part):
        source = Source(kind="flight", folder=flight, maps=[map_file], **part)
        return [group.views[0].key for group in sources.training_groups(source)]

    assert len(keys(until_s=3)) == 4
    assert keys(until_s=3) + keys(after_s=3) == keys()
    assert keys(until_s=3, repeats=2) == 2 * keys(until_s=3)
