"""The built-in recurrent encoder. It hears 1.25 s at a time, and errs differently from the convolutional network."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from streamer.arrays import Floats
from streamer.audio.features import BANDS
from streamer.embedding.backend import unit
from streamer.embedding.windows import FIRST_LOOK, Window, WindowEmbedder
from streamer.onnx_session import open_session

ENCODER_FRAMES = FIRST_LOOK
# As many as keep the layers' outputs within the processor's cache.
_PIECES_AT_ONCE = 8


class EncoderEmbedder(WindowEmbedder):
    looks = (125, 250, 375, 500)
    whole_until = 0
    checks_the_end = False

    def __init__(self, graph: bytes) -> None:
        self._session = open_session(graph)
        self.dimensions = self._session.get_outputs()[0].shape[1]

    def embed(self, windows: Sequence[Window]) -> Floats:
        """A longer window is the mean of pieces that cover it, since the encoder drifts on more than it was taught."""
        by_length = defaultdict(list)
        for index, (rows, _) in enumerate(windows):
            length = min(len(rows), ENCODER_FRAMES)
            count = -(-len(rows) // length)
            for number in range(count):
                start = (len(rows) - length) * number // max(1, count - 1)
                by_length[length].append((index, rows[start : start + length, :BANDS]))
        sums = np.zeros((len(windows), self.dimensions), np.float32)
        for length, pieces in by_length.items():
            # Later outputs have heard more.
            ramp = np.arange(1, length + 1, dtype=np.float32) * (2 / (length * (length + 1)))
            for first in range(0, len(pieces), _PIECES_AT_ONCE):
                owners, spectra = zip(*pieces[first : first + _PIECES_AT_ONCE], strict=True)
                means = np.array([windows[owner].mean_spectrum for owner in owners])
                inputs = {"spectra": np.stack(spectra, axis=1), "means": means, "ramp": ramp}
                for owner, embedding in zip(owners, self._session.run(None, inputs)[0], strict=True):
                    sums[owner] += embedding
        return unit(sums)
