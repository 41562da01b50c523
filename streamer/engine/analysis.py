"""What a stretch of speech says about its line and its voice, from running sums, for many voices at once."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from streamer.arrays import Bools, Floats, Ints
from streamer.audio.cepstra import CEPSTRA, DELTA_LAG, FEATURES, cepstra, with_deltas
from streamer.audio.features import BANDS, BLOCK, FRAMES_PER_SECOND, HOP, speech_spectra
from streamer.channel.selector import Choice, favoring_microphone
from streamer.embedding.backend import unit
from streamer.embedding.external import ExternalModel, Stretches
from streamer.embedding.network import BLOCK_INPUTS, Network, network_inputs, pooled
from streamer.embedding.supervector import first_statistics, supervectors
from streamer.engine.bundle import Mixtures

KEPT_FRAMES = 30 * FRAMES_PER_SECOND
"""Features are kept, and scored again when the compensation changes, for this much speech."""
MEAN_REFRESHES = frozenset({*(BLOCK * 4**step for step in range(4)), KEPT_FRAMES})
"""The frame counts at which the cepstral mean is brought up to date. It also is at the finish."""
_OFFSETS = np.arange(BLOCK)


class Voice:
    """One stream's running sums, in one flat array so that a batch is gathered by a single copy."""

    __slots__ = ("features", "frames", "memory", "stretches")

    def __init__(self, size: int, stretches: Stretches | None) -> None:
        self.memory = np.zeros(size, np.uint8)
        self.features: list[Floats] = []
        self.frames = 0
        self.stretches = stretches


@dataclass(frozen=True)
class Reading:
    """Raw embeddings by view, a row for each voice.

    Where the leading view's past gets scored again, `unrevised` is that view as it would stand without.
    """

    raw: dict[str, Floats]
    unrevised: Floats | None
    mean_spectra: Floats
    choice: Choice
    untransformed: Bools
    seconds: Floats


class Analyzer:
    def __init__(
        self, mixtures: Mixtures, network: Network | None, external: ExternalModel | None, stride: int
    ) -> None:
        """The selector looks at one frame in `stride`."""
        self.mixtures, self._network, self.external, self._stride = mixtures, network, external, stride
        self.views = [*(["network"] if network else []), "cms", "transform", *(["external"] if external else [])]
        self.width = BANDS + (HOP if external else 0)
        selector = mixtures.selector
        fields: dict[str, tuple[int, ...]] = {
            "spectrum": (BANDS,),
            "last_cepstra": (DELTA_LAG, CEPSTRA),
            "clusters": (selector.clusters,),
            "selector_frames": (1,),
            "applied_cluster": (),
            "applied_mean": (1, FEATURES),
            "cms": mixtures.cms.standardizer[0].shape,
            "transform": mixtures.raw.standardizer[0].shape,
        }
        layout = [(name, "f4", shape) for name, shape in fields.items()]
        if network:
            layout += [("network", "f4", (network.moments_size,)), ("context", "u1", (network.context_size,))]
        else:
            layout.append(("unrevised", "f4", fields["cms"]))
        self._layout = np.dtype(layout)

    def voice(self) -> Voice:
        return Voice(self._layout.itemsize, self.external.start() if self.external else None)

    def frames(self, spectra: Floats, samples: Floats) -> Floats:
        """Rows (frames, width) for `advance`: the spectrum, and the samples too where an embedder needs them."""
        return np.concatenate([spectra, samples], axis=1) if self.external else spectra

    def speech_frames(self, speech: Floats) -> Floats:
        """The same rows, for samples from which the silence is already gone."""
        return self.frames(speech_spectra(speech), speech[: len(speech) // HOP * HOP].reshape(-1, HOP))

    def gather(self, voices: Sequence[Voice]) -> np.ndarray:
        return np.array([voice.memory for voice in voices]).view(self._layout)[:, 0]

    def advance(
        self, voices: Sequence[Voice], blocks: Floats, counts: Ints, *, final: bool, watched: bool = True
    ) -> tuple[np.ndarray, Floats]:
        """Add a block (voices, BLOCK, width) to each voice, and return their sums and the block's features.

        Only a `final` block may hold fewer frames than BLOCK. Voices that are not `watched` are right only at the end.
        """
        sums = self.gather(voices)
        before = np.array([voice.frames for voice in voices])
        mask = (counts[:, None] > _OFFSETS).astype(np.float32)
        spectra = np.ascontiguousarray(blocks[..., :BANDS])
        features = self._features(sums, spectra, before == 0)
        for voice, count, block, rows in zip(voices, counts.tolist(), blocks, features, strict=True):
            if voice.frames < KEPT_FRAMES:
                voice.features.append(rows[:count].copy())
            voice.frames += count
            if self.external and voice.stretches:
                self.external.advance(voice.stretches, block[:count, BANDS:].ravel(), final=final, watched=watched)

        if self._network:
            inputs = network_inputs(spectra[:, :BLOCK_INPUTS], sums["spectrum"], before.astype(np.float32))
            latest, sums["context"] = self._network.advance(inputs, mask, sums["context"])
            sums["network"] += latest
        sums["spectrum"] += (mask[:, None] @ spectra)[:, 0]
        sampled = mask[:, None, :: self._stride]
        sums["clusters"] += (sampled @ self.mixtures.selector.log_likelihoods(features[:, :: self._stride, :CEPSTRA]))[
            :, 0
        ]
        sums["selector_frames"] += sampled.sum(axis=2)
        self._compensate(voices, sums, features, mask, final=final, watched=watched)

        for voice, row in zip(voices, sums[:, None].view(np.uint8), strict=True):
            voice.memory[:] = row
        return sums, features

    def read(self, voices: Sequence[Voice], sums: np.ndarray) -> Reading:
        frames = np.array([voice.frames for voice in voices], np.float32)
        raw = {"network": pooled(sums["network"])} if self._network else {}
        raw["cms"] = supervectors(self.mixtures.cms, sums["cms"])
        raw["transform"] = supervectors(self.mixtures.raw, sums["transform"])
        if self.external:
            raw["external"] = unit(np.array([voice.stretches.current for voice in voices if voice.stretches]))
        choice = self.mixtures.selector.choose(sums["clusters"] / sums["selector_frames"])
        return Reading(
            raw,
            None if self._network else supervectors(self.mixtures.cms, sums["unrevised"]),
            sums["spectrum"] / frames[:, None],
            choice,
            sums["applied_cluster"] == 0,
            frames / FRAMES_PER_SECOND,
        )

    def walk(
        self, voices: Sequence[Voice], stretches: Sequence[Floats], *, watched: bool
    ) -> Iterator[tuple[list[int], np.ndarray, list[Floats], bool]]:
        """Take each voice through its whole stretch (frames, width). Yields the rows moved, as `advance` left them."""
        lengths = np.array([len(frames) for frames in stretches])
        for start in range(0, lengths.max() + 1, BLOCK):
            left = lengths - start
            for final, chosen in ((False, left >= BLOCK), (True, (left >= 0) & (left < BLOCK))):
                if rows := chosen.nonzero()[0].tolist():
                    counts = np.minimum(left[chosen], BLOCK)
                    blocks = np.zeros((len(rows), BLOCK, self.width), np.float32)
                    for block, row, count in zip(blocks, rows, counts, strict=True):
                        block[:count] = stretches[row][start : start + count]
                    sums, features = self.advance(
                        [voices[r] for r in rows], blocks, counts, final=final, watched=watched
                    )
                    yield rows, sums, [x[:count] for x, count in zip(features, counts, strict=True)], final

    def read_whole(self, stretches: Sequence[Floats]) -> Reading:
        """The reading at the end of each stretch."""
        voices = [self.voice() for _ in stretches]
        deque(self.walk(voices, stretches, watched=False), maxlen=0)
        return self.read(voices, self.gather(voices))

    def _features(self, sums: np.ndarray, spectra: Floats, first: np.ndarray) -> Floats:
        statics = cepstra(spectra.reshape(-1, BANDS)).reshape(len(spectra), BLOCK, CEPSTRA)
        features = with_deltas(statics, np.where(first[:, None, None], statics[:, :1], sums["last_cepstra"]))
        sums["last_cepstra"] = statics[:, -DELTA_LAG:]
        return features

    def _compensate(
        self, voices: Sequence[Voice], sums: np.ndarray, features: Floats, mask: Floats, *, final: bool, watched: bool
    ) -> None:
        """Add the block on both routes, or score a voice's past again where its compensation has changed."""
        clusters = favoring_microphone(sums["clusters"] / sums["selector_frames"])
        moved = (clusters != sums["applied_cluster"]).tolist()
        new_cluster: list[int] = []
        new_mean: list[int] = []
        for row, voice in enumerate(voices):
            settling = final or voice.frames == KEPT_FRAMES
            if voice.frames <= KEPT_FRAMES and (watched or settling):
                if moved[row] or not watched:
                    new_cluster.append(row)
                if settling or voice.frames in MEAN_REFRESHES:
                    new_mean.append(row)
        sums["applied_cluster"] = clusters
        if new_mean:
            frames = np.array([[voices[row].frames] for row in new_mean], np.float32)
            sums["applied_mean"][new_mean, 0, :CEPSTRA] = cepstra(sums["spectrum"][new_mean] / frames)

        scales, shifts = self.mixtures.selector.scales[clusters, None], self.mixtures.selector.shifts[clusters, None]
        means = sums["applied_mean"]
        sums["transform"] += first_statistics(self.mixtures.raw, features[..., :CEPSTRA] * scales + shifts, mask)
        sums["cms"] += (latest := first_statistics(self.mixtures.cms, features - means, mask))
        if not self._network:
            sums["unrevised"] += latest
        for row in new_cluster:
            past = np.concatenate(voices[row].features)[None, :, :CEPSTRA]
            sums["transform"][row] = first_statistics(self.mixtures.raw, past * scales[row] + shifts[row])
        for row in new_mean:
            sums["cms"][row] = first_statistics(
                self.mixtures.cms, np.concatenate(voices[row].features)[None] - means[row]
            )
