"""The engine's side of one call: the work done on it off the event loop."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple, Protocol

import msgspec
import numpy as np

from streamer import Call, Enrollment, Update, Voiceprint
from streamer.arrays import Samples
from streamer.server.calls.inbox import Inbox, Job
from streamer.transports.encodings import Decoder
from streamer.transports.messages import CallResult, EndedBy, Findings

ENROLLMENT_SECONDS = 30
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
        self.reached_limit = False
        self._decoder, self._seconds_left, self._earlier = decoder, max_seconds, earlier
        self._decoded: Samples = _NOTHING
        self._updates: list[Update] = []
        self._enrollment: Enrollment | None = None
        self._late_claim: tuple[Voiceprint, str] | None = None

    @property
    def has_work(self) -> bool:
        return bool(self.inbox) or len(self._decoded) > 0

    @property
    def enrollment_is_full(self) -> bool:
        return self._enrollment is not None and self._enrollment.speech_seconds >= ENROLLMENT_SECONDS

    def open(self, opener: CallOpener) -> None:
        self._opener, self._sample_rate = opener, self._decoder.sample_rate
        self.call = opener(sample_rate=self._sample_rate)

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
        self._updates += map(self._earlier.applied_to, updates)

    def fail(self, error: Exception) -> None:
        self.error = error

    def collect(self) -> Progress | None:
        if not self._updates:
            return None
        updates, self._updates = self._updates, []
        return Progress(updates, self.call.cluster_posteriors, self.call.boundaries)

    def claim(self, voiceprint: Voiceprint, name: str) -> None:
        self._late_claim = (voiceprint, name)
        self.report(self.call.claim(voiceprint, name=name))

    def enroll_into(self, enrollment: Enrollment) -> None:
        self._enrollment = enrollment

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
        cut_off_by = self._cut_off_by
        result = self._earlier.applied_to(self.call.finish(interrupted=cut_off_by is not None))
        return CallResult(**msgspec.structs.asdict(result), ended_by=cut_off_by or ended_by)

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
        if self._enrollment is not None and len(chunk) and not self.enrollment_is_full:
            self._enrollment.feed(chunk, sample_rate=self._sample_rate)
        return chunk
