"""Reading live and recent calls, whatever their transport, and claiming one late."""

from collections import Counter
from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from streamer.decision.rule import Reason, Verdict
from streamer.engine.events import Route
from streamer.errors import StreamerError
from streamer.server.calls.records import RECENT_CALLS, CallRecord, Point, Records
from streamer.server.http.access import Role
from streamer.server.http.routes import Offset, Query, Routes
from streamer.server.http.site import Site
from streamer.store import checked_name
from streamer.store.errors import timestamp
from streamer.store.names import folded
from streamer.transports.messages import Claim, EndedBy

routes = Routes("Calls")
_MAX_PAGE = 100
Outcome = Literal["accept", "reject", "undecided", "error"]


class CallState(msgspec.Struct, frozen=True, kw_only=True):
    """The call's latest update, result or error, with what is known about the call.

    Every state has a `verdict`: a call that failed is `undecided`, and has `code` and `message`. `boundaries` are the
    values of `llr` that reject and accept. Each point of `trace` is [seconds, llr, jensen, route].
    """

    event: Literal["update", "result", "error"] = "update"
    call_id: str
    live: bool
    verdict: Verdict = "undecided"
    reason: Reason | None = None
    speaker: str | None = None
    best_match: str | None = None
    llr: float | None = None
    scores: dict[str, float] = {}
    seconds: float = 0.0
    speech_seconds: float = 0.0
    route: Route | None = None
    cluster: int | None = None
    jensen: float | None = None
    watchlist_match: str | None = None
    false_accept_rate: float | msgspec.UnsetType = msgspec.UNSET
    model: str | msgspec.UnsetType = msgspec.UNSET
    advice: str | msgspec.UnsetType | None = msgspec.UNSET
    ended_by: EndedBy | msgspec.UnsetType = msgspec.UNSET
    code: str | msgspec.UnsetType = msgspec.UNSET
    message: str | msgspec.UnsetType = msgspec.UNSET
    via: str
    claim: str | None
    group: str | None
    enroll: str | None
    started_at: str
    boundaries: tuple[float, float] | None
    reached_at: dict[str, float]
    cluster_posteriors: list[float]
    jensen_threshold: float
    trace: list[Point] | msgspec.UnsetType


class CallPage(msgspec.Struct, frozen=True):
    """`total` counts the calls that match. `live` counts all open calls by their verdict so far."""

    calls: list[CallState]
    total: int
    live: dict[str, int]


class TraceQuery(Query, frozen=True, kw_only=True):
    trace: Annotated[bool, Meta(description="Include the score's course since the start.")] = False


class CallQuery(TraceQuery, frozen=True, kw_only=True):
    search: Annotated[str, Meta(description="A part of the id, claim, group, speaker or watch-list hit.")] = ""
    outcome: Annotated[Outcome | None, Meta(description="Only calls with this verdict, or that failed.")] = None
    reason: Annotated[
        Reason | None, Meta(description="Only calls with this reason. `watchlisted` finds every hit.")
    ] = None
    live: Annotated[bool | None, Meta(description="Only open calls, or only those that have ended.")] = None
    id: Annotated[tuple[str, ...], Meta(description="Only these calls, in this order. May be repeated.")] = ()
    offset: Offset = 0
    limit: Annotated[int, Meta(ge=0, le=_MAX_PAGE, description="At most this many.")] = 25


@routes("GET", "/calls")
async def list_calls(site: Site, query: CallQuery) -> CallPage:
    """List this worker's live and recent calls: live ones first, then newest first."""
    records = site.hub.records
    await site.hub.erasures.catch_up(_matching(records, query)[query.offset :][: query.limit])
    found = _matching(records, query)
    page = [_state(site, record, trace=query.trace) for record in found[query.offset :][: query.limit]]
    return CallPage(page, len(found), Counter(map(_outcome, records.live.values())))


@routes("GET", "/calls/{id}", Role.GATEWAY)
async def show_call(site: Site, id: str, query: TraceQuery) -> CallState:
    """Read the latest state of a live or recent call.

    While `live` is true, an accept can still be withdrawn, so read it again just before acting on it.
    """
    await site.hub.erasures.catch_up([_record(site, id)])
    return _state(site, _record(site, id), trace=query.trace)


@routes("POST", "/calls/{id}/claim", Role.GATEWAY)
async def claim_call(site: Site, id: str, body: Claim) -> CallState:
    """Say who the caller on a live call claims to be.

    The speech so far counts, and the answer is the state with it scored. A call keeps its first claim. An unknown
    name or a second claim is refused and leaves the call as it was; a locked name ends it.
    """
    record, name = _record(site, id), checked_name(body.claim)
    await site.hub.threads.store(site.store.speakers.get, name)
    if (call := site.hub.calls.get(id)) is None:
        raise StreamerError(f"The call {id} has ended.", code="call_finished")
    if record.claim not in (None, name) or record.group is not None:
        raise StreamerError("The call has a claim or a group already, and keeps it.", code="claim_changed")
    call.claim(name)
    await call.claim_settled()
    await site.hub.erasures.catch_up([record])
    if record.failure is not None:
        raise record.failure.as_error()
    if record.claim != name:
        raise StreamerError(f"The call {id} has ended.", code="call_finished")
    return _state(site, record, trace=False)


def _record(site: Site, call_id: str) -> CallRecord:
    if (record := site.hub.records.get(call_id)) is None:
        raise StreamerError(
            f"There is no call {call_id}. A worker knows its live calls and the last {RECENT_CALLS:,} that ended.",
            code="unknown_call",
        )
    return record


def _matching(records: Records, query: CallQuery) -> list[CallRecord]:
    search, everyone = folded(query.search), [*reversed(records.live.values()), *reversed(records.recent.values())]
    return [
        record
        for record in (filter(None, map(records.get, query.id)) if query.id else everyone)
        if not record.erased
        and query.live in (None, record.ended_at is None)
        and query.outcome in (None, _outcome(record))
        and (query.reason is None or query.reason in _reasons(record))
        and (not search or search in _searched(record))
    ]


def _outcome(record: CallRecord) -> str:
    return "error" if record.failure else record.state.verdict if record.state else "undecided"


def _reasons(record: CallRecord) -> set[str | None]:
    """A hit counts even on a call that was rejected or failed."""
    latest = record.state.reason if record.state else None if record.failure else "no_speech"
    return {latest, *record.reached_at.keys() & {"watchlisted"}}


def _searched(record: CallRecord) -> str:
    heard = (record.state.speaker, record.state.watchlist_match) if record.state else ()
    text = " ".join(filter(None, (record.call_id, record.claim, record.group, record.enroll, *heard)))
    return text.lower() if text.isascii() and "  " not in text else folded(text)


def _state(site: Site, record: CallRecord, *, trace: bool) -> CallState:
    latest = record.failure or record.state
    return CallState(
        **(msgspec.to_builtins(latest) if latest else {"reason": "no_speech"}),
        call_id=record.call_id,
        live=record.ended_at is None,
        via=record.via,
        claim=record.claim,
        group=record.group,
        enroll=record.enroll,
        started_at=timestamp(record.started_at),
        boundaries=record.boundaries,
        reached_at=record.reached_at,
        cluster_posteriors=[round(share, 4) for share in record.cluster_posteriors],
        jensen_threshold=site.hub.roster.engine.jensen_threshold,
        trace=record.trace.points() if trace else msgspec.UNSET,
    )
