"""Visual positioning for UAVs. The names in `__all__` are the whole public API."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from onloc_edge.area.area import Area
    from onloc_edge.engines import open_engine
    from onloc_edge.errors import InputError, OnlocError
    from onloc_edge.formats.camera_file import read_camera
    from onloc_edge.geometry.camera import Camera
    from onloc_edge.localizer.localizer import Localizer
    from onloc_edge.localizer.settings import LocalizerSettings
    from onloc_edge.localizer.verdict import Fault, Position, Status, Velocity, Verdict
    from onloc_edge.observation import Observation

__all__ = [
    "Area",
    "Camera",
    "Fault",
    "InputError",
    "Localizer",
    "LocalizerSettings",
    "Observation",
    "OnlocError",
    "Position",
    "Status",
    "Velocity",
    "Verdict",
    "open_engine",
    "read_camera",
]
_HOMES = (
    "errors",
    "geometry.camera",
    "observation",
    "localizer.verdict",
    "localizer.settings",
    "formats.camera_file",
    "engines",
    "area.area",
    "localizer.localizer",
)


def __getattr__(name: str) -> Any:
    """Import on first use, so that the command line starts without loading every library."""
    if name in __all__:
        for home in _HOMES:
            if found := getattr(import_module(f"{__name__}.{home}"), name, None):
                return found
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
