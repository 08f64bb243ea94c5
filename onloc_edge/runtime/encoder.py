"""A report as the messages of the configured output."""

import math

from onloc_edge.autopilot import outputs
from onloc_edge.autopilot.link import Message
from onloc_edge.autopilot.place import Place, Report
from onloc_edge.autopilot.session import Timers
from onloc_edge.config import Config, Output

# ArduPilot refuses a position reset within a second of the last position.
_QUIET_BEFORE_RESET_S = 1.2
_ORIGIN_EVERY_S = 1.0


class Encoder:
    """Also tells the autopilot of a jump, and gives an origin to one that has no other way."""

    def __init__(self, config: Config) -> None:
        self._output, self._system_id = config.output, config.link.system_id
        self._timers = Timers()
        self._started_s: float | None = None
        # Of the last position that went out in latitude and longitude.
        self._sent_s, self._jumps = -math.inf, 0

    def encode(
        self,
        report: Report,
        origin: Place | None,
        yaw_pitch_roll_rad: tuple[float, ...],
        is_px4: bool,
        adds_odometry: bool = False,
        has_gnss: bool = False,
    ) -> list[Message]:
        """`adds_odometry` also feeds the ExternalNav source that the pilot can switch to."""
        kind = self._output.message
        if self._started_s is None:
            self._started_s = report.sent_s
        messages: list[Message | None] = []
        if not kind.is_local:
            messages += self._global(report, self._started_s, has_gnss)
        elif origin is None and self._timers.is_due("origin", _ORIGIN_EVERY_S, report.sent_s):
            messages.append(outputs.set_origin(report.place, self._system_id))
        if origin and (kind == Output.ODOMETRY or adds_odometry):
            messages.append(outputs.odometry(report, origin, is_px4, yaw_pitch_roll_rad))
        elif origin and kind == Output.VISION_POSITION_ESTIMATE:
            vision = outputs.vision_position_estimate(report, origin, is_px4, yaw_pitch_roll_rad)
            messages.append(vision)
        return [message for message in messages if message is not None]

    def _global(self, report: Report, started_s: float, has_gnss: bool) -> list[Message | None]:
        """These messages have no reset counter, so a jump is a short gap and then a position reset.

        A gap alone resets a filter only when it is as long as the failsafe's.
        """
        kind, has_jumped = self._output.message, report.jumps != self._jumps
        is_reset = kind == Output.EXTERNAL_POSITION_ESTIMATE
        if (has_jumped or is_reset) and report.sent_s - self._sent_s < _QUIET_BEFORE_RESET_S:
            return []
        self._sent_s, self._jumps = report.sent_s, report.jumps
        messages: list[Message | None] = []
        # PX4 would obey beside a healthy receiver, which cannot be seen behind HIL_GPS.
        may_reset = kind in (Output.GPS_INPUT, Output.GLOBAL_POSITION_SENSOR) and not has_gnss
        if is_reset or (has_jumped and may_reset):
            messages.append(outputs.external_position_estimate(report, self._system_id, started_s))
        if kind == Output.GPS_INPUT:
            messages.append(outputs.gps_input(report, self._output.gps))
        elif kind == Output.HIL_GPS:
            messages.append(outputs.hil_gps(report))
        elif kind == Output.GLOBAL_POSITION_SENSOR:
            messages.append(outputs.global_position_sensor(report, self._system_id))
        return messages
