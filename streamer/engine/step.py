"""The batched step: it advances any number of calls together. Feeding one call is a batch of one."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from streamer.arrays import Floats
from streamer.audio.cepstra import FEATURES
from streamer.audio.features import BANDS, BLOCK, FRAMES_PER_SECOND, RATE
from streamer.audio.gate import GROUPS_AT_ONCE
from streamer.audio.inlet import GROUP_SAMPLES
from streamer.engine.call import Call
from streamer.engine.events import Result, Update
from streamer.engine.judging import Judge
from streamer.engine.model import Model

# As many as keep a batch's arrays within the processor's cache.
_BLOCKS_AT_ONCE = 48

_Ready = tuple[Call, Floats, int]


class Stepper:
    def __init__(self, model: Model) -> None:
        self._model = model
        self._judge = Judge(model)

    def advance(self, calls: Sequence[Call]) -> dict[Call, list[Update]]:
        """Use up the audio that these distinct calls have waiting."""
        updates: dict[Call, list[Update]] = {call: [] for call in calls}
        with _never_accepting_on_failure(calls):
            while calls := [call for call in calls if call.ear.inlet.waiting >= GROUP_SAMPLES]:
                for ready in self._hear(calls):
                    for start in range(0, len(ready), _BLOCKS_AT_ONCE):
                        for call, update in self._score(ready[start : start + _BLOCKS_AT_ONCE]):
                            updates[call].append(update)
        return updates

    def look(self, call: Call) -> Update:
        """An update from what was heard, with no new speech."""
        analyzer = self._model.analyzer
        reading = analyzer.read([call.voice], analyzer.gather([call.voice]))
        return self._judge.updates([call], reading, np.zeros((1, 0, FEATURES), np.float32), final=False)[0]

    def finish(self, call: Call, *, interrupted: bool) -> Result:
        call.ear.inlet.close()
        self.advance([call])
        with _never_accepting_on_failure([call]):
            last = self._score_rest(call) if call.voice.frames else None
        seconds = call.ear.frames / FRAMES_PER_SECOND + call.ear.inlet.waiting / RATE
        if interrupted:
            call.decision.bar("interrupted")
        return self._judge.result(call, last, seconds)

    def _score_rest(self, call: Call) -> Update:
        analyzer, voices = self._model.analyzer, [call.voice]
        sums, features = analyzer.advance(voices, call.block[None], np.array([call.held]), final=True)
        return self._judge.updates([call], analyzer.read(voices, sums), features[:, : call.held], final=True)[0]

    def _hear(self, calls: Sequence[Call]) -> list[list[_Ready]]:
        """The blocks of speech that the calls complete: first each call's first, then each call's second, and so on."""
        rounds: defaultdict[int, list[_Ready]] = defaultdict(list)
        for batch, groups in _batches(calls):
            heard = self._model.gate.hear([call.ear for call in batch], groups)
            frames, position = self._model.analyzer.frames(heard.spectra, heard.samples), 0
            for call, count in zip(batch, heard.counts, strict=True):
                end, turn = position + count, 0
                while position < end:
                    taken = min(BLOCK - call.held, end - position)
                    call.block[call.held : call.held + taken] = frames[position : position + taken]
                    position, call.held = position + taken, (call.held + taken) % BLOCK
                    if not call.held:
                        rounds[turn].append((call, call.block.copy(), heard.ends.item(position - 1)))
                        turn += 1
        return list(rounds.values())

    def _score(self, ready: Sequence[_Ready]) -> Iterator[tuple[Call, Update]]:
        calls, blocks, ends = zip(*ready, strict=True)
        for call, end in zip(calls, ends, strict=True):
            call.last_frame = end
        analyzer, voices = self._model.analyzer, [call.voice for call in calls]
        stacked = np.array(blocks)
        self._model.rate_check.advance([call.rate_votes for call in calls], stacked[..., :BANDS])
        sums, features = analyzer.advance(voices, stacked, np.full(len(calls), BLOCK), final=False)
        return zip(calls, self._judge.updates(calls, analyzer.read(voices, sums), features, final=False), strict=True)


@contextmanager
def _never_accepting_on_failure(calls: Sequence[Call]) -> Iterator[None]:
    try:
        yield
    except BaseException:
        # Their sums may be half updated now.
        for call in calls:
            call.decision.bar("interrupted")
        raise


def _batches(calls: Sequence[Call]) -> Iterator[tuple[list[Call], list[int]]]:
    """Calls with like amounts of waiting audio go together, since a batch is padded to its longest."""
    ordered = sorted(calls, key=lambda call: call.ear.inlet.waiting, reverse=True)
    groups = [min(call.ear.inlet.waiting // GROUP_SAMPLES, GROUPS_AT_ONCE) for call in ordered]
    start = 0
    while start < len(ordered):
        end = start + GROUPS_AT_ONCE // groups[start]
        yield ordered[start:end], groups[start:end]
        start = end
