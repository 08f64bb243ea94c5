"""Whatever a command prints stays text, whichever file's name or content it quotes."""

import io
import re
import sys
from contextlib import redirect_stderr, redirect_stdout
from typing import Any, TextIO

import typer
from typer.core import TyperCommand

from onloc_edge.redaction import printable

# A progress bar moves up in a write of its own, and returns to the line's start at either end.
_CURSOR_UP = re.compile(r"(\x1b\[A)+")


class _PlainText(io.TextIOBase):
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        if _CURSOR_UP.fullmatch(text):
            return self._stream.write(text)
        line = text.strip("\r")
        self._stream.write(text.replace(line, printable(line, kept="\n\t"), 1))
        return len(text)

    def flush(self) -> None:
        if not self._stream.closed:
            self._stream.flush()

    def isatty(self) -> bool:
        return self._stream.isatty()

    def fileno(self) -> int:
        return self._stream.fileno()

    @property
    def encoding(self) -> str:  # type: ignore[override]
        return self._stream.encoding


class PlainCommand(TyperCommand):
    """A command whose output, log and warnings hold no secret and no control character."""

    # Typer's own refusal would quote them whole.
    allow_extra_args = True

    def invoke(self, ctx: Any) -> Any:
        if ctx.args:
            ctx.fail(f"Got unexpected extra arguments ({' '.join(map(printable, ctx.args))})")
        with redirect_stdout(_PlainText(sys.stdout)), redirect_stderr(_PlainText(sys.stderr)):
            return super().invoke(ctx)


def print_plainly(program: typer.Typer) -> None:
    """Make each command of a program, at any depth, a `PlainCommand`."""
    for command in program.registered_commands:
        command.cls = PlainCommand
    for group in program.registered_groups:
        assert group.typer_instance is not None
        print_plainly(group.typer_instance)
