"""The network as torch trains it: causal convolutions over time and frequency, then mean and deviation pooling."""

from collections import OrderedDict

import torch
from torch import Tensor, nn
from torch.nn import functional

from streamer.audio.features import BANDS
from streamer.embedding.network import STRIDE

EMBEDDING = 192
INPUT_SCALE = 1 / 3
_RELU_GAIN = 1.4


class Convolution(nn.Module):
    """Looks at `frames` frames up to the present. Standardized weights do the work of batch normalization, for less."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        *,
        frames: int = 2,
        bands: int = 3,
        stride: tuple[int, int] = (1, 1),
        gain: float = 1,
    ) -> None:
        super().__init__()
        self.shape, self.stride, self.past = (outputs, frames, bands, inputs), stride, frames - stride[0]
        # Flat, because the Muon optimizer takes matrices only.
        self.direction = nn.Parameter(torch.randn(outputs, frames * bands * inputs) / (frames * bands * inputs) ** 0.5)
        self.gain = nn.Parameter(torch.full((outputs, 1), float(gain)))
        self.bias = nn.Parameter(torch.zeros(outputs))

    def weight(self) -> Tensor:
        """(outputs, inputs, frames, bands)."""
        unit = functional.normalize(self.direction - self.direction.mean(1, keepdim=True))
        return (_RELU_GAIN * self.gain * unit).view(self.shape).permute(0, 3, 1, 2)

    def take(self, weight: Tensor, bias: Tensor) -> None:
        rows = weight.permute(0, 2, 3, 1).flatten(1)
        lengths = rows.norm(dim=1, keepdim=True)
        self.load_state_dict({"direction": functional.normalize(rows), "gain": lengths / _RELU_GAIN, "bias": bias})

    def forward(self, inputs: Tensor) -> Tensor:
        padded = functional.pad(inputs, (0, 0, self.past, 0)) if self.past else inputs
        return functional.conv2d(padded, self.weight(), self.bias, self.stride, (0, self.shape[2] // 2))


class Stage(nn.Module):
    """A convolution that halves the bands, then a residual branch."""

    def __init__(self, entry: Convolution, *branch: Convolution) -> None:
        super().__init__()
        self.entry, self.branch = entry, nn.ModuleList(branch)

    def forward(self, inputs: Tensor) -> Tensor:
        shortcut = outputs = functional.relu(self.entry(inputs), inplace=True)
        for convolution in self.branch[:-1]:
            outputs = functional.relu(convolution(outputs), inplace=True)
        return functional.relu(shortcut + self.branch[-1](outputs), inplace=True)


class SpeakerNetwork(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stages = nn.Sequential(
            Stage(
                Convolution(2, 32, frames=6, bands=5, stride=(STRIDE, 2)),
                Convolution(32, 32),
                Convolution(32, 32, gain=0.4),
            ),
            Stage(Convolution(32, 64, stride=(1, 2)), Convolution(64, 64, gain=0.4)),
            Stage(Convolution(64, 96, stride=(1, 2)), Convolution(96, 96, frames=1, gain=0.4)),
        )
        pooled = 2 * 96 * BANDS // 8
        self.head = nn.Sequential(
            OrderedDict(
                statistics=nn.BatchNorm1d(pooled),
                dropout=nn.Dropout(0.1),
                embedding=nn.Linear(pooled, EMBEDDING, bias=False),
                centering=nn.BatchNorm1d(EMBEDDING, affine=False),
            )
        )

    def forward(self, inputs: Tensor, *, half: bool = False) -> Tensor:
        """Embeddings for `network_inputs` (examples, frames, BANDS, 2)."""
        embeddings: Tensor = self.head(self.statistics(inputs, half=half))
        return embeddings

    def statistics(self, inputs: Tensor, *, half: bool = False) -> Tensor:
        with torch.autocast(inputs.device.type, torch.bfloat16, enabled=half):
            outputs = self.stages(inputs.permute(0, 3, 1, 2) * INPUT_SCALE)
        outputs = outputs.permute(0, 2, 3, 1).flatten(2).float()
        means = outputs.mean(1)
        deviations = ((outputs * outputs).mean(1) - means * means).clamp(min=0).add(1e-3).sqrt()
        return torch.cat([means, deviations], 1)
