"""Facts about the logs that `import-flight` takes."""

from pathlib import Path

from onloc_edge.importers import autopilot_logs, dji_subtitles
from onloc_edge.inspection.facts import Facts, bounds, span

READERS = {
    ".bin": ("ArduPilot log", autopilot_logs.read_dataflash),
    ".tlog": ("MAVLink telemetry log", autopilot_logs.read_tlog),
    ".ulg": ("PX4 log", autopilot_logs.read_ulog),
    ".srt": ("DJI subtitles", dji_subtitles.read_subtitles),
}
_DATAFLASH_START = b"\xa3\x95"


def is_log(path: Path) -> bool:
    """By its name, and for .bin, which areas use too, by its first bytes."""
    if path.suffix.lower() != ".bin":
        return path.suffix.lower() in READERS
    with path.open("rb") as file:
        return file.read(len(_DATAFLASH_START)) == _DATAFLASH_START


def log(path: Path) -> Facts:
    """What a log holds of the things that a flight folder needs."""
    kind, read = READERS[path.suffix.lower()]
    telemetry = read(path)
    yield "kind", kind
    yield "time", span(telemetry.rel_alt_m.times_s, " s")
    yield "height above take-off", span(telemetry.rel_alt_m.values, " m")
    reports = [report for mount in telemetry.mounts.values() for report in mount.reports]
    for label, track in [
        ("positions", telemetry.position),
        ("airframe attitudes", telemetry.ned_from_body),
        ("gimbal attitudes", telemetry.ned_from_gimbal or reports),
    ]:
        yield label, len(track) or "none"
    if telemetry.position:
        yield "bounds", bounds(*telemetry.position.values.T)
