"""What the daemon remembers of a speaker's accepted calls, for one call."""

import time
from collections.abc import Callable
from functools import partial

from streamer.store import Store
from streamer.store.errors import timestamp
from streamer.store.remembered import RememberedCall
from streamer.transports.messages import first_call_id

_COMMAND_SECONDS = 15


class CallMemory:
    def __init__(self, store: Store, call_id: str, *, is_retry: bool, max_seconds: float) -> None:
        self._calls, self._call_id, self._started_at = store.remembered_calls, call_id, time.time()
        # An id can come again once its call must be over, and is then another call's.
        self._retries_since = self._started_at - max_seconds if is_retry else None

    def recall(self, name: str) -> dict[str, bytes]:
        """As `Call.compare_with` takes them. It blocks."""
        return {
            f"the call {call.call_id}, which ended at {timestamp(call.ended_at)}": call.fingerprint
            for call in self._calls.of(name)
            if not (self._is_retry_of(call) or self._is_heard_beside(call))
        }

    def writer(self, name: str, fingerprint: bytes, *, since: int) -> Callable[[], None]:
        """What remembers this call, which has just ended. It blocks, and is safe to repeat."""
        return partial(self._calls.add, name, RememberedCall(self._call_id, time.time(), fingerprint), since=since)

    def _is_retry_of(self, call: RememberedCall) -> bool:
        """A retry hears its own audio again."""
        is_recent = self._retries_since is not None and call.ended_at >= self._retries_since
        return is_recent and first_call_id(call.call_id) == first_call_id(self._call_id)

    def _is_heard_beside(self, call: RememberedCall) -> bool:
        """Two satellites hear one command. The limit stops anyone from holding a call open to wait for a victim's."""
        return time.time() - _COMMAND_SECONDS < self._started_at < call.ended_at
