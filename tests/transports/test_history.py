"""What a retry is told, and what a worker makes of it."""

import msgspec
import pytest

from streamer import Update
from streamer.transports.messages import Findings
from streamer.transports.mqtt.history import MAX_HELD_BYTES, CallHistory


def update(verdict="undecided", reason=None, **fields):
    blank = dict.fromkeys(field.name for field in msgspec.structs.fields(Update) if field.required)
    return Update(**blank | {"verdict": verdict, "reason": reason, "speech_seconds": 5.0} | fields)


ALICE = update("accept", speaker="alice")
HIT = update(reason="watchlisted", watchlist_match="carol")


@pytest.mark.parametrize(
    ("first", "dropped", "expected"),
    [
        (update("reject", "different_speaker", watchlist_match="bob"), False, ("reject", "different_speaker", "bob")),
        (HIT, True, ("undecided", "watchlisted", "carol")),
        (update(reason="speaker_changed"), False, ("undecided", "speaker_changed", None)),
        (update("accept", speaker="bob"), True, ("undecided", "speaker_changed", None)),
        (update(reason="no_claim"), True, ("undecided", "interrupted", None)),
        (update(reason="inconclusive"), True, ("undecided", "interrupted", None)),
        (update(reason="inconclusive"), False, ("accept", None, None)),
        (update(reason="too_short", speech_seconds=0.5), True, ("accept", None, None)),
        (ALICE, True, ("accept", None, None)),
    ],
)
def test_what_becomes_of_an_accept_after_two_retries(first, dropped, expected):
    history = CallHistory(100, None)
    history.note(first)
    for _ in range(1 + dropped):
        history.add(bytes(100), sent=True)
    history.begin_retry()
    history.note(update(reason="too_short", speech_seconds=0.25))
    state = history.begin_retry().applied_to(ALICE)
    assert (state.verdict, state.reason, state.watchlist_match) == expected
    assert state.speaker == ("alice" if state.verdict == "accept" else None)


def test_audio_that_no_worker_got_is_kept_and_past_the_limit_bars_an_accept():
    history = CallHistory(100, None)
    history.note(ALICE)
    history.add(bytes(MAX_HELD_BYTES), sent=False)
    assert history.begin_retry().applied_to(ALICE) == ALICE
    history.add(bytes(1), sent=False)
    assert history.begin_retry().applied_to(ALICE).reason == "interrupted"


@pytest.mark.parametrize("earlier", [Findings("accept", speaker="alice"), Findings(reason="interrupted")])
@pytest.mark.parametrize("state", [update("reject", "different_speaker"), HIT])
def test_findings_never_soften_a_verdict(earlier, state):
    assert earlier.applied_to(state) == state
