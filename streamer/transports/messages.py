"""What a gateway asks and what the daemon answers, on every transport."""

import re
from typing import Annotated, Literal, TypeVar

import msgspec

from streamer.decision.rule import Reason, Verdict
from streamer.engine.events import Result, Update
from streamer.errors import StreamerError

MAX_REQUEST_BYTES = 4096

Encoding = Literal["pcmu", "pcma", "s16le", "rtp", "wav"]
EndedBy = Literal["end", "broken", "idle", "shutdown", "limit"]
Text = Annotated[str, msgspec.Meta(min_length=1, max_length=256)]
SampleRate = Annotated[int, msgspec.Meta(ge=8000, le=192_000)]
L16PayloadType = Annotated[int, msgspec.Meta(ge=10, le=127)]
StateT = TypeVar("StateT", bound=Update | Result)

# After these an accept can still come. Any other reason is final.
_OPEN_REASONS = (None, "no_claim", "no_speech", "too_short", "inconclusive")
_CALL_ID = re.compile(r"(?:(?![/+#])[!-~]){1,128}")


class Request(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """Unknown fields are errors: a misspelled `watchlist` must not pass for none."""


class Findings(Request, frozen=True):
    """What an earlier hearing of the same call found. It can bar an accept, and never gives one."""

    verdict: Verdict = "undecided"
    reason: Reason | None = None
    speaker: Text | None = None
    watchlist_match: Text | None = None

    @property
    def bars_accept(self) -> bool:
        return self._bar(self.speaker) is not None

    def applied_to(self, state: StateT) -> StateT:
        if (reason := self._bar(state.speaker)) is None:
            return state
        verdict: Verdict = "reject" if self.verdict == "reject" else "undecided"
        if state.verdict == "reject" or (state.watchlist_match is not None and verdict != "reject"):
            verdict, reason = state.verdict, state.reason or reason
        hit = self.watchlist_match or state.watchlist_match
        return msgspec.structs.replace(state, verdict=verdict, reason=reason, speaker=None, watchlist_match=hit)

    def _bar(self, accepted: str | None) -> Reason | None:
        if self.verdict == "reject":
            return "different_speaker"
        if self.watchlist_match is not None:
            return "watchlisted"
        if self.reason not in _OPEN_REASONS:
            return self.reason
        return "speaker_changed" if self.speaker and accepted not in (None, self.speaker) else None


class Start(Request, frozen=True, kw_only=True):
    encoding: Encoding
    sample_rate: SampleRate = 8000
    claim: Text | None = None
    group: Text | None = None
    enroll: Text | None = None
    consent: Text | None = None
    watchlist: Text | None = None
    false_accept_rate: float | None = None
    l16_payload_type: L16PayloadType | None = None
    needs_end: bool = False
    earlier: Findings | None = None

    def __post_init__(self) -> None:
        if sum(value is not None for value in (self.claim, self.group, self.enroll)) > 1:
            raise StreamerError("A call takes at most one of claim, group and enroll.", code="bad_request")
        check_l16_payload_type(self.l16_payload_type)


class End(Request, frozen=True):
    """`broken` says that the stream failed, so the caller may have gone on unheard."""

    broken: bool = False


class Claim(Request, frozen=True):
    claim: Text


class Enroll(Request, frozen=True):
    enroll: Text
    consent: Text


class Ready(msgspec.Struct, frozen=True, tag_field="event", tag="ready"):
    worker: str


class Stored(msgspec.Struct, frozen=True, tag_field="event", tag="enrolled"):
    """An enrollment that is safely in the store."""

    name: str
    speech_seconds: float


class CallResult(Result, frozen=True, tag="result"):
    ended_by: EndedBy


class Failure(msgspec.Struct, frozen=True, tag_field="event", tag="error"):
    code: str
    message: str

    def as_error(self) -> StreamerError:
        return StreamerError(self.message, code=self.code)


Event = Ready | Update | Stored | CallResult | Failure

RequestT = TypeVar("RequestT", bound=msgspec.Struct)


def parse_request(payload: bytes | str, kind: type[RequestT], max_bytes: int = MAX_REQUEST_BYTES) -> RequestT:
    """A message from a gateway, or a `bad_request` error that names what is wrong with it."""
    label = kind.__name__.lower()
    if len(payload) > max_bytes:
        raise StreamerError(f"The {label} message is longer than {max_bytes} bytes.", code="bad_request")
    try:
        return msgspec.json.decode(payload, type=kind)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise StreamerError(f"The {label} message is not valid: {error}.", code="bad_request") from None


def encode_event(event: Event, **labels: str) -> bytes:
    """An event as JSON, with the labels that say whose it is: `call_id` at least."""
    return msgspec.json.encode(msgspec.to_builtins(event) | labels)


def check_l16_payload_type(payload_type: int | None) -> None:
    if payload_type is not None and 11 < payload_type < 96:
        raise StreamerError("l16_payload_type is 10, 11, or a dynamic type from 96 to 127.", code="bad_request")


def check_call_id(call_id: str) -> None:
    if not _CALL_ID.fullmatch(call_id):
        raise StreamerError(
            "A call id is 1 to 128 printable ASCII characters, without spaces, /, + or #.", code="bad_request"
        )
