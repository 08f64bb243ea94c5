"""What `inspect` says of trained weights and of a training config."""

from pathlib import Path

from onloc_edge.formats.yaml_file import read_yaml
from onloc_edge.inspection.facts import Facts, flattened
from onloc_train.config import load_config


def checkpoint(path: Path) -> Facts:
    """Trained weights."""
    # Only here, so that a config can be described without torch.
    from onloc_train.model.checkpoint import Checkpoint

    stored = Checkpoint.read(path)
    yield "kind", "checkpoint"
    for part in ("head", "backbone"):
        yield f"{part} weights", f"{sum(value.numel() for value in stored.part(part).values()):,}"
    yield "training state", "yes" if stored.part("training") else "no"
    yield from flattened(stored.settings.model_dump(mode="json"))
    yield from flattened(stored.notes)


def training_config(path: Path) -> Facts:
    """What `train` and `evaluate` read, with its defaults filled in."""
    config = load_config(path, "train" if read_yaml(path).get("train") else "test")
    yield "kind", "training config"
    yield "sources", f"{len(config.train)} to train on, {len(config.test)} to test on"
    yield "validation sources", str(len(config.validation))
    yield from flattened(config.model_dump(mode="json", exclude={"train", "validation", "test"}))
