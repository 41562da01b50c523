"""Trains the speech detector."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from streamer.arrays import Floats, Ints
from streamer.audio.features import BANDS
from streamer.training.corpus import LabeledAudio
from streamer.training.detector.examples import FRAMES, Calls
from streamer.training.detector.graph import GROUP, detector_graph
from streamer.training.detector.network import UNITS, Network

_SEED = 0
_BATCH = 64
_CALLS_PER_STEP = 5
_CALLS_PER_TUNE = 8
_LEARNING_RATE = 0.008
_WARMUP_STEPS = 30
_EASIEST, _HARDEST = 0.04, 0.2
# In log odds. A lost frame of speech costs little; music that passes moves a score.
_THRESHOLD = 0.5


def train_detector(recordings: Sequence[LabeledAudio], noises: Sequence[Floats], steps: int = 5000) -> bytes:
    """An ONNX model that tells the speech of `recordings` from `noises` and from synthetic sounds."""
    rng = np.random.default_rng(_SEED)
    torch.manual_seed(_SEED)
    examples = _examples(recordings, noises, steps * _CALLS_PER_STEP, rng)
    return detector_graph(_fitted(examples, steps, rng).weights(_THRESHOLD))


@dataclass(frozen=True)
class _Examples:
    spectra: Floats
    labels: Floats

    def batch(self, chosen: Ints, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
        """Time-major groups and their labels. Fresh group boundaries and coloring keep them from being memorized."""
        start = int(rng.integers(GROUP))
        frames = slice(start, start + FRAMES - GROUP)
        spectra = torch.from_numpy(self.spectra[chosen, frames]).float()
        coloring = torch.nn.functional.interpolate(0.6 * torch.randn(len(chosen), 1, 9), BANDS, mode="linear")
        groups = spectra.add_(coloring).view(len(chosen), -1, GROUP * BANDS).transpose(0, 1).contiguous()
        return groups, torch.from_numpy(self.labels[chosen, frames]).reshape(len(chosen), -1, GROUP).mean(2).T


def _examples(
    recordings: Sequence[LabeledAudio], noises: Sequence[Floats], count: int, rng: np.random.Generator
) -> _Examples:
    calls = Calls(recordings, noises, 1 + count // _CALLS_PER_TUNE, rng)
    spectra, labels = np.empty((count, FRAMES, BANDS), np.float16), np.empty((count, FRAMES), np.float32)
    for index in range(count):
        spectra[index], labels[index] = calls.draw()
    return _Examples(spectra, labels)


def _fitted(examples: _Examples, steps: int, rng: np.random.Generator) -> Network:
    network, count = Network(), len(examples.labels)
    optimizers = _optimizers(network)
    difficulty, endings, memory = np.full(count, _HARDEST), torch.zeros(count, UNITS), torch.zeros(1, _BATCH, UNITS)
    for step in range(steps):
        # Most examples are soon easy, so the hard ones are drawn more often.
        chosen = rng.choice(count, _BATCH, p=difficulty / difficulty.sum())
        spectra, labels = examples.batch(chosen, rng)
        scores, memory = network(spectra, _past(endings[chosen], memory.detach()))
        losses = (labels.abs() * torch.nn.functional.softplus(-labels.sign() * scores)).mean(0)
        difficulty[chosen], endings[chosen] = losses.detach().clamp(_EASIEST, _HARDEST).numpy(), memory[0].detach()
        network.zero_grad()
        torch.autograd.backward(losses.mean())
        torch.nn.utils.clip_grad_norm_(network.parameters(), 0.5)
        for optimizer in optimizers:
            optimizer.param_groups[0]["lr"] = _LEARNING_RATE * min((step + 1) / _WARMUP_STEPS, 1 - step / steps)
            optimizer.step()
    return network


def _past(own: Tensor, another: Tensor) -> Tensor:
    """Examples are short and calls are not: each starts afresh, from its own last ending, or from another's."""
    draw = torch.rand(_BATCH, 1)
    return torch.where(draw < 0.35, own, another) * (draw < 0.65)


def _optimizers(network: Network) -> list[torch.optim.Optimizer]:
    hidden = [parameter for parameter in network.parameters() if parameter.squeeze().ndim == 2]
    rest = [parameter for parameter in network.parameters() if parameter.squeeze().ndim == 1]
    return [
        torch.optim.Muon(hidden, weight_decay=0.1, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW(rest, weight_decay=0),
    ]
