"""The same real replay here and on aarch64, which must agree.

    sudo ONLOC_DATA=... .venv/bin/python benchmarks/aarch64.py ROOT MODEL [--index campus.bin]

ROOT is an arm64 root file system that `deploy/install.sh --root` has installed this checkout into.
It runs under qemu-user-static. Exits 1 if a status differs, or a position by over 0.1 m.
With `--beside`, the x86-64 side is a root of the same system, so that only the processor differs.
"""

import argparse
import csv
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from onloc_edge.deployment.installed import RELEASE
from onloc_edge.geometry.plane import distance_m

_MAX_APART_M = 0.1
# The campus flight is at its cruising height by now, and has a yaw.
_FIRST_FRAME = 60
# A Raspberry Pi 5's core, which has the instructions of an Orin's.
_EMULATED_CPU = "cortex-a76"
# Threads would add up in an order of their own.
_ONE_THREAD = ["OMP_NUM_THREADS=1", "OPENBLAS_NUM_THREADS=1", "OPENCV_FOR_THREADS_NUM=1"]
# The root is entered as the installer enters it.
_TARGET_SCRIPT = Path(__file__).parents[1] / "deploy/install/target.sh"
_ENTER = 'source "$1"; root=$2; shift 2; ONLOC_UNSHARED=1 mount_kernel_folders; in_target "$@"'
_VERSIONS = (
    "import platform, cv2, numpy, onnxruntime as ort; print(platform.machine(), 'Python',"
    " platform.python_version(), 'NumPy', numpy.__version__, 'OpenCV', cv2.__version__,"
    " 'ONNX Runtime', ort.__version__)"
)


def cut_flight(flight: Path, count: int, out: Path) -> None:
    """A flight folder of `count` frames."""
    header, *rows = (flight / "frames.csv").read_text().splitlines()
    rows = rows[_FIRST_FRAME : _FIRST_FRAME + count]
    (out / "frames").mkdir(parents=True)
    (out / "frames.csv").write_text("\n".join([header, *rows]))
    for name in ["camera.yaml", *(row.split(",")[0] for row in rows)]:
        shutil.copyfile(flight / name, out / name)


def replay(root: Path | None, inputs: Path) -> list[dict[str, str]]:
    """The rows of fixes.csv, from a root's installed software or else from this Python's."""
    with tempfile.TemporaryDirectory(dir=root and root / "tmp") as scratch:
        shutil.copytree(inputs, scratch, dirs_exist_ok=True)
        python, folder = ["env", *_ONE_THREAD, sys.executable], Path(scratch)
        if root:
            python = ["unshare", "--mount", "bash", "-ec", _ENTER, "-", _TARGET_SCRIPT, root]
            python += [f"QEMU_CPU={_EMULATED_CPU}", *_ONE_THREAD, RELEASE / "software/bin/python"]
            folder = Path("/tmp", folder.name)
        subprocess.run([*python, "-c", _VERSIONS], check=True)
        files = ["--engine", folder / "model.onnx", "--index", folder / "area.bin"]
        command = ["-m", "onloc_edge", "replay", folder / "flight", *files, "--out", folder / "out"]
        subprocess.run([*python, *command], stdout=subprocess.DEVNULL, check=True)
        with Path(scratch, "out/fixes.csv").open(newline="", encoding="utf-8") as fixes:
            return list(csv.DictReader(fixes))


def place(row: dict[str, str]) -> tuple[float, float]:
    return float(row["lat_deg"]), float(row["lon_deg"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("root", type=Path)
    parser.add_argument("model", type=Path, help="from `onloc-edge export`")
    parser.add_argument("--index", type=Path, help="the campus area; default: build it")
    parser.add_argument("--beside", type=Path, metavar="ROOT", help="default: this Python")
    parser.add_argument("--frames", type=int, default=16)
    given = parser.parse_args()
    if "ONLOC_DATA" not in os.environ:
        parser.error("ONLOC_DATA must name the folder of real data")
    for root in filter(None, [given.root, given.beside]):
        if not (root / RELEASE.relative_to("/")).is_dir():
            parser.error(f"{root} has no install: run deploy/install.sh with --root")
    campus = Path(os.environ["ONLOC_DATA"], "flights/campus")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        cut_flight(campus, given.frames, folder / "flight")
        shutil.copyfile(given.model, folder / "model.onnx")
        if given.index:
            shutil.copyfile(given.index, folder / "area.bin")
        else:
            gallery = ["gallery", campus / "map.tif", "--engine", given.model]
            command = [sys.executable, "-m", "onloc_edge", *gallery, "--out", folder / "area.bin"]
            subprocess.run(command, check=True)
        here, there = replay(given.beside, folder), replay(given.root, folder)

    pairs = list(zip(here, there, strict=True))
    same = sum(ours["status"] == theirs["status"] for ours, theirs in pairs)
    apart_m = [distance_m(*place(a), *place(b)) for a, b in pairs if a["lat_deg"] and b["lat_deg"]]
    if not apart_m:
        sys.exit("No frame has a position on both, so nothing was compared.")
    print(f"{same} of {len(pairs)} frames have the same status")
    print(f"{len(apart_m)} positions are at most {max(apart_m):.3f} m apart")
    sys.exit(0 if same == len(pairs) and max(apart_m) <= _MAX_APART_M else "Missed a target.")


if __name__ == "__main__":
    main()
