"""What a gateway asks and what the daemon answers, on every transport."""

import re
from typing import Annotated, Any, Literal, TypeVar

import msgspec

from streamer.decision.rule import Reason, Verdict
from streamer.engine.events import Result, Update
from streamer.errors import StreamerError

MAX_REQUEST_BYTES = 4096
MAX_CLAIMS = 5  # names that one call may try, of which only the last can have a voice
MAX_METADATA_BYTES, MAX_METADATA_DEPTH = 2048, 32

Encoding = Literal["pcmu", "pcma", "s16le", "rtp", "wav"]
EndedBy = Literal["end", "broken", "idle", "shutdown", "limit"]
Text = Annotated[str, msgspec.Meta(min_length=1, max_length=256)]
SampleRate = Annotated[int, msgspec.Meta(ge=8000, le=192_000)]
L16PayloadType = Annotated[int, msgspec.Meta(ge=10, le=127)]
Watchlists = Text | Annotated[tuple[Text, ...], msgspec.Meta(min_length=1, max_length=32)]
Names = Annotated[tuple[Text, ...], msgspec.Meta(max_length=32)]
Metadata = dict[str, Any]
StateT = TypeVar("StateT", bound=Update | Result)

# After these an accept can still come. Any other reason is final.
_OPEN_REASONS = (None, "no_claim", "not_enrolled", "opted_out", "no_speech", "too_short", "inconclusive")
_CALL_ID = re.compile(r"(?:(?![/+#])[!-~]){1,128}")


class Request(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """Unknown fields are errors: a misspelled `watchlist` must not pass for none."""


class Findings(Request, frozen=True):
    """What an earlier hearing of the same call found. It can bar an accept, and never gives one."""

    verdict: Verdict = "undecided"
    reason: Reason | None = None
    speaker: Text | None = None
    watchlist_match: Text | None = None
    watchlist_score: float | None = None

    @property
    def bars_accept(self) -> bool:
        return self._bar(self.speaker) is not None

    def applied_to(self, state: StateT) -> StateT:
        if (reason := self._bar(state.speaker)) is None:
            return state
        verdict: Verdict = "reject" if self.verdict == "reject" else "undecided"
        if state.verdict == "reject" or (state.watchlist_match is not None and verdict != "reject"):
            verdict, reason = state.verdict, state.reason or reason
        hit = self if self.watchlist_match else state
        return msgspec.structs.replace(
            state,
            verdict=verdict,
            reason=reason,
            speaker=None,
            watchlist_match=hit.watchlist_match,
            watchlist_score=hit.watchlist_score,
        )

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
    groups: Names = ()
    allow_unenrolled: bool = False
    watchlist: Watchlists | None = None
    false_accept_rate: float | None = None
    l16_payload_type: L16PayloadType | None = None
    needs_end: bool = False
    earlier: Findings | None = None
    metadata: Metadata | None = None

    def __post_init__(self) -> None:
        if sum(value is not None for value in (self.claim, self.group, self.enroll)) > 1:
            raise StreamerError("A call takes at most one of claim, group and enroll.", code="bad_request")
        if self.groups and self.enroll is None:
            raise StreamerError("groups goes with enroll. To identify the caller, give group.", code="bad_request")
        check_l16_payload_type(self.l16_payload_type)
        check_metadata(self.metadata)


class End(Request, frozen=True):
    """`broken` says that the stream failed, so the caller may have gone on unheard."""

    broken: bool = False


class Claim(Request, frozen=True):
    """`metadata` takes the place of the call's, for a call that someone else started."""

    claim: Text
    metadata: Metadata | None = None

    def __post_init__(self) -> None:
        check_metadata(self.metadata)


class Enroll(Request, frozen=True):
    """A new speaker, more speech for the one whom the call is accepted as, or with `watchlists` a fraudster."""

    enroll: Text
    consent: Text | None = None
    mode: Literal["new", "add"] = "new"
    groups: Names = ()
    watchlists: Names = ()
    allow_several_voices: bool = False

    def __post_init__(self) -> None:
        if self.mode == "add" and self.watchlists:
            raise StreamerError("A fraudster is listed under a new name, so leave mode out.", code="bad_request")
        if self.allow_several_voices and not self.watchlists:
            raise StreamerError("allow_several_voices is only for an enrollment on watchlists.", code="bad_request")
        if self.consent is None and self.mode == "new" and not self.watchlists:
            raise StreamerError(
                "An enrollment needs consent: your reference to where it is on record.", code="bad_request"
            )


class EnrollAtStart(Enroll, frozen=True):
    def __post_init__(self) -> None:
        """A start's `consent` is optional."""


class Ready(msgspec.Struct, frozen=True, tag_field="event", tag="ready"):
    worker: str


class Stored(msgspec.Struct, frozen=True, tag_field="event", tag="enrolled"):
    """An enrollment that is safely in the store. `lookalikes` are the other names that this voice could pass for."""

    name: str
    speech_seconds: float
    mode: Literal["new", "add", "replace"] = "new"
    groups: list[str] = []
    lookalikes: list[str] | None = None


class Refused(msgspec.Struct, frozen=True, tag_field="event", tag="refused"):
    """An enrollment that was not made. The call and its verdict go on."""

    name: str | None
    code: str
    message: str


class CallResult(Result, frozen=True, kw_only=True, tag="result"):
    ended_by: EndedBy
    metadata: Metadata | msgspec.UnsetType = msgspec.UNSET


class Failure(msgspec.Struct, frozen=True, tag_field="event", tag="error"):
    code: str
    message: str
    metadata: Metadata | msgspec.UnsetType = msgspec.UNSET

    @staticmethod
    def of(error: StreamerError, metadata: Metadata | None = None) -> "Failure":
        if isinstance(error, CallError):
            return error.failure
        return Failure(error.code, str(error), msgspec.UNSET if metadata is None else metadata)

    def as_error(self) -> "CallError":
        return CallError(self)


class CallError(StreamerError):
    """A failure, raised. It keeps the call's metadata."""

    def __init__(self, failure: Failure) -> None:
        super().__init__(failure.message, code=failure.code)
        self.failure = failure


Event = Ready | Update | Stored | Refused | CallResult | Failure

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


def parse_metadata(text: str | None) -> Metadata | None:
    """From a query, a parameter or an option, which can only hold text."""
    try:
        metadata = None if text is None else msgspec.json.decode(text, type=Metadata)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        raise StreamerError('metadata is a JSON object, such as {"ticket": 17}.', code="bad_request") from None
    check_metadata(metadata)
    return metadata


def metadata_in(start: bytes | str) -> Metadata | None:
    """Of a start that is refused, if that much of it can be read: its sender needs it to place the error."""
    try:
        return parse_request(start, _OnlyMetadata).metadata
    except StreamerError:
        return None


class _OnlyMetadata(msgspec.Struct):
    metadata: Metadata | None = None

    def __post_init__(self) -> None:
        check_metadata(self.metadata)


def check_metadata(metadata: Metadata | None) -> None:
    if metadata is None:
        return
    level: list[Any] = [metadata]
    for _ in range(MAX_METADATA_DEPTH):
        inside = (value for one in level for value in (one.values() if isinstance(one, dict) else one))
        if not (level := [value for value in inside if isinstance(value, dict | list)]):
            break
    if level or len(msgspec.json.encode(metadata)) > MAX_METADATA_BYTES:
        raise StreamerError(
            f"metadata holds at most {MAX_METADATA_BYTES:,} bytes of JSON, nested {MAX_METADATA_DEPTH} deep.",
            code="bad_request",
        )


def check_l16_payload_type(payload_type: int | None) -> None:
    if payload_type is not None and 11 < payload_type < 96:
        raise StreamerError("l16_payload_type is 10, 11, or a dynamic type from 96 to 127.", code="bad_request")


def retry_call_id(call_id: str, retry: int) -> str:
    return f"{call_id[:120]}.retry{retry}"


def first_call_id(call_id: str) -> str:
    """What a call's id has in common with those of its retries."""
    return re.sub(r"\.retry\d$", "", call_id)[:120]


def check_call_id(call_id: str) -> None:
    if not _CALL_ID.fullmatch(call_id):
        raise StreamerError(
            "A call id is 1 to 128 printable ASCII characters, without spaces, /, + or #.", code="bad_request"
        )
