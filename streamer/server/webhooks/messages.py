"""Which of a call's events the receiver is told of, and in what form."""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

import msgspec

from streamer import Update
from streamer.server.calls.records import CallRecord
from streamer.transports.messages import CallResult, Event, Failure, Refused, Stored

ENROLLED = "speaker.enrolled"
_TYPES = {CallResult: "call.result", Failure: "call.error", Stored: ENROLLED, Refused: "speaker.refused"}
# These come and go while the evidence gathers.
_PASSING_REASONS = ("no_claim", "no_speech", "too_short", "inconclusive")


def messages_for(record: CallRecord, event: Event, before: Update | CallResult | None) -> Iterator[bytes]:
    """`record` has noted the event, and `before` was its state until then."""
    if isinstance(event, Update | CallResult):
        assert record.state is not None
        event = record.state  # with the best ten scores alone
        if event.watchlist_match not in (None, before and before.watchlist_match):
            yield _about_call("call.watchlist_hit", record, event)
        if isinstance(event, Update) and _standing(event) != _standing(before):
            yield _about_call("call.verdict", record, event)
    if kind := _TYPES.get(type(event)):
        yield _about_call(kind, record, event)


def message(kind: str, data: dict[str, Any]) -> bytes:
    return msgspec.json.encode({"type": kind, "timestamp": datetime.now(UTC), "data": data})


def _standing(state: Update | CallResult | None) -> tuple[str | None, ...]:
    if state is None or state.reason in _PASSING_REASONS:
        return ()
    return state.verdict, state.speaker, state.reason


def _about_call(kind: str, record: CallRecord, event: Event) -> bytes:
    is_erased = isinstance(event, Failure) and event.code == "changed_meanwhile"
    about = {"call_id": record.call_id, "via": record.via, "claim": None if is_erased else record.claim}
    return message(kind, msgspec.to_builtins(event) | about | {"group": record.group, "metadata": record.metadata})
