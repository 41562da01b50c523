"""The tuned encoder as an 8-bit ONNX graph, from windows of speech to their embeddings.

onnxruntime's 8-bit LSTM takes each scale from the extremes of the whole batch. Every layer therefore gets two idle
units that always hold the extremes, so that one call's result cannot depend on the rest of its batch.
"""

import numpy as np
from onnx import TensorProto, helper

from streamer.arrays import Floats
from streamer.audio.features import BANDS
from streamer.training.network.encoder import HIDDEN, LAYERS, LOG_RANGE, MEAN_REMOVED, MELS, RecurrentEncoder
from streamer.training.network.graph import Graph, eight_bit

_IDLE = 2
_WIDE_OPEN = 30
# torch orders the gates as input, forget, cell and output.
_ONNX_GATES = [0, 3, 1, 2]


def export_encoder(encoder: RecurrentEncoder) -> bytes:
    weights = {name: tensor.numpy() for name, tensor in encoder.state_dict().items()}
    graph = Graph()
    outputs = _inputs(graph, weights)
    for number in range(LAYERS):
        inward, recurrent, *biases = (
            weights[f"layers.{number}.{name}_l0"].reshape(4, HIDDEN, -1)[_ONNX_GATES]
            for name in ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
        )
        bias = np.sum(biases, axis=0)[..., 0]
        if number == 0:
            # The details come in [0, 1], as the mel powers do. Rounded weights must not move their center.
            inward[..., MELS:] *= 2
            codes, scales = eight_bit(inward.reshape(4 * HIDDEN, -1))
            bias -= (codes[:, MELS:].sum(axis=1) * scales).reshape(4, HIDDEN) / 2
        outputs = _layer(graph, outputs, inward, recurrent, bias)
    pooled = graph.add("Einsum", "ramp", outputs, equation="t,tbh->bh")
    hidden = np.pad(weights["hidden.weight"].T, ((0, _IDLE), (0, 0)))
    rectified = graph.add("Relu", graph.add("Gemm", pooled, hidden, weights["hidden.bias"]))
    normalized = graph.add("LpNormalization", rectified)
    graph.add("Gemm", normalized, weights["embedding.weight"].T, weights["embedding.bias"], name="embeddings")
    shapes: dict[str, list[str | int]] = {
        "spectra": ["frames", "windows", BANDS],
        "means": ["windows", BANDS],
        "ramp": ["frames"],
    }
    return graph.serialized(
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, shape) for name, shape in shapes.items()],
        [helper.make_tensor_value_info("embeddings", TensorProto.FLOAT, ["windows", HIDDEN])],
    )


def _inputs(graph: Graph, weights: dict[str, Floats]) -> str:
    """The first layer's, in [0, 1], with the top of that range among them."""
    one = np.array(1, np.float32)
    line = graph.add("Mul", graph.add("Sub", "means", weights["usual_spectrum"]), one * MEAN_REMOVED)
    powers = graph.add("Exp", graph.add("Sub", "spectra", line))
    # In double precision, where the order of a sum never shows in a code.
    totals = graph.add("Cast", graph.add("MatMul", powers, np.ones((BANDS, 1), np.float32)), to=TensorProto.DOUBLE)
    level = graph.add("Cast", graph.add("ReduceMean", totals, [0]), to=TensorProto.FLOAT)
    mels = graph.add("Div", graph.add("MatMul", powers, weights["to_mels"]), level)
    details = graph.add(
        "Div", graph.add("Sub", "spectra", graph.add("Sub", "means", one * LOG_RANGE)), 2 * LOG_RANGE * one
    )
    inputs = graph.add("Clip", graph.add("Concat", mels, details, axis=2), 0 * one, one)
    return graph.add("Pad", inputs, [0, 0, 0, 0, 0, _IDLE], one)


def _layer(graph: Graph, inputs: str, inward: Floats, recurrent: Floats, bias: Floats) -> str:
    """From weights (gates, HIDDEN, inputs) and a bias (gates, HIDDEN)."""
    idle = np.full((4, _IDLE), _WIDE_OPEN, np.float32)
    idle[-1, -1] *= -1
    biases = np.concatenate([bias, idle], axis=1).ravel()
    codes, codings = [], []
    for matrix in (inward, recurrent):
        rows, scales = eight_bit(np.pad(matrix, ((0, 0), (0, _IDLE), (0, _IDLE))).reshape(len(biases), -1))
        codes.append(rows.T[None])
        codings += [scales[None], np.zeros((1, len(scales)), np.int8)]
    both_biases, absent = np.pad(biases, (0, len(biases)))[None], [""] * 4
    operands: list[str | np.ndarray] = [inputs, *codes, both_biases, *absent, *codings]
    outputs = graph.add("DynamicQuantizeLSTM", *operands, hidden_size=HIDDEN + _IDLE, domain="com.microsoft")
    return graph.add("Squeeze", outputs, [1])
