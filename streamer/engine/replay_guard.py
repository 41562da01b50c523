"""What repeated speech does to a call's verdict.

A prompt or a tune that every call shares is repeated too. So a repeat is a replay only if it would be accepted by
itself, or if it may be the speaker's and the call is mostly repeats.
"""

from collections.abc import Callable, Mapping
from typing import Literal, NamedTuple

from streamer.engine.voiceprint import Group
from streamer.errors import StreamerError
from streamer.replay.check import Repeat, ReplayCheck, Source
from streamer.replay.fingerprint import CODE_BYTES

Objection = Literal["replayed", "inconclusive"]
RatioOf = Callable[[Repeat], float | None]
"""The log-likelihood ratio of a repeat by itself, for the speaker. None where its speech is no longer at hand."""
_MOST_REPEATED_SHARE = 0.5


class Replay(NamedTuple):
    speaker: str
    source: Source | None
    """The index of a recording in the voiceprint, the words that name an earlier call, or None for a loop."""

    def advice(self, enrolled_at: str | None = None) -> str:
        match self.source:
            case None:
                what = "a piece of itself"
            case int():
                what = "the speech that was enrolled" + (f" at {enrolled_at}" if enrolled_at else "")
            case _:
                what = self.source
        return (
            f"The audio repeats {what}, so it is a recording and not a live voice. To test with the same audio again, "
            "turn this check off: --allow-replays, or Engine(allow_replays=True) in Python."
        )


class ReplayGuard:
    def __init__(self) -> None:
        self.check = ReplayCheck()
        self.replay: Replay | None = None
        self.suspected: Replay | None = None
        """The latest repeat that may be in the speaker's voice."""
        self.accepted: set[str] = set()
        """The names under which it has let an accept through."""
        self._earlier_calls: dict[str, Mapping[str, bytes]] = {}
        self._speaker: str | None = None

    def add_earlier_calls(self, speaker: str, fingerprints: Mapping[str, bytes]) -> None:
        if any(not isinstance(each, bytes) or len(each) % CODE_BYTES for each in fingerprints.values()):
            raise StreamerError("An earlier call must be given as the bytes from its `speech_fingerprint()`.")
        self._earlier_calls[speaker], self._speaker = dict(fingerprints), None

    def objection(
        self, group: Group, speaker: str, ratio_of: RatioOf, accept_above: float, *, conclusive: bool, final: bool
    ) -> Objection | None:
        """To an accept as this speaker. Where the check must be `conclusive`, it cannot ask to hear more first."""
        check, skim = self.check, speaker == self._speaker and speaker in self.accepted and conclusive
        if speaker != self._speaker:
            recordings: dict[Source, bytes] = dict(enumerate(group.speech_fingerprints[speaker]))
            check.compare_with(recordings | dict(self._earlier_calls.get(speaker, {}).items()))
            self._speaker = speaker
        for repeat in check.search(final=final, skim=skim):
            llr = ratio_of(repeat)
            if llr is None or llr >= 0:
                self.suspected = Replay(speaker, repeat.source)
            if llr is not None and llr >= accept_above:
                self.replay = Replay(speaker, repeat.source)
                break
        mostly_repeated = check.repeated_share > _MOST_REPEATED_SHARE
        if conclusive and mostly_repeated:
            self.replay = self.replay or self.suspected
        if self.replay:
            return "replayed"
        return "inconclusive" if not conclusive and (mostly_repeated or check.doubtful) else None
