"""The engine's side of one call: the work done on it off the event loop."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple, Protocol, get_args

import msgspec
import numpy as np

from streamer import Call, Update, Voiceprint
from streamer.arrays import Samples
from streamer.decision.rule import Unclaimed
from streamer.engine.replay_guard import Objection
from streamer.errors import StreamerError
from streamer.server.calls.enrollment_speech import EnrollmentSpeech
from streamer.server.calls.inbox import Inbox, Job
from streamer.transports.encodings import Decoder
from streamer.transports.messages import CallResult, EndedBy, Findings

_NOTHING = np.zeros(0, np.int16)


class CallOpener(Protocol):
    def __call__(self, *, sample_rate: int) -> Call: ...


class Progress(NamedTuple):
    """The updates since it was last collected. The rest is as of the last of them."""

    updates: list[Update]
    cluster_posteriors: list[float]
    boundaries: tuple[float, float]


class EngineStream:
    """The event loop reads it between steps, and changes it only through jobs in the `inbox`."""

    call: Call

    def __init__(self, inbox: Inbox, decoder: Decoder, max_seconds: float, earlier: Findings) -> None:
        self.inbox = inbox
        self.error: Exception | None = None
        self.reached_limit = self.was_cut_off = self.is_open = False
        self._decoder, self._seconds_left, self._earlier = decoder, max_seconds, earlier
        self._decoded: Samples = _NOTHING
        self._updates: list[Update] = []
        self._latest: Update | None = None
        self._gathering: list[EnrollmentSpeech] = []
        self._earlier_calls: dict[str, Mapping[str, bytes]] = {}
        self._late_claim: tuple[Voiceprint | Unclaimed, str] | None = None

    @property
    def has_work(self) -> bool:
        return bool(self.inbox) or len(self._decoded) > 0

    def open(self, opener: CallOpener) -> None:
        self._opener, self._sample_rate = opener, self._decoder.sample_rate
        self.call, self.is_open = opener(sample_rate=self._sample_rate), True
        for name, fingerprints in self._earlier_calls.items():
            self.call.compare_with(name, fingerprints)

    def close(self) -> None:
        if self.is_open:
            del self.call
        self._gathering, self.is_open = [], False

    def take(self, seconds: float) -> Samples:
        """At most this much of the audio that waits before the next job, to be fed to `call`."""
        inbox, wanted = self.inbox, int(seconds * self._sample_rate)
        if self._cut_off_by:
            inbox.pop_packets(inbox.backlog + 1)
            self._decoded = _NOTHING
        elif not len(self._decoded):
            self._decoded = self._decoder.decode(inbox.pop_packets(4 * wanted))
        if len(self._decoded) > wanted:
            chunk, self._decoded = self._decoded[:wanted], self._decoded[wanted:]
        else:
            chunk, self._decoded = self._decoded, _NOTHING
            inbox.mark_heard()
        return self._admit(chunk)

    def next_job(self) -> Job | None:
        return None if len(self._decoded) or self.error is not None else self.inbox.pop_job()

    def report(self, updates: list[Update]) -> None:
        if updates:
            self._updates += map(self._earlier.applied_to, updates)
            self._latest = updates[-1]

    def fail(self, error: Exception) -> None:
        self.error = error

    def collect(self) -> Progress | None:
        if not self._updates:
            return None
        updates, self._updates = self._updates, []
        return Progress(updates, self.call.cluster_posteriors, self.call.boundaries)

    def claim(self, voice: Voiceprint | Unclaimed, name: str) -> None:
        """With the name's voiceprint, or with the reason why it has none."""
        self._late_claim = (voice, name)
        if not isinstance(voice, str):
            self.report(self.call.claim(voice, name=name))
            return
        self.call.await_claim(voice)
        if self._latest is not None and self._latest.reason in get_args(Unclaimed):  # A claim is answered at once.
            self.report([msgspec.structs.replace(self._latest, reason=voice)])

    def compare_with(self, name: str, earlier_calls: Mapping[str, bytes]) -> Objection | None:
        self._earlier_calls[name] = earlier_calls
        return self.call.compare_with(name, earlier_calls)

    def gather(self, make: Callable[[Call], EnrollmentSpeech]) -> EnrollmentSpeech:
        """What it makes is fed the call's audio from here on."""
        if not self.is_open:
            raise StreamerError("The call ended before it was heard.", code="call_finished")
        self._gathering.append(speech := make(self.call))
        return speech

    def hear(self, recording: Iterable[Samples]) -> Iterator[None]:
        """Apart from any batch, a chunk for each step of the iterator."""
        for chunk in recording:
            if self._cut_off_by:
                return
            if len(chunk := self._admit(chunk)):
                self.report(self.call.feed(chunk))
            yield

    def finish(self, ended_by: EndedBy) -> CallResult:
        for _ in self.hear([self._decoder.flush()]):
            pass
        self.was_cut_off = (cut_off_by := self._cut_off_by) is not None
        return self.result(cut_off_by or ended_by)

    def result(self, ended_by: EndedBy) -> CallResult:
        """After `finish`, only `compare_with` can change it."""
        result = self._earlier.applied_to(self.call.finish(interrupted=self.was_cut_off))
        return CallResult(**msgspec.structs.asdict(result), ended_by=ended_by)

    @property
    def _cut_off_by(self) -> EndedBy | None:
        return "limit" if self.reached_limit else self.inbox.interrupted_by

    def _admit(self, chunk: Samples) -> Samples:
        if self._decoder.sample_rate != self._sample_rate:
            # WAV and RTP state their rate in their first packet, so the call that this replaces has heard nothing.
            self.open(self._opener)
            if self._late_claim:
                self.claim(*self._late_claim)
        if len(chunk) > (room := round(self._seconds_left * self._sample_rate)):
            chunk, self.reached_limit = chunk[:room], True
        self._seconds_left -= len(chunk) / self._sample_rate
        if self._gathering and len(chunk):
            self._gathering = [speech for speech in self._gathering if speech.is_filling]
            for speech in self._gathering:
                speech.feed(chunk, self._sample_rate)
        return chunk
