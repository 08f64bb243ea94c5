import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import cv2
import pytest
from typer.testing import CliRunner

from onloc_edge.cli import app
from onloc_edge.cli.describe import describe
from onloc_edge.errors import InputError
from tests.as_saved import AS_SAVED
from tests.importers import logs

FIXTURES = Path(__file__).parents[1] / "fixtures"


def facts(path, text=None, crs=None):
    if text is not None:
        path.write_text(text, encoding="utf-8")
    return dict(re.split(r"  +", line, maxsplit=1) for line in describe(path, crs).split("\n"))


def test_an_area_under_any_name(tmp_path):
    found = facts(shutil.copyfile(FIXTURES / "area-v1.bin", tmp_path / "site.area"))
    assert (found["kind"], found["model"], found["patches"]) == ("area", "toy", "2")
    assert found["imagery"] == "0.10 km² at 2.00 m"
    assert found["terrain"] == "100.0 to 102.0 m"
    assert found["bounds"].startswith("151.198919,-33.900902,151.202162,-33.899098")


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("toy-v1.onnx", {"kind": "ONNX model", "model": "toy", "descriptor": "512 values"}),
        ("empty-v1.plan", {"kind": "TensorRT plan", "model": "toy"}),
        ("empty-v1.zip", {"kind": "bundle"}),
        ("flight-v1", {"truth": "3 frames"}),
        ("flight-v1/frames.csv", {"truth": "3 frames"}),
        ("flight-v1/camera.yaml", {"kind": "camera file"}),
    ],
)
def test_each_stored_format(name, expected):
    assert facts(FIXTURES / name).items() >= expected.items()


def test_the_real_flight(data_dir):
    found = facts(data_dir / "flights/campus")
    assert found["frames"].startswith("252 in 25")
    assert found["pitch"] == "-45.0 to -45.0°"
    assert found["yaw"].endswith("unknown in 71")


def test_a_field_of_view_comes_back(tmp_path):
    text = "image_width: 1000\nimage_height: 1000\nhorizontal_fov_deg: 72\n"
    assert facts(tmp_path / "lens.YML", text)["field of view"] == "72.0° × 72.0°"


def test_a_config_shows_its_defaults_and_what_it_lacks(tmp_path):
    found = facts(tmp_path / "onloc.yaml", "mount: {pitch_deg: -45}\n")
    assert (found["mount.pitch_deg"], found["output.message"]) == ("-45.0", "gps_input")
    assert found["complete for flight"].startswith("no, it lacks camera.source")
    with pytest.raises(InputError, match=r"unknown key mount\.pich_deg"):
        facts(tmp_path / "onloc.yaml", "mount: {pich_deg: -45}\n")


def test_fixes_are_counted_and_their_text_stays_text(tmp_path):
    found = facts(tmp_path / "fixes.csv", "image,status\na,fix\nb,fix\nc,\x1b[2Jlost\n")
    assert (found["frames"], found["fix"], found["\\u001b[2Jlost"]) == ("3", "2", "1")


@pytest.mark.desktop
def test_the_shipped_checkpoint_and_a_training_config():
    from onloc_train.config import CONFIGS
    from onloc_train.model.settings import SHIPPED

    found = facts(SHIPPED)
    assert (found["kind"], found["backbone"]) == ("checkpoint", "facebook/dinov2-small")
    assert int(found["head weights"].replace(",", "")) > 100_000
    assert {facts(path)["kind"] for path in CONFIGS.glob("*.yaml")} == {"training config"}


@pytest.mark.desktop
def test_a_map_a_dem_and_a_mission(tmp_path):
    from tests.maps.ground import Site, write_dem, write_map

    found = facts(write_map(tmp_path / "map.tif", Site(-16.8, 180.0), "EPSG:32760"))
    assert found["size"] == "240 × 240 px of 0.50 × 0.50 m"
    assert re.match(r"179\.9994\d+,-16\.8005\d+,-179\.9994", found["bounds"])
    assert re.match(
        r"24\d\.\d to 35\d\.\d \(no unit", facts(write_dem(tmp_path / "d.tif"))["values"]
    )
    plan = {"mission": {"plannedHomePosition": [0.0, 10.0, 0], "items": []}}
    found = facts(tmp_path / "survey.plan", "\ufeff" + json.dumps(plan))
    assert found["bounds kept"].startswith("9.995508,-0.004522,10.004492,0.004522")


@pytest.mark.parametrize("name", ["area-v1.bin", "toy-v1.onnx", "empty-v1.plan", "empty-v1.zip"])
@pytest.mark.parametrize("kept_bytes", [0, 20, 500])
def test_a_truncated_file_is_refused(tmp_path, name, kept_bytes):
    (tmp_path / name).write_bytes((FIXTURES / name).read_bytes()[:kept_bytes])
    with pytest.raises(InputError, match=name):
        describe(tmp_path / name)


def test_a_strangers_file_or_folder_is_refused(tmp_path):
    with pytest.raises(InputError, match="no kind of file that inspect knows"):
        facts(tmp_path / "notes.docx", "notes")
    with pytest.raises(InputError, match="not a flight folder"):
        describe(tmp_path)


def test_the_command_draws_an_area_with_the_base_install(tmp_path):
    script = "import sys; sys.modules.update(dict.fromkeys(['rasterio', 'torch', 'onnx']))\n"
    script += "from onloc_edge.cli import main; main()"
    command = [sys.executable, "-c", script, "inspect", FIXTURES / "area-v1.bin"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert "of the area is weak: see area-v1-weak.png" in done.stdout
    assert cv2.imread(str(tmp_path / "area-v1-weak.png")).shape[1] > 1000


@pytest.mark.parametrize(("name", "out"), [("toy-v1.onnx", "weak.png"), ("area-v1.bin", "a.bin")])
def test_a_picture_is_only_of_an_area_and_only_a_png(tmp_path, name, out):
    result = CliRunner().invoke(app, ["inspect", str(FIXTURES / name), "--out", tmp_path / out])
    assert isinstance(result.exception, InputError)
    assert not list(tmp_path.iterdir())


@pytest.mark.desktop
@pytest.mark.parametrize(
    ("writer", "name", "kind"),
    [
        (logs.write_dataflash, "00000042.BIN", "ArduPilot log"),
        (logs.write_tlog, "a.tlog", "MAVLink telemetry log"),
        (logs.write_ulog, "a.ulg", "PX4 log"),
        (logs.write_srt, "a.SRT", "DJI subtitles"),
    ],
)
def test_a_log_is_not_taken_for_an_area(tmp_path, writer, name, kind):
    found = facts(writer(tmp_path / name))
    assert found["kind"] == kind and re.match(r"151\.250000,-33\.[45]", found["bounds"])


@pytest.mark.desktop
@pytest.mark.parametrize(
    ("name", "label", "start"),
    [
        ("camera-euroc/sensor.yaml", "focal length", "471.3, 469.8 px"),
        ("camera-odm-and-metashape/cameras.json", "principal point", "2011.5, 1481.5 px"),
        ("camera-odm-and-metashape/metashape.xml", "principal point", "2011.5, 1481.5 px"),
        ("inspect-opencv-json/lens.json", "lens", "pinhole, distortion -0.112 0.047 0.0011"),
        ("inspect-dted-and-hgt-zip/n49.dt0", "values", "300.0 to 420.0 m"),
        ("inspect-dted-and-hgt-zip/N49E015.hgt.zip", "values", "300.0 to 420.0 m"),
        ("cut-kml-and-fence/site.kml", "bounds kept", "15.008978,49.507727,15.013123"),
        ("cut-kml-and-fence/fence.plan", "bounds kept", "15.008978,49.507727,15.013123"),
        ("cut-kmz-and-txt/route.kmz", "bounds kept", "15.003"),
        ("cut-kmz-and-txt/way.txt", "bounds kept", "15.003"),
        ("servo-gimbal-body-frame/flight.tlog", "gimbal attitudes", "41"),
    ],
)
def test_whatever_a_command_reads_is_described(name, label, start):
    assert facts(AS_SAVED / name)[label].startswith(start)
