"""What the installer brings to a board, and what it asks of the board's own system."""

import importlib.util
import re
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

REPOSITORY = Path(__file__).parents[2]


@pytest.mark.parametrize(
    ("system", "python", "kernel"),
    [
        ("jetpack-6", "3.10", "5.15.148-tegra"),
        ("jetpack-7", "3.12", "6.8.12-tegra"),
        ("raspberry-pi", "3.13", "6.12.47+rpt-rpi-2712"),
    ],
)
def test_the_pins_hold_every_dependency_but_the_systems_own(system, python, kernel):
    text = (REPOSITORY / f"deploy/requirements/{system}.txt").read_text()
    pins = dict(re.findall(r"(?m)^([\w-]+)==(\S+)", text))
    tomllib = pytest.importorskip("tomllib")
    project = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]
    is_jetson = "tegra" in kernel
    wanted = project["dependencies"] + is_jetson * project["optional-dependencies"]["jetson"]
    board = {"platform_release": kernel, "python_version": python}
    for needed in map(Requirement, wanted):
        if "opencv" not in needed.name and (not needed.marker or needed.marker.evaluate(board)):
            pinned = pins.get(canonicalize_name(needed.name))
            assert pinned and pinned in needed.specifier, "run deploy/requirements/update.sh"
    assert pins["numpy"].startswith("1.26" if is_jetson else "2.")
    assert not re.search("opencv|tensorrt|torch", text) and ("pycuda" in pins) == is_jetson
    assert not re.match(r"1\.(19|2[0-3])\.", pins["onnxruntime"]), "aborts with cores offline"


@pytest.fixture
def check(tmp_path):
    path = REPOSITORY / "deploy/install/check_system.py"
    spec = importlib.util.spec_from_file_location("check_system", path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    module.NVIDIA_APT_SOURCE = tmp_path / "nvidia.list"
    return module


def test_a_pi_is_asked_for_nothing_of_nvidias(check, monkeypatch):
    monkeypatch.setattr(shutil, "which", lambda *_, **__: None)
    assert "nvcc" in check.missing_packages("jetson")
    assert not re.search("nvcc|TensorRT|nvidia", check.check_packages("pi"))


@pytest.mark.parametrize(("soc", "is_named"), [("<SOC>", True), ("t234", False)])
def test_an_images_unfinished_apt_source_is_named(check, monkeypatch, soc, is_named):
    monkeypatch.setattr(shutil, "which", lambda *_, **__: None)
    check.NVIDIA_APT_SOURCE.write_text(f"deb https://example.org/jetson/{soc} r36.4 main")
    assert ("s/<SOC>/t234/" in check.check_packages("jetson")) == is_named


@pytest.mark.skipif(sys.platform != "linux" or not shutil.which("g++"), reason="needs g++ and ldd")
def test_a_library_that_tensorrt_cannot_load_is_named(check, tmp_path, monkeypatch):
    (package := tmp_path / "tensorrt").mkdir()
    (package / "__init__.py").touch()
    link = ["g++", "-shared", "-x", "c++", "/dev/null", "-x", "none", "-Wl,--no-as-needed", "-o"]
    libraries = ["libnvdla_compiler.so", "libcuda.so.1"]
    for arguments in (libraries[:1], libraries[1:], [package / "tensorrt.so", *libraries]):
        subprocess.run([*link, *arguments], cwd=tmp_path, check=True)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "tensorrt", raising=False)
    check.missing_packages = lambda _: []
    assert check.check_packages("jetson").startswith("lacks libnvdla_compiler.so, which TensorRT")


def test_an_opencv_that_is_too_old_or_broken_is_named(check, monkeypatch):
    assert check.check_opencv("jetson") == ""
    monkeypatch.setitem(sys.modules, "cv2", SimpleNamespace(__version__="4.5.4", __file__="cv2.so"))
    assert re.match(r"has OpenCV 4\.5\.4 .*\nRemove python3-opencv", check.check_opencv("jetson"))
    monkeypatch.setitem(sys.modules, "cv2", None)
    assert "cannot be imported" in check.check_opencv("pi")
