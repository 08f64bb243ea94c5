import hashlib
import json
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from onloc_edge.embedding import MODEL_INFO_KEY
from onloc_edge.engines import open_engine
from onloc_edge.engines.references import REFERENCES_KEY, reference_pictures
from onloc_edge.errors import InputError
from tests.toy_model import ToyEngine

FIXTURE = Path(__file__).parents[1] / "fixtures" / "toy-v1.onnx"


def test_a_version_1_model_gives_the_numpy_toys_outputs():
    picture = reference_pictures(224)[1]
    with closing(open_engine(FIXTURE)) as engine:
        found, expected = engine.embed_patch(picture), ToyEngine().embed_patch(picture)
    np.testing.assert_allclose(found.descriptor, expected.descriptor, atol=1e-4)
    np.testing.assert_allclose(found.tokens, expected.tokens, atol=1e-3)


def test_reference_pictures_never_change():
    digest = hashlib.sha256(np.stack(reference_pictures(224)).tobytes()).hexdigest()
    assert digest[:16] == "eefac45d278fb63a"


@pytest.mark.parametrize(
    ("name", "damage", "cause"),
    [
        ("empty.onnx", lambda data: b"", "truncated, corrupt or not ONNX"),
        ("cut.onnx", lambda data: data[:5000], "truncated, corrupt or not ONNX"),
        ("text.ONNX", lambda data: b"<html>404</html>", "truncated, corrupt or not ONNX"),
        ("hole.onnx", lambda data: data[:4096] + bytes(4096) + data[8192:], "does not reproduce"),
        ("model.pt", lambda data: data, "neither an .onnx nor a .plan"),
        ("model.plan", lambda data: data, "needs TensorRT"),
    ],
)
def test_a_bad_file_gets_one_line(tmp_path, monkeypatch, capfd, name, damage, cause):
    monkeypatch.setitem(sys.modules, "tensorrt", None)
    (tmp_path / name).write_bytes(damage(FIXTURE.read_bytes()))
    with pytest.raises(InputError, match=f"{name}: .*{cause}"):
        open_engine(tmp_path / name)
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("name", ["absent.onnx", "absent.plan"])
def test_a_missing_file_is_named(tmp_path, name):
    with pytest.raises(InputError, match=f"{name}: no such file"):
        open_engine(tmp_path / name)


@pytest.mark.parametrize(
    ("key", "change", "cause"),
    [
        (MODEL_INFO_KEY, None, "not an onloc-edge model"),
        (MODEL_INFO_KEY, {"format_version": 2, "new": 1}, "format version 2.*Upgrade"),
        (MODEL_INFO_KEY, {"input_px": "large"}, "damaged .input_px"),
        (MODEL_INFO_KEY, {"input_px": 112}, "shapes that its metadata states"),
        (REFERENCES_KEY, None, "no reference outputs"),
        (REFERENCES_KEY, {"tokens": "AAAA"}, "damaged reference outputs"),
    ],
)
def test_bad_metadata_is_named(tmp_path, key, change, cause):
    onnx = pytest.importorskip("onnx")
    model = onnx.load(FIXTURE)
    metadata = {entry.key: entry.value for entry in model.metadata_props}
    entry = json.loads(metadata.pop(key))
    if change:
        metadata[key] = json.dumps(entry | change)
    onnx.helper.set_model_props(model, metadata)
    onnx.save(model, tmp_path / "model.onnx")
    with pytest.raises(InputError, match=cause):
        open_engine(tmp_path / "model.onnx")


def test_an_arm_board_gets_a_thread_for_each_core_that_is_online(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr("platform.machine", lambda: "aarch64")
    monkeypatch.setattr("os.sched_getaffinity", lambda _: {0}, raising=False)
    with closing(open_engine(FIXTURE)) as engine:
        assert engine._session.get_session_options().intra_op_num_threads == 1
