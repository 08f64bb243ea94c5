"""What NVIDIA's code can confirm without a GPU: names, signatures, and that the graph builds."""

import inspect
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

from onloc_edge.embedding import DESCRIPTOR, INPUT, TOKENS, Embedding
from onloc_edge.engines.build import build_engine
from onloc_edge.engines.onnx_engine import OnnxEngine, normalise
from onloc_edge.engines.references import MAX_DISTANCE, self_test, stored_references
from tests.gpu_stand_ins import tensorrt
from tests.gpu_stand_ins.fixtures import ladder_folder, real_gpu

DUMP_DOCSTRINGS = """
import json, tensorrt_bindings as trt
classes = {name: kind for name, kind in vars(trt).items() if isinstance(kind, type)}
print(json.dumps({n: {m: getattr(k, m).__doc__ for m in dir(k)} for n, k in classes.items()}))
"""
BUILD_WITH_RTX = """
import sys, pathlib, tensorrt_rtx_bindings as trt
from onloc_edge.engines.tensorrt_api import compile_graph
path = pathlib.Path(sys.argv[1])
engine, timings = compile_graph(trt, path.read_bytes(), sys.argv[2], b"", path)
print(len(engine))
"""


def run_beside(name, *arguments):
    folder = str(ladder_folder(name))
    path = os.pathsep.join([folder, *sys.path])
    environment = os.environ | {"PYTHONPATH": path, "LD_LIBRARY_PATH": folder}
    command = [sys.executable, "-c", *arguments]
    return subprocess.run(command, env=environment, capture_output=True, text=True)


def accepts(docstring, method, names):
    """Whether an overload starts with these parameters and needs no more."""
    for signature in re.findall(rf"{method}\((self: .*)\) ->", docstring):
        real = re.findall(r"(\w+): ([^,]*)", signature)
        if [name for name, _ in real[: len(names)]] == names and all(
            " = " in rest for _, rest in real[len(names) :]
        ):
            return True
    return False


@pytest.mark.parametrize("version", ["10.3", "10.16", "11.4"])
def test_the_stand_in_has_nothing_that_the_real_bindings_lack(version):
    real = json.loads(run_beside(f"tensorrt-{version}", DUMP_DOCSTRINGS).stdout)
    checked = 0
    for name, kind in inspect.getmembers(tensorrt, inspect.isclass):
        if kind.__module__ != tensorrt.__name__:
            continue
        for member, value in {**vars(kind), **getattr(kind, "__members__", {})}.items():
            if member.startswith("_") and member != "__init__":
                continue
            assert member in real[name], f"{name}.{member}"
            if inspect.isfunction(value):
                names = list(inspect.signature(value).parameters)
                assert accepts(real[name][member], member, names), f"{name}.{member}{names}"
            checked += 1
    assert checked >= 25


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    pytest.importorskip("torch")
    from onloc_train.export import export

    path = tmp_path_factory.mktemp("exported") / "model.onnx"
    export(path)
    return path


@pytest.fixture(scope="module")
def mixed(exported):
    import onnx

    from onloc_edge.engines.half_precision import to_mixed_precision

    return to_mixed_precision(onnx.load(exported))


@pytest.mark.desktop
def test_tensorrt_rtx_builds_the_real_model_in_both_precisions(exported, mixed, tmp_path):
    (tmp_path / "mixed.onnx").write_bytes(mixed.SerializeToString())
    sizes = {}
    for precision, path in (("fp32", exported), ("fp16", tmp_path / "mixed.onnx")):
        run = run_beside("tensorrt-rtx", BUILD_WITH_RTX, path, precision)
        assert run.returncode == 0, run.stderr
        sizes[precision] = int(run.stdout.split()[-1])
    assert 0.45 < sizes["fp16"] / sizes["fp32"] < 0.7


def test_tensorrt_rtx_refusals_come_back_by_name(toy_onnx, tmp_path):
    (tmp_path / "odd.onnx").write_bytes(toy_onnx.read_bytes().replace(b'"\x03Sin', b'"\x03Odd'))
    run = run_beside("tensorrt-rtx", BUILD_WITH_RTX, tmp_path / "odd.onnx", "fp32")
    assert "odd.onnx: is refused by TensorRT's parser" in run.stderr


@pytest.mark.desktop
def test_mixed_precision_passes_the_self_test_with_room_to_spare(exported, mixed):
    import onnx

    # The converter's own notes of types are not trusted.
    rounded = onnx.ModelProto()
    rounded.CopyFrom(mixed)
    del rounded.graph.value_info[:]
    values = onnx.shape_inference.infer_shapes(rounded, strict_mode=True).graph.value_info
    in_half = {v.name for v in values if v.type.tensor_type.elem_type == onnx.TensorProto.FLOAT16}
    nodes = mixed.graph.node
    halves = [node for node in nodes if node.output[0] in in_half]
    assert all("backbone" in node.name for node in halves if node.op_type != "Cast")
    read_by_casts = {node.input[0] for node in nodes if node.op_type == "Cast"}
    assert not any(node.output[0] in read_by_casts for node in halves if node.op_type == "Cast")
    kinds = [node.op_type for node in halves]
    products = [node for node in nodes if node.op_type == "MatMul" and "backbone" in node.name]
    assert kinds.count("MatMul") == len(products) >= 8 and "LayerNormalization" not in kinds
    # ONNX Runtime computes in FP32, and rounds to FP16 only the tensors that are asked for.
    rounded.graph.output.extend(onnx.ValueInfoProto(name=node.output[0]) for node in halves)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(rounded.SerializeToString(), options)
    peaks = []

    class Rounding(OnnxEngine):
        def embed_patch(self, patch_bgr):
            values = session.run(None, {INPUT: normalise(patch_bgr, self.model)})
            peaks.extend(np.abs(value.astype(np.float32)).max() for value in values)
            named = dict(zip((out.name for out in session.get_outputs()), values, strict=True))
            return Embedding(named[DESCRIPTOR][0], named[TOKENS][0])

    engine = Rounding(exported)
    distance = self_test(engine, stored_references(engine, exported), Path("mixed"), "")
    print(f"distance {distance:.4f}, largest FP16 value {max(peaks):.0f}")
    assert distance < MAX_DISTANCE / 2
    assert max(peaks) < np.finfo(np.float16).max / 10


@pytest.mark.gpu
@pytest.mark.desktop
def test_the_real_model_builds_in_fp16_on_this_gpu(request, tmp_path):
    real_gpu()
    pytest.importorskip("tensorrt")
    header = build_engine(request.getfixturevalue("exported"), tmp_path / "model.plan")
    assert header.precision == "fp16"
