"""Video files, decoded with each frame's own time, and with their pixels as stored."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import av
import numpy as np
from av.stream import Disposition
from av.subtitles.subtitle import AssSubtitle

from onloc_edge.errors import InputError
from onloc_edge.formats.files import require_file
from onloc_edge.formats.image_file import MAX_IMAGE_PIXELS

# A header may count a little more than the frames last; more than this is a truncated copy.
_MAX_MISSING_S = 1.0
_STILLS = Disposition.attached_pic | Disposition.timed_thumbnails | Disposition.still_image


@dataclass(frozen=True)
class Video:
    """A video's header. `duration_s` is None where it states none."""

    path: Path
    width_px: int
    height_px: int
    duration_s: float | None
    # A pixel's width over its height.
    pixel_aspect: float
    # Players turn the frames this far clockwise, and may mirror them.
    turn_deg: float
    is_mirrored: bool
    # The first frame's time on the file's clock.
    _first_s: float

    @classmethod
    def open(cls, path: Path) -> "Video":
        """Read the header."""
        with _container(path) as container:
            stream = _footage(container)
            width_px, height_px = stream.codec_context.width, stream.codec_context.height
            if not 0 < width_px * height_px <= MAX_IMAGE_PIXELS:
                raise InputError(
                    path,
                    f"has frames of {width_px} × {height_px} px, where the limit is"
                    f" {MAX_IMAGE_PIXELS // 1_000_000} megapixels",
                    "Copy it again, or shrink it",
                )
            duration_s = container.duration / av.time_base if container.duration else None
            if stream.duration and stream.time_base:
                duration_s = float(stream.duration * stream.time_base)
            if (first := next(container.decode(stream), None)) is None:
                raise InputError(path, "holds no frame, or is damaged", "Copy it again")
            shown = float(stream.sample_aspect_ratio or 1), -first.rotation, _is_mirrored(first)
        return cls(path, width_px, height_px, duration_s, *shown, first.time or 0.0)

    def frames(self, rate_hz: float, shrink: int = 1) -> Iterator[tuple[float, np.ndarray]]:
        """Times from the first frame, and BGR pictures, thinned to at most `rate_hz`."""
        size_px = self.width_px // shrink, self.height_px // shrink
        time_s, last_slot = 0.0, -1
        with _container(self.path) as container:
            stream = _footage(container)
            stream.thread_type = "AUTO"
            for frame in container.decode(stream):
                if frame.time is None:
                    raise InputError(self.path, "has no frame times", "Put it in an MP4 or MKV")
                time_s = frame.time - self._first_s
                if (slot := int(time_s * rate_hz + 1e-6)) > last_slot:
                    last_slot = slot
                    yield (
                        time_s,
                        frame.reformat(*size_px, "bgr24", interpolation="AREA").to_ndarray(),
                    )
            frame_s = 1 / float(stream.average_rate or 1)
        if self.duration_s and self.duration_s - time_s > frame_s + _MAX_MISSING_S:
            raise InputError(
                self.path,
                f"is cut short, at {time_s:.1f} s of {self.duration_s:.1f}",
                "Copy it again from the camera",
            )

    def subtitles(self) -> list[tuple[float, str]]:
        """The cues of every text track, with their times from the first frame."""
        cues = []
        with _container(self.path) as container:
            tracks = container.streams.subtitles
            for packet in container.demux(tracks) if tracks else ():
                if packet.pts is not None and packet.time_base:
                    time_s = float(packet.pts * packet.time_base) - self._first_s
                    texts = (cue for cue in packet.decode() if isinstance(cue, AssSubtitle))
                    cues += [(time_s, cue.dialogue.decode(errors="replace")) for cue in texts]
        return cues


def _footage(container: "av.container.InputContainer") -> "av.VideoStream":
    """The largest moving picture. Covers and previews are video streams too, and may come first."""
    return max(
        container.streams.video,
        key=lambda stream: (
            not stream.disposition & _STILLS and stream.frames != 1,
            stream.codec_context.width * stream.codec_context.height,
        ),
    )


def _is_mirrored(frame: av.VideoFrame) -> bool:
    if (matrix := frame.side_data.get("DISPLAYMATRIX")) is None:
        return False
    return bool(np.linalg.det(np.frombuffer(bytes(matrix), np.int32).reshape(3, 3)[:2, :2]) < 0)


@contextmanager
def _container(path: Path) -> Iterator["av.container.InputContainer"]:
    require_file(path)
    try:
        # A playlist named like a video must not make the decoder fetch anything.
        options = {"protocol_whitelist": "file"}
        with av.open(str(path.resolve()), options=options, metadata_errors="ignore") as container:
            if not container.streams.video:
                raise InputError(path, "holds no video", "Give the camera's own file")
            yield container
    except av.FFmpegError as error:
        raise InputError(
            path, f"is not a video, or is damaged ({error.strerror})", "Copy it again"
        ) from error
