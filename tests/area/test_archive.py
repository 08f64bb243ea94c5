import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from onloc_edge.area.archive import write_archive
from onloc_edge.area.area import Area
from onloc_edge.errors import InputError
from onloc_edge.geometry.plane import Grid


def refusal(folder, content):
    (folder / "bad.bin").write_bytes(content)
    with pytest.raises(InputError, match=r"bad\.bin: .*`onloc-edge gallery`|Update") as caught:
        Area.open(folder / "bad.bin")
    return caught.value.cause


@given(st.floats(0, 1, exclude_max=True), st.integers(0, 7))
def test_any_flipped_bit_is_refused(area_path, tmp_path_factory, where, bit):
    content = bytearray(area_path.read_bytes())
    content[int(where * len(content))] ^= 1 << bit
    refusal(tmp_path_factory.getbasetemp(), content)


def test_truncated_padded_empty_and_missing_files(area_path, tmp_path):
    whole = area_path.read_bytes()
    for content in (whole[:-1], whole[:5000], whole[:42], whole + b"\0"):
        assert "truncated or damaged" in refusal(tmp_path, content)
    assert refusal(tmp_path, b"") == "is not an area file"
    with pytest.raises(InputError, match="no such area file"):
        Area.open(tmp_path / "absent.bin")


def test_the_damage_that_crashes_hnswlib_never_reaches_it(area_path, tmp_path):
    content = bytearray(area_path.read_bytes())
    start = content.index(b"index.hnsw") + 200
    content[start : start + 20_000] = b"\xff" * 20_000
    assert "checksum" in refusal(tmp_path, content)


def test_a_newer_version_is_named(area_path, tmp_path):
    content = area_path.read_bytes().replace(b"onloc-area0002", b"onloc-area0003")
    assert "format version 3" in refusal(tmp_path, content)


@pytest.mark.parametrize(
    ("member", "edit"),
    [
        ("area.json", lambda content: content.replace(b"512", b"384")),
        ("area.json", lambda content: content[:-9]),
        ("index.hnsw", lambda content: content[:-9]),
        ("patches.npy", lambda content: b""),
        ("terrain.npy", None),
    ],
)
def test_a_sound_file_whose_parts_do_not_fit_is_refused(area_path, tmp_path, member, edit):
    with zipfile.ZipFile(area_path) as source, write_archive(tmp_path / "edited.bin") as archive:
        for name in source.namelist()[1:]:
            if name != member or edit:
                archive.add(name, edit(source.read(name)) if name == member else source.read(name))
    assert "is damaged" in refusal(tmp_path, (tmp_path / "edited.bin").read_bytes())


def test_a_tile_that_rots_after_opening_is_never_shown(area_path, tmp_path):
    content, path = area_path.read_bytes(), tmp_path / "area.bin"
    path.write_bytes(content)
    with Area.open(path) as area, path.open("r+b", buffering=0) as file:
        file.seek(content.index(b"tiles/0_0.jpg") + 2000)
        file.write(bytes(64))
        with pytest.raises(InputError, match="is damaged"):
            area.read_grey(Grid.around(100, -200, 1.0, 9, 9))
