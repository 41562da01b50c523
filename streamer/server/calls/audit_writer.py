"""Writes calls' audit entries and webhooks to the store. While it is away they wait, and the calls do not."""

import asyncio
import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from streamer.store import Store, StoreError

_MAX_WAITING = 100_000
_PATIENCE_SECONDS = 0.5
_CHECK_SECONDS = 1.0

log = logging.getLogger(__name__)


class AuditWriter:
    """With nothing to write it asks the store for a sign of life, so `store_is_up` is never more than seconds old."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._thread = ThreadPoolExecutor(1, "audit")
        self._entries: asyncio.Queue[tuple[Callable[[], object], asyncio.Future[None]]] = asyncio.Queue(_MAX_WAITING)
        self.store_is_up = True

    @property
    def waiting(self) -> int:
        return self._entries.qsize()

    def submit(self, entry: Callable[[], object]) -> asyncio.Future[None] | None:
        """Entries are written in the order given. None means that this one is dropped."""
        if self._entries.full():
            log.error("audit entry dropped: too many wait for the store")
            return None
        self._entries.put_nowait((entry, written := asyncio.Future[None]()))
        return written

    async def write(self, entry: Callable[[], object]) -> None:
        """Returns once it is written, or soon anyway."""
        if (written := self.submit(entry)) and self.store_is_up:
            await asyncio.wait([written], timeout=_PATIENCE_SECONDS)

    async def flush(self, seconds: float) -> None:
        try:
            await asyncio.wait_for(self._entries.join(), seconds)
        except TimeoutError:
            log.error("audit entries lost: the store is away", extra={"entries": self.waiting + 1})

    async def run(self) -> None:
        try:
            while True:
                try:
                    async with asyncio.timeout(_CHECK_SECONDS):
                        entry, written = await self._entries.get()
                except TimeoutError:
                    await self._try(self._store.revision)
                    continue
                while not await self._try(entry):
                    await asyncio.sleep(_CHECK_SECONDS)
                written.set_result(None)
                self._entries.task_done()
        finally:
            self._thread.shutdown(wait=False)

    async def _try(self, work: Callable[[], object]) -> bool:
        try:
            await asyncio.get_running_loop().run_in_executor(self._thread, work)
        except StoreError as error:
            if self.store_is_up:
                log.error("store unavailable", extra={"cause": str(error)})
            self.store_is_up = False
            return False
        except Exception:
            log.exception("audit entry dropped")
        if not self.store_is_up:
            log.info("store available")
        self.store_is_up = True
        return True
