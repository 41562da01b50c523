"""The speech that is gathered for one enrollment in a call."""

from contextlib import suppress

from streamer import Call, Engine, Enrollment
from streamer.arrays import Samples
from streamer.errors import EnrollmentError


def said_by_one(call: Call, *, any_voices: bool = False) -> Enrollment | None:
    """What the call has kept, unless its voice has changed."""
    with suppress(EnrollmentError):
        return call.enrollment(allow_several_voices=any_voices)
    return None


class EnrollmentSpeech:
    """`whole` is all that the caller has said, or None if the voice had changed. `since` is what follows the request,
    for when `whole` turns out to be no one person's.

    Made and fed on the engine's thread. Once one of them is full it is fed no more, and another thread may have it.
    """

    def __init__(self, call: Call, engine: Engine, seconds: float, *, is_listing: bool, any_voices: bool) -> None:
        self._seconds, self._is_wanted = seconds, True
        self.whole = said_by_one(call, any_voices=any_voices)
        # A listing is of the voice that the operator has heard, not of whoever speaks next.
        is_apart = not is_listing and (self.whole is None or self.whole.speech_seconds > 0)
        self.since = engine.enrollment() if is_apart else None
        self._filling = [one for one in (self.whole, self.since) if one is not None and one.speech_seconds < seconds]

    @property
    def is_filling(self) -> bool:
        return self._is_wanted and bool(self._filling)

    def is_full(self, enrollment: Enrollment) -> bool:
        return enrollment not in self._filling

    def feed(self, chunk: Samples, sample_rate: int) -> None:
        for enrollment in self._filling:
            enrollment.feed(chunk, sample_rate=sample_rate)
        self._filling = [one for one in self._filling if one.speech_seconds < self._seconds]

    def discard(self) -> None:
        self._is_wanted, self.whole, self.since = False, None, None
