"""The batched step: it advances any number of calls together. Feeding one call is a batch of one."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from streamer.arrays import Floats
from streamer.audio.features import BANDS, BLOCK
from streamer.audio.gate import GROUPS_AT_ONCE
from streamer.engine.call_state import CallState
from streamer.engine.events import Result, Update
from streamer.engine.judging import Judge
from streamer.engine.model import Model
from streamer.engine.replay_guard import Objection

# As many as keep a batch's arrays within the processor's cache.
_BLOCKS_AT_ONCE = 48

_Ready = tuple[CallState, Floats, int]


class BatchStep:
    def __init__(self, model: Model) -> None:
        self._model = model
        self._judge = Judge(model)

    def advance(self, calls: Sequence[CallState]) -> dict[CallState, list[Update]]:
        """Use up the audio that these distinct calls have waiting."""
        updates: dict[CallState, list[Update]] = {call: [] for call in calls}
        with _never_accepting_on_failure(calls):
            while calls := [call for call in calls if call.vad.groups]:
                for ready in self._hear(calls):
                    for start in range(0, len(ready), _BLOCKS_AT_ONCE):
                        for call, update in self._score(ready[start : start + _BLOCKS_AT_ONCE], final=False):
                            updates[call].append(update)
        return updates

    def look(self, call: CallState) -> Update:
        """An update from what was heard, with no new speech."""
        with _never_accepting_on_failure([call]):
            return self._judge.updates([call], self._model.analyzer.read([call.stats]), final=False)[0]

    def look_for_replay(self, call: CallState, speaker: str, *, conclusive: bool) -> Objection | None:
        """In what was heard, with no new speech."""
        with _never_accepting_on_failure([call]):
            return self._judge.object_to_replay(call, speaker, conclusive=conclusive, final=call.finished)

    def finish(self, call: CallState, *, interrupted: bool) -> Result:
        call.vad.close()
        call.finished = True
        self.advance([call])
        last = None
        if call.stats.history.frames:
            with _never_accepting_on_failure([call]):
                ((_, last),) = self._score([(call, call.take_block(), call.last_frame)], final=True)
        if interrupted:
            call.decision.bar("interrupted")
        return self._judge.result(call, last)

    def _hear(self, calls: Sequence[CallState]) -> list[list[_Ready]]:
        """The blocks of speech that the calls complete: first each call's first, then each call's second, and so on."""
        rounds: defaultdict[int, list[_Ready]] = defaultdict(list)
        for batch, groups in _batches(calls):
            speech, position = self._model.gate.hear([call.vad for call in batch], groups), 0
            for call, count, wideband in zip(batch, speech.counts, speech.wideband, strict=True):
                if not count:
                    continue
                own = slice(position, position := position + count)
                if call.speech:
                    call.speech.add(speech.samples[own], wideband)
                rows = self._model.analyzer.rows(speech.spectra[own], speech.samples[own], wideband)
                taken = turn = 0
                while taken < count:
                    piece = rows[taken : taken + BLOCK - call.held]
                    taken, call.held = taken + len(piece), call.held + len(piece)
                    # A view would keep the whole batch alive through a long silence.
                    call.pending.append(piece if call.held == BLOCK else piece.copy())
                    if call.held == BLOCK:
                        rounds[turn].append((call, call.take_block(), speech.ends.item(own.start + taken - 1)))
                        turn += 1
        return list(rounds.values())

    def _score(self, ready: Sequence[_Ready], *, final: bool) -> Iterator[tuple[CallState, Update]]:
        calls, blocks = [call for call, _, _ in ready], []
        for call, rows, end in ready:
            call.last_frame = end
            blocks.append(call.checked_for_bandwidth(rows, final=final))
            if call.replay_guard and not call.decision.barred:
                call.replay_guard.check.add(rows[:, :BANDS])
        analyzer, streams = self._model.analyzer, [call.stats for call in calls]
        block = analyzer.advance(streams, blocks, final=final)
        if not final:
            self._model.rate_check.advance([call.rate_votes for call in calls], block.spectra)
        reading = analyzer.read(streams)
        self._judge.watch_for_change(calls, reading, final=final)
        return zip(calls, self._judge.updates(calls, reading, final=final), strict=True)


@contextmanager
def _never_accepting_on_failure(calls: Sequence[CallState]) -> Iterator[None]:
    try:
        yield
    except BaseException:
        # Their sums may be half updated now.
        for call in calls:
            call.decision.bar("interrupted")
        raise


def _batches(calls: Sequence[CallState]) -> Iterator[tuple[list[CallState], list[int]]]:
    """Calls with like amounts of waiting audio go together, since a batch is padded to its longest."""
    ordered = sorted(calls, key=lambda call: call.vad.groups, reverse=True)
    groups = [min(call.vad.groups, GROUPS_AT_ONCE) for call in ordered]
    start = 0
    while start < len(ordered):
        end = start + GROUPS_AT_ONCE // groups[start]
        yield ordered[start:end], groups[start:end]
        start = end
