"""Puts messages in the store's outbox, and delivers from there: at least once, and in order for each call."""

import asyncio
import logging
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial

from streamer.server.calls.audit_writer import AuditWriter
from streamer.server.metrics import Metrics
from streamer.server.settings import WebhookSettings
from streamer.server.webhooks.receiver import TIMEOUT_SECONDS, Receiver
from streamer.store import StoreError
from streamer.store.outbox import Delivery, Outbox

FIRST_RETRY_SECONDS, LONGEST_RETRY_SECONDS = 1.0, 60.0
POLL_SECONDS = 1.0
GIVE_UP_SECONDS = 3 * 86400
_AT_ONCE = 8
_LEASE_SECONDS = 3 * TIMEOUT_SECONDS  # to connect, to send, and for the answer
_COUNT_SECONDS = 5.0

log = logging.getLogger(__name__)


class WebhookSender:
    """A call only ever queues a message. The receiver and the outbox are waited for on other threads."""

    def __init__(self, settings: WebhookSettings, outbox: Outbox, writer: AuditWriter, metrics: Metrics) -> None:
        self._receiver, self._max_waiting = Receiver(settings), settings.max_waiting
        self._outbox, self._writer = outbox, writer
        self._threads = ThreadPoolExecutor(_AT_ONCE + 1, "webhook")
        self._posting: set[asyncio.Future[str]] = set()
        self._wake = asyncio.Event()
        self._waiting, self._failures = outbox.size(), 0
        self._is_full = self._is_idle = False
        self._outcomes = metrics.counter("webhooks", "Tries to deliver a webhook, and those dropped", "outcome")
        metrics.gauge("webhooks_waiting", "Webhooks that wait for the receiver", lambda: self._waiting)

    def send(self, call_id: str, body: bytes) -> None:
        if self._waiting < self._max_waiting and (put := self._writer.submit(partial(self._outbox.put, call_id, body))):
            self._waiting, self._is_full = self._waiting + 1, False
            put.add_done_callback(lambda _: self._wake.set())
            return
        self._outcomes.labels("dropped").inc()
        if not self._is_full:
            self._is_full = True
            log.error("webhooks dropped: too many wait for the receiver")

    async def run(self) -> None:
        in_thread, counted_at = partial(asyncio.get_running_loop().run_in_executor, self._threads), time.monotonic()
        try:
            while True:
                self._wake.clear()
                self._is_idle = False
                with suppress(StoreError):  # The audit writer reports a store that is away.
                    if time.monotonic() - counted_at > _COUNT_SECONDS:  # Other workers put and deliver too.
                        self._waiting, counted_at = await in_thread(self._outbox.size), time.monotonic()
                    if room := _AT_ONCE - len(self._posting):
                        for delivery in await in_thread(self._outbox.lease, room, _LEASE_SECONDS):
                            self._posting.add(posting := in_thread(self._deliver, delivery))
                            posting.add_done_callback(self._note)
                self._is_idle = not self._posting
                if self._failures > _AT_ONCE:  # The receiver is down, so the rest would fail too.
                    await asyncio.sleep(POLL_SECONDS)
                else:
                    with suppress(TimeoutError):
                        async with asyncio.timeout(POLL_SECONDS):
                            await self._wake.wait()
        finally:
            self._threads.shutdown(wait=False, cancel_futures=True)

    async def flush(self, seconds: float) -> None:
        """Before a stop: lets what is due go out. The rest waits in the store."""
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            await asyncio.sleep(0.02)
            if not self._posting and (self._failures or (self._is_idle and not self._wake.is_set())):
                return

    def _deliver(self, delivery: Delivery) -> str:
        try:
            problem = self._receiver.post(delivery.message_id, self._outbox.body(delivery))
        except StoreError as error:  # This worker lacks the message's key. Another may have it.
            problem = str(error)
        if problem is None:
            self._outbox.remove(delivery)
            return "delivered"
        if time.time() - delivery.created_at > GIVE_UP_SECONDS:
            log.error("webhook given up", extra={"id": delivery.message_id, "cause": problem})
            self._outbox.remove(delivery)
            return "dropped"
        if not self._failures:
            log.warning("webhook failed", extra={"id": delivery.message_id, "cause": problem})
        self._outbox.postpone(delivery, min(FIRST_RETRY_SECONDS * 2 ** min(delivery.tries, 16), LONGEST_RETRY_SECONDS))
        return "failed"

    def _note(self, posting: asyncio.Future[str]) -> None:
        self._posting.discard(posting)
        self._wake.set()
        # After a fault of the store the lease runs out, and the message is sent again.
        with suppress(StoreError, asyncio.CancelledError):
            self._outcomes.labels(outcome := posting.result()).inc()
            self._failures = 0 if outcome == "delivered" else self._failures + 1
            self._waiting = max(0, self._waiting - (outcome != "failed"))
