"""All that the engine holds of one call. The batched step changes it, and `Call` is its public face."""

from typing import Any, NamedTuple

import numpy as np

from streamer.arrays import Floats
from streamer.audio.bandwidth import is_wideband
from streamer.audio.features import BANDS, BLOCK, HOP
from streamer.audio.inlet import GROUP
from streamer.decision.change import ChangeDetector
from streamer.decision.rule import Decision
from streamer.embedding.windows import FIRST_LOOK
from streamer.engine.model import Model
from streamer.engine.replay_guard import Replay, ReplayGuard
from streamer.engine.speech_buffer import SpeechBuffer
from streamer.engine.voiceprint import Group

# At each end of the call. A second at 16 kHz takes three times the memory.
_KEPT_SECONDS, _KEPT_WIDE_SECONDS = 10, 7


class Scored(NamedTuple):
    """A group, and the scorer's state for it."""

    group: Group
    state: Any


class CallState:
    def __init__(
        self,
        model: Model,
        sample_rate: int,
        rate: float,
        cohort: Group | None,
        *,
        keep_speech: bool,
        allow_replays: bool,
    ) -> None:
        model.check_gives_verdicts(cohort)
        self.false_accept_rate, self.cohort = rate, cohort
        self.vad = model.gate.start(sample_rate, wideband=keep_speech or model.analyzer.needs_samples)
        self.rate_votes = model.rate_check.start(sample_rate)
        self.stats = model.analyzer.start()
        self.pending: list[Floats] = []
        """Rows of speech that do not fill a block yet, `held` in all."""
        self.held = 0
        self.wideband = self.vad.wide_inlet is not None
        self.speech = SpeechBuffer(_KEPT_WIDE_SECONDS if self.wideband else _KEPT_SECONDS) if keep_speech else None
        self.claimed: Scored | None = None
        self.watched: list[Scored] = []
        """The watch list, against each cohort that it is scored with."""
        self.watchlist_match: str | None = None
        self.watchlist_score: float | None = None
        self.decision = Decision(model.calibration, rate)
        self.change = ChangeDetector()
        self.replay_guard = None if allow_replays else ReplayGuard()
        self.posteriors: Floats = np.zeros(0)
        self.last_frame = 0
        self.finished = False

    @property
    def due(self) -> bool:
        """Whether the waiting audio could complete a block. Until it could, there is no reason to touch it."""
        return self.held + self.vad.groups * GROUP >= BLOCK

    @property
    def replay(self) -> Replay | None:
        return self.replay_guard.replay if self.replay_guard and self.decision.reason == "replayed" else None

    def take_block(self) -> Floats:
        rows = np.concatenate(self.pending) if self.pending else self.stats.history.recent[-1][:0]
        self.pending, self.held = [], 0
        return rows

    def checked_for_bandwidth(self, rows: Floats, *, final: bool) -> Floats:
        """The next block, less its wideband samples if the speech up to the first look has no such band."""
        history = self.stats.history
        if rows.shape[1] <= BANDS + HOP:
            return rows
        if history.frames < FIRST_LOOK and (final or history.frames + len(rows) == FIRST_LOOK):
            self.wideband = is_wideband(np.concatenate([*history.recent, rows])[:, BANDS + HOP :])
            if not self.wideband:
                history.recent.extend([history.recent.popleft()[:, : BANDS + HOP] for _ in range(len(history.recent))])
        return rows if self.wideband else rows[:, : BANDS + HOP]
