from datetime import datetime

import pytest

from onloc_edge.config import load_config
from onloc_edge.errors import InputError
from onloc_edge.formats.yaml_file import parse_settings, read_yaml, write_yaml
from onloc_edge.localizer.settings import Calibration, LocalizerSettings

CLEAN = "max_speed_mps: 45\ncalibration:\n  delay_s: 0.12\n"


def read(folder, text):
    path = folder / "settings.yaml"
    path.write_bytes(text.encode())
    return parse_settings(read_yaml(path), LocalizerSettings, path)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\t\r\n"),
        CLEAN.replace(" ", "\N{NO-BREAK SPACE}"),
        CLEAN.replace("45", "045").replace("0.12", "12e-2"),
        "%YAML 1.1\n---\n" + CLEAN.replace("45", "045"),
        f"---\n{CLEAN}start:\n  # lat_deg: 1\n",
    ],
)
def test_files_as_editors_save_them_read_alike(tmp_path, text):
    wanted = LocalizerSettings(max_speed_mps=45, calibration=Calibration(delay_s=0.12))
    assert read(tmp_path, text) == wanted


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (
            CLEAN.replace("delay_s", "delay"),
            "unknown key calibration.delay. The nearest is delay_s",
        ),
        (CLEAN.replace("  ", "\t"), "line 3.*never tabs"),
        (CLEAN + "max_speed_mps: 4\n", "line 4: the key max_speed_mps appears twice"),
        (CLEAN.replace("0.12", "0,12"), "decimals with a point"),
        (CLEAN.replace("0.12", "120"), r"calibration.delay_s \(120\)"),
        ("start:\n  lat_deg: 1\n", "start.lon_deg is missing"),
        ("start: !!opencv-matrix [1, 2]\n", "not valid YAML"),
        ("? [[1]]\n: 2\n", "not valid YAML"),
        ("- 1\n", "holds no keys"),
        ("start: !!python/name:os.getcwd\n", "not valid YAML"),
        pytest.param("#" * 1_000_001, "over the limit", id="too large"),
    ],
)
def test_faults_are_named(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, text)


def test_what_is_written_reads_back_exactly_and_in_order(tmp_path):
    content = {"z": [1e-05, 0.1 + 0.2, 1e22], "a": {"text": "045", "name": "Zürich: süd"}}
    write_yaml(content, tmp_path / "out.yaml")
    assert list(read_yaml(tmp_path / "out.yaml").items()) == list(content.items())


@pytest.mark.parametrize(
    ("made_at", "unix_s"),
    [
        ("2026-05-01T14:03:00+02:00", 1_777_636_980),
        ("2026-05-01 08:33:00 -03:30", 1_777_636_980),
        ("2026-05-01T12:03:00Z", 1_777_636_980),
        ("2026-05-01 14:03:00", None),
    ],
)
def test_a_time_keeps_its_zone_and_yes_stays_true(tmp_path, made_at, unix_s):
    path = tmp_path / "onloc.yaml"
    entry = f"lat_deg: 1, lon_deg: 2, elevation_m: 3, made_at: {made_at}"
    path.write_text(f"mount: {{gimbal: yes}}\ntakeoff: {{{entry}}}\n")
    write_yaml(read_yaml(path), path)
    config = load_config(path)
    assert config.mount.gimbal is True
    assert (config.takeoff.made_at.tzinfo is None) == (unix_s is None)
    assert config.takeoff.made_at.timestamp() == (unix_s or datetime(2026, 5, 1, 14, 3).timestamp())
