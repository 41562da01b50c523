"""One call: its audio so far, whom it is scored against, and its verdict."""

from typing import TYPE_CHECKING

import numpy as np

from streamer.arrays import Floats, Samples
from streamer.audio.features import BLOCK
from streamer.audio.inlet import GROUP, GROUP_SAMPLES, as_samples
from streamer.decision.handover import Handover
from streamer.decision.rule import Decision
from streamer.engine.events import Result, Update
from streamer.engine.exact import Tally
from streamer.engine.model import Model
from streamer.engine.voiceprint import Group, Voiceprint
from streamer.errors import StreamerError

if TYPE_CHECKING:
    from streamer.engine.step import Stepper


class Call:
    """Made by the engine's `verify`, `identify` and `listen`. Use it from one thread at a time."""

    def __init__(
        self, model: Model, stepper: "Stepper", sample_rate: int, rate: float, watchlist: Group | None
    ) -> None:
        self.model, self._stepper = model, stepper
        self.false_accept_rate = rate
        self.ear = model.gate.ear(sample_rate)
        self.rate_votes = model.rate_check.start(sample_rate)
        self.voice = model.analyzer.voice()
        self.block = np.zeros((BLOCK, model.analyzer.width), np.float32)
        self.held = 0
        self.group: Group | None = None
        self.watchlist = watchlist
        self.watchlist_match: str | None = None
        self.tallies = Tally(), Tally()
        self.decision = Decision(model.calibration, rate)
        self.handover = Handover()
        self.posteriors: Floats = np.zeros(0)
        self.last_frame = 0
        self.result: Result | None = None

    @property
    def cluster_posteriors(self) -> list[float]:
        """How well each handset cluster fits, as of the latest update."""
        posteriors: list[float] = self.posteriors.tolist()
        return posteriors

    @property
    def boundaries(self) -> tuple[float, float]:
        """The ratios below which the call is rejected, and above which it is accepted, as of the latest update."""
        return self.model.calibration.reject_below, self.decision.accept_above

    @property
    def due(self) -> bool:
        """Whether the waiting audio could complete a block. Until it could, there is no reason to touch it."""
        return self.held + self.ear.inlet.waiting // GROUP_SAMPLES * GROUP >= BLOCK

    def feed(self, chunk: Samples) -> list[Update]:
        """Mono audio of any length, as floats in [-1, 1] or int16. An update comes for every 250 ms of speech."""
        self.check_open()
        self.ear.inlet.push(as_samples(chunk))
        return self._stepper.advance([self])[self] if self.due else []

    def claim(self, voiceprint: Voiceprint, name: str = "claimed") -> list[Update]:
        """Say who the caller claims to be. What was heard so far counts, and gives an update at once."""
        self.check_open()
        if self.group is not None:
            raise StreamerError("This call already has its claim. Another takes another call.", code="already_claimed")
        self.score_against(Group({name: voiceprint}, self.model.fingerprint))
        return [self._stepper.look(self)] if self.voice.frames else []

    def finish(self, *, interrupted: bool = False) -> Result:
        """The last state. A call that was `interrupted` before its end cannot stand as accepted."""
        if self.result is None:
            self.result = self._stepper.finish(self, interrupted=interrupted)
            self.voice.features.clear()
        return self.result

    def score_against(self, group: Group) -> None:
        self.group = group
        self.decision.allow_for(len(group), self.false_accept_rate)

    def check_open(self) -> None:
        if self.result is not None:
            raise StreamerError("This call is finished. Start another for more audio.", code="call_finished")
