"""`adapt`: tune a model to one mission area, from its map alone."""

import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from onloc_edge.atomic import atomic_file
from onloc_edge.errors import InputError
from onloc_train.config import Config, TrainingSettings
from onloc_train.data.rendered import World
from onloc_train.model.checkpoint import Checkpoint
from onloc_train.model.settings import SHIPPED
from onloc_train.training.ranks import Ranks
from onloc_train.training.run import Finished, train

# Places 140 m apart cover the ground twice, until there are too many for a few minutes.
_PLACES_PER_KM2 = 50
_PLACES = (16, 600)
# The aircraft embeds only rectified views.
_RECTIFIED_VIEWS = 3
# Short and gentle: renders share the map's date, and a long run would learn to rely on that.
_SETTINGS = TrainingSettings(epochs=8, learning_rate=1e-4, batch_groups=24)


def adapt(
    maps: Sequence[Path],
    out: Path,
    dem: Path | None = None,
    checkpoint: Path | None = None,
    cache: Path | None = None,
) -> Finished:
    """Write weights tuned on views rendered from the map. `cache` keeps features for a rerun."""
    if out.suffix.lower() != ".safetensors":
        raise InputError(out, "does not end in .safetensors", "Name it like area.safetensors")
    config = Config(start_from=checkpoint or SHIPPED, training=_SETTINGS)
    Checkpoint.read(config.start_from)
    with atomic_file(out) as draft, tempfile.TemporaryDirectory(dir=draft.parent) as scratch:
        world = World.of_maps(maps, dem)
        places = int(np.clip(world.mapped_km2 * _PLACES_PER_KM2, *_PLACES))
        groups = world.groups(places, 0, _RECTIFIED_VIEWS, seed=0)
        run = Path(scratch)
        finished = train(config, [groups], [], run, cache or run / "features", Ranks())
        finished.weights.replace(draft)
    return replace(finished, weights=out)
