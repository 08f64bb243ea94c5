"""What this computer is, from its own files and tools."""

import os
import platform
import re
import subprocess
from pathlib import Path

import cv2

from onloc_edge.board import board_name

L4T_RELEASE = Path("/etc/nv_tegra_release")
CONSOLES = Path("/sys/class/tty/console/active")
_CPU_INFO = Path("/proc/cpuinfo")
_TOOL_TIMEOUT_S = 10


def ask(*command: str) -> str:
    """What a tool prints, or nothing if it is absent or hangs."""
    try:
        run = subprocess.run(command, capture_output=True, text=True, timeout=_TOOL_TIMEOUT_S)
    except (OSError, subprocess.TimeoutExpired):
        return ""
    return run.stdout


def _find(pattern: str, path: Path) -> re.Match[str] | None:
    return re.search(pattern, path.read_text()) if path.exists() else None


def l4t_version() -> tuple[int, int] | None:
    """Jetson Linux's release, such as (36, 4); None on any other system."""
    found = _find(r"R(\d+).*REVISION: (\d+)", L4T_RELEASE)
    return (int(found[1]), int(found[2])) if found else None


def power_mode() -> str | None:
    """The name of a Jetson's power mode. Its number differs from module to module."""
    found = re.search(r"NV Power Mode: *(.+)", ask("nvpmodel", "-q"))
    return found[1].strip() if found else None


def throttling_flags() -> int | None:
    """What a Raspberry Pi's firmware has noted of its supply and its heat."""
    found = re.search(r"throttled=(0x[\da-f]+)", ask("vcgencmd", "get_throttled"), re.IGNORECASE)
    return int(found[1], 16) if found else None


def is_console(device: str) -> bool:
    """Whether the kernel writes its messages to this serial port, where a login then listens."""
    return CONSOLES.exists() and Path(device).resolve().name in CONSOLES.read_text().split()


def has_gstreamer() -> bool:
    """Whether this OpenCV can open a GStreamer pipeline."""
    return bool(re.search(r"GStreamer: +YES", cv2.getBuildInformation()))


def describe_computer() -> str:
    """The board or processor, its cores and its power mode."""
    processor = _find(r"model name\s*: (.+)", _CPU_INFO)
    name = board_name() or (processor[1] if processor else platform.machine())
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    mode = power_mode()
    return f"{name}, {cores} cores" + (f", {mode}" if mode else "")
