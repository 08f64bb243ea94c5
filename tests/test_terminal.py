"""What the command line prints, whatever a file is called."""

import shutil
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest
import typer
from tqdm import tqdm
from typer.testing import CliRunner

from onloc_edge.cli import app
from onloc_edge.cli.terminal import PlainCommand

FIXTURES = Path(__file__).parent / "fixtures"
ODD = "Zürich\x1b]2;\r\x07\x9b\N{RIGHT-TO-LEFT OVERRIDE}"
SPELT_OUT = r"Zürich\u001b]2;\r\u0007\u009b\u202e"


def test_the_version_is_told():
    result = CliRunner().invoke(app, ["--version"])
    assert (result.exit_code, result.output) == (0, f"onloc-edge {version('onloc-edge')}\n")


@pytest.mark.parametrize("name", [f"{ODD}.bin", f"{ODD} absent.bin", ODD + "a" * 300])
def test_a_files_name_stays_text_in_a_result_and_in_an_error(tmp_path, name):
    shutil.copyfile(FIXTURES / "area-v1.bin", tmp_path / f"{ODD}.bin")
    command = [sys.executable, "-m", "onloc_edge", "inspect", name]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True)
    said = (done.stdout + done.stderr).decode()
    assert SPELT_OUT in said and said.replace("\n", "").isprintable()


def test_every_command_is_guarded():
    commands = dict(typer.main.get_command(app).commands)
    commands |= commands.pop("calibrate").commands
    assert {type(command) for command in commands.values()} == {PlainCommand}


def test_a_stray_argument_is_refused_without_its_password():
    result = CliRunner().invoke(app, ["inspect", "a.bin", "rtsp://me:hunter2@localhost"])
    assert result.exit_code == 2 and "localhost" in result.output and "hunter2" not in result.output


def test_a_progress_bar_still_draws_and_its_warnings_stay_text():
    program = typer.Typer()

    @program.command(cls=PlainCommand)
    def work():
        for _ in tqdm(range(2), "frames", position=1):
            tqdm.write(ODD, file=sys.stderr)

    said = CliRunner().invoke(program).stderr
    assert "\rframes:" in said and "\x1b[A" in said and SPELT_OUT in said
