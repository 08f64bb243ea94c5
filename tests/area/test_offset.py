import errno
import shutil
import zipfile
from pathlib import Path

import pytest

from onloc_edge.area.archive import ArchiveWriter
from onloc_edge.area.area import Area
from onloc_edge.area.layout import MapOffset
from onloc_edge.area.offset import store_offset
from onloc_edge.area.writer import write_area
from onloc_edge.cli.describe import describe
from onloc_edge.simulation.synthetic import synthetic_scene
from tests.toy_model import ToyEngine

FIXTURES = Path(__file__).parents[1] / "fixtures"
OFFSET = MapOffset(north_m=-1.25, east_m=7.5)


@pytest.fixture
def path(tmp_path):
    return shutil.copyfile(FIXTURES / "area-v1.bin", tmp_path / "area.bin")


def store(path):
    with Area.open(path) as area:
        store_offset(area, OFFSET)


def offset_of(path):
    with Area.open(path) as area:
        return area.map_offset_ne_m.tolist()


def test_each_version_opens_with_its_offset():
    assert offset_of(FIXTURES / "area-v1.bin") == [0, 0]
    assert offset_of(FIXTURES / "area-v2.bin") == [-1.25, 7.5]
    assert "not measured" in describe(FIXTURES / "area-v1.bin")
    assert "-1.25 m north, +7.50 m east" in describe(FIXTURES / "area-v2.bin")


def test_storing_changes_nothing_else_and_goes_through_a_link(path):
    path.chmod(0o640)
    (link := path.with_name("link.bin")).symlink_to(path)
    store(link)
    assert link.is_symlink() and path.stat().st_mode & 0o777 == 0o640
    assert offset_of(path) == [-1.25, 7.5]
    with zipfile.ZipFile(FIXTURES / "area-v1.bin") as old, zipfile.ZipFile(path) as new:
        assert old.namelist() == new.namelist()
        changed = [name for name in old.namelist() if old.read(name) != new.read(name)]
    assert changed == ["onloc-area", "area.json"]


def test_a_full_disk_leaves_the_area_as_it_was(path, monkeypatch):
    def fill(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(ArchiveWriter, "copy_from", fill)
    with pytest.raises(OSError, match="No space"):
        store(path)
    assert path.read_bytes() == (FIXTURES / "area-v1.bin").read_bytes()
    assert list(path.parent.iterdir()) == [path]


def test_a_new_build_keeps_the_offset_only_for_the_same_imagery(tmp_path, caplog):
    store(path := write_area(synthetic_scene(1, 300), ToyEngine(), tmp_path / "area.bin"))
    assert offset_of(write_area(synthetic_scene(1, 300), ToyEngine("newer"), path)) == [-1.25, 7.5]
    assert not caplog.text
    assert offset_of(write_area(synthetic_scene(2, 300), ToyEngine(), path)) == [0, 0]
    assert str(OFFSET) in caplog.text
