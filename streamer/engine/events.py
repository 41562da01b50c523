"""What a call reports."""

from typing import Literal

import msgspec

from streamer.decision.rule import Reason, Verdict

Route = Literal["transform", "cms"]


class _State(msgspec.Struct, frozen=True, gc=False, tag_field="event"):
    verdict: Verdict
    reason: Reason | None
    speaker: str | None
    best_match: str | None
    llr: float | None
    scores: dict[str, float]
    seconds: float
    speech_seconds: float
    route: Route | None
    cluster: int | None
    jensen: float | None
    watchlist_match: str | None
    watchlist_score: float | None = None


class Update(_State, frozen=True, gc=False, tag="update"):
    """The state of a call after another 250 ms of speech. `scores` holds the best ten."""


class Result(_State, frozen=True, gc=False, kw_only=True, tag="result"):
    """The last state of a call, with a score for every speaker, the rate it was held to and the model that judged."""

    false_accept_rate: float
    model: str
    cohort_size: int = 0
    advice: str | None = None
    """What is wrong with the audio, and what to do about it."""
