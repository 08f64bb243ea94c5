"""Two engines behind one interface: ONNX Runtime for any computer, TensorRT for a Jetson."""

from pathlib import Path

from onloc_edge.embedding import Engine
from onloc_edge.engines.onnx_engine import EXPORT_AGAIN, OnnxEngine
from onloc_edge.engines.plan import BUILD_AGAIN, read_plan
from onloc_edge.engines.references import self_test, stored_references
from onloc_edge.errors import InputError


def open_engine(path: str | Path) -> Engine:
    """Open an `.onnx` file with ONNX Runtime or a `.plan` with TensorRT. The caller closes it."""
    path = Path(path)
    if path.suffix.lower() == ".onnx":
        return open_onnx(path)
    if path.suffix.lower() != ".plan":
        raise InputError(path, "is neither an .onnx nor a .plan file", "Give --engine one of those")
    from onloc_edge.engines.tensorrt_api import import_tensorrt
    from onloc_edge.engines.tensorrt_engine import TensorRtEngine

    if not path.is_file():
        raise InputError(path, "no such file", BUILD_AGAIN)
    import_tensorrt(path)
    return TensorRtEngine(read_plan(path), path)


def open_onnx(path: Path) -> OnnxEngine:
    """Open an exported model and run one reference picture, which reveals damaged weights."""
    if not path.is_file():
        raise InputError(path, "no such file", "Write a model with `onloc-edge export`")
    engine = OnnxEngine(path)
    self_test(engine, stored_references(engine, path), path, EXPORT_AGAIN, count=1)
    return engine
