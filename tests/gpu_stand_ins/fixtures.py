"""Fixtures that put the stand-ins in place, or insist on the real thing."""

import shutil
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from onloc_edge.engines import build, cuda
from onloc_edge.errors import InputError
from tests.gpu_stand_ins import cuda_driver, cupy_driver, tensorrt
from tests.toy_model import write_toy_onnx


def ladder_folder(name):
    folder = Path(sys.prefix, "ladder", name)
    if not (folder / "installed").is_file():
        pytest.skip(f"{name} is not installed: run .ci/install-ladder")
    return folder


def real_gpu():
    cupy_driver.install_if_needed()
    try:
        return cuda.Gpu()
    except InputError as error:
        pytest.skip(f"no CUDA GPU: {error.subject} {error.cause}")


@pytest.fixture(scope="session")
def host_shim(tmp_path_factory):
    if not shutil.which("g++"):
        pytest.skip("the host shim needs g++")
    return cuda_driver.compile_host_shim(tmp_path_factory.mktemp("shim"))


@pytest.fixture
def driver(host_shim, monkeypatch):
    stand_in = cuda_driver.Driver(host_shim)
    monkeypatch.setitem(sys.modules, "pycuda", SimpleNamespace(driver=stand_in))
    monkeypatch.setattr(cuda, "compile_kernels", lambda architecture: cuda_driver.CUBIN)
    yield stand_in
    assert stand_in.pushed == 0, "pycuda would abort at exit"


@pytest.fixture
def trt(driver, monkeypatch):
    """The stand-in TensorRT's switches and its record of builds."""
    pytest.importorskip("onnx")
    monkeypatch.setitem(sys.modules, "tensorrt", tensorrt)
    return tensorrt._reset(driver)


@pytest.fixture(params=["host", pytest.param("cuda", marks=pytest.mark.gpu)])
def gpu(request):
    """A Gpu with the kernels loaded: once on the host shim, and once for real."""
    if request.param == "host":
        request.getfixturevalue("driver")
        device, cubin = cuda.Gpu(), cuda_driver.CUBIN
    else:
        device = real_gpu()
        cubin = cuda.compile_kernels(device.architecture)
    with device.current():
        device.load_kernels(cubin)
    return device


@pytest.fixture(scope="session")
def toy_onnx(tmp_path_factory):
    pytest.importorskip("onnx")
    return write_toy_onnx(tmp_path_factory.mktemp("toy") / "model.onnx")


@pytest.fixture
def toy_plan(trt, toy_onnx, tmp_path):
    build.build_engine(toy_onnx, tmp_path / "model.plan", say=lambda line: None)
    trt.builds.clear()
    return tmp_path / "model.plan"
