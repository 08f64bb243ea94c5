import shutil

import numpy as np
import pytest

from onloc_calibration.mount.calibrate import calibrate_mount
from onloc_calibration.mount.config_file import write_calibration
from onloc_edge.area.area import Area
from onloc_edge.area.writer import write_area
from onloc_edge.config import load_config
from onloc_edge.errors import InputError
from onloc_edge.geometry.camera import Camera
from onloc_edge.localizer.settings import Calibration, LocalizerSettings
from onloc_edge.replay.scoring import score
from onloc_edge.report.results import replay
from onloc_edge.simulation.flight import SimulatedFlight
from onloc_edge.simulation.route import Route
from onloc_edge.simulation.sensors import SensorErrors
from onloc_edge.simulation.simulate import write_flight
from onloc_edge.simulation.synthetic import synthetic_scene
from tests.toy_model import ToyEngine

PLANTED = Calibration(pitch_deg=3, delay_s=0.12, map_offset_north_m=6, map_offset_east_m=-8)
MEASURED = LocalizerSettings(map_sigma_m=2, calibration=PLANTED)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder, scene = tmp_path_factory.mktemp("site"), synthetic_scene(1, 700)
    route = Route.arc((0, -50), 0, 12, 29, turn_rate_dps=12)
    errors = SensorErrors(0.1, 0.3, 1.0, planted=PLANTED)
    camera = Camera.from_field_of_view(500, 300, 60)
    write_flight(SimulatedFlight(scene, camera, route, sway_deg=3, errors=errors), folder / "f")
    with Area.open(write_area(scene, ToyEngine(), folder / "area.bin")) as area:
        yield folder / "f", ToyEngine(), area


def test_replay_uses_what_was_measured(site, tmp_path):
    config = tmp_path / "onloc.yaml"
    report = calibrate_mount(*site, config)
    settings = load_config(config).localizer
    assert settings.calibration.pitch_deg == pytest.approx(3, abs=0.3)
    assert settings.calibration.delay_s == pytest.approx(0.12, abs=0.03)
    assert str(report).count("±") == 8
    assert score(replay(*site, tmp_path / "out", settings)).median_m < 2.5


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda rows: rows[:5], "has 5 frames with an attitude and a position"),
        (lambda rows: [(name, 45.0, lon) for name, _, lon in rows], "nowhere near the area"),
        (lambda rows: [(n, float(lat) + 0.005, lon) for n, lat, lon in rows[:18]], "over 150 m"),
    ],
)
def test_truth_that_cannot_serve_is_named(site, tmp_path, change, cause):
    truth = shutil.copytree(site[0], tmp_path / "flight") / "truth.csv"
    header, *rows = np.loadtxt(truth, str, delimiter=",").tolist()
    np.savetxt(truth, [header, *change(rows)], "%s", ",")
    with pytest.raises(InputError, match=cause):
        calibrate_mount(truth.parent, *site[1:], tmp_path / "onloc.yaml")
    assert not (tmp_path / "onloc.yaml").exists()


def test_a_file_that_is_no_config_is_never_overwritten(site):
    with pytest.raises(InputError, match="unknown key image_width"):
        calibrate_mount(*site, site[0] / "camera.yaml")


@pytest.mark.parametrize(
    "text",
    [
        "# Blue quad\n",
        "\ufeff# Blue quad\r\nmount:\r\n  pitch_deg: -45  # by eye\r\n  yaw_deg: 045\r\n"
        "localizer:\r\n",
        "# Blue quad\nlocalizer:\n  calibration: {roll_deg: 9, delay_s: 1}\nrecord: {quota_mb: 5}",
    ],
)
def test_the_rest_of_a_config_is_kept(tmp_path, text):
    path = tmp_path / "onloc.yaml"
    path.write_bytes(text.encode())
    path.chmod(0o640)
    before = load_config(path)
    measured = before.localizer.model_copy(update={"calibration": PLANTED})
    write_calibration(measured, path)
    assert load_config(path) == before.model_copy(update={"localizer": measured})
    assert path.read_text().count("#") == text.count("#")
    assert path.stat().st_mode & 0o777 == 0o640


def test_a_new_config_keeps_a_recordings_other_settings(tmp_path):
    write_calibration(MEASURED, tmp_path / "new.yaml")
    assert load_config(tmp_path / "new.yaml").localizer == MEASURED
