"""Building an ONNX graph node by node."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from onnx import ValueInfoProto, helper, numpy_helper

from streamer.arrays import Floats, Ints

# Seven bits: with eight, processors without VNNI saturate while they add up products.
_LARGEST_WEIGHT = 63


class Graph:
    def __init__(self) -> None:
        self.nodes: list[Any] = []
        self._constants: list[Any] = []

    def add(self, operator: str, *inputs: str | np.ndarray | list[int], name: str = "", **attributes: Any) -> str:
        """Inputs are earlier nodes' names, or constants. Returns the name of the output."""
        names = [value if isinstance(value, str) else self._constant(np.asarray(value)) for value in inputs]
        name = name or f"{operator}{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, names, [name], **attributes))
        return name

    def serialized(self, inputs: Sequence[ValueInfoProto], outputs: Sequence[ValueInfoProto]) -> bytes:
        whole = helper.make_graph(self.nodes, "streamer", inputs, outputs, self._constants)
        opsets = [helper.make_opsetid("", 18), helper.make_opsetid("com.microsoft", 1)]
        data: bytes = helper.make_model(whole, opset_imports=opsets, ir_version=8).SerializeToString()
        return data

    def _constant(self, value: np.ndarray) -> str:
        self._constants.append(numpy_helper.from_array(value, name := f"constant{len(self._constants)}"))
        return name


def eight_bit(weight: Floats) -> tuple[Ints, Floats]:
    """The codes of a weight (outputs, ...), and a scale for each output."""
    scales = (abs(weight).max(axis=tuple(range(1, weight.ndim)), keepdims=True) / _LARGEST_WEIGHT + 1e-12).astype("f4")
    return np.round(weight / scales).astype(np.int8), scales.ravel()
