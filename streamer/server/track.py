"""The engine's side of one call: what waits to be heard, and the work done on it off the event loop."""

import asyncio
from collections import deque
from collections.abc import Callable, Iterable
from itertools import chain
from typing import Any, NamedTuple, Protocol

import msgspec
import numpy as np

from streamer import Call, Enrollment, Update, Voiceprint
from streamer.arrays import Samples
from streamer.transports.encodings import Decoder
from streamer.transports.messages import CallResult, EndedBy, Findings

ENROLLMENT_SECONDS = 30
PACKET_OVERHEAD = 48  # bytes that Python spends on a waiting packet, so that a flood of tiny ones counts too
_NOTHING = np.zeros(0, np.int16)


class CallOpener(Protocol):
    def __call__(self, *, sample_rate: int) -> Call: ...


class Errand(NamedTuple):
    """Work for the engine's thread, to be done once the audio that came before it has been heard."""

    work: Callable[[], Any]
    done: asyncio.Future[Any]


class Ending(NamedTuple):
    by: EndedBy
    interrupted: bool = False


class Track:
    """The event loop appends to `inbox`, and writes `received`, `holds` and `ending`. The rest is the engine's."""

    call: Call

    def __init__(self, decoder: Decoder, max_seconds: float, earlier: Findings) -> None:
        self.inbox: deque[bytes | Errand] = deque()
        self.received = 0
        self.holds = 1  # nothing is heard while the store is asked about a start or an enrollment
        self.ending = Ending("end")
        self.enrollment: Enrollment | None = None
        self.updates: list[Update] = []
        self.error: Exception | None = None
        self.cluster_posteriors: list[float] = []
        self.boundaries: tuple[float, float] | None = None
        self._decoder, self._seconds_left, self._earlier = decoder, max_seconds, earlier
        self._decoded: Samples = _NOTHING
        self._taken = self._heard = 0
        self._late_claim: tuple[Voiceprint, str] | None = None

    @property
    def backlog(self) -> int:
        return self.received - self._heard

    @property
    def has_work(self) -> bool:
        return bool(self.inbox) or len(self._decoded) > 0

    @property
    def enrollment_is_full(self) -> bool:
        return self.enrollment is not None and self.enrollment.speech_seconds >= ENROLLMENT_SECONDS

    def open(self, opener: CallOpener) -> None:
        self._opener, self._sample_rate = opener, self._decoder.sample_rate
        self.call = opener(sample_rate=self._sample_rate)

    def take(self, seconds: float) -> Samples:
        """At most this much of the audio that waits before the next errand, to be fed to `call`."""
        wanted = int(seconds * self._sample_rate)
        if self.ending.interrupted:
            self._pop_packets(self.backlog + 1)
            self._decoded = _NOTHING
        elif not len(self._decoded):
            self._decoded = self._decoder.decode(self._pop_packets(4 * wanted))
        if len(self._decoded) > wanted:
            chunk, self._decoded = self._decoded[:wanted], self._decoded[wanted:]
        else:
            chunk, self._decoded, self._heard = self._decoded, _NOTHING, self._taken
        return self._admit(chunk)

    def report(self, updates: list[Update]) -> None:
        if updates:
            self.updates += map(self._earlier.applied_to, updates)
            self.cluster_posteriors, self.boundaries = self.call.cluster_posteriors, self.call.boundaries

    def next_errand(self) -> Errand | None:
        if self.inbox and not len(self._decoded) and isinstance(errand := self.inbox[0], Errand) and not self.holds:
            self.inbox.popleft()
            return errand
        return None

    def claim(self, voiceprint: Voiceprint, name: str) -> None:
        self._late_claim = (voiceprint, name)
        self.report(self.call.claim(voiceprint, name=name))

    def finish(self, recording: Iterable[Samples] = ()) -> CallResult:
        """Hears the rest, and `recording` after it."""
        for chunk in chain([self._decoder.flush()], recording):
            if self.ending.interrupted:
                break
            if len(chunk := self._admit(chunk)):
                self.report(self.call.feed(chunk))
        ending = self.ending
        result = self._earlier.applied_to(self.call.finish(interrupted=ending.interrupted))
        return CallResult(**msgspec.structs.asdict(result), ended_by=ending.by)

    def _pop_packets(self, size: int) -> list[bytes]:
        packets, inbox, limit = [], self.inbox, self._taken + size
        while inbox and self._taken < limit and isinstance(packet := inbox[0], bytes):
            inbox.popleft()
            if packet:  # an empty one only keeps the call open
                packets.append(packet)
            self._taken += len(packet) + PACKET_OVERHEAD
        return packets

    def _admit(self, chunk: Samples) -> Samples:
        if self._decoder.sample_rate != self._sample_rate:
            # WAV and RTP state their rate in their first packet, so the call that this replaces has heard nothing.
            self.open(self._opener)
            if self._late_claim:
                self.claim(*self._late_claim)
        if len(chunk) > (room := round(self._seconds_left * self._sample_rate)):
            chunk, self.ending = chunk[:room], Ending("limit", interrupted=True)
        self._seconds_left -= len(chunk) / self._sample_rate
        if self.enrollment is not None and len(chunk) and not self.enrollment_is_full:
            self.enrollment.feed(chunk, sample_rate=self._sample_rate)
        return chunk
