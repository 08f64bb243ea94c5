import shutil

import pytest
from typer.testing import CliRunner

from onloc_edge.cli.flight import commands
from onloc_edge.errors import InputError
from onloc_edge.flight.folder import Flight
from tests.footage import write_video


@pytest.fixture
def video(tmp_path):
    """Four seconds, from second 102 of the logs by its own clock."""
    return write_video(tmp_path / "clip.mp4", 4, created="2025-06-01T12:00:02Z")


@pytest.fixture
def run(tmp_path):
    def imported(*files, flags=""):
        out = tmp_path / "flight"
        shutil.rmtree(out, ignore_errors=True)
        arguments = [*map(str, files), "--out", str(out), *flags.split()]
        try:
            result = CliRunner().invoke(commands, arguments, catch_exceptions=False)
        except InputError:
            assert not list(tmp_path.glob("*flight*"))
            raise
        return Flight.open(out), result.output

    return imported
