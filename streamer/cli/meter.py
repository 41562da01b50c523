"""The live meter, and verdicts in words."""

import os
import shutil
import sys
from typing import TYPE_CHECKING, TextIO

if TYPE_CHECKING:
    from streamer import Call, Result, Update

_CELLS = 21
_MARGIN = 4  # Cells beyond each boundary.
_COLORS = {"accept": 32, "reject": 31, "undecided": 33}
_REASONS = {
    "not_enrolled": "no voice is enrolled under that name",
    "opted_out": "that name has opted out",
    "no_speech": "no speech was heard, so check the audio, its channel and its sample rate",
    "too_short": "there was too little speech to decide, so let the caller say more",
    "inconclusive": "the voice is neither near enough to accept nor far enough to reject, so check another way",
    "speaker_changed": "the voice or the line changed during the call, so verify again",
    "replayed": "the audio repeats speech that was heard before",
    "interrupted": "the call was interrupted",
}


class StatusLine:
    """A line that is drawn over itself. It draws nothing unless the stream is a terminal."""

    def __init__(self, stream: TextIO, *, enabled: bool = True) -> None:
        self._stream, self.live = stream, enabled and is_live(stream)

    def draw(self, text: str) -> None:
        if self.live:
            self._stream.write(f"\r{text[: shutil.get_terminal_size().columns - 1]}\x1b[K")
            self._stream.flush()

    def __enter__(self) -> "StatusLine":
        return self

    def __exit__(self, *_: object) -> None:
        self.draw("")


def is_live(stream: TextIO) -> bool:
    return stream.isatty() and os.environ.get("TERM") != "dumb"


def meter(update: "Update", call: "Call") -> str:
    """The score as a mark between the reject boundary, on the left, and the accept boundary."""
    cells = ["-"] * _CELLS
    cells[_MARGIN] = cells[-1 - _MARGIN] = "|"
    score = " " * 6
    if update.llr is not None:
        reject, accept = call.boundaries
        share = (update.llr - reject) / (accept - reject)
        cells[min(max(round(_MARGIN + share * (_CELLS - 1 - 2 * _MARGIN)), 0), _CELLS - 1)] = "O"
        score = f"{update.llr:+6.1f}"
    return (
        f"[{''.join(cells)}] {score}  {update.verdict:9} {update.speech_seconds:5.1f} s speech  "
        f"{update.route or '':9} {update.best_match or ''}"
    )


def describe(result: "Result", claim: str | None) -> str:
    """One line for a person, which starts with the verdict."""
    if result.verdict == "accept":
        finding = f"this is {result.speaker}"
    elif result.reason == "different_speaker":
        finding = f"this is not {claim}" if claim else "no one matches this voice"
    elif result.reason == "watchlisted":
        finding = f"the voice matches {result.watchlist_match}, who is on the watch list"
    elif result.reason in ("wrong_sample_rate", "replayed") and result.advice:
        finding = result.advice[0].lower() + result.advice[1:].removesuffix(".")
    else:
        finding = _REASONS.get(result.reason or "", str(result.reason))
    verdict: str = result.verdict
    if is_live(sys.stdout) and not os.environ.get("NO_COLOR"):
        verdict = f"\x1b[1;{_COLORS[verdict]}m{verdict}\x1b[0m"
    score = "" if result.llr is None else f"score {result.llr:+.1f}, "
    return f"{verdict}: {finding} ({score}{result.speech_seconds:.1f} s of speech)"
