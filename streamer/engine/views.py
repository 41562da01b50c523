"""The views of a voice that the default scorer compares, side by side in one vector."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from streamer.arrays import Bools, Floats, Ints
from streamer.audio.features import BANDS, RATE
from streamer.audio.inlet import as_samples
from streamer.decision.calibration import Line
from streamer.embedding.backend import Backend, unit
from streamer.engine.analysis import Analyzer, Reading
from streamer.engine.voiceprint import Recording
from streamer.enrollment.copies import handset_copies

EXTERNAL = "external"
VIEWS = ("transform", "cms", "full-band", "encoder", "network", EXTERNAL)
# How many handset copies the enrollment itself is worth in each view. The transform needs none: it undoes the handset.
_ORIGINAL_WEIGHTS = {"network": 4, "encoder": 2, "cms": 1, "transform": 1e6, "full-band": 1, EXTERNAL: 1}


class CallVectors(NamedTuple):
    """A row for each call. `reference` (calls, views) is how near each view is to the bundle's own voices."""

    vectors: Floats
    reference: Floats
    heard: Bools
    """(calls, views): a large embedder has nothing to say before its first look."""
    line: Ints
    seconds: Floats

    def rows(self, chosen: Sequence[int] | Ints) -> "CallVectors":
        return CallVectors._make(part[chosen] for part in self)


class SpeakerVectors(NamedTuple):
    """The enrollment as a telephone would carry it, and as it was recorded: (2, dimensions)."""

    vectors: Floats
    reference: Floats
    line: Line
    seconds: float


class Views:
    """Each view is a unit vector. Last comes an external model's wideband one, or zeros without that band."""

    def __init__(self, analyzer: Analyzer, backends: Mapping[str, Backend]) -> None:
        self._analyzer, self.backends = analyzer, backends
        ends = np.cumsum([len(backend.center) for backend in backends.values()]).tolist()
        self.columns = dict(zip(backends, map(slice, [0, *ends], ends), strict=False))
        self.wide_columns = slice(ends[-1], ends[-1] + (len(backends[EXTERNAL].center) if EXTERNAL in backends else 0))
        self.dimensions = self.wide_columns.stop
        # The mixtures alone need the bundle's own voices to rank by. With a network they rank little better, and a
        # population that is far from those voices gets scores that are too high.
        self._referenced = set() if "network" in backends else set(backends)

    def of_calls(self, reading: Reading) -> CallVectors:
        vectors = self._vectors(reading)
        heard = np.column_stack([vectors[:, columns.start] != 0 for columns in self.columns.values()])
        wide = vectors[:, self.wide_columns].any(axis=1)
        line = np.where(wide, Line.WIDEBAND, reading.clusters == 0)
        return CallVectors(vectors, self._reference(vectors), heard, line, reading.seconds)

    def of_speaker(self, recordings: Sequence[Recording], *, copies: bool) -> SpeakerVectors:
        """A longer recording counts for more, but not in proportion: each is one sitting."""
        each = [self._of_recording(recording, copies=copies) for recording in recordings]
        seconds = [len(recording.speech) / RATE for recording in recordings]
        weights = np.sqrt(np.minimum(seconds, 10), dtype=np.float32)
        # So that later additions, some of which may be an impostor's, can never outweigh the first recording.
        weights[0] = max(weights[0], weights[1:].sum())
        vectors = np.tensordot(weights, np.array([vectors for vectors, _ in each]), axes=1)
        for columns in (*self.columns.values(), self.wide_columns):
            vectors[:, columns] = unit(vectors[:, columns])
        return SpeakerVectors(vectors, self._reference(vectors[:1])[0], max(line for _, line in each), sum(seconds))

    def _of_recording(self, recording: Recording, *, copies: bool) -> tuple[Floats, Line]:
        speech, analyzer = as_samples(recording.speech), self._analyzer
        wideband = None if recording.wideband is None else as_samples(recording.wideband)
        rows = analyzer.speech_rows(speech, wideband)
        microphone = analyzer.is_microphone(rows[:, :BANDS])
        # Speech that has been through one handset is less like any call once it has been through two.
        made = handset_copies(speech) if microphone and copies else []
        recorded, *through = self._vectors(analyzer.read_whole([rows, *map(analyzer.speech_rows, made)]))
        carried = np.sum([0 * recorded, *through], axis=0)
        for view, columns in self.columns.items():
            carried[columns] = unit(_ORIGINAL_WEIGHTS[view] * recorded[columns] + carried[columns])
        line = Line.WIDEBAND if recorded[self.wide_columns].any() else Line(int(microphone))
        return np.array([carried, recorded]), line

    def _vectors(self, reading: Reading) -> Floats:
        vectors = np.zeros((len(reading.seconds), self.dimensions), np.float32)
        for view, backend in self.backends.items():
            raw = reading.embeddings[view]
            if view == EXTERNAL:
                raw, wide = np.split(raw, 2, axis=1)
                vectors[:, self.wide_columns] = unit(wide)
                raw = unit(raw)
            vectors[:, self.columns[view]] = backend.vectors(raw) * raw.any(axis=1, keepdims=True)
        return vectors

    def _reference(self, vectors: Floats) -> Floats:
        nearness = np.zeros((len(vectors), len(self.columns)), np.float32)
        for column, (view, backend) in enumerate(self.backends.items()):
            if view in self._referenced:
                nearness[:, column] = backend.nearness(vectors[:, self.columns[view]])
        return nearness
