"""The sequential rule: from a call's ratios, one update after another, to its verdict."""

import math
from typing import Literal, NamedTuple

from streamer.decision.calibration import SECONDS_TO_ACCEPT, SHORTEST_UTTERANCE, Calibration

Verdict = Literal["accept", "reject", "undecided"]
Unclaimed = Literal["no_claim", "not_enrolled", "opted_out"]
Reason = Literal[
    "no_claim",
    "not_enrolled",
    "opted_out",
    "no_speech",
    "too_short",
    "inconclusive",
    "different_speaker",
    "speaker_changed",
    "watchlisted",
    "interrupted",
    "wrong_sample_rate",
    "replayed",
]

SECONDS_TO_REJECT = 2.0
LEAD_TO_NAME = 1.5
"""Between two members who fit about equally well, no name is better than the wrong one."""
# A new voice that is too like the first to be noticed still wears the ratio down from its peak.
_KEPT_SHARE, _KEPT_SLACK = 0.6, 2.0
_STRONG_ACCEPT = 10


class Evidence(NamedTuple):
    seconds: float
    best: str
    llr: float
    lead: float
    """Of the best speaker over the second best."""
    watched_llr: float
    peers: float = 0
    line: int = 0
    voice_changed: bool = False
    wrong_sample_rate: bool = False


class Decision:
    """A reject is final. An accept can be withdrawn, and is then never given again.

    A call whose voice has changed gets no accept, even if that was before its claim.
    """

    __slots__ = (
        "_calibration",
        "_peak",
        "_rate",
        "_speakers",
        "accept_above",
        "barred",
        "reason",
        "speaker",
        "strong",
        "unclaimed",
        "verdict",
    )

    def __init__(self, calibration: Calibration, rate: float) -> None:
        self._calibration, self._rate, self._peak = calibration, rate, 0.0
        self.allow_for(1, 0)
        self.barred = False
        self.strong = False
        """Whether the accept would stand at a ten times stricter rate."""
        self.unclaimed: Unclaimed = "no_claim"
        self.verdict: Verdict = "undecided"
        self.reason: Reason | None = "no_speech"
        self.speaker: str | None = None

    def allow_for(self, speakers: int, peers: float) -> None:
        """The rate holds for that many speakers together."""
        self._speakers = speakers
        self.accept_above = self._boundary(self._rate, peers, 0, math.inf)

    def weigh(self, evidence: Evidence, *, final: bool) -> None:
        if self.barred:
            return
        if evidence.wrong_sample_rate:
            # The ratio means nothing then. Only an accept is barred for good: more speech can clear a false alarm.
            if self.verdict == "accept":
                self.bar("wrong_sample_rate")
            self.reason = "wrong_sample_rate"
        elif self.verdict == "accept":
            self._keep_or_withdraw(evidence)
        elif self._earns_accept(evidence, final=final):
            self.verdict, self.reason, self.speaker, self._peak = "accept", None, evidence.best, evidence.llr
        elif evidence.seconds < SECONDS_TO_REJECT:
            self.reason = "too_short"
        elif evidence.llr < self._reject_below(final=final):
            self.verdict, self.reason, self.barred = "reject", "different_speaker", True
        else:
            self.reason = "speaker_changed" if evidence.voice_changed else "inconclusive"
        margin = self._calibration.accept.tail_scale * math.log(_STRONG_ACCEPT)
        self.strong = self.verdict == "accept" and evidence.llr >= self.accept_above + margin

    def await_claim(self) -> None:
        if not self.barred:
            self.reason = self.unclaimed

    def postpone(self) -> None:
        """Take back an accept that no one has been told of. The next evidence may earn it again."""
        if self.verdict == "accept":
            self.verdict, self.reason, self.speaker, self.strong = "undecided", "inconclusive", None, False

    def bar(self, reason: Reason) -> None:
        """Rule out an accept from here on."""
        outranked = self.reason == "watchlisted" or (self.reason == "replayed" and reason != "watchlisted")
        if self.verdict != "reject" and not outranked:
            self.verdict, self.reason, self.speaker = "undecided", reason, None
            self.barred, self.strong = True, False

    def _boundary(self, rate: float, peers: float, line: int, seconds: float) -> float:
        """Never below even odds."""
        return max(self._calibration.accept(rate / self._speakers, peers, line, seconds), math.log(self._speakers))

    def _reject_below(self, *, final: bool) -> float:
        thresholds = self._calibration.thresholds
        return thresholds.reject_at_end + math.log(self._speakers) if final else thresholds.reject

    def _earns_accept(self, evidence: Evidence, *, final: bool) -> bool:
        if evidence.seconds < (SHORTEST_UTTERANCE if final else SECONDS_TO_ACCEPT):
            return False
        self.accept_above = self._boundary(
            self._rate, evidence.peers, evidence.line, evidence.seconds if final else math.inf
        )
        return (
            evidence.llr >= self.accept_above
            and evidence.lead >= LEAD_TO_NAME
            and evidence.llr - evidence.watched_llr >= LEAD_TO_NAME
            and not evidence.voice_changed
        )

    def _keep_or_withdraw(self, evidence: Evidence) -> None:
        self._peak = max(self._peak, evidence.llr)
        fallen = evidence.llr < _KEPT_SHARE * self._peak - _KEPT_SLACK
        if evidence.voice_changed or fallen or (evidence.best != self.speaker and evidence.lead >= LEAD_TO_NAME):
            self.bar("speaker_changed")
