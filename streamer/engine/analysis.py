"""What speech says about its line and its voice, from running sums, for many streams at once."""

from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from streamer.arrays import Floats, Ints
from streamer.audio.cepstra import CEPSTRA, DELTA_LAG, cepstra, with_deltas
from streamer.audio.features import BANDS, BLOCK, FRAMES_PER_SECOND, HOP, speech_spectra
from streamer.channel.selector import Choice, Selector, favoring_microphone
from streamer.embedding.embedder import Block, Embedder, SpeechHistory

_OFFSETS = np.arange(BLOCK)


class RunningStats:
    """One stream's speech so far: its history, the sums that describe its line, and each embedder's state."""

    __slots__ = ("embedders", "history", "line")

    def __init__(self, history: SpeechHistory, line: Floats, embedders: dict[str, Any]) -> None:
        self.history, self.line, self.embedders = history, line, embedders


@dataclass(frozen=True)
class Reading:
    """A row for each stream. `embeddings` are by embedder, before any back end."""

    embeddings: dict[str, Floats]
    mean_spectra: Floats
    choice: Choice
    clusters: Ints
    """The clusters that are compensated for. Zero is the microphone."""
    seconds: Floats


class Analyzer:
    def __init__(
        self, selector: Selector, embedders: Mapping[str, Embedder[Any]], stride: int, *, samples: bool
    ) -> None:
        """The selector looks at one frame in `stride`. `samples` says whether an embedder needs more than spectra."""
        self.selector, self.embedders, self._stride, self.needs_samples = selector, embedders, stride, samples
        fields = {
            "spectrum": (BANDS,),
            "last_cepstra": (DELTA_LAG, CEPSTRA),
            "clusters": (selector.clusters,),
            "selector_frames": (1,),
        }
        self._line = np.dtype([(name, "f4", shape) for name, shape in fields.items()])

    def start(self, *, live: bool = True) -> RunningStats:
        states = {name: embedder.start() for name, embedder in self.embedders.items()}
        return RunningStats(SpeechHistory(live=live), np.zeros(self._line.itemsize // 4, np.float32), states)

    def rows(self, spectra: Floats, samples: Floats, wideband: Floats | None = None) -> Floats:
        """A row for each frame, as `advance` takes them."""
        if not self.needs_samples:
            return spectra
        return np.concatenate([spectra, samples] if wideband is None else [spectra, samples, wideband], axis=1)

    def speech_rows(self, speech: Floats, wideband: Floats | None = None) -> Floats:
        """The same, for samples from which the silence is already gone."""
        frames = len(speech) // HOP
        wide_frames = None if wideband is None else wideband[: 2 * frames * HOP].reshape(frames, -1)
        return self.rows(speech_spectra(speech), speech[: frames * HOP].reshape(-1, HOP), wide_frames)

    def advance(self, streams: Sequence[RunningStats], blocks: Sequence[Floats], *, final: bool) -> Block:
        """Add BLOCK rows to each stream, or fewer if they are its `final` ones."""
        line, histories = self._lines(streams), [stream.history for stream in streams]
        before = np.array([history.frames for history in histories], np.float32)
        counts = np.array([len(rows) for rows in blocks], np.float32)
        mask = (counts[:, None] > _OFFSETS).astype(np.float32)
        spectra = np.zeros((len(blocks), BLOCK, BANDS), np.float32)
        for padded, rows in zip(spectra, blocks, strict=True):
            padded[: len(rows)] = rows[:, :BANDS]
        statics = cepstra(spectra.reshape(-1, BANDS)).reshape(len(spectra), BLOCK, CEPSTRA)
        features = with_deltas(statics, np.where(before[:, None, None] == 0, statics[:, :1], line["last_cepstra"]))
        for history, rows, new_features in zip(histories, blocks, features, strict=True):
            history.add(rows, new_features[: len(rows)])

        spectrum_before, sampled = line["spectrum"].copy(), mask[:, None, :: self._stride]
        line["last_cepstra"] = statics[:, -DELTA_LAG:]
        line["spectrum"] += (mask[:, None] @ spectra)[:, 0]
        line["clusters"] += (sampled @ self.selector.log_likelihoods(statics[:, :: self._stride]))[:, 0]
        line["selector_frames"] += sampled.sum(axis=2)
        for stream, sums in zip(streams, line[:, None].view(np.float32), strict=True):
            stream.line[:] = sums

        means = line["spectrum"] / (before + counts)[:, None]
        clusters = favoring_microphone(line["clusters"] / line["selector_frames"])
        block = Block(histories, spectra, features, mask, before, spectrum_before, means, clusters, final)
        for name, embedder in self.embedders.items():
            embedder.advance([stream.embedders[name] for stream in streams], block)
        return block

    def read(self, streams: Sequence[RunningStats]) -> Reading:
        line, frames = self._lines(streams), np.array([stream.history.frames for stream in streams], np.float32)
        fits = line["clusters"] / line["selector_frames"]
        return Reading(
            {name: each.read([stream.embedders[name] for stream in streams]) for name, each in self.embedders.items()},
            line["spectrum"] / frames[:, None],
            self.selector.choose(fits),
            favoring_microphone(fits),
            frames / FRAMES_PER_SECOND,
        )

    def walk(self, streams: Sequence[RunningStats], speech: Sequence[Floats]) -> Iterator[tuple[list[int], Block]]:
        """Take each stream through all its rows. Yields which streams have moved, and by what."""
        lengths = np.array([len(rows) for rows in speech])
        for start in range(0, lengths.max() + 1, BLOCK):
            left = lengths - start
            for final, chosen in ((False, left >= BLOCK), (True, (left >= 0) & (left < BLOCK))):
                if moved := chosen.nonzero()[0].tolist():
                    blocks = [speech[index][start : start + BLOCK] for index in moved]
                    yield moved, self.advance([streams[index] for index in moved], blocks, final=final)

    def read_whole(self, speech: Sequence[Floats]) -> Reading:
        """The reading at the end of each stretch of rows."""
        streams = [self.start(live=False) for _ in speech]
        deque(self.walk(streams, speech), maxlen=0)
        return self.read(streams)

    def is_microphone(self, spectra: Floats) -> bool:
        return not favoring_microphone(self.selector.log_likelihoods(cepstra(spectra[:: self._stride])).mean(axis=0))

    def _lines(self, streams: Sequence[RunningStats]) -> np.ndarray:
        return np.array([stream.line for stream in streams]).view(self._line)[:, 0]
