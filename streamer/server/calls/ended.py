"""Calls that have just ended, with the speech that they kept, so that it can still be enrolled."""

import time

from streamer.errors import StreamerError
from streamer.server.calls.enroller import enrollment_disabled
from streamer.server.calls.live_call import LiveCall
from streamer.server.calls.records import Records
from streamer.server.settings import CallSettings

MAX_KEPT = 200


def speech_gone(settings: CallSettings) -> StreamerError:
    if not settings.allow_enrollment:
        return enrollment_disabled()
    return StreamerError(
        f"The call has ended, and its speech is gone. It is kept for up to {settings.keep_ended_seconds:g} s.",
        code="call_finished",
    )


class EndedCalls:
    def __init__(self, records: Records, seconds: float) -> None:
        self._records, self._seconds = records, seconds
        self._calls: dict[str, tuple[LiveCall, float]] = {}  # the one that ended last is last

    def get(self, call_id: str) -> LiveCall | None:
        self.prune()
        return self._calls[call_id][0] if call_id in self._calls else None

    def add(self, call: LiveCall) -> None:
        if not call.has_speech:
            call.let_go()
            return
        self._calls[call.id] = (call, time.monotonic() + self._seconds)
        if len(self._calls) > MAX_KEPT:
            self._drop(next(iter(self._calls)))

    def prune(self) -> None:
        """A call whose record is erased goes too: its speaker has been."""
        now = time.monotonic()
        for call_id, (call, until) in list(self._calls.items()):
            if until <= now or self._records.get(call_id) is not call.record:
                self._drop(call_id)

    def _drop(self, call_id: str) -> None:
        self._calls.pop(call_id)[0].let_go()
