"""What each kind of camera is opened with, on each board."""

import cv2
import numpy as np
import pytest

from onloc_edge import board
from onloc_edge.cameras.names import mode_name
from onloc_edge.cameras.sources import Source
from onloc_edge.errors import InputError
from onloc_edge.geometry.camera import Camera

LENS = Camera.from_field_of_view(64, 48, 60)


def test_argus_starts_once_keeps_no_backlog_and_takes_a_mode():
    source = Source.parse("csi://1/3", LENS, 30)
    elements = [part.split()[0] for part in source.target.split("!") if "video/" not in part]
    assert elements == ["nvarguscamerasrc", "queue", "nvvidconv", "appsink"]
    assert "sensor-id=1 sensor-mode=3 " in source.target and "leaky=downstream" in source.target
    assert source.parameters == [] != Source.parse("v4l2src ! jpegdec", LENS, 30).parameters
    assert "sensor-mode" not in Source.parse("csi://1", LENS, 30).target
    assert mode_name("csi://1/3", LENS, 30) == "csi://1/3, 64x48 px, 30 Hz"


def test_a_raspberry_pi_reads_libcamera_with_the_focus_at_infinity(tmp_path, monkeypatch):
    (tmp_path / "model").write_text("Raspberry Pi 5 Model B Rev 1.0\0")
    monkeypatch.setattr(board, "DEVICE_TREE", tmp_path)
    target = Source.parse("csi://0", LENS, 30).target
    assert target.startswith("libcamerasrc af-mode=manual lens-position=0 ! ")
    assert "NV12,width=64,height=48,framerate=30/1" in target and "format=BGR ! appsink" in target
    for name in ("csi://1", "csi://0/2"):
        with pytest.raises(InputError, match="camera-name"):
            Source.parse(name, LENS, 30)


def test_only_argus_has_its_daemon_restarted(tmp_path, monkeypatch):
    monkeypatch.setenv("RUNTIME_DIRECTORY", str(tmp_path))
    for name in ("0", "rtsp://127.0.0.1/main", "v4l2src ! jpegdec"):
        Source.parse(name, LENS, 30).revive()
    assert not any(tmp_path.iterdir())
    Source.parse("csi://0", LENS, 30).revive()
    assert [path.name for path in tmp_path.iterdir()] == ["restart-argus"]


def test_a_stream_keeps_its_first_key_frame_and_is_decoded_by_one_thread(tmp_path):
    path = str(tmp_path / "clip.avi")
    writer = cv2.VideoWriter(path, cv2.VideoWriter_fourcc(*"FMP4"), 10, (64, 48))
    for level in range(0, 200, 20):
        writer.write(np.full((48, 64, 3), level, np.uint8))
    writer.release()
    stream = Source.parse("rtsp://127.0.0.1/main", LENS, 30)
    capture = Source(stream.name, path, stream.backend, stream.parameters).open()
    assert capture.get(cv2.CAP_PROP_N_THREADS) == 1
    assert sum(capture.grab() for _ in range(20)) == 10
