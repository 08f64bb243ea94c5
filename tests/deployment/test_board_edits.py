import shutil
import subprocess
from types import SimpleNamespace

import pytest

from onloc_edge.area.area import Area
from onloc_edge.area.layout import MapOffset
from onloc_edge.area.offset import store_offset
from onloc_edge.area.writer import write_area
from onloc_edge.config import load_config
from onloc_edge.deployment.board_edits import carry_edits
from onloc_edge.deployment.bundle import unpack_bundle, write_bundle
from onloc_edge.errors import InputError, OnlocError
from onloc_edge.formats.camera_file import read_camera, write_camera
from onloc_edge.geometry.camera import Camera
from onloc_edge.simulation.synthetic import synthetic_scene
from tests.toy_model import ToyEngine

CALIBRATED = "localizer:\n  calibration: {delay_s: 0.08, map_offset_north_m: 6.5}  # In May\n"
OTHER_LENS = Camera.from_field_of_view(320, 240, 70)


@pytest.fixture
def rig(files, tmp_path):
    """One mission three times: as it was packed, on the board, and as the next one."""
    write_bundle(files.model, files.area, files.config, tmp_path / "mission.zip")
    packed, board, mission = folders = [tmp_path / name for name in ("packed", "board", "new")]
    unpack_bundle(tmp_path / "mission.zip", board)
    shutil.copytree(board, mission)
    shutil.copytree(board, packed, ignore=shutil.ignore_patterns("*.bin", "*.onnx"))
    subprocess.run("sha256sum * >../packed/SHA256SUMS", shell=True, cwd=board, check=True)
    return SimpleNamespace(
        board=board,
        mission=mission,
        carry=lambda prefer=None: carry_edits(*folders, prefer),
        flown=lambda: load_config(mission / "onloc.yaml"),
    )


def edit(folder, old="", new=""):
    path = folder / "onloc.yaml"
    path.write_text(path.read_text().replace(old, new, 1))


def another_area(folder):
    write_area(synthetic_scene(2, 300), ToyEngine(), folder / "area.bin")


def test_each_sides_changes_are_joined_with_the_boards_comments_and_rights(rig):
    edit(rig.board, new=CALIBRATED)
    (rig.board / "onloc.yaml").chmod(0o640)
    write_camera(OTHER_LENS, rig.board / "camera.yaml")
    start = "localizer: {start: {lat_deg: 1, lon_deg: 2}}\n"
    edit(rig.mission, new=f"output: {{message: odometry}}\n{start}")
    assert rig.carry() == [
        "camera.yaml",
        "localizer.calibration.delay_s",
        "localizer.calibration.map_offset_north_m",
    ]
    flown, path = rig.flown(), rig.mission / "onloc.yaml"
    assert (flown.localizer.calibration.delay_s, flown.localizer.start.lon_deg) == (0.08, 2)
    assert flown.output.message == "odometry"
    assert read_camera(flown.camera.calibration) == OTHER_LENS
    assert "# In May" in path.read_text() and path.stat().st_mode & 0o777 == 0o640


def test_an_edit_that_was_packed_since_is_no_dispute(rig):
    edit(rig.board, new=CALIBRATED)
    edit(rig.mission, new=CALIBRATED.replace("0.08", "8e-2"))
    edit(rig.mission, "-45", "-50")
    assert rig.carry() == [] and rig.flown().mount.pitch_deg == -50


@pytest.mark.parametrize(("prefer", "quota_mb"), [("board", 1), ("mission", 2)])
def test_a_side_wins_only_what_is_disputed(rig, prefer, quota_mb):
    edit(rig.board, new=f"record: {{quota_mb: 1}}\n{CALIBRATED}")
    edit(rig.mission, new="record: {quota_mb: 2}\noutput: {gps: 1}\n")
    with pytest.raises(OnlocError, match=r"quota_mb: 1\.0 on the board, 2\.0 in the mission"):
        rig.carry()
    rig.carry(prefer)
    flown = rig.flown()
    assert (flown.record.quota_mb, flown.output.gps) == (quota_mb, 1)
    assert flown.localizer.calibration.delay_s == 0.08


def test_a_calibration_is_not_carried_to_another_lens(rig):
    edit(rig.board, new=CALIBRATED)
    write_camera(OTHER_LENS, rig.mission / "camera.yaml")
    with pytest.raises(OnlocError, match=r"(?s)camera\.yaml: .* 277\.1 on the board.*delay_s"):
        rig.carry()


def test_a_maps_offset_is_not_carried_to_another_area(rig):
    edit(rig.board, new=CALIBRATED)
    another_area(rig.mission)
    with pytest.raises(OnlocError, match=r"map_offset_north_m: 6\.5 on the board"):
        rig.carry()
    assert rig.carry("mission") == ["localizer.calibration.delay_s"]
    assert rig.flown().stray_offset is None


def calibrate(folder, north_m):
    with Area.open(folder / "area.bin") as area:
        store_offset(area, MapOffset(north_m=north_m))


def flown_north_m(rig):
    with Area.open(rig.mission / "area.bin") as area:
        return area.map_offset_ne_m[0]


def test_an_area_calibrated_on_the_board_keeps_its_offset(rig):
    calibrate(rig.board, 3)
    calibrate(rig.board, 6.5)
    assert rig.carry() == ["the area's map offset"] and flown_north_m(rig) == 6.5


def test_a_mission_brings_its_areas_offset_in_place_of_an_old_configs(rig):
    for folder in (rig.board, rig.board.with_name("packed")):
        edit(folder, new=f"version: 1\n{CALIBRATED}")
    calibrate(rig.mission, 6.5)
    assert rig.carry() == [] and flown_north_m(rig) == 6.5
    assert rig.flown().stray_offset is None


@pytest.mark.parametrize(("prefer", "north_m"), [("board", 6.5), ("mission", 2)])
def test_two_offsets_for_one_area_are_disputed(rig, prefer, north_m):
    calibrate(rig.board, 6.5)
    calibrate(rig.mission, 2)
    with pytest.raises(OnlocError, match=r"offset: \+6\.50 m north.* on the board, \+2\.00"):
        rig.carry()
    rig.carry(prefer)
    assert flown_north_m(rig) == north_m


def test_an_areas_offset_is_not_carried_to_another_area(rig):
    calibrate(rig.board, 6.5)
    another_area(rig.mission)
    with pytest.raises(OnlocError, match=r"offset: \+6\.50 m north.* not set in the mission"):
        rig.carry()
    assert rig.carry("mission") == [] and flown_north_m(rig) == 0


def test_an_area_that_was_replaced_by_hand_is_disputed(rig):
    another_area(rig.board)
    with pytest.raises(OnlocError, match=r"area\.bin: SHA-256"):
        rig.carry()
    assert rig.carry("board") == ["area.bin"]
    assert (rig.mission / "area.bin").read_bytes() == (rig.board / "area.bin").read_bytes()


def test_a_dispute_shows_no_password(rig):
    edit(rig.board, "csi://0", "rtsp://127.0.0.1/a_password=hunter2")
    edit(rig.mission, "csi://0", "csi://1")
    with pytest.raises(OnlocError, match=r"source: rtsp://127\.0\.0\.1 on the board, csi://1"):
        rig.carry()


def test_a_broken_edit_is_dropped_only_when_that_is_asked_for(rig):
    edit(rig.board, "mount", "mont")
    with pytest.raises(InputError, match=r"unknown key mont.*--prefer mission"):
        rig.carry()
    assert rig.carry("mission") == [] and rig.flown().mount.pitch_deg == -45
