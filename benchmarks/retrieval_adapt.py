"""What `adapt` gains on a real flight's later part, from the truth of its first part.

    ONLOC_DATA=... python benchmarks/retrieval_adapt.py WORK [FLIGHT ...] [--share 0.5]

The adapted weights are for measuring only, since these flights may not be trained on otherwise.
Exits 1 unless R@1 rises on arroio1's far frames and holds on the campus.
"""

import argparse
import shutil
import sys
from pathlib import Path

import numpy as np
from retrieval_scores import FLIGHTS, describer, flight, frames

from onloc_edge.errors import InputError
from onloc_edge.flight.folder import Flight
from onloc_edge.flight.layout import TRUTH_FILE
from onloc_train.adapt import adapt
from onloc_train.data.pictures import TestSet
from onloc_train.evaluation.describe import COMPACT

# A frame this far from all that `adapt` was given shows other ground.
_UNSEEN_BEYOND_M = 200.0


def centres_ne_m(views: TestSet) -> np.ndarray:
    return np.array([(view.footprint.north_m, view.footprint.east_m) for view in views.queries])


def first_part(folder: Path, share: float, copy: Path) -> float:
    """Copy a flight with only the first share of its truth, and return the time that it ends."""
    records = Flight.open(folder).frames
    first = records[: int(share * len(records))]
    shutil.copytree(folder, copy, copy_function=shutil.copyfile, dirs_exist_ok=True)
    header, *rows = (copy / TRUTH_FILE).read_text().splitlines(keepends=True)
    images = {record.image for record in first}
    (copy / TRUTH_FILE).write_text(header + "".join(r for r in rows if r.split(",")[0] in images))
    return first[-1].observation.time_s


def holds(name: str, options: argparse.Namespace) -> bool:
    source, part = flight(name), options.work / name
    middle_s = first_part(source.folder, options.share, part)
    given, rest = frames(source, until_s=middle_s), frames(source, after_s=middle_s)
    offsets_ne_m = centres_ne_m(rest)[:, None] - centres_ne_m(given)
    is_far = np.linalg.norm(offsets_ne_m, axis=2).min(axis=1) > _UNSEEN_BEYOND_M

    def recall(label: str, weights: Path | None) -> np.ndarray:
        scores = describer(weights, options.work / "features").measure(rest)[COMPACT][0]
        found = scores.values["R@1"]
        for kind, chosen in (("later", np.ones_like(is_far)), ("far", is_far)):
            means = scores.mean(chosen) if chosen.any() else {}
            figures = "; ".join(f"{figure} {value:.1f}" for figure, value in means.items())
            print(f"{name}, {label}, {chosen.sum()} {kind} frames: {figures}", flush=True)
        return found

    before = recall("before", options.checkpoint)
    out, flights = options.work / f"{name}.safetensors", [] if options.map_only else [part]
    try:
        adapted = adapt(source.maps, out, checkpoint=options.checkpoint, flights=flights)
        said, weights = str(adapted), adapted.weights
    except InputError as refusal:
        # A user whose flight is too short keeps the model. Any other refusal measures nothing.
        if "too few frames" not in refusal.cause:
            raise
        said, weights = str(refusal), None
    print(said, flush=True)
    after = recall("after", weights) if weights else before
    if name == "arroio1" and flights:
        return after[is_far].sum() > before[is_far].sum()
    return after.sum() >= before.sum()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("work", type=Path)
    parser.add_argument("flights", nargs="*", default=FLIGHTS, help=", ".join(FLIGHTS))
    parser.add_argument("--share", type=float, default=0.5, help="of the flight, to learn from")
    parser.add_argument("--map-only", action="store_true", help="give `adapt` no flight")
    parser.add_argument("--checkpoint", type=Path, help="in place of the shipped weights")
    options = parser.parse_args()
    missed = [name for name in options.flights if not holds(name, options)]
    sys.exit("Missed: " + ", ".join(missed) if missed else 0)


if __name__ == "__main__":
    main()
