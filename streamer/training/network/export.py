"""The trained network as a streaming 8-bit ONNX graph, which takes one block and what it remembers of earlier ones.

The scales are fixed here, not found at run time, so that one call's result cannot depend on the rest of its batch.
"""

from dataclasses import dataclass

import numpy as np
import onnx
import torch
from onnx import TensorProto, helper, numpy_helper
from torch import Tensor

from streamer.arrays import Floats
from streamer.audio.features import BANDS
from streamer.embedding.network import BLOCK_INPUTS
from streamer.training.network.graph import Graph, eight_bit
from streamer.training.network.model import INPUT_SCALE, Convolution, SpeakerNetwork, Stage

_UNCLIPPED = 0.99999


@dataclass(frozen=True)
class _Value:
    """A tensor (calls, frames, bands, channels) of bytes in the graph, and its true values on the example."""

    name: str
    example: Tensor
    scale: float
    zero: int

    @property
    def coding(self) -> tuple[np.ndarray, np.ndarray]:
        return np.array(self.scale, np.float32), np.array(self.zero, np.uint8)


class _Trunk(Graph):
    def __init__(self) -> None:
        super().__init__()
        self.contexts: list[str] = []
        self.context_size = 0
        self.frames = BLOCK_INPUTS

    def value(self, example: Tensor) -> _Value:
        """One that is never negative gets zero as its lowest code, so that coding it applies the ReLU."""
        reach = float(np.quantile(abs(_array(example)), _UNCLIPPED)) + 1e-6
        zero = 128 if example.min() < 0 else 0
        return _Value(f"value{len(self.nodes)}", example, reach / (255 - zero), zero)

    def convolve(self, layer: Convolution, inputs: _Value, *, relu: bool) -> _Value:
        source = self._with_past(inputs, layer.past) if layer.past else inputs.name
        self.frames //= layer.stride[0]
        codes, scales = eight_bit(_array(layer.weight()))
        bias = np.round(_array(layer.bias) / (scales * inputs.scale)).astype(np.int32)
        example = layer(inputs.example)
        outputs = self.value(example.relu() if relu else example)
        weights = codes, scales, np.zeros(len(scales), np.int8)
        shape = {"strides": layer.stride, "pads": [0, layer.shape[2] // 2] * 2, "channels_last": 1}
        self.add(
            "QLinearConv",
            source,
            *inputs.coding,
            *weights,
            *outputs.coding,
            bias,
            name=outputs.name,
            domain="com.microsoft",
            **shape,
        )
        return outputs

    def stage(self, stage: Stage, inputs: _Value) -> _Value:
        shortcut = branch = self.convolve(stage.entry, inputs, relu=True)
        for layer in stage.branch:
            assert isinstance(layer, Convolution)
            branch = self.convolve(layer, branch, relu=layer is not stage.branch[-1])
        outputs = self.value((shortcut.example + branch.example).relu())
        operands = shortcut.name, *shortcut.coding, branch.name, *branch.coding, *outputs.coding
        self.add("QLinearAdd", *operands, name=outputs.name, domain="com.microsoft")
        return outputs

    def _with_past(self, inputs: _Value, frames: int) -> str:
        _, channels, _, bands = inputs.example.shape
        start, self.context_size = self.context_size, self.context_size + frames * bands * channels
        past = self.add("Slice", "context", [start], [self.context_size], [1])
        latest = self.add("Flatten", self.add("Slice", inputs.name, [-frames], [self.frames], [1]))
        if inputs.zero:
            # So that a new call's context of zero bytes stands for values of zero.
            past, latest = (self.add("BitwiseXor", name, inputs.coding[1]) for name in (past, latest))
        self.contexts.append(latest)
        return self.add("Concat", self.add("Reshape", past, [-1, frames, bands, channels]), inputs.name, axis=1)


def export_trunk(network: SpeakerNetwork, example: Floats) -> bytes:
    """`example` is a batch of typical inputs, from which each layer's range is taken."""
    graph = _Trunk()
    value = graph.value(torch.from_numpy(example).permute(0, 3, 1, 2) * INPUT_SCALE)
    graph.add(
        "QuantizeLinear", "inputs", np.array(value.scale / INPUT_SCALE, np.float32), value.coding[1], name=value.name
    )
    with torch.no_grad():
        for stage in network.stages:
            assert isinstance(stage, Stage)
            value = graph.stage(stage, value)
    graph.add("DequantizeLinear", graph.add("Reshape", value.name, [0, 0, -1]), *value.coding, name="outputs")
    graph.add("Concat", *graph.contexts, axis=1, name="next_context")
    ends = [
        helper.make_tensor_value_info(name, kind, ["calls", *shape])
        for name, kind, shape in (
            ("inputs", TensorProto.FLOAT, [BLOCK_INPUTS, BANDS, 2]),
            ("context", TensorProto.UINT8, [graph.context_size]),
            ("outputs", TensorProto.FLOAT, [graph.frames, value.example[0, :, 0].numel()]),
            ("next_context", TensorProto.UINT8, [graph.context_size]),
        )
    ]
    return graph.serialized(ends[:2], ends[2:])


def export_head(network: SpeakerNetwork) -> Floats:
    """The linear part of the head (pooled, EMBEDDING). The back end brings its own center."""
    size = next(network.head.parameters()).numel()
    return _array(network.head(torch.eye(size)) - network.head(torch.zeros(1, size)))


@torch.no_grad()
def imported(trunk: bytes, head: Floats, example: Floats) -> SpeakerNetwork:
    """The way back from the two exports, so that training can go on from a bundle's network."""
    graph, network = onnx.load_from_string(trunk).graph, SpeakerNetwork()
    constants = {constant.name: torch.tensor(numpy_helper.to_array(constant)) for constant in graph.initializer}
    layers = (module for module in network.modules() if isinstance(module, Convolution))
    for layer, node in zip(layers, (node for node in graph.node if node.op_type == "QLinearConv"), strict=True):
        input_scale, codes, scales, bias = (constants[node.input[index]] for index in (1, 3, 4, 8))
        layer.take(codes * scales[:, None, None, None], bias * scales * input_scale)
    statistics = network.statistics(torch.from_numpy(example))
    weight = torch.from_numpy(head).T * statistics.std(0)
    network.get_parameter("head.embedding.weight").copy_(weight / weight.norm(dim=1).mean())
    return network


def _array(tensor: Tensor) -> Floats:
    return np.ascontiguousarray(tensor.detach().numpy())
