"""What training wraps around each network: its class centers, its running average, its batches and its optimizers."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from streamer.arrays import Floats, Ints
from streamer.training.examples import Pool

_AVERAGING = 0.002
_MARGIN = 0.2
# A sharp softmax goes on to fit the speakers' single sessions. A soft one generalizes.
_SCALE = 14
_CUTS_FOR_A_CENTER = 4


class Student(nn.Module, ABC):
    stage: ClassVar[str]
    lengths: ClassVar[Sequence[int]]
    """Of the cuts that it trains on, in frames."""
    batch_frames: ClassVar[int]

    def __init__(self, network: nn.Module, classes: int, dimensions: int, steps: int) -> None:
        super().__init__()
        self.network, self.steps = network, steps
        self.average = torch.optim.swa_utils.AveragedModel(
            network,
            use_buffers=True,
            avg_fn=lambda mean, new, count: mean + (new - mean) * max(_AVERAGING, 9 / (count + 9)),
        )
        self.centers = nn.Parameter(functional.normalize(torch.randn(classes, dimensions)))

    @abstractmethod
    def inputs(self, pool: Pool, pieces: Ints, frames: int, rng: np.random.Generator) -> Sequence[Floats]: ...

    @abstractmethod
    def optimizers(self) -> list[torch.optim.Optimizer]:
        """Each at its highest learning rate."""

    def loss(self, pool: Pool, rng: np.random.Generator) -> Tensor:
        """Additive-margin softmax, on a random batch."""
        frames = int(rng.choice(self.lengths))
        pieces = pool.draw(self.batch_frames // frames, rng)
        embeddings = self._embed(pool, pieces, frames, rng)
        classes = torch.from_numpy(pool.classes[pieces]).to(embeddings.device)
        with torch.autocast(classes.device.type, torch.bfloat16, enabled=self._half):
            cosines = (embeddings @ self.centers.T).float() / self.centers.norm(dim=1)
        margins = torch.full((len(classes), 1), -_MARGIN, device=classes.device)
        return functional.cross_entropy(_SCALE * cosines.scatter_add(1, classes[:, None], margins), classes)

    @torch.no_grad()
    def place_centers(self, clean: Pool, rng: np.random.Generator) -> None:
        """Where the network now hears each class. Most speakers come up too seldom to find their place by descent."""
        sums = torch.zeros_like(self.centers)
        for _ in range(_CUTS_FOR_A_CENTER):
            for pieces in np.array_split(rng.permutation(len(sums)), max(1, len(sums) // 128)):
                sums[torch.from_numpy(pieces)] += self._embed(clean, pieces, max(self.lengths), rng)
        self.centers.copy_(functional.normalize(sums))

    @property
    def _half(self) -> bool:
        return self.centers.is_cuda or bool(torch.cpu.get_capabilities().get("avx512_bf16"))

    def _embed(self, pool: Pool, pieces: Ints, frames: int, rng: np.random.Generator) -> Tensor:
        inputs = (torch.from_numpy(part).to(self.centers.device) for part in self.inputs(pool, pieces, frames, rng))
        return functional.normalize(self.network(*inputs, half=self._half))


class NetworkStudent(Student):
    stage, lengths, batch_frames = "Training the network", (96, 144, 192), 96 * 144

    def inputs(self, pool: Pool, pieces: Ints, frames: int, rng: np.random.Generator) -> Sequence[Floats]:
        return [pool.network_inputs(pieces, frames, rng)]

    def optimizers(self) -> list[torch.optim.Optimizer]:
        named = dict(self.network.named_parameters())
        matrices = [named.pop(name) for name in list(named) if name.endswith(("direction", "embedding.weight"))]
        return [
            _muon(matrices, 0.003, decay=0.1),
            torch.optim.AdamW([*named.values(), self.centers], 0.003, weight_decay=0.01, fused=True),
        ]


class EncoderStudent(Student):
    stage, lengths, batch_frames = "Tuning the encoder", (75, 125, 125, 125, 125), 64 * 125

    def inputs(self, pool: Pool, pieces: Ints, frames: int, rng: np.random.Generator) -> Sequence[Floats]:
        return pool.encoder_inputs(pieces, frames, rng)

    def optimizers(self) -> list[torch.optim.Optimizer]:
        named = dict(self.network.named_parameters())
        matrices = [named.pop(name) for name in list(named) if ".weight_" in name]
        return [
            # Several times this rate wrecks what the encoder knows.
            _muon(matrices, 0.0015, decay=0),
            torch.optim.Adam(named.values(), 4e-4, fused=True),
            # Slowly, so that the classes stay near where the pretrained encoder, which has met many sessions, put them.
            torch.optim.Adam([self.centers], 1e-3, fused=True),
        ]


def _muon(matrices: list[nn.Parameter], rate: float, *, decay: float) -> torch.optim.Optimizer:
    return torch.optim.Muon(matrices, rate, weight_decay=decay, momentum=0.9, adjust_lr_fn="match_rms_adamw")
