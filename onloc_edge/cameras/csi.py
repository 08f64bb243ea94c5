"""A ribbon camera: read through Argus on a Jetson, and through libcamera on a Raspberry Pi."""

import logging
import os
from pathlib import Path

from onloc_edge.board import is_raspberry_pi
from onloc_edge.errors import InputError
from onloc_edge.geometry.camera import Camera

_log = logging.getLogger(__name__)

ARGUS_SOURCE = "nvarguscamerasrc"
# onloc-edge-argus.path watches this file, because the service may not restart another itself.
ARGUS_RESTART_REQUEST = "restart-argus"
NEWEST_FRAME = "appsink drop=true max-buffers=1 sync=false"
# Argus stamps a frame as it leaves its own queue, so nothing may hold frames back in there.
_NO_BACKLOG = "queue leaky=downstream max-size-buffers=1"


def csi_pipeline(sensor: int, mode: int | None, lens: Camera, rate_hz: float) -> str:
    """This board's pipeline. One with no appsink still needs its conversion to BGR."""
    picture = f"width={lens.width_px},height={lens.height_px},framerate={round(rate_hz)}/1"
    if not is_raspberry_pi():
        pinned = "" if mode is None else f" sensor-mode={mode}"
        # BGRx comes from hardware, where GStreamer would take a core to make BGR of it.
        return (
            f"{ARGUS_SOURCE} sensor-id={sensor}{pinned} ! video/x-raw(memory:NVMM),{picture}"
            f" ! {_NO_BACKLOG} ! nvvidconv ! video/x-raw,format=BGRx ! {NEWEST_FRAME}"
        )
    if sensor or mode is not None:
        raise InputError(
            "camera.source",
            "names a camera or a mode by number, which libcamera does not do",
            "Give csi://0 for the first camera, or a libcamerasrc pipeline with camera-name",
        )
    # A lens with a motor otherwise rests at one metre. With no format stated, frames may be Bayer.
    return (
        "libcamerasrc af-mode=manual lens-position=0"
        f" ! video/x-raw,format=NV12,{picture} ! {_NO_BACKLOG}"
    )


def csi_advice() -> str:
    """What else keeps a camera silent on this board."""
    rate = "camera.rate_hz must be one that the sensor gives at this size"
    if is_raspberry_pi():
        needs = "gstreamer1.0-libcamera and gstreamer1.0-plugins-base must be installed"
        return f"`rpicam-hello --list-cameras` must list it, {needs}, and {rate}"
    return f"Its connector must be enabled with /opt/nvidia/jetson-io/jetson-io.py, and {rate}"


def request_argus_restart() -> None:
    """Have systemd restart nvargus-daemon. Outside the service there is nobody to ask."""
    if folder := os.environ.get("RUNTIME_DIRECTORY"):
        _log.warning("the CSI camera is silent; asking for nvargus-daemon to be restarted")
        Path(folder, ARGUS_RESTART_REQUEST).write_bytes(b"")
