"""What `camera.source` may be, and how much of it may be shown or passed around."""

import os
import re
import zlib

from onloc_edge.config import CameraSettings
from onloc_edge.errors import InputError
from onloc_edge.formats.files import read_text
from onloc_edge.geometry.camera import Camera
from onloc_edge.redaction import SECRET_NAME

_FILE_READERS = re.compile(r"\b(\w*file|splitmux|imagesequence|gio)src\b|\bfile:/", re.IGNORECASE)
# The sensor, and perhaps its mode.
CSI_NAME = r"csi://(\d+)(?:/(\d+))?"
_CAMERA_NAMES = re.compile(rf"\d+|/dev/.+|{CSI_NAME}|rtsps?://.+|.+!.+", re.IGNORECASE | re.DOTALL)
_SECRETS = re.compile(
    # A login; a named secret; or a long run of letters and digits in a path, as some cameras use.
    rf":.*@|{SECRET_NAME}\s*=|://\S+[/=](?=[a-z]*\d|[a-z]{{16}}\b)[a-z\d]{{16,}}\b",
    re.IGNORECASE | re.DOTALL,
)
# The same kinds, each with its value.
_SECRET_VALUES = re.compile(
    rf"""(?<=://).*@|{SECRET_NAME}\s*=\s*("[^"]*"|'[^']*'|[^&\s]*)|[a-z\d]{{16,}}""",
    re.IGNORECASE | re.DOTALL,
)
# Enough to notice a change, and too few to give away a secret that was not recognised.
_DIGEST_BITS = 16
# What follows the host may be part of a password, unless no @ comes after it.
_HOST = re.compile(r"(\w+://)(?:[^/?#]*@)?([\w.-]+|\[[\da-f:]+\])(?::\d+)?(?:[/?][^@]*)?", re.I)
# Many times the longest pipeline.
_MAX_SOURCE_BYTES = 1_000_000


def read_source(settings: CameraSettings) -> str:
    """The configured source, wherever it is kept."""
    if settings.source_file:
        return read_text(settings.source_file, _MAX_SOURCE_BYTES).strip()
    return settings.source or ""


def holds_secret(source: str) -> bool:
    """Whether a source seems to hold a password or a key."""
    return not source.startswith("/dev/") and bool(_SECRETS.search(source))


def public_name(source: str) -> str:
    """A source for a log. A key may be anywhere in an address or a pipeline, so little is kept."""
    if address := _HOST.fullmatch(source):
        return address[1] + address[2]
    if "!" in source and (first := re.match(r"\s*(\w+)[\s!]", source)):
        return f"the {first[1]} pipeline"
    return "the camera's source" if holds_secret(source) or "://" in source else source


def mode_name(source: str, lens: Camera, rate_hz: float) -> str:
    """All that a camera's delay depends on, fit to store. A new password leaves it as it is."""
    size = f"{lens.width_px}x{lens.height_px} px"
    source = f"/dev/video{source}" if source.isdecimal() else source
    if re.fullmatch(rf"/dev/\S+|{CSI_NAME}", source, re.IGNORECASE):
        return f"{source}, {size}, {rate_hz:g} Hz"
    rest = "".join(_SECRET_VALUES.sub("", source).split())
    return f"{public_name(source)} ({zlib.crc32(rest.encode()) % 2**_DIGEST_BITS:04x}), {size}"


def require_camera_name(source: str) -> None:
    """Refuse a source that is no live camera."""
    if _FILE_READERS.search(source) or os.path.isfile(source):  # noqa: PTH113 (a pipeline may be too long for a path)
        cause = "is a recording, which must never steer an aircraft"
        remedy = "Turn it into a flight folder with `import-flight`"
        raise InputError(public_name(source), cause, remedy)
    if not _CAMERA_NAMES.fullmatch(source):
        cause = "is neither a camera nor an existing flight folder"
        remedy = "Name /dev/videoN, csi://N, rtsp://..., a GStreamer pipeline or a flight folder"
        raise InputError(public_name(source), cause, remedy)
