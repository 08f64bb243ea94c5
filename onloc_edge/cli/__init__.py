"""The `onloc-edge` command. Each module adds its commands and imports their work only when run."""

import os
import sys
from importlib.metadata import version
from typing import Annotated

import typer

from onloc_edge.cli import area, calibrate, flight, fly, jetson, model, simulate
from onloc_edge.cli.terminal import print_plainly
from onloc_edge.errors import OnlocError
from onloc_edge.redaction import printable

_DESKTOP_MODULES = {
    "av",
    "defusedxml",
    "onnx",
    "pyulog",
    "rasterio",
    "requests",
    "safetensors",
    "torch",
    "transformers",
}

app = typer.Typer(
    help="Visual positioning for UAVs: a camera and a map tell the aircraft where it is.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for _group in (simulate, model, area, flight, fly, calibrate, jetson):
    app.add_typer(_group.commands)
print_plainly(app)


def _print_version(is_asked: bool) -> None:
    if is_asked:
        typer.echo(f"onloc-edge {version('onloc-edge')}")
        raise typer.Exit


@app.callback()
def _options(
    _version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    # OpenCV reads this as it loads. Its warnings quote a camera's source, password and all.
    os.environ.setdefault("OPENCV_LOG_LEVEL", "ERROR")
    # The localizer's matrices are so small that a pool of threads slows them many times over.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


def main() -> None:
    """Run a command, turning the failures that a user can mend into one line."""
    try:
        app()
    except OnlocError as error:
        sys.exit(f"error: {error}")
    except ModuleNotFoundError as error:
        if error.name not in _DESKTOP_MODULES:
            raise
        sys.exit(
            f"error: this command needs {error.name}, which the base install leaves out."
            " Install onloc-edge with its [desktop] extra."
        )
    except OSError as error:
        subject = f"{printable(error.filename)}: " if error.filename else ""
        cause = printable(error.strerror or error)
        sys.exit(f"error: {subject}{cause}. Check the path, its rights and the disk.")
