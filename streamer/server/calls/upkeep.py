"""What a worker does for the store in the background."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

from streamer.server.calls.threads import Threads
from streamer.store import StoreError
from streamer.store.erasure import UNFINISHED
from streamer.store.roster import Roster

SCRUB_SECONDS = 60.0
EXPIRY_SECONDS = 3600.0
_COHORT_SECONDS = 2.0

log = logging.getLogger(__name__)


async def keep_up(roster: Roster, threads: Threads, expire_days: float | None, actor: str) -> None:
    """Runs until it is cancelled."""
    store = roster.store

    def tidy() -> None:
        store.attempts.prune()
        if not store.scrub():
            log.warning("erasure not finished", extra={"cause": UNFINISHED})

    def expire(days: float) -> None:
        if count := store.speakers.expire(days, actor=actor):
            log.info("voices expired", extra={"speakers": count})

    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(_repeat(SCRUB_SECONDS, partial(threads.store, tidy)))
        tasks.create_task(_repeat(_COHORT_SECONDS, lambda: threads.work_in_turns(roster.site_voices.complete())))
        if expire_days is not None:
            seconds = min(EXPIRY_SECONDS, max(1.0, expire_days * 86400 / 10))
            tasks.create_task(_repeat(seconds, partial(threads.store, expire, expire_days)))


async def _repeat(seconds: float, work: Callable[[], Awaitable[None]]) -> None:
    while True:
        with suppress(StoreError):  # The audit writer reports a store that is away.
            await work()
        await asyncio.sleep(seconds)
