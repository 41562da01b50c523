"""The recurrent encoder as torch trains it: three LSTM layers over a window of speech.

It starts from Resemblyzer's, which learned from thousands of speakers with many sessions each.
"""

from pathlib import Path

import numpy as np
import torch
from scipy.optimize import nnls
from torch import Tensor, nn
from torch.nn import functional

from streamer.arrays import Floats
from streamer.audio.features import FILTERS, RATE, WINDOW

HIDDEN = 256
LAYERS = 3
MEAN_REMOVED = 0.7
"""The share of the mean spectrum that is taken for the line's. The rest says more about the voice."""
LOG_RANGE = 6.0
"""In nats either side of a band's mean."""
MELS = 31
"""Those of Resemblyzer's 40 bands that reach below 4 kHz."""
# The total band power of speech at the level that Resemblyzer knows.
_SPEECH_POWER = 70
_UNCLIPPED = 0.99


class RecurrentEncoder(nn.Module):
    """Its inputs are the mel powers that Resemblyzer takes, and beside them logarithms, which show quiet detail."""

    usual_spectrum: Tensor
    to_mels: Tensor

    def __init__(self) -> None:
        super().__init__()
        bands = FILTERS.shape[1]
        self.register_buffer("usual_spectrum", torch.zeros(bands))
        self.register_buffer("to_mels", torch.from_numpy(_to_resemblyzer_mels()))
        sizes = [MELS + bands] + [HIDDEN] * (LAYERS - 1)
        self.layers = nn.ModuleList(nn.LSTM(size, HIDDEN, batch_first=True) for size in sizes)
        self.hidden = nn.Linear(HIDDEN, HIDDEN)
        self.embedding = nn.Linear(HIDDEN, HIDDEN)

    def forward(self, spectra: Tensor, means: Tensor, *, half: bool = False) -> Tensor:
        """Embeddings of windows (examples, frames, BANDS), given the mean spectrum of each one's speech so far."""
        embeddings: Tensor = self.embedding(self.pooled(spectra, means, half=half))
        return embeddings

    def pooled(self, spectra: Tensor, means: Tensor, *, half: bool = False) -> Tensor:
        details = ((spectra - means[:, None]) / LOG_RANGE).clamp(-1, 1)
        # In the steps that the 8-bit model will take them in, which are coarse for a quiet frame.
        mels = (self.mels(spectra, means).clamp(max=1) * 255).round() / 255
        outputs = torch.cat([mels, details], dim=2)
        with torch.autocast(spectra.device.type, torch.bfloat16, enabled=half):
            for layer in self.layers:
                outputs = layer(outputs.bfloat16() if half else outputs)[0]
        # Later outputs have heard more.
        ramp = torch.arange(1.0, outputs.shape[1] + 1, device=outputs.device)
        return functional.normalize(self.hidden(ramp / ramp.sum() @ outputs.float()).relu())

    def mels(self, spectra: Tensor, means: Tensor) -> Tensor:
        powers = (spectra - MEAN_REMOVED * (means[:, None] - self.usual_spectrum)).exp()
        mels: Tensor = powers @ self.to_mels / powers.sum(2).mean(1)[:, None, None]
        return mels

    @torch.no_grad()
    def take_from_resemblyzer(self, weights_file: Path, spectra: Tensor, means: Tensor) -> None:
        """Compute what it computes, with every input scaled to one range on these typical windows."""
        weights = torch.load(weights_file, map_location="cpu", weights_only=True)["model_state"]
        self.usual_spectrum = means.mean(0) - means.mean()
        ranges = self.mels(spectra, means).flatten(0, 1).quantile(_UNCLIPPED, dim=0)
        self.to_mels /= ranges
        first = weights["lstm.weight_ih_l0"][:, :MELS] * ranges
        weights["lstm.weight_ih_l0"] = functional.pad(first, (0, spectra.shape[2]))
        for number, layer in enumerate(self.layers):
            layer.load_state_dict({name: weights[f"lstm.{name[:-1]}{number}"] for name in layer.state_dict()})
        self.hidden.load_state_dict({name: weights[f"linear.{name}"] for name in ("weight", "bias")})
        self.embedding.load_state_dict({"weight": torch.eye(HIDDEN), "bias": -self.pooled(spectra, means).mean(0)})


def _to_resemblyzer_mels() -> Floats:
    """(BANDS, MELS): the mix of our bands that is most like each of its, which are on Slaney's scale up to 8 kHz."""
    mels = np.linspace(0, 15 + 27 * np.log(8) / np.log(6.4), 42)
    edges = np.where(mels < 15, mels * 200 / 3, 1000 * 6.4 ** ((mels - 15) / 27))
    hertz = np.fft.rfftfreq(WINDOW, 1 / RATE)
    triangles = [
        np.interp(hertz, edges[band : band + 3], [0, 2 / (edges[band + 2] - edges[band]), 0]) for band in range(MELS)
    ]
    return np.array([_SPEECH_POWER * nnls(FILTERS, triangle)[0] for triangle in triangles], np.float32).T.copy()
