"""A model of about a millisecond with the real one's shapes, in NumPy and as an ONNX file.

A token is a projection of its cell's colours and edge strengths. The descriptor averages random
Fourier features of the cells, so overlapping pictures get similar ones.
"""

import numpy as np

from onloc_edge.embedding import DESCRIPTOR, INPUT, MODEL_INFO_KEY, TOKENS, Embedding, ModelInfo
from onloc_edge.engines.onnx_engine import normalise, tensor_shapes
from onloc_edge.engines.references import store_references
from onloc_edge.geometry.rectify import rectify

TOY_MODEL = ModelInfo(
    model_id="toy",
    backbone="toy",
    input_px=224,
    mean_rgb=(0.485, 0.456, 0.406),
    std_rgb=(0.229, 0.224, 0.225),
    descriptor_size=512,
    token_rows=16,
    token_size=32,
)
_CELL_PX = 14
# Differences within a 2 × 2 block of the green plane: across, down and the two diagonals.
_EDGES = 2 * np.float32([[1, -1, 1, -1], [1, 1, -1, -1], [2, 0, 0, -2], [0, 2, -2, 0]])
_FEATURES = 7
# Keeps a blank picture's outputs at unit length.
_FLOOR = np.float32(1e-3)


def _weights(model):
    random = np.random.RandomState(0)
    to_token = random.randn(_FEATURES, model.token_size).astype(np.float32)
    to_phase = 2 * random.randn(_FEATURES, model.descriptor_size).astype(np.float32)
    return to_token, to_phase


def _unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def _cell_means(planes, rows):
    pool = np.repeat(np.eye(rows, dtype=np.float32), planes.shape[-1] // rows, axis=1)
    pool /= pool[0].sum()
    return pool @ planes @ pool.T


class ToyEngine:
    """An Engine that gives the same outputs as the file from `write_toy_onnx`."""

    def __init__(self, model_id="toy"):
        self.model = TOY_MODEL.model_copy(update={"model_id": model_id})
        self._to_token, self._to_phase = _weights(self.model)

    def embed_patch(self, patch_bgr):
        rows = self.model.token_rows
        planes = normalise(patch_bgr, self.model)[0]
        blocks = np.stack([planes[1, row::2, col::2] for row in (0, 1) for col in (0, 1)])
        edges = np.abs(np.tensordot(_EDGES, blocks, 1))
        cells = np.concatenate([_cell_means(planes, rows), _cell_means(edges, rows)])
        cells = cells.transpose(1, 2, 0)
        descriptor = np.sin(cells.reshape(-1, _FEATURES) @ self._to_phase).mean(axis=0)
        tokens = (cells - cells.mean(axis=(0, 1))) @ self._to_token
        return Embedding(_unit(descriptor + _FLOOR), _unit(tokens + _FLOOR))

    def embed_views(self, frame_bgr, camera, windows):
        side_px = self.model.input_px
        return [self.embed_patch(rectify(frame_bgr, camera, window, side_px)) for window in windows]

    def close(self):
        pass


def write_toy_onnx(path, model_id="toy"):
    """Write the toy as `export` would, references included, and return `path`. Needs onnx."""
    import onnx
    from onnx.helper import make_node, make_tensor_value_info

    model = ToyEngine(model_id).model
    to_token, to_phase = _weights(model)
    edge_filters = np.zeros((4, 3, 2, 2), np.float32)
    edge_filters[:, 1] = _EDGES.reshape(4, 2, 2)
    weights = {"filters": edge_filters, "to_token": to_token, "to_phase": to_phase, "floor": _FLOOR}

    def pool(source, target, side_px):
        square = [side_px, side_px]
        return make_node("AveragePool", [source], [target], kernel_shape=square, strides=square)

    def unit(source, target):
        return [
            make_node("Add", [source, "floor"], [f"{source}_raised"]),
            make_node("ReduceL2", [f"{source}_raised"], [f"{source}_length"], axes=[-1]),
            make_node("Div", [f"{source}_raised", f"{source}_length"], [target]),
        ]

    nodes = [
        pool(INPUT, "colour", _CELL_PX),
        make_node("Conv", [INPUT, "filters"], ["differences"], "backbone", strides=[2, 2]),
        make_node("Abs", ["differences"], ["edges"]),
        pool("edges", "texture", _CELL_PX // 2),
        make_node("Concat", ["colour", "texture"], ["planes"], axis=1),
        make_node("Transpose", ["planes"], ["cells"], perm=[0, 2, 3, 1]),
        make_node("MatMul", ["cells", "to_phase"], ["phases"]),
        make_node("Sin", ["phases"], ["waves"]),
        make_node("ReduceMean", ["waves"], ["pooled"], axes=[1, 2], keepdims=0),
        *unit("pooled", DESCRIPTOR),
        make_node("ReduceMean", ["cells"], ["mean_cell"], axes=[1, 2]),
        make_node("Sub", ["cells", "mean_cell"], ["centred"]),
        make_node("MatMul", ["centred", "to_token"], ["projected"]),
        *unit("projected", TOKENS),
    ]
    image, *outputs = (
        make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)
        for name, shape in tensor_shapes(model).items()
    )
    initializers = [onnx.numpy_helper.from_array(np.asarray(v), k) for k, v in weights.items()]
    graph = onnx.helper.make_graph(nodes, "toy", [image], outputs, initializers)
    written = onnx.helper.make_model(
        graph, opset_imports=[onnx.helper.make_opsetid("", 17)], ir_version=8
    )
    onnx.helper.set_model_props(written, {MODEL_INFO_KEY: model.model_dump_json()})
    onnx.save(written, path)
    store_references(path)
    return path
