"""What one worker answers about its own calls, to its HTTP API or to another worker."""

from collections import Counter

import msgspec

from streamer.errors import StreamerError
from streamer.server.calls.ended import speech_gone
from streamer.server.calls.hub import Hub
from streamer.server.calls.records import RECENT_CALLS, CallRecord
from streamer.server.calls.states import CallQuery, CallState, matching, outcome_of, state_of
from streamer.store import checked_name
from streamer.transports.messages import Claim, Enroll, Failure, Refused


class Search(msgspec.Struct, frozen=True, tag=True):
    query: CallQuery


class Read(msgspec.Struct, frozen=True, tag=True):
    call_ids: list[str]
    trace: bool


class ClaimCall(msgspec.Struct, frozen=True, tag=True):
    call_id: str
    claim: Claim


class EnrollCall(msgspec.Struct, frozen=True, tag=True):
    call_id: str
    enroll: Enroll


class Found(msgspec.Struct, frozen=True, tag_field="event", tag=True):
    """`calls` runs to the end of the page that was asked for: whether each is live, its time, and its id."""

    calls: list[tuple[bool, float, str]]
    total: int
    live: dict[str, int]


class States(msgspec.Struct, frozen=True, tag_field="event", tag=True):
    calls: list[CallState]


Question = Search | Read | ClaimCall | EnrollCall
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
        case ClaimCall(call_id, claim):
            await _claim(hub, call_id, claim)
        case EnrollCall(call_id, enroll):
            await _enroll(hub, call_id, enroll)
    return _states(hub, _records(hub, [call_id]), trace=False)


async def answer_peer(hub: Hub, question: bytes) -> bytes:
    try:
        return msgspec.json.encode(await answer(hub, msgspec.json.decode(question, type=Question)))
    except msgspec.DecodeError:
        return msgspec.json.encode(Failure("worker_unavailable", f"The worker {hub.worker} runs another release."))
    except StreamerError as error:
        return msgspec.json.encode(Failure(error.code, str(error)))


async def _claim(hub: Hub, call_id: str, claim: Claim) -> None:
    """What can be refused ahead is, so that the call stays as it was."""
    name, finished = checked_name(claim.claim), StreamerError(f"The call {call_id} has ended.", code="call_finished")
    if (call := hub.calls.get(call_id)) is None:
        raise finished
    if not call.allows_unenrolled:
        await hub.threads.store(hub.roster.store.speakers.get, name)
    await call.claim_settled()
    call.check_claim(name)
    call.claim(name, claim.metadata)
    await call.claim_settled()
    await hub.erasures.catch_up([call.record])
    if call.record.failure is not None:
        raise call.record.failure.as_error()
    if call.record.claim != name:
        raise finished


async def _enroll(hub: Hub, call_id: str, enroll: Enroll) -> None:
    await hub.erasures.catch_up()
    if (call := hub.call_to_enroll(call_id)) is None:
        raise speech_gone(hub.settings.calls)
    if isinstance(answer := await call.enroll(enroll, may_fail=False), Refused):
        raise StreamerError(answer.message, code=answer.code)


def _records(hub: Hub, call_ids: list[str]) -> list[CallRecord]:
    return list(filter(None, map(hub.records.get, call_ids)))


def _states(hub: Hub, records: list[CallRecord], *, trace: bool) -> States:
    threshold = hub.roster.engine.jensen_threshold
    return States([state_of(record, hub.worker, threshold, trace=trace) for record in records])
