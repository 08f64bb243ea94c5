"""An IP camera on loopback: a file of H.264, sent over RTSP at its own pace from a given moment."""

import re
import socketserver
import struct
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import av

_PAYLOAD_TYPE, _CLOCK_HZ, _PAYLOAD_BYTES, _FRAGMENT_UNIT = 96, 90_000, 1400, 28
_DESCRIPTION = (
    "v=0\r\no=- 0 0 IN IP4 127.0.0.1\r\ns=camera\r\nc=IN IP4 127.0.0.1\r\nt=0 0\r\n"
    f"m=video 0 RTP/AVP {_PAYLOAD_TYPE}\r\na=rtpmap:{_PAYLOAD_TYPE} H264/{_CLOCK_HZ}\r\n"
    f"a=fmtp:{_PAYLOAD_TYPE} packetization-mode=1\r\n"
)
_REPLIES = {
    b"DESCRIBE": f"Content-Length: {len(_DESCRIPTION)}\r\n\r\n{_DESCRIPTION}",
    b"SETUP": "Session: 1\r\nTransport: RTP/AVP/TCP;unicast;interleaved=0-1\r\n\r\n",
}


def read_pictures(video: Path) -> list[list[bytes]]:
    """Each picture's RTP payloads, as RFC 6184 cuts them."""
    with av.open(video) as file:
        pictures = [bytes(packet) for packet in file.demux() if packet.size]
    return [
        [part for unit in re.split(b"\0?\0\0\1", picture)[1:] for part in _payloads(unit)]
        for picture in pictures
    ]


def _payloads(unit: bytes) -> Iterator[bytes]:
    if len(unit) <= _PAYLOAD_BYTES:
        yield unit
        return
    for start in range(1, len(unit), _PAYLOAD_BYTES):
        end = start + _PAYLOAD_BYTES
        header = (start == 1) << 7 | (end >= len(unit)) << 6 | unit[0] & 0x1F
        yield bytes([unit[0] & 0xE0 | _FRAGMENT_UNIT, header]) + unit[start:end]


@contextmanager
def serving(pictures: list[list[bytes]], rate_hz: int, started_s: float) -> Iterator[str]:
    """Yield the URL. A viewer joins at the next key frame, of which there is one a second."""

    class Viewer(socketserver.StreamRequestHandler):
        disable_nagle_algorithm = True

        def handle(self) -> None:
            with suppress(OSError):
                while (method := self._answer()) not in (b"PLAY", b""):
                    pass
                if method:
                    self._play()

        def _answer(self) -> bytes:
            request = b""
            while (line := self.rfile.readline()).strip():
                request += line
            if not (sequence := re.search(rb"CSeq: *(\d+)", request)):
                return b""
            method = request.split()[0]
            head = f"RTSP/1.0 200 OK\r\nCSeq: {int(sequence[1])}\r\n"
            self.wfile.write((head + _REPLIES.get(method, "\r\n")).encode())
            return method

        def _play(self) -> None:
            sequence, first = 0, (int(time.monotonic() - started_s) + 1) * rate_hz
            for number, payloads in enumerate(pictures[first:], first):
                time.sleep(max(started_s + number / rate_hz - time.monotonic(), 0))
                stamp, data = number * _CLOCK_HZ // rate_hz, bytearray()
                for index, payload in enumerate(payloads, 1):
                    sequence, kind = sequence + 1, (index == len(payloads)) << 7 | _PAYLOAD_TYPE
                    data += struct.pack("!cBH", b"$", 0, 12 + len(payload))
                    data += struct.pack("!BBHII", 0x80, kind, sequence % 2**16, stamp, 1) + payload
                self.wfile.write(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Viewer) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"rtsp://127.0.0.1:{server.server_address[1]}/camera"
        server.shutdown()
