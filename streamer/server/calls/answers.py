"""What one worker answers about its own calls, to its HTTP API or to another worker."""

from collections import Counter

import msgspec

from streamer.errors import StreamerError
from streamer.server.calls.hub import Hub
from streamer.server.calls.records import RECENT_CALLS, CallRecord
from streamer.server.calls.states import CallQuery, CallState, matching, outcome_of, state_of
from streamer.store import checked_name
from streamer.transports.messages import Claim, Failure


class Search(msgspec.Struct, frozen=True, tag=True):
    query: CallQuery


class Read(msgspec.Struct, frozen=True, tag=True):
    call_ids: list[str]
    trace: bool


class Act(msgspec.Struct, frozen=True, tag=True):
    call_id: str
    claim: Claim


class Found(msgspec.Struct, frozen=True, tag_field="event", tag=True):
    """`calls` runs to the end of the page that was asked for: whether each is live, its time, and its id."""

    calls: list[tuple[bool, float, str]]
    total: int
    live: dict[str, int]


class States(msgspec.Struct, frozen=True, tag_field="event", tag=True):
    calls: list[CallState]


Question = Search | Read | Act
Answer = Found | States | Failure


def unknown_call(call_id: str) -> StreamerError:
    return StreamerError(
        f"There is no call {call_id}. Each worker knows its live calls and the last {RECENT_CALLS:,} that ended.",
        code="unknown_call",
    )


async def answer(hub: Hub, question: Question) -> Found | States:
    match question:
        case Search(query):
            await hub.erasures.catch_up()
            found = matching(hub.records, query)
            keys = [
                (record.ended_at is None, record.ended_at or record.started_at, record.call_id)
                for record in found[: query.offset + query.limit]
            ]
            return Found(keys, len(found), Counter(map(outcome_of, hub.records.live.values())))
        case Read(call_ids, trace):
            if records := _records(hub, call_ids):
                await hub.erasures.catch_up(records)
            return _states(hub, _records(hub, call_ids), trace=trace)
        case Act(call_id, claim):
            if (record := hub.records.get(call_id)) is None:
                raise unknown_call(call_id)
            await _claim(hub, record, claim)
            return _states(hub, _records(hub, [call_id]), trace=False)


async def answer_peer(hub: Hub, question: bytes) -> bytes:
    try:
        return msgspec.json.encode(await answer(hub, msgspec.json.decode(question, type=Question)))
    except msgspec.DecodeError:
        return msgspec.json.encode(Failure("worker_unavailable", f"The worker {hub.worker} runs another release."))
    except StreamerError as error:
        return msgspec.json.encode(Failure(error.code, str(error)))


async def _claim(hub: Hub, record: CallRecord, claim: Claim) -> None:
    name, finished = (
        checked_name(claim.claim),
        StreamerError(f"The call {record.call_id} has ended.", code="call_finished"),
    )
    await hub.threads.store(hub.roster.store.speakers.get, name)
    if (call := hub.calls.get(record.call_id)) is None:
        raise finished
    if record.claim not in (None, name) or record.group is not None:
        raise StreamerError("The call has a claim or a group already, and keeps it.", code="claim_changed")
    call.claim(name, claim.metadata)
    await call.claim_settled()
    await hub.erasures.catch_up([record])
    if record.failure is not None:
        raise record.failure.as_error()
    if record.claim != name:
        raise finished


def _records(hub: Hub, call_ids: list[str]) -> list[CallRecord]:
    return list(filter(None, map(hub.records.get, call_ids)))


def _states(hub: Hub, records: list[CallRecord], *, trace: bool) -> States:
    threshold = hub.roster.engine.jensen_threshold
    return States([state_of(record, hub.worker, threshold, trace=trace) for record in records])
