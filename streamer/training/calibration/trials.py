"""Enrollments and calls cut from labeled recordings, to calibrate on."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from streamer.arrays import Floats
from streamer.audio.features import HOP, RATE, WIDE_RATE
from streamer.audio.gate import Gate
from streamer.audio.inlet import as_pcm
from streamer.channel.simulator import random_channel
from streamer.decision.calibration import SECONDS_TO_ACCEPT, SHORTEST_UTTERANCE
from streamer.engine.voiceprint import Recording
from streamer.enrollment.quality import LEAST_SECONDS
from streamer.training.corpus import LabeledAudio

_LINES = 6
# Seconds, and whether the audio stays as it was recorded.
_ENROLLMENTS = ((8, True), (8, False), (20, False))
_CALLS = ((40, False), (12, True), (12, False))
_MOST_SESSIONS = 2
AS_RECORDED = -1


@dataclass(frozen=True, eq=False)
class Take:
    """Speech with the silence removed, from one `part` of a speaker's audio, through one of the handsets (`line`)."""

    speech: Floats
    source: LabeledAudio
    part: int
    line: int
    kind: int
    """Takes of one kind were made in one way, as one site's enrollments are."""
    wideband: Floats | None = None

    @property
    def recording(self) -> Recording:
        return Recording(as_pcm(self.speech), None if self.wideband is None else as_pcm(self.wideband))

    def excerpt(self, start: int, length: int) -> "Take":
        """In samples at 8 kHz."""
        wideband = None if self.wideband is None else self.wideband[2 * start :][: 2 * length]
        return replace(self, speech=self.speech[start:][:length], wideband=wideband)


@dataclass(frozen=True)
class _Part:
    source: LabeledAudio
    samples: Floats
    wideband: Floats | None
    number: int
    enrolls: bool
    calls: bool


@dataclass(frozen=True)
class Trials:
    enrollments: list[Take]
    calls: list[Take]
    utterances: list[Take]
    """Calls that end before they could be accepted in mid-call."""


def cut_trials(recordings: Sequence[LabeledAudio], gate: Gate, rng: np.random.Generator, *, simulate: bool) -> Trials:
    """A speaker calls from another session where there is one, and else from audio that they did not enroll with.

    With `simulate`, each population shares a few handsets, so that some impostors call on the speaker's very own.
    """
    speakers = defaultdict(list)
    for recording in recordings:
        speakers[recording.speaker].append(recording)
    handsets = {
        population: [random_channel(rng, rooms=0.15, noise=0.25, wide=0) for _ in range(_LINES)]
        for population in sorted({recording.population for recording in recordings})
    }

    def take(part: _Part, kind: int, seconds: int, *, as_recorded: bool) -> Take:
        start = rng.integers(max(1, len(part.samples) - seconds * RATE))
        samples = part.samples[start : start + seconds * RATE]
        line = AS_RECORDED if as_recorded or not simulate else int(rng.integers(_LINES))
        if line != AS_RECORDED:
            samples = handsets[part.source.population][line](samples, rng)
        elif part.wideband is not None:
            speech, wideband = _wide_speech(gate, part.wideband[2 * start :][: seconds * WIDE_RATE])
            return Take(speech, part.source, part.number, line, kind, wideband)
        return Take(gate.speech_in(samples), part.source, part.number, line, kind)

    enrollments, calls = [], []
    for own in speakers.values():
        for part in _parts(own):
            if part.enrolls:
                for kind, (seconds, as_recorded) in enumerate(_ENROLLMENTS[: None if simulate else 2]):
                    enrollments.append(take(part, kind, seconds, as_recorded=as_recorded))
            if part.calls:
                for seconds, as_recorded in _CALLS[: None if simulate else 1 + len(part.samples) // (15 * RATE)]:
                    calls.append(take(part, 0, seconds, as_recorded=as_recorded))
    enrollments, calls = ([t for t in takes if len(t.speech) >= LEAST_SECONDS * RATE] for takes in (enrollments, calls))
    lengths = (rng.uniform(SHORTEST_UTTERANCE, SECONDS_TO_ACCEPT, len(calls)) * RATE // HOP).astype(int) * HOP
    utterances = [call.excerpt(RATE // 2, length) for call, length in zip(calls, lengths.tolist(), strict=True)]
    return Trials(enrollments, calls, utterances)


def _wide_speech(gate: Gate, samples: Floats) -> tuple[Floats, Floats]:
    stream = gate.start(WIDE_RATE, wideband=True)
    stream.push(samples, last=True)
    heard = [
        np.hstack([frames.samples, wide])
        for frames in gate.drain(stream)
        for wide in frames.wideband
        if wide is not None
    ]
    rows = np.concatenate([np.zeros((0, 3 * HOP), np.float32), *heard])
    return rows[:, :HOP].ravel(), rows[:, HOP:].ravel()


def _parts(own: Sequence[LabeledAudio]) -> list[_Part]:
    """A speaker's longest sessions, or the two ends of their only one."""
    by_session = defaultdict(list)
    for recording in own:
        by_session[recording.session].append(recording)
    sessions = sorted(by_session.values(), key=lambda parts: -sum(len(part.samples) for part in parts))[:_MOST_SESSIONS]
    joined = [(parts[0], np.concatenate([part.samples for part in parts]), _only_wideband(parts)) for parts in sessions]
    if len(joined) > 1:
        return [_Part(*session, number, enrolls=True, calls=True) for number, session in enumerate(joined)]
    source, samples, _ = joined[0]
    cut = min(len(samples) // 2, 12 * RATE)
    return [
        _Part(source, samples[:cut], None, 0, enrolls=True, calls=False),
        _Part(source, samples[cut:], None, 1, enrolls=False, calls=True),
    ]


def _only_wideband(parts: Sequence[LabeledAudio]) -> Floats | None:
    return parts[0].wideband if len(parts) == 1 else None
