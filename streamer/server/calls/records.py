"""What a console can know about live and recent calls. Memory is bounded, and no audio is kept."""

import heapq
import math
import time
from array import array
from collections import OrderedDict
from collections.abc import Iterator, Set
from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec

from streamer.engine.events import Route, Update
from streamer.transports.messages import CallResult, Event, Failure, Metadata, Refused, Stored

RECENT_CALLS = 1000
TRACE_POINTS = 240
_KEPT_SCORES = 10


class Point(NamedTuple):
    seconds: float
    llr: float | None
    jensen: float | None
    route: Route | None


class ScoreHistory:
    """A call's updates from its start. When it fills up, every other point goes, so any call fits."""

    def __init__(self) -> None:
        self._columns = [array("f") for _ in Point._fields]
        self._seen, self._stride = 0, 1

    def add(self, update: Update) -> None:
        if self._seen % self._stride == 0:
            row = (update.seconds, update.llr, update.jensen, update.route and update.route == "cms")
            for column, value in zip(self._columns, row, strict=True):
                column.append(math.nan if value is None else value)
            if len(self._columns[0]) >= TRACE_POINTS:
                self._columns, self._stride = [column[::2] for column in self._columns], 2 * self._stride
        self._seen += 1

    def points(self) -> list[Point]:
        return [
            Point(round(seconds, 2), _known(llr), _known(jensen), None if math.isnan(cms) else _ROUTES[int(cms)])
            for seconds, llr, jensen, cms in zip(*self._columns, strict=True)
        ]


_ROUTES: tuple[Route, Route] = ("transform", "cms")


def _known(value: float) -> float | None:
    return None if math.isnan(value) else round(value, 4)


@dataclass(slots=True)
class CallRecord:
    """`state` is the latest update or the result, with its best ten scores; `failure` is set if the call failed.

    A failed call is never an accept, whatever its last update said, so `state` is None then.
    `boundaries` are the (reject, accept) values of `llr`. `subjects` is the call's `CallAudit.subjects`.
    `reached_at` is how far into the audio each verdict and reason first came, which a thinned trace could not tell.
    """

    call_id: str
    via: str
    claim: str | None = None
    group: str | None = None
    enroll: str | None = None
    enrollment: Stored | Refused | None = None
    metadata: Metadata | None = None
    started_at: float = field(default_factory=time.time)
    ended_at: float | None = None
    state: Update | CallResult | None = None
    failure: Failure | None = None
    trace: ScoreHistory = field(default_factory=ScoreHistory)
    reached_at: dict[str, float] = field(default_factory=dict)
    cluster_posteriors: list[float] = field(default_factory=list)
    boundaries: tuple[float, float] | None = None
    subjects: dict[str, int | None] = field(default_factory=dict)
    erased: bool = False

    def note_request(self, name: str) -> None:
        """To enroll. `enrollment` is the answer to the latest."""
        if name != self.enroll or not isinstance(self.enrollment, Stored):
            self.enroll, self.enrollment = name, None

    def mentions(self) -> set[str]:
        """The speakers whom the latest state and the enrollment name."""
        state, alike = self.state, self.enrollment.lookalikes if isinstance(self.enrollment, Stored) else None
        compared = (*state.scores, state.best_match, state.watchlist_match) if state else ()
        return {*filter(None, compared), *(alike or ())}

    def drop_mentions(self, names: Set[str]) -> None:
        """For speakers whom the call was compared with, but is not about."""
        if isinstance(stored := self.enrollment, Stored) and stored.lookalikes:
            self.enrollment = msgspec.structs.replace(
                stored, lookalikes=[one for one in stored.lookalikes if one not in names]
            )
        if (state := self.state) is None:
            return
        changes: dict[str, object] = {"scores": {name: llr for name, llr in state.scores.items() if name not in names}}
        if state.watchlist_match in names:
            changes |= {"watchlist_match": None, "watchlist_score": None}
        if state.best_match in names:
            changes |= {"best_match": None, "llr": None}
            self.trace = ScoreHistory()
        self.state = msgspec.structs.replace(state, **changes)


class Records:
    """Read it on the event loop."""

    def __init__(self) -> None:
        self.live: dict[str, CallRecord] = {}
        self.recent: OrderedDict[str, CallRecord] = OrderedDict()  # the one that ended last is last

    def get(self, call_id: str) -> CallRecord | None:
        return self.live.get(call_id) or self.recent.get(call_id)

    def __iter__(self) -> Iterator[CallRecord]:
        yield from self.recent.values()
        yield from self.live.values()

    def open(self, record: CallRecord) -> None:
        self.live[record.call_id] = record

    def note(self, record: CallRecord, event: Event) -> None:
        if isinstance(event, Update | CallResult):
            for state in filter(None, (event.verdict, event.reason, event.watchlist_match and "watchlisted")):
                record.reached_at.setdefault(state, event.seconds)
        if isinstance(event, Update):
            record.state = event
            record.trace.add(event)
        elif isinstance(event, CallResult):
            best = heapq.nlargest(_KEPT_SCORES, event.scores.items(), key=lambda entry: entry[1])
            record.state = msgspec.structs.replace(event, scores=dict(best))
            self._retire(record)
        elif isinstance(event, Stored | Refused):
            record.enrollment = event
        elif isinstance(event, Failure):
            record.state, record.failure = None, event
            self._retire(record)

    def forget(self, record: CallRecord) -> None:
        del self.recent[record.call_id]

    def erase(self, record: CallRecord, why: Failure) -> None:
        """Of a call that has ended, only the id stays, so that whoever asks for it is told why."""
        if self.recent.get(record.call_id) is record:
            self.recent[record.call_id] = CallRecord(
                record.call_id,
                record.via,
                started_at=record.started_at,
                ended_at=record.ended_at,
                failure=why,
                erased=True,
            )

    def _retire(self, record: CallRecord) -> None:
        record.ended_at = time.time()
        self.recent[record.call_id] = self.live.pop(record.call_id)
        if len(self.recent) > RECENT_CALLS:
            self.recent.popitem(last=False)
