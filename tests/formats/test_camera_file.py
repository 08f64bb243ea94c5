import json
from dataclasses import astuple, replace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from onloc_edge.errors import InputError
from onloc_edge.formats.camera_file import (
    is_camera_file,
    read_camera,
    read_focal_sigma,
    write_camera,
)
from onloc_edge.geometry.camera import Camera
from tests.as_saved import AS_SAVED

LENS = Camera(640, 480, 500.25, 501.5, 320.5, 238.0, "pinhole", (-0.2, 0.05, 1e-05, -0.002))
FISHEYE = replace(LENS, model="fisheye")
KALIBR = """cam0:
  camera_model: pinhole
  intrinsics: [500.25, 501.5, 320.5, 238]
  distortion_model: radtan
  distortion_coeffs: [-0.2, 0.05, 1e-05, -0.002]
  resolution: [640, 480]
"""
ROS_INI = """[image]\nwidth\n640\nheight\n480\n[cam]
camera matrix\n500.25 0 320.5\n0 501.5 238\n0 0 1
distortion\n-0.2 0.05 1e-05 -0.002 0\n"""


def read(folder, text, name="camera.yaml"):
    (folder / name).write_text(text)
    return read_camera(folder / name)


@pytest.mark.parametrize(
    "camera",
    [LENS, FISHEYE, replace(LENS, distortion=()), replace(LENS, distortion=(0.1 / 3,) * 8)],
)
def test_a_written_camera_reads_back_exactly(tmp_path, camera):
    write_camera(camera, tmp_path / "camera.yaml")
    assert read_camera(tmp_path / "camera.yaml") == camera


@pytest.mark.parametrize("name", ["out.yml", "out.xml", "out.json"])
def test_files_that_opencv_writes(tmp_path, name):
    storage = cv2.FileStorage(str(tmp_path / name), cv2.FILE_STORAGE_WRITE)
    storage.write("image_width", 640)
    storage.write("image_height", 480)
    storage.write("camera_matrix", np.array([[500.25, 0, 320.5], [0, 501.5, 238], [0, 0, 1]]))
    storage.write("distortion_coefficients", np.array([[*LENS.distortion, 0]]))
    storage.release()
    assert read_camera(tmp_path / name) == LENS


def test_kalibr_and_ros_ini(tmp_path):
    assert read(tmp_path, KALIBR) == LENS
    assert read(tmp_path, KALIBR.replace("radtan", "Equidistant")) == FISHEYE
    assert read(tmp_path, ROS_INI, "camera.INI") == LENS


def test_a_field_of_view_is_a_rough_start(tmp_path):
    camera = read(tmp_path, "image_width: 640\nimage_height: 480\nhorizontal_fov_deg: 90\n")
    assert (camera.fx_px, camera.cx_px) == pytest.approx((320, 319.5))


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("500.25, 501.5", "4.5, 4.5", "pixels, not millimetres"),
        ("500.25", "500,25", "5 numbers where 4 belong"),
        ("500.25", ".nan", "other than numbers"),
        ("[640, 480]", "[320, 240]", "principal point"),
        ("[640, 480]", "[64000, 48000]", "80 megapixels"),
        ("radtan", "fov", "model fov is not supported"),
        ("model: pinhole", "model: omni", "other than pinhole"),
        (", -0.002]", "]", "3 distortion coefficients"),
        ("cam0", "imu0", "has no camera_matrix"),
    ],
)
def test_faults_are_named(tmp_path, old, new, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, KALIBR.replace(old, new))


@pytest.mark.parametrize(
    ("name", "fx_px", "model", "count"),
    [
        ("opencv/left_intrinsics.yml", 535.9157, "pinhole", 5),
        ("ros/calib5.ini", 369.3446, "pinhole", 5),
        ("ros/calib8.ini", 369.3446, "pinhole", 7),
        ("ros/test_calibration.yaml", 1168.68, "pinhole", 4),
        ("kalibr/euroc_mav/kalibr_imucam_chain.yaml", 458.654, "pinhole", 4),
        ("kalibr/uzhfpv_outdoor/kalibr_imucam_chain.yaml", 277.4787, "fisheye", 4),
    ],
)
def test_real_files(data_dir, name, fx_px, model, count):
    camera = read_camera(data_dir / "samples/calibration" / name)
    assert (round(camera.fx_px, 4), camera.model, len(camera.distortion)) == (fx_px, model, count)


SURVEY = Camera(
    4000, 3000, 2850, 2850, 2011.5, 1481.5, "pinhole", (-0.112, 0.047, 0.0011, -0.0006, -0.009)
)
EUROC = Camera(752, 480, 471.3, 469.8, 371.5, 243.2, "pinhole", (-0.271, 0.068, 0.0003, -0.0002))
SAVED = {
    "camera-euroc/sensor.yaml": EUROC,
    "camera-odm-and-metashape/cameras.json": SURVEY,
    "camera-odm-and-metashape/metashape.xml": SURVEY,
    "inspect-opencv-json/lens.json": SURVEY,
}
METASHAPE = (AS_SAVED / "camera-odm-and-metashape/metashape.xml").read_text()


def assert_same(found, wanted):
    assert astuple(found)[:6] == pytest.approx(astuple(wanted)[:6])
    assert (found.model, found.distortion) == (wanted.model, wanted.distortion)


@pytest.mark.parametrize("name", SAVED)
@pytest.mark.parametrize("saved", [str, lambda text: "\ufeff\n" + text.replace("\n", "\t\r\n")])
def test_other_programs_files(tmp_path, name, saved):
    copy = tmp_path / (AS_SAVED / name).name
    assert_same(read(tmp_path, saved((AS_SAVED / name).read_text()), copy.name), SAVED[name])
    assert is_camera_file(copy) and read_focal_sigma(copy) == 0


def test_outlines_and_configs_are_not_taken_for_lenses():
    assert not is_camera_file(AS_SAVED / "cut-kml-and-fence/site.kml")
    assert not is_camera_file(AS_SAVED / "cut-kml-and-fence/fence.plan")
    assert not is_camera_file(AS_SAVED.parent / "onloc-v1.yaml")


@pytest.mark.parametrize(("kind", "model"), [("perspective", "pinhole"), ("fisheye", "fisheye")])
def test_opensfm_counts_in_the_longer_side_of_an_upright_image(tmp_path, kind, model):
    lens = {"projection_type": kind, "width": 600, "height": 800, "focal": 0.5, "k1": 0.1, "k2": 0}
    found = read(tmp_path, json.dumps([{"cameras": {"a": lens}, "shots": {}}]), "model.json")
    assert found == Camera(600, 800, 400, 400, 299.5, 399.5, model, (0.1,))
    with pytest.raises(InputError, match="holds 2 lenses"):
        read(tmp_path, json.dumps({"a": lens, "b": lens | {"focal": 0.9}}), "cameras.json")


@pytest.mark.parametrize(
    "text",
    [
        """<document><chunk><sensors><sensor>
        <calibration type="frame" class="initial"><f>450</f></calibration>
        <calibration type="frame" class="adjusted"><resolution width="640" height="480"/>
        <f>500</f><cx>2</cx><b1>1.5</b1><p1>0.01</p1></calibration>
        </sensor></sensors></chunk></document>""",
        """<calibration><width>640</width><height>480</height><fx>501.5</fx><fy>500</fy>
        <cx>322</cx><cy>240</cy><p1>0.01</p1></calibration>""",
    ],
    ids=["project", "photoscan"],
)
def test_metashapes_other_layouts(tmp_path, text):
    wanted = Camera(640, 480, 501.5, 500, 321.5, 239.5, "pinhole", (0, 0, 0, 0.01))
    assert read(tmp_path, text, "cameras.xml") == wanted


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("<date>", "<k4>0.02</k4><date>", "terms that OpenCV's plumb_bob model lacks"),
        ("<date>", "<b2>30</b2><date>", "skew of 30 px"),
        (">frame<", ">spherical<", "projection spherical is not supported"),
    ],
)
def test_a_term_that_would_be_lost_is_refused(tmp_path, old, new, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, METASHAPE.replace(old, new), "lens.xml")


def test_four_coefficients_of_no_stated_model_are_refused(tmp_path):
    text = "%YAML:1.0\nresolution: [640, 480]\nK: [500.25, 0, 320.5, 0, 501.5, 238, 0, 0, 1]\n"
    text += "D: [-0.2, 0.05, 1e-05, -0.002]\n"
    with pytest.raises(InputError, match="may be a fisheye's or a pinhole's"):
        read(tmp_path, text)
    assert read(tmp_path, f"{text}distortion_model: fisheye\n") == FISHEYE


def test_a_fault_in_an_opencv_file_is_placed(tmp_path):
    with pytest.raises(InputError, match=r"not a valid OpenCV file \(line 3: "):
        read(tmp_path, "%YAML:1.0\nimage_width: 640\nK: [1, 2 }\n")


@pytest.mark.parametrize("name", SAVED)
@given(share=st.floats(0, 1))
def test_a_file_cut_anywhere_gives_the_lens_or_a_message(tmp_path_factory, name, share):
    text = (AS_SAVED / name).read_text()
    try:
        found = read(tmp_path_factory.getbasetemp(), text[: int(share * len(text))], name[-8:])
    except InputError as error:
        assert name[-8:] in str(error)
    else:
        assert_same(found, SAVED[name])


def test_the_uncertainty_of_a_lens_stays_with_it(tmp_path):
    path = tmp_path / "camera.yaml"
    write_camera(LENS, path, focal_sigma=0.04)
    assert (read_camera(path), read_focal_sigma(path)) == (LENS, 0.04)
    read(tmp_path, "image_width: 640\nimage_height: 480\nhorizontal_fov_deg: 90\n")
    assert read_focal_sigma(path) == 0.06
    write_camera(LENS, path, focal_sigma=5)
    with pytest.raises(InputError, match=r"0\.05 for 5 %"):
        read_focal_sigma(path)
