"""The built-in network: causal layers that see each frame once, then pooling by running sums."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from streamer.arrays import Floats, Ints
from streamer.audio.features import BANDS
from streamer.embedding.embedder import Block
from streamer.onnx_session import open_session

STRIDE = 4
BLOCK_INPUTS = 24
"""The network skips the last frame of each block, so that its stride divides what is left."""


def network_inputs(spectra: Floats, sums_before: Floats, frames_before: Floats) -> Floats:
    """(calls, frames, BANDS, 2): each spectrum less the running level, and less the running mean spectrum."""
    counts = frames_before[:, None, None] + np.arange(1, spectra.shape[1] + 1, dtype=np.float32)[:, None]
    means = (_running_sum(spectra.shape[1]) @ spectra + sums_before[:, None]) / counts
    inputs = np.empty((*spectra.shape, 2), np.float32)
    np.subtract(spectra, np.einsum("...i->...", means)[..., None] / BANDS, out=inputs[..., 0])
    np.subtract(spectra, means, out=inputs[..., 1])
    return inputs


@cache
def _running_sum(frames: int) -> Floats:
    return np.tri(frames, dtype=np.float32)


class NetworkState:
    """`moments` are sums of 1, the outputs and their squares. `context` is what the layers remember."""

    __slots__ = ("context", "moments")

    def __init__(self, moments: Floats, context: Ints) -> None:
        self.moments, self.context = moments, context


class NetworkEmbedder:
    def __init__(self, trunk: bytes) -> None:
        self._trunk = open_session(trunk)
        outputs, context = self._trunk.get_outputs()
        self._moments_size, self._context_size = 1 + 2 * outputs.shape[2], context.shape[1]

    def start(self) -> NetworkState:
        return NetworkState(np.zeros(self._moments_size, np.float32), np.zeros(self._context_size, np.uint8))

    def advance(self, states: Sequence[NetworkState], block: Block) -> None:
        inputs = network_inputs(block.spectra[:, :BLOCK_INPUTS], block.spectrum_before, block.frames_before)
        self.add_inputs(states, inputs, block.mask)

    def add_inputs(self, states: Sequence[NetworkState], inputs: Floats, mask: Floats) -> None:
        contexts = np.array([state.context for state in states])
        outputs, contexts = self._trunk.run(None, {"inputs": inputs, "context": contexts})
        weights = mask[:, None, STRIDE - 1 : BLOCK_INPUTS : STRIDE]
        moments = [weights.sum(axis=2), (weights @ outputs)[:, 0], (weights @ np.square(outputs, out=outputs))[:, 0]]
        for state, latest, context in zip(states, np.concatenate(moments, axis=1), contexts, strict=True):
            state.moments += latest
            state.context[:] = context

    def read(self, states: Sequence[NetworkState]) -> Floats:
        return _pooled(np.array([state.moments for state in states]))


def _pooled(moments: Floats) -> Floats:
    """Means and deviations (calls, 2 * channels) from moments (calls, 1 + 2 * channels)."""
    statistics = moments[:, 1:] / np.maximum(moments[:, :1], 1e-3)
    channels = statistics.shape[1] // 2
    variances = statistics[:, channels:] - np.square(statistics[:, :channels])
    statistics[:, channels:] = np.sqrt(np.maximum(variances, 0) + 1e-3)
    return statistics
