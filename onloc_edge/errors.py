"""The errors that users are meant to read."""

from pathlib import Path

from onloc_edge.redaction import printable


class OnlocError(Exception):
    """A failure that the command line reports in one line, without a traceback."""

    def __str__(self) -> str:
        return printable(super().__str__(), kept="\n")


class InputError(OnlocError):
    """An input cannot be used. The message names it, the cause and the remedy."""

    def __init__(self, subject: str | Path, cause: str, remedy: str) -> None:
        super().__init__(subject, cause, remedy)
        self.subject, self.cause, self.remedy = subject, cause, remedy

    def __str__(self) -> str:
        said = f"{printable(self.subject)}: {self.cause}. {self.remedy}."
        return printable(" ".join(said.split()))
