"""What an application is shown of a call, and how it searches for calls."""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from streamer.decision.rule import Reason, Verdict
from streamer.engine.events import Route
from streamer.server.calls.records import CallRecord, Point, Records
from streamer.store.errors import timestamp
from streamer.store.names import folded
from streamer.transports.messages import EndedBy, Metadata, Refused, Stored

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
    watchlist_score: float | None = None
    false_accept_rate: float | msgspec.UnsetType = msgspec.UNSET
    model: str | msgspec.UnsetType = msgspec.UNSET
    cohort_size: int | msgspec.UnsetType = msgspec.UNSET
    advice: str | msgspec.UnsetType | None = msgspec.UNSET
    ended_by: EndedBy | msgspec.UnsetType = msgspec.UNSET
    code: str | msgspec.UnsetType = msgspec.UNSET
    message: str | msgspec.UnsetType = msgspec.UNSET
    worker: str
    via: str
    metadata: Metadata | None
    claim: str | None
    group: str | None
    enroll: str | None
    enrollment: Stored | Refused | None
    started_at: str
    boundaries: tuple[float, float] | None
    reached_at: dict[str, float]
    cluster_posteriors: list[float]
    jensen_threshold: float
    trace: list[Point] | msgspec.UnsetType = msgspec.UNSET


class CallPage(msgspec.Struct, frozen=True):
    """`total` counts the calls that match. `live` counts all open calls by their verdict so far."""

    calls: list[CallState]
    total: int
    live: dict[str, int]
    unanswered: list[str]


class TraceQuery(msgspec.Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    trace: Annotated[bool, Meta(description="Include the score's course since the start.")] = False


class CallQuery(TraceQuery, frozen=True, kw_only=True):
    search: Annotated[str, Meta(description="A part of the id, claim, group, speaker or watch-list hit.")] = ""
    outcome: Annotated[Outcome | None, Meta(description="Only calls with this verdict, or that failed.")] = None
    reason: Annotated[
        Reason | None, Meta(description="Only calls with this reason. `watchlisted` finds every hit.")
    ] = None
    live: Annotated[bool | None, Meta(description="Only open calls, or only those that have ended.")] = None
    id: Annotated[tuple[str, ...], Meta(description="Only these calls, in this order. May be repeated.")] = ()
    offset: Annotated[int, Meta(ge=0, description="Pass over this many.")] = 0
    limit: Annotated[int, Meta(ge=0, le=_MAX_PAGE, description="At most this many.")] = 25


def matching(records: Records, query: CallQuery) -> list[CallRecord]:
    search, everyone = folded(query.search), [*reversed(records.live.values()), *reversed(records.recent.values())]
    return [
        record
        for record in (filter(None, map(records.get, query.id)) if query.id else everyone)
        if not record.erased
        and query.live in (None, record.ended_at is None)
        and query.outcome in (None, outcome_of(record))
        and (query.reason is None or query.reason in _reasons(record))
        and (not search or search in _searched(record))
    ]


def outcome_of(record: CallRecord) -> str:
    return "error" if record.failure else record.state.verdict if record.state else "undecided"


def _reasons(record: CallRecord) -> set[str | None]:
    """A hit counts even on a call that was rejected or failed."""
    latest = record.state.reason if record.state else None if record.failure else "no_speech"
    return {latest, *record.reached_at.keys() & {"watchlisted"}}


def _searched(record: CallRecord) -> str:
    heard = (record.state.speaker, record.state.watchlist_match) if record.state else ()
    text = " ".join(filter(None, (record.call_id, record.claim, record.group, record.enroll, *heard)))
    return text.lower() if text.isascii() and "  " not in text else folded(text)


def state_of(record: CallRecord, worker: str, jensen_threshold: float, *, trace: bool) -> CallState:
    latest = record.failure or record.state
    fields = msgspec.to_builtins(latest) if latest else {"reason": "no_speech"}
    return CallState(
        **fields | {"metadata": record.metadata},
        call_id=record.call_id,
        live=record.ended_at is None,
        worker=worker,
        via=record.via,
        claim=record.claim,
        group=record.group,
        enroll=record.enroll,
        enrollment=record.enrollment,
        started_at=timestamp(record.started_at),
        boundaries=record.boundaries,
        reached_at=record.reached_at,
        cluster_posteriors=[round(share, 4) for share in record.cluster_posteriors],
        jensen_threshold=jensen_threshold,
        trace=record.trace.points() if trace else msgspec.UNSET,
    )
