"""A worker keeps the model that it started with, so it must say when the store has another."""

import asyncio
import logging
import time
from contextlib import suppress

from streamer.server.calls.threads import Threads
from streamer.store import Store, StoreError
from streamer.store.model_choice import ModelChoice, recorded_model

_POLL_SECONDS = 1.0
_REMINDER_SECONDS = 600.0

log = logging.getLogger(__name__)


class ModelWatch:
    def __init__(self, store: Store, threads: Threads, own: ModelChoice) -> None:
        self._store, self._threads, self.own = store, threads, own
        self.instead: ModelChoice | None = None
        """The store's model, while that is not this worker's."""
        self._next_reminder = 0.0

    async def run(self) -> None:
        while True:
            with suppress(StoreError):  # The audit writer reports a store that is away.
                await self.catch_up()
            await asyncio.sleep(_POLL_SECONDS)

    async def catch_up(self) -> None:
        recorded = await self._threads.store(recorded_model, self._store)
        instead = None if recorded is None or recorded.is_same(self.own) else recorded
        if instead is not None and (instead != self.instead or time.monotonic() >= self._next_reminder):
            self._next_reminder = time.monotonic() + _REMINDER_SECONDS
            advice = "Restart this worker, with no model or embedder in its settings."
            details = {"worker_model": self.own.name, "store_model": instead.name, "advice": advice}
            log.warning("not the store's model", extra=details)
        self.instead = instead
