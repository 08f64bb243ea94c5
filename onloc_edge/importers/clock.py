"""Placing footage on a log's clock."""

import math
from datetime import datetime, timedelta, timezone

from pydantic import TypeAdapter, ValidationError

from onloc_edge.errors import InputError
from onloc_edge.importers.telemetry import Telemetry

_HOW_TO_START = (
    "Give --start, the time of the first frame: seconds on the log's clock, or a time such as"
    " 2025-06-01T14:03:22.5Z"
)


def stated_start_s(log: Telemetry, start: str) -> float:
    """`--start` as a time on the log's clock."""
    try:
        start_s = float(start)
    except ValueError:
        unix_s = _unix_s(start)
        if log.unix_offset_s is None:
            raise InputError(
                log.source, "has no UTC time in it", "Give --start in seconds on the log's clock"
            ) from None
        return unix_s - log.unix_offset_s
    if not math.isfinite(start_s):
        raise InputError("--start", f"{start} is not a time", _HOW_TO_START)
    return start_s


def not_lined_up(log: Telemetry, log_span_s: tuple[float, float], why: str) -> InputError:
    """The error for footage whose place in the log cannot be measured."""
    return InputError(
        log.source,
        f"covers {describe_span(log, log_span_s)}, but cannot be lined up with the footage: {why}",
        _HOW_TO_START,
    )


def no_overlap(
    log: Telemetry, log_span_s: tuple[float, float], footage_span_s: tuple[float, float]
) -> InputError:
    """The error for footage that the log does not cover."""
    return InputError(
        log.source,
        f"does not overlap the footage: it covers {describe_span(log, log_span_s)}, and the"
        f" footage {describe_span(log, footage_span_s)}",
        f"Check that both are of one flight. {_HOW_TO_START}",
    )


def describe_span(log: Telemetry, span_s: tuple[float, float]) -> str:
    """A stretch of the log's clock, with its UTC start where that is known."""
    text = f"{span_s[0]:.1f} to {span_s[1]:.1f} s"
    if log.unix_offset_s is None:
        return text
    try:
        epoch = datetime.fromtimestamp(0, timezone.utc)
        start = epoch + timedelta(seconds=span_s[0] + log.unix_offset_s)
    except OverflowError:
        return text
    return f"{text} (from {start:%Y-%m-%dT%H:%M:%SZ})"


def _unix_s(text: str) -> float:
    try:
        moment = TypeAdapter(datetime).validate_python(text)
    except ValidationError as error:
        raise InputError("--start", f"{text} is not a time", _HOW_TO_START) from error
    if moment.tzinfo is None:
        raise InputError("--start", f"{text} has no time zone", "Add Z for UTC, or such as +02:00")
    return moment.timestamp()
