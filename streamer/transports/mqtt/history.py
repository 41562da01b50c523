"""What a gateway keeps of a call, so that a retry is never more trusting than the worker that it replaces."""

from collections import deque

from streamer.engine.events import Result, Update
from streamer.transports.messages import Findings

MAX_HELD_BYTES = 4 << 20  # of a call's audio, while no worker has the call
# Less speech than this stands for no voice, so no change of voice can be lost with it.
_VOICE_SECONDS = 2.0


class CallHistory:
    """`packets` is the latest audio, and `findings` the last verdict that was an accept or ruled one out."""

    def __init__(self, replay_bytes: int, earlier: Findings | None) -> None:
        self.packets: deque[bytes] = deque()
        self.findings = earlier or Findings()
        self.lost_unsent_audio = False
        self._bytes, self._limit = 0, replay_bytes
        self._dropped_audio = self._voice_is_unjudged = False

    def add(self, packet: bytes, *, sent: bool) -> None:
        self.packets.append(packet)
        self._bytes += len(packet)
        if not sent:
            # The limit stays raised, because the next worker may die before it has caught up.
            self._limit = max(self._limit, min(self._bytes, MAX_HELD_BYTES))
        while self._bytes > self._limit:
            self._bytes -= len(self.packets.popleft())
            self._dropped_audio = True
            self.lost_unsent_audio |= not sent

    def note(self, state: Update | Result) -> None:
        if isinstance(state, Result) and state.reason == "interrupted":
            return  # it says how this hearing ended, and nothing about the caller
        state = self.findings.applied_to(state)
        found = Findings(state.verdict, state.reason, state.speaker, state.watchlist_match, state.watchlist_score)
        if settled := found.bars_accept or found.verdict == "accept":
            self.findings = found
        self._voice_is_unjudged = not settled and state.speech_seconds >= _VOICE_SECONDS

    def begin_retry(self) -> Findings:
        """A voice that was neither judged nor kept may have been someone else's, so then no accept can follow."""
        lost_a_voice = self.lost_unsent_audio or (self._dropped_audio and self._voice_is_unjudged)
        if lost_a_voice and not self.findings.bars_accept:
            self.findings = Findings(reason="interrupted")
        self._dropped_audio = self._voice_is_unjudged = False
        return self.findings
