"""Usage: python3 - packages|opencv jetson|pi < check_system.py

Run inside the system that is installed into. Prints what is wrong and, on a second line, what to
do about it; or nothing.
"""

import importlib.util
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

APT_PACKAGES = {"jetson": "nvidia-jetpack g++ python3-dev", "pi": "python3-opencv g++ python3-dev"}
NVIDIA_APT_SOURCE = Path("/etc/apt/sources.list.d/nvidia-l4t-apt-source.list")
OLDEST_OPENCV = (4, 8)


def missing_packages(board: str) -> list[str]:
    """Nothing is imported: TensorRT cannot be, until the board has booted."""
    found = {
        "OpenCV": importlib.util.find_spec("cv2"),
        "g++": shutil.which("g++"),
        "Python.h": Path(sysconfig.get_config_var("INCLUDEPY"), "Python.h").exists(),
    }
    if board == "jetson":
        found["TensorRT"] = importlib.util.find_spec("tensorrt")
        found["nvcc"] = shutil.which("nvcc", path="/usr/local/cuda/bin")
    return [name for name in found if not found[name]]


def missing_libraries(package: str) -> list[str]:
    """What a package's compiled modules link to, and the loader cannot find."""
    modules = list(Path(importlib.util.find_spec(package).origin).parent.glob("*.so"))
    listing = subprocess.run(["ldd", *modules], capture_output=True, text=True).stdout
    # An image may get its driver only when it boots.
    return sorted(set(re.findall(r"(?m)^\s*(?!libcuda\.)(\S+) => not found", listing)))


def check_packages(board: str) -> str:
    """All that must be there before anything is compiled."""
    if missing := missing_packages(board):
        command = f"sudo apt update && sudo apt install {APT_PACKAGES[board]}"
        # NVIDIA fills this in at the first boot, and until then apt finds none of its packages.
        if NVIDIA_APT_SOURCE.exists() and "<SOC>" in NVIDIA_APT_SOURCE.read_text():
            command = f"sudo sed -i 's/<SOC>/t234/' {NVIDIA_APT_SOURCE} && {command}"
        return f"lacks {', '.join(missing)}\nRun there: {command}"
    if board == "jetson" and (missing := missing_libraries("tensorrt")):
        return (
            f"lacks {', '.join(missing)}, which TensorRT needs\nInstall nvidia-jetpack there, and"
            " nvidia-l4t-dla-compiler in the version of nvidia-l4t-core, then run sudo ldconfig"
        )
    return ""


def check_opencv(board: str) -> str:
    """The one that this Python really imports, which another may hide."""
    remedy = {
        "jetson": "Remove python3-opencv and any OpenCV from pip there, and install nvidia-opencv",
        "pi": "Remove any OpenCV from pip there, and install python3-opencv",
    }[board]
    try:
        import cv2
    except ImportError as error:
        return f"has an OpenCV that cannot be imported ({' '.join(str(error).split())})\n{remedy}"
    if tuple(map(int, cv2.__version__.split(".")[:2])) < OLDEST_OPENCV:
        return f"has OpenCV {cv2.__version__} in {cv2.__file__}, which is too old\n{remedy}"
    return ""


if __name__ == "__main__":
    print({"packages": check_packages, "opencv": check_opencv}[sys.argv[1]](sys.argv[2]))
