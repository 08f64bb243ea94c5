"""Preflight checks of the computer itself: its software, its power and its heat."""

import platform
import re
from importlib.metadata import version

import cv2
import numpy as np

from onloc_edge.board import is_raspberry_pi
from onloc_edge.deployment import system
from onloc_edge.deployment.findings import Caution, NotChecked
from onloc_edge.errors import InputError

# JetPack 6.1, the first with TensorRT 10.3.
_OLDEST_L4T = (36, 4)
_OLDEST_OPENCV = (4, 8)
# The modes below this switch off cores and about halve the GPU's clock.
_LEAST_POWER_W = 15
# A Raspberry Pi's flags: a low supply; and a clock that is capped, throttled or held back by heat.
_UNDERVOLTAGE, _SLOWED = 0b0001, 0b1110
# The same flags are kept from the boot on, this many bits up.
_SINCE_BOOT_BITS = 16


def check_versions() -> str:
    """Whether the system is new enough."""
    l4t = system.l4t_version()
    if l4t and l4t < _OLDEST_L4T:
        cause = "is release {}.{}".format(*l4t)
        raise InputError("Jetson Linux", cause, "Flash JetPack 6.1 or later")
    if tuple(map(int, cv2.__version__.split(".")[:2])) < _OLDEST_OPENCV:
        remedy = "Install 4.8 or later (on a Jetson: nvidia-opencv, in place of python3-opencv)"
        raise InputError("OpenCV", f"is version {cv2.__version__}", remedy)
    return (
        f"onloc-edge {version('onloc-edge')}, Python {platform.python_version()},"
        f" NumPy {np.__version__}, OpenCV {cv2.__version__}"
    ) + (", Jetson Linux {}.{}".format(*l4t) if l4t else "")


def check_power() -> str:
    """Whether the board runs at its full speed."""
    if system.l4t_version():
        _check_power_mode()
    elif is_raspberry_pi():
        _check_throttling()
    else:
        raise NotChecked("this is neither a Jetson nor a Raspberry Pi")
    return system.describe_computer()


def _check_power_mode() -> None:
    mode = system.power_mode()
    if mode is None:
        raise Caution("nvpmodel", "reports no power mode", "Run `sudo nvpmodel -q` to see why")
    if (watts := re.search(r"(\d+)W", mode)) and int(watts[1]) < _LEAST_POWER_W:
        remedy = "Choose a faster one from /etc/nvpmodel.conf with `sudo nvpmodel -m ID`"
        raise Caution("nvpmodel", f"is in mode {mode}", remedy)


def _check_throttling() -> None:
    flags = system.throttling_flags()
    if flags is None:
        raise Caution("vcgencmd", "reports nothing", "Run `sudo vcgencmd get_throttled` to see why")
    seen = flags | flags >> _SINCE_BOOT_BITS
    # A low supply slows the clock too, so it is named first.
    if seen & _UNDERVOLTAGE:
        remedy = "Feed it 5.1 V from a regulator that can give 5 A, through short, thick wires"
        if flags & _UNDERVOLTAGE:
            raise InputError("the supply", "is too low, and the board may reset", remedy)
        raise Caution("the supply", "has been too low since the board started", remedy)
    if seen & _SLOWED:
        cause = "is slowed by its heat" if flags & _SLOWED else "has been slowed by its heat"
        raise Caution("the processor", cause, "Fit a heat sink with a fan, and give it air")


def check_gstreamer() -> str:
    """Whether a CSI camera could be read."""
    if system.has_gstreamer():
        return "built into OpenCV"
    if system.l4t_version() is None and not is_raspberry_pi():
        raise NotChecked("not in this OpenCV; only CSI cameras and pipelines need it")
    remedy = "Uninstall pip's opencv-python, which hides the system's build"
    raise Caution(cv2.__file__, "has no GStreamer, which CSI cameras need", remedy)
