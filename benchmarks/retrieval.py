"""Retrieval by the paper's protocol: stock DINOv2, the paper's ablation, and the shipped model.

    ONLOC_DATA=... python benchmarks/retrieval.py WORK [stock] [ablation] [shipped] [adapt]

The data and the recipe are those of the `small` config. Features and runs are kept in WORK.
`--checkpoint` scores and adapts other weights in place of the shipped ones.
Exits 1 if the shipped model misses a target.
"""

import argparse
import os
import shutil
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from onloc_edge.flight.folder import Flight
from onloc_edge.flight.layout import TRUTH_FILE
from onloc_train.adapt import adapt
from onloc_train.config import Config, Source, load_config
from onloc_train.data.patches import overlapping
from onloc_train.data.pictures import TestSet
from onloc_train.data.sources import test_sets
from onloc_train.evaluation.describe import COMPACT, Describer, Methods, both_descriptors
from onloc_train.evaluation.metrics import Scores, breakdown, score
from onloc_train.features import Features
from onloc_train.model.checkpoint import Checkpoint
from onloc_train.model.initialise import cluster_centres
from onloc_train.model.sacw import unit
from onloc_train.model.settings import ModelSettings
from onloc_train.training.run import MODEL_FILE, train_from_config

PARTS = ("stock", "ablation", "shipped", "adapt")
RAW, RECTIFIED, CAMPUS = "renders, raw", "renders, rectified", "campus, rectified"
ARROIO = "arroio1, rectified"
# The positives of the loss, and whether repeated texture is weighted down.
_ABLATION = {
    "pairwise baseline": ("pairs", False),
    "+ groups": ("groups", False),
    "+ SACW": ("pairs", True),
    "both": ("groups", True),
}
# AnyLoc's number of clusters. They are fitted to the gallery itself, which favours the baseline.
_VLAD_CLUSTERS, _VOCABULARY_STEP = 32, 8
_MIN_RAW_GAIN, _MIN_CAMPUS_RECALL = 15.0, 80.0
# The frames up to these times have helped to choose models.
_TUNED_UNTIL_S = {CAMPUS: 100.0, ARROIO: 129.0}
# A frame this far from all that `adapt` was given shows other ground.
_UNSEEN_BEYOND_M = 200.0

# A model's name, the features that it takes, and its descriptors.
Contender = tuple[str, Features, Methods]


def stock(config: Config, gallery: TestSet, cache: Path) -> Contender:
    """The whole backbone, untrained: its class token, and VLAD over its last block."""
    features = Features(ModelSettings(backbone=config.model.backbone), cache)
    samples = features.load([each.picture for each in gallery.gallery[::_VOCABULARY_STEP]])
    torch.manual_seed(0)
    cells = torch.cat([unit(sample.values[1:].float()) for sample in samples])
    centres = cluster_centres(cells, _VLAD_CLUSTERS)

    def describe(values: Tensor) -> dict[str, Tensor]:
        tokens = unit(values[0].float())
        nearest = torch.cdist(tokens[1:], centres).argmin(dim=1)
        members = functional.one_hot(nearest, _VLAD_CLUSTERS).float()
        residuals = members.T @ (tokens[1:] - centres[nearest])
        return {"class token": tokens[:1], "VLAD": unit(unit(residuals).reshape(1, -1))}

    return "stock DINOv2-S", features, describe


def trained(name: str, weights: Path | None, cache: Path) -> Contender:
    checkpoint = Checkpoint.read(weights)
    return name, Features.of(checkpoint, cache), both_descriptors(checkpoint.head())


def ablation(config: Config, work: Path, cache: Path) -> Iterator[Contender]:
    """Every row has the same pictures, batches and steps, and the same kind of first fit."""
    for name, (positives, weighted) in _ABLATION.items():
        loss = config.training.loss.model_copy(update={"positives": positives})
        changes = {
            "model": config.model.model_copy(update={"redundancy_weighting": weighted}),
            "training": config.training.model_copy(update={"loss": loss}),
        }
        out = work / f"{positives}-{'weighted' if weighted else 'plain'}"
        if not (out / MODEL_FILE).exists():
            train_from_config(config.model_copy(update=changes), out, cache)
        yield trained(name, out / MODEL_FILE, cache)


def contenders(
    parts: Sequence[str], config: Config, sets: dict[str, TestSet], work: Path, weights: Path | None
) -> Iterator[Contender]:
    cache = work / "features"
    if "stock" in parts:
        yield stock(config, sets[RAW], cache)
    if "ablation" in parts:
        yield from ablation(config, work, cache)
    if "shipped" in parts:
        yield trained("shipped", weights, cache)


def frames(flight: Source, **part: float) -> TestSet:
    """A flight's rectified frames, among the patches of its own map."""
    return test_sets([flight.model_copy(update=part)])[-1]


def centres_ne_m(views: TestSet) -> np.ndarray:
    return np.array([(view.footprint.north_m, view.footprint.east_m) for view in views.queries])


def adaptation(flight: Source, weights: Path | None, work: Path) -> Iterator[str]:
    """R@1 on a flight's second half, after `adapt` on its map, and on its first half as well."""
    records = Flight.open(flight.folder).frames
    first = records[: len(records) // 2]
    half = shutil.copytree(
        flight.folder, work / flight.folder.name, copy_function=shutil.copyfile, dirs_exist_ok=True
    )
    header, *rows = (half / TRUTH_FILE).read_text().splitlines(keepends=True)
    images = {record.image for record in first}
    (half / TRUTH_FILE).write_text(header + "".join(r for r in rows if r.split(",")[0] in images))
    middle_s = first[-1].observation.time_s
    given, rest = frames(flight, until_s=middle_s), frames(flight, after_s=middle_s)
    offsets_ne_m = centres_ne_m(rest)[:, None] - centres_ne_m(given)
    is_unseen = np.linalg.norm(offsets_ne_m, axis=2).min(axis=1) > _UNSEEN_BEYOND_M

    def recall(checkpoint: Path | None) -> str:
        describer = Describer(*trained("", checkpoint, work / "features")[1:])
        found = describer.measure(rest)[COMPACT][0].values["R@1"]
        far = f"{found[is_unseen].mean():.1f}" if is_unseen.any() else "none"
        return f"R@1 {found.mean():.1f} on {len(found)} frames, {far} on {is_unseen.sum()} far ones"

    yield f"{half.name}, second half, before: {recall(weights)}"
    for name, flights in (("map", []), ("map and first half", [half])):
        out = work / f"{half.name} {name}.safetensors"
        adapted = adapt(flight.maps, out, checkpoint=weights, flights=flights)
        yield f"adapt on its {name}. {adapted}"
        if adapted.weights:
            yield f"{half.name}, second half, after: {recall(adapted.weights)}"


def recall_on_own_map(test_set: TestSet, queries: np.ndarray, gallery: np.ndarray) -> float:
    """R@1 when each view searches only the map that it shows."""
    found = []
    for basemap in {view.footprint.basemap for view in test_set.queries}:
        own, on_map = (
            [index for index, each in enumerate(located) if each.footprint.basemap == basemap]
            for located in (test_set.queries, test_set.gallery)
        )
        views, patches = [test_set.queries[i] for i in own], [test_set.gallery[i] for i in on_map]
        part = replace(
            test_set, queries=views, gallery=patches, positives=overlapping(views, patches)
        )
        found += list(score(part, queries[own], gallery[on_map]).values["R@1"])
    return float(np.mean(found))


def figures(scores: dict[str, Scores], raw: TestSet, untuned: dict[str, int]) -> dict[str, float]:
    """One row's cells. `untuned` counts each flight's last frames, which chose no model."""
    angles = breakdown(raw, scores[RAW], "angle_deg")
    return {
        **{f"raw {name}": value for name, value in scores[RAW].mean().items()},
        **{f"{angle:g}°": scores[RAW].mean(mask)["R@1"] for angle, mask in angles.items()},
        "rectified R@1": scores[RECTIFIED].mean()["R@1"],
        **{f"campus {name}": scores[CAMPUS].mean()[name] for name in ("R@1", "R@5")},
        "arroio1 March R@1": scores[ARROIO].mean()["R@1"],
        **{
            f"{name} R@1 after {_TUNED_UNTIL_S[name]:.0f} s": scores[name].mean(np.s_[-count:])[
                "R@1"
            ]
            for name, count in untuned.items()
        },
    }


def misses(rows: dict[tuple[str, str], dict[str, float]]) -> Iterator[str]:
    if shipped := rows.get(("shipped", COMPACT)):
        others = [row["raw R@1"] for (name, _), row in rows.items() if name.startswith("stock")]
        if others and shipped["raw R@1"] < max(others) + _MIN_RAW_GAIN:
            yield f"under {_MIN_RAW_GAIN:.0f} points above stock on raw renders"
        if shipped["campus R@1"] < _MIN_CAMPUS_RECALL:
            yield f"under {_MIN_CAMPUS_RECALL:.0f} % on the campus"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("work", type=Path)
    parser.add_argument("parts", nargs="*", help=", ".join(PARTS))
    parser.add_argument("--checkpoint", type=Path)
    options = parser.parse_args()
    if "ONLOC_DATA" not in os.environ or set(options.parts) - set(PARTS):
        parser.error("set ONLOC_DATA to the folder of real data, and name only known parts")
    data, parts = Path(os.environ["ONLOC_DATA"]), options.parts or PARTS
    config, folder = load_config(Path("small"), "test", data), data / "flights/arroio1"
    march = Source(kind="flight", folder=folder, maps=[folder / "map_march.tif"])
    flights = {CAMPUS: config.test[-1], ARROIO: march}
    every = {each.name: each for each in test_sets(config.test)}
    sets = {name: every[name] for name in (RAW, RECTIFIED, CAMPUS)} | {ARROIO: frames(march)}
    for name, each in sets.items():
        print(f"{name}: {len(each.queries)} views among {len(each.gallery)} patches")
    untuned = {
        name: len(frames(flight, after_s=_TUNED_UNTIL_S[name]).queries)
        for name, flight in flights.items()
    }

    rows = {}
    for name, features, methods in contenders(
        parts, config, sets, options.work, options.checkpoint
    ):
        describer = Describer(features, methods)
        measured = {key: describer.measure(each) for key, each in sets.items()}
        for method in measured[RAW]:
            scores = {key: each[method][0] for key, each in measured.items()}
            row = rows[name, method] = figures(scores, sets[RAW], untuned)
            row["raw R@1, own map"] = recall_on_own_map(sets[RAW], *measured[RAW][method][1:])
            if len(rows) == 1:
                print("| model | descriptor |", " | ".join(row), "|")
            cells = " | ".join(f"{value:.1f}" for value in row.values())
            print(f"| {name} | {method} | {cells} |", flush=True)
    for flight in flights.values() if "adapt" in parts else ():
        for line in adaptation(flight, options.checkpoint, options.work):
            print(line, flush=True)
    missed = list(misses(rows))
    sys.exit("Missed: " + "; ".join(missed) if missed else 0)


if __name__ == "__main__":
    main()
