"""The sequential rule: from a call's ratios, one update after another, to its verdict."""

import math
from typing import Literal, NamedTuple

from streamer.decision.calibration import Calibration
from streamer.decision.handover import Alarm

Verdict = Literal["accept", "reject", "undecided"]
Reason = Literal[
    "no_claim",
    "no_speech",
    "too_short",
    "inconclusive",
    "different_speaker",
    "speaker_changed",
    "watchlisted",
    "interrupted",
    "wrong_sample_rate",
]

SECONDS_TO_ACCEPT = 1.25
SECONDS_TO_REJECT = 2.0
# Between two members who fit about equally well, no name is better than the wrong one.
_LEAD_TO_NAME = 1.5
# A new voice that is too like the first to raise the alarm still wears the ratio down from its peak.
_KEPT_SHARE, _KEPT_SLACK = 0.6, 2.0


class Evidence(NamedTuple):
    seconds: float
    best: str
    llr: float
    lead: float
    """Of the best speaker over the second best."""
    watched_llr: float
    wrong_sample_rate: bool = False


class Decision:
    """A reject is final. An accept can be withdrawn, and is then never given again.

    A call whose voice has changed gets no accept, even if that was before its claim.
    """

    __slots__ = (
        "_barred",
        "_boundary",
        "_calibration",
        "_even_odds",
        "_peak",
        "change",
        "reason",
        "speaker",
        "verdict",
        "wariness",
    )

    def __init__(self, calibration: Calibration, rate: float) -> None:
        self._calibration = calibration
        self._barred = False
        self._boundary, self._even_odds = calibration.accept_boundary(rate), 0.0
        self.wariness = self._peak = 0.0
        self.change = Alarm(calibration.change_below)
        self.verdict: Verdict = "undecided"
        self.reason: Reason | None = "no_speech"
        self.speaker: str | None = None

    @property
    def open(self) -> bool:
        return self.verdict == "undecided" and not self._barred

    @property
    def accept_above(self) -> float:
        """The boundary moves with how little these two voices and lines can be trusted to differ."""
        return max(self._boundary + self.wariness, self._even_odds)

    def allow_for(self, speakers: int, rate: float) -> None:
        self._boundary, self._even_odds = self._calibration.accept_boundary(rate, speakers), math.log(speakers)

    def weigh(self, evidence: Evidence, *, final: bool) -> None:
        if self._barred:
            return
        if evidence.wrong_sample_rate:
            # The ratio means nothing then. Only an accept is barred for good: more speech can clear a false alarm.
            if self.verdict == "accept":
                self.bar("wrong_sample_rate")
            self.reason = "wrong_sample_rate"
        elif self.verdict == "accept":
            self._peak = max(self._peak, evidence.llr)
            fallen = evidence.llr < _KEPT_SHARE * self._peak - _KEPT_SLACK
            if self.change.raised or fallen or (evidence.best != self.speaker and evidence.lead >= _LEAD_TO_NAME):
                self.bar("speaker_changed")
        elif self._earns_accept(evidence):
            self.verdict, self.reason, self.speaker, self._peak = "accept", None, evidence.best, evidence.llr
        elif evidence.seconds < SECONDS_TO_REJECT:
            self.reason = "too_short"
        elif evidence.llr < (self._even_odds if final else self._calibration.reject_below):
            self.verdict, self.reason, self._barred = "reject", "different_speaker", True
        else:
            self.reason = "speaker_changed" if self.change.raised else "inconclusive"

    def await_claim(self) -> None:
        if not self._barred:
            self.reason = "no_claim"

    def bar(self, reason: Reason) -> None:
        """Rule out an accept from here on."""
        if self.verdict != "reject" and self.reason != "watchlisted":
            self.verdict, self.reason, self.speaker, self._barred = "undecided", reason, None, True

    def _earns_accept(self, evidence: Evidence) -> bool:
        return (
            evidence.llr >= self.accept_above
            and evidence.seconds >= SECONDS_TO_ACCEPT
            and evidence.lead >= _LEAD_TO_NAME
            and evidence.llr - evidence.watched_llr >= _LEAD_TO_NAME
            and not self.change.raised
        )
