"""TensorRT's parser and builder, through calls that are the same from 10.3 to 11."""

from functools import cache
from pathlib import Path
from typing import Any

from onloc_edge.engines.cuda import Gpu, kernel_source_sha256
from onloc_edge.engines.plan import Precision, Target
from onloc_edge.errors import InputError

# JetPack 6.1's. Older parsers fail on LayerNormalization, or have no strong typing.
_OLDEST_VERSION = (10, 3)
# The GPU shares a Jetson's memory, and by default TensorRT may ask for all of it.
_WORKSPACE_BYTES = 1 << 30


class BuildFailed(InputError):
    """TensorRT could not make an engine of this graph."""


def import_tensorrt(subject: Path) -> Any:
    """The tensorrt module, or an error about the file that needed it."""
    remedy = (
        "Use the .onnx model here. On a Jetson, install nvidia-jetpack 6.1 or later and run a"
        " Python that sees the system's packages"
    )
    try:
        import tensorrt
    except ImportError as error:
        raise InputError(subject, f"needs TensorRT, which is missing ({error})", remedy) from error
    if tuple(map(int, tensorrt.__version__.split(".")[:2])) < _OLDEST_VERSION:
        raise InputError(subject, f"needs TensorRT 10.3, not {tensorrt.__version__}", remedy)
    return tensorrt


@cache
def logger(trt: Any) -> Any:
    """TensorRT keeps the first logger that it is given, which must therefore never be freed."""
    return trt.Logger(trt.Logger.ERROR)


def current_target(trt: Any, gpu: Gpu) -> Target:
    """What a plan must have been built for, to run here."""
    return Target(
        tensorrt=trt.__version__,
        gpu=gpu.name,
        architecture=gpu.architecture,
        kernels_sha256=kernel_source_sha256(),
    )


def compile_graph(
    trt: Any, graph: bytes, precision: Precision, timings: bytes, subject: Path
) -> tuple[bytes, bytes]:
    """Build ONNX bytes with the types that they state. Returns the engine and the timing cache."""
    remedy = "Export the model again with this release of onloc-edge, and free some memory"
    builder = trt.Builder(logger(trt))
    # TensorRT 10's parser sets LayerNorm's precision, which a strongly typed network may refuse.
    # FP32 is the last resort, and comes out the same without strong typing, so it does without.
    is_typed = precision == "fp16" or not trt.__version__.startswith("10.")
    strongly_typed = 1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED)
    network = builder.create_network(strongly_typed if is_typed else 0)
    parser = trt.OnnxParser(network, logger(trt))
    if not parser.parse(graph):
        detail = parser.get_error(0).desc() if parser.num_errors else "no reason given"
        raise BuildFailed(subject, f"is refused by TensorRT's parser ({detail})", remedy)
    config = builder.create_builder_config()
    config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, _WORKSPACE_BYTES)
    if precision == "fp32":
        # TF32 is on by default, and has no more digits than FP16.
        config.clear_flag(trt.BuilderFlag.TF32)
    timing_cache = config.create_timing_cache(timings)
    if timing_cache is None or not config.set_timing_cache(timing_cache, False):
        # It was damaged, or came from another GPU or version.
        timing_cache = config.create_timing_cache(b"")
        config.set_timing_cache(timing_cache, False)
    engine = builder.build_serialized_network(network, config)
    if engine is None:
        raise BuildFailed(subject, f"could not be built by TensorRT in {precision}", remedy)
    return bytes(memoryview(engine)), bytes(memoryview(timing_cache.serialize()))
