"""Commands that named no one, kept briefly and in memory, so that the owner can say whose they were."""

import asyncio
import time
from collections.abc import Sequence

import msgspec

from streamer.errors import StreamerError
from streamer.server.household.recording import Recording
from streamer.store.errors import timestamp

MAX_KEPT = 20


class UnnamedCommand(msgspec.Struct, frozen=True):
    call_id: str
    heard_at: str
    speech_seconds: float
    text: str | None


class UnnamedCommands:
    def __init__(self, keep_seconds: float) -> None:
        self.keep_seconds = keep_seconds
        self._kept: dict[str, tuple[UnnamedCommand, Recording]] = {}

    def keep(self, call_id: str, recording: Recording, speech_seconds: float) -> None:
        if not self.keep_seconds:
            return
        if len(self._kept) == MAX_KEPT:
            self.forget([next(iter(self._kept))])
        self._kept[call_id] = UnnamedCommand(call_id, timestamp(time.time()), speech_seconds, None), recording
        asyncio.get_running_loop().call_later(self.keep_seconds, self.forget, [call_id])

    def newest_first(self) -> list[UnnamedCommand]:
        """A transcript may come after the result, so it is read only now."""
        kept = reversed(self._kept.values())
        return [msgspec.structs.replace(command, text=recording.text) for command, recording in kept]

    def recordings(self, call_ids: Sequence[str]) -> list[Recording]:
        if missing := [call_id for call_id in call_ids if call_id not in self._kept]:
            why = f"Commands that named no one are kept for {self.keep_seconds:g} s."
            if not self.keep_seconds:
                why = "None are kept unless the settings have household.keep_unnamed_seconds."
            raise StreamerError(f"There is no command {missing[0]}. {why}", code="unknown_call")
        return [self._kept[call_id][1] for call_id in dict.fromkeys(call_ids)]

    def forget(self, call_ids: Sequence[str]) -> None:
        for call_id in call_ids:
            self._kept.pop(call_id, None)
