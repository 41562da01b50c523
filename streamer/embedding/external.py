"""Any ONNX speaker model with sherpa-onnx's metadata: the 3D-Speaker and WeSpeaker exports."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import soxr

from streamer.arrays import Floats
from streamer.audio.features import BANDS, FRAMES_PER_SECOND, HOP, RATE, WIDE_RATE, centered, mel_filters
from streamer.embedding.backend import unit
from streamer.embedding.download import located, published_as
from streamer.embedding.embedder import RECENT_FRAMES
from streamer.embedding.windows import Window, WindowEmbedder
from streamer.errors import ModelError
from streamer.onnx_session import open_session

_LONGEST_INPUT = 12 * FRAMES_PER_SECOND
_PROBE_VALUES = 24


class ExternalModel:
    def __init__(self, source: str | Path) -> None:
        self.source = source
        self._session = open_session(path := located(source))
        metadata = self._session.get_modelmeta().custom_metadata_map
        inputs = self._session.get_inputs()
        if metadata.get("framework") not in ("3d-speaker", "wespeaker") or len(inputs) != 1:
            raise ModelError(f"{source} is not a 3D-Speaker or WeSpeaker model with sherpa-onnx's metadata.")
        try:
            self._input = inputs[0].name
            self.sample_rate = int(metadata["sample_rate"])
            self._gain = 1 if int(metadata.get("normalize_samples", 1)) else 32768
            # WeSpeaker's own inference takes a Hamming window and subtracts the mean, whatever the metadata say.
            wespeaker, length = metadata["framework"] == "wespeaker", self.sample_rate // 40
            self._subtracts_mean = wespeaker or metadata.get("feature_normalize_type") == "global-mean"
            self._taper = (np.hamming(length) if wespeaker else np.hanning(length) ** 0.85).astype(np.float32)
            self._size = 1 << length.bit_length()
            self._filters = mel_filters(80, self._size, self.sample_rate, 20, self.sample_rate / 2).astype(np.float32)
            output = self.embed(_probe_signal(), RATE)
        except Exception as error:  # from the metadata, or any of onnxruntime's
            raise ModelError(f"{source} does not run as a speaker model: {' '.join(repr(error).split())}") from error
        self.dimensions = len(output)
        self.probe: list[float] = unit(output[:_PROBE_VALUES]).tolist()
        self.probes = [self.probe, list(known.probe)] if (known := published_as(path)) else [self.probe]
        """A calibration knows the model by its output, or by the probe that goes with a published file's checksum."""

    def embed(self, speech: Floats, sample_rate: int) -> Floats:
        """A unit vector, from Kaldi's filter banks at the model's own rate."""
        embedding = self._session.run(None, {self._input: self.filter_banks(speech, sample_rate)[None]})[0].ravel()
        if not np.isfinite(embedding).all():
            raise ModelError(f"{self.source} gave an embedding that is not finite.")
        return unit(embedding)

    def filter_banks(self, speech: Floats, sample_rate: int) -> Floats:
        samples = unit(centered(speech)) * (0.05 * self._gain * len(speech) ** 0.5)
        if sample_rate != self.sample_rate:
            samples = soxr.resample(samples, sample_rate, self.sample_rate)
        hop = self.sample_rate // FRAMES_PER_SECOND
        frames = centered(np.lib.stride_tricks.sliding_window_view(samples, len(self._taper))[::hop])
        frames -= 0.97 * np.concatenate([frames[:, :1], frames[:, :-1]], axis=1)
        power = np.square(abs(np.fft.rfft(frames * self._taper, self._size, norm="ortho"))) * self._size
        banks: Floats = np.log(np.maximum(power @ self._filters, np.finfo(np.float32).eps))
        return banks - banks.mean(axis=0) if self._subtracts_mean else banks


class ExternalEmbedder(WindowEmbedder):
    """Its embedding has two halves: of the telephone's band, and of the wide band or else zeros."""

    looks = (125, 200, 400, 800)
    whole_until = RECENT_FRAMES
    checks_the_end = True

    def __init__(self, model: ExternalModel) -> None:
        self._model = model
        self.dimensions = 2 * model.dimensions

    def embed(self, windows: Sequence[Window]) -> Floats:
        embeddings = np.zeros((len(windows), 2, self._model.dimensions), np.float32)
        for (rows, _), halves in zip(windows, embeddings, strict=True):
            for piece in np.array_split(rows, -(-len(rows) // _LONGEST_INPUT)):
                narrow, wide = piece[:, BANDS : BANDS + HOP].ravel(), piece[:, BANDS + HOP :].ravel()
                halves[0] += self._model.embed(narrow, RATE)
                if len(wide):
                    halves[1] += self._model.embed(wide, WIDE_RATE)
        return unit(embeddings).reshape(len(windows), -1)


def _probe_signal() -> Floats:
    """Two seconds of a gliding, pulsing buzz. It uses no random numbers, which numpy may change."""
    times = np.arange(2 * RATE) / RATE
    phase = 2 * np.pi * (110 * times + 20 * times**2)
    buzz = sum(np.sin(k * phase) * (1.2 + np.sin(7 * times + k)) / k for k in range(1, 21))
    signal: Floats = (buzz * (1.1 + np.sin(19 * times))).astype(np.float32)
    return signal
