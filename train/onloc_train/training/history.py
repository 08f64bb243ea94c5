"""What a run has scored on its validation data, and the weights that scored it."""

from collections.abc import Sequence
from pathlib import Path

from pydantic import TypeAdapter

from onloc_edge.formats.table import write_table
from onloc_train.evaluation.validation import Check, Validation, best
from onloc_train.model.checkpoint import Checkpoint

_CHECKS = TypeAdapter(list[Check])
_NOTE = "validation"


class History:
    """Carries on from the checks in the notes of `start`, in the run's folder `out`."""

    def __init__(self, validation: Validation, start: Checkpoint, out: Path) -> None:
        self._validation, self._out = validation, out
        self.checks: list[Check] = _CHECKS.validate_json(start.notes.get(_NOTE, "[]"))

    def add(self, weights: Checkpoint, step: int) -> None:
        """Score these weights and keep them."""
        self.checks.append(self._validation.check(weights, step))
        weights.write(self._path(step))

    def notes(self) -> dict[str, str]:
        """What a saved state must hold."""
        return {_NOTE: _CHECKS.dump_json(self.checks).decode()}

    def best_weights(self) -> Checkpoint:
        """Those of the best check so far."""
        return Checkpoint.read(self._path(best(self.checks).step))

    def write_table(self) -> None:
        """A row for each check and set."""
        checks = self.checks
        names = list({name: None for each in checks[0].results.values() for name in each.figures})
        rows: list[Sequence[str | float | None]] = [
            [check.step, name, *(result.figures.get(figure) for figure in names)]
            for check in checks
            for name, result in check.results.items()
        ]
        rounded = ([round(c, 1) if isinstance(c, float) else c for c in row] for row in rows)
        write_table(self._out / "validation.csv", ["step", "set", *names], rounded)

    def _path(self, step: int) -> Path:
        return self._out / "steps" / f"{step:06d}.safetensors"
