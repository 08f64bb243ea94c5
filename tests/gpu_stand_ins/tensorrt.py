"""A `tensorrt` that runs ONNX Runtime on the stand-in driver's memory.

Tests hold each public class, method, parameter and enum member here against NVIDIA's bindings.
Like the real one, it reports failure by returning None or False.
"""

import enum
from types import SimpleNamespace

import numpy as np
import onnxruntime

__version__ = "10.3.0"
_test = SimpleNamespace()


def _reset(driver):
    """`wrong` and `unbuildable` hold the precisions that a test wants to fail."""
    vars(_test).update(driver=driver, wrong=set(), unbuildable=set(), builds=[], parses=True)
    _test.parses_strongly_typed = True
    return _test


class NetworkDefinitionCreationFlag(enum.IntEnum):
    STRONGLY_TYPED = 1


class MemoryPoolType(enum.Enum):
    WORKSPACE = 0


class BuilderFlag(enum.Enum):
    TF32 = 7


class DataType(enum.Enum):
    FLOAT = 0


class Logger:
    ERROR = 1

    def __init__(self, min_severity):
        pass


class INetworkDefinition:
    _graph = None


class ParserError:
    def desc(self):
        return "Plugin not found"


class OnnxParser:
    num_errors = 1

    def __init__(self, network, logger):
        self._network = network

    def parse(self, model):
        self._network._graph = model
        return _test.parses and (_test.parses_strongly_typed or not self._network._is_typed)

    def get_error(self, index):
        return ParserError()


class ITimingCache:
    _timings = b""

    def serialize(self):
        return bytearray(__version__.encode())


class IBuilderConfig:
    _tf32, _cache = True, None

    def set_memory_pool_limit(self, pool, pool_size):
        pass

    def clear_flag(self, flag):
        self._tf32 = False

    def create_timing_cache(self, serialized_timing_cache):
        cache = ITimingCache()
        cache._timings = serialized_timing_cache
        return cache

    def set_timing_cache(self, cache, ignore_mismatch):
        if cache._timings not in (b"", __version__.encode()) and not ignore_mismatch:
            return False
        self._cache = cache
        return True


class Builder:
    def __init__(self, logger):
        _test.driver.require_context()

    def create_network(self, flags):
        network = INetworkDefinition()
        network._is_typed = flags == 1 << NetworkDefinitionCreationFlag.STRONGLY_TYPED
        assert network._is_typed or (flags == 0 and __version__.startswith("10."))
        return network

    def create_builder_config(self):
        return IBuilderConfig()

    def build_serialized_network(self, network, config):
        import onnx

        weights = onnx.load_from_string(network._graph).graph.initializer
        is_half = any(weight.data_type == onnx.TensorProto.FLOAT16 for weight in weights)
        precision = "fp16" if is_half else "fp32"
        assert network._is_typed or not is_half, "TensorRT would choose each layer's precision"
        _test.builds.append(
            SimpleNamespace(precision=precision, tf32=config._tf32, timings=config._cache._timings)
        )
        if precision in _test.unbuildable:
            return None
        return bytearray((b"wrong" if precision in _test.wrong else b"right") + network._graph)


class Runtime:
    def __init__(self, logger):
        _test.driver.require_context()

    def deserialize_cuda_engine(self, serialized_engine):
        if serialized_engine[:5] not in (b"right", b"wrong"):
            return None
        engine = ICudaEngine()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        engine._session = onnxruntime.InferenceSession(serialized_engine[5:], options)
        tensors = engine._session.get_inputs() + engine._session.get_outputs()
        engine._tensors = {tensor.name: tensor for tensor in tensors}
        engine._wrong = serialized_engine.startswith(b"wrong")
        return engine


class ICudaEngine:
    def get_tensor_shape(self, name):
        return self._tensors[name].shape

    def get_tensor_dtype(self, name):
        return DataType.FLOAT if self._tensors[name].type == "tensor(float)" else None

    def create_execution_context(self):
        context = IExecutionContext()
        context._engine, context._addresses = self, {}
        return context


class IExecutionContext:
    def set_tensor_address(self, name, memory):
        self._addresses[name] = memory
        return isinstance(memory, int)

    def execute_async_v3(self, stream_handle):
        _test.driver.require_context()
        if self._addresses.keys() != self._engine._tensors.keys():
            return False
        _test.driver.streams[stream_handle - 1].queue.append(self._run)
        return True

    def _run(self):
        image, *outputs = (
            _test.driver.memory[self._addresses[name]].bytes.view(np.float32).reshape(tensor.shape)
            for name, tensor in self._engine._tensors.items()
        )
        results = self._engine._session.run(None, {next(iter(self._engine._tensors)): image})
        for output, result in zip(outputs, results, strict=True):
            output[:] = np.roll(result, 1) if self._engine._wrong else result
