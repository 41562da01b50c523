"""One batched engine step at a time, off the event loop, over whatever has arrived for all calls."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from typing import Any, TypeVar

from streamer import Engine
from streamer.arrays import Samples
from streamer.errors import StreamerError
from streamer.server.calls.inbox import Job
from streamer.server.calls.load import Load
from streamer.server.calls.stream import EngineStream

# Longer makes larger batches, which cost less for each call; a packet waits this long at most.
STEP_SECONDS = 0.05
# Audio beyond real time that an idle worker hears in one step, and the load at which it has none to spare.
_CATCH_UP_SECONDS = 8.0
_CATCH_UP_LOAD = 0.6
_BEHIND_BYTES = 8000
_BUSY_CALLS = 20
_GATHER_SECONDS = 0.01
_TURN_SECONDS = 0.001

T = TypeVar("T")


class Batcher:
    def __init__(self, engine: Engine, on_step: Callable[[float], None]) -> None:
        self._engine, self._on_step = engine, on_step
        self._thread = ThreadPoolExecutor(1, "engine")
        self._due: dict[EngineStream, Callable[[], None]] = {}
        self._wake, self._hurry = asyncio.Event(), asyncio.Event()
        self._engine_cpu = 0.0
        self.load = Load()
        self.backlog = 0  # bytes that wait, over all calls

    def schedule(self, stream: EngineStream, after_step: Callable[[], None], added_bytes: int = 0) -> None:
        self.backlog += added_bytes
        if stream not in self._due:
            self._due[stream] = after_step
            self._wake.set()

    def hurry(self) -> None:
        """Someone waits for a result, so a worker with few calls takes its next step at once."""
        self._hurry.set()

    def drop(self, stream: EngineStream) -> None:
        self._due.pop(stream, None)

    def between_steps(self, work: Callable[[], T]) -> asyncio.Future[T]:
        """For work on a stream that has ended, and so takes no more jobs."""
        return asyncio.get_running_loop().run_in_executor(self._thread, work)

    async def run(self) -> None:
        period, behind = STEP_SECONDS, 1
        with self._thread:
            while True:
                await self._wake.wait()
                self._wake.clear()
                self._hurry.clear()
                started, due, self._due = time.monotonic(), self._due, {}
                # Every call keeps up with real time. Calls that are ahead of it, such as files and floods, share what
                # time is spare, so that they never slow the others.
                spare = _CATCH_UP_SECONDS * max(0.0, 1 - self.load.now / _CATCH_UP_LOAD) / max(1, behind)
                await self._advance(due, max(2.5 * period, spare))
                behind = sum(stream.inbox.backlog > _BEHIND_BYTES for stream in self._due)
                self.backlog = sum(stream.inbox.backlog for stream in self._due)
                worked = time.monotonic() - started
                self.load.note_step(worked, self._engine_cpu + time.thread_time())
                self._on_step(worked)
                period = min(max(STEP_SECONDS, worked), 1.0)
                busy, due = len(due) >= _BUSY_CALLS, {}  # An idle worker must not hold on to its last calls.
                await _rest(started + STEP_SECONDS, self._hurry, busy=busy)

    async def _advance(self, due: dict[EngineStream, Callable[[], None]], seconds: float) -> None:
        step = self._thread.submit(self._step, [stream for stream in due if not stream.inbox.pauses], seconds)
        if len(due) < _BUSY_CALLS:  # few packets come meanwhile, and a transcript on its way through must not wait
            await asyncio.wait([asyncio.wrap_future(step)])
        # The threads share one interpreter lock, which numpy lets go hundreds of times in a step. A loop that woke for
        # each packet would take it every time, at the price of two context switches. So it sits out a usual step, and
        # comes back only now and then during a long one.
        while not wait([step], STEP_SECONDS).done:
            await asyncio.sleep(_TURN_SECONDS)
        for after_step in due.values():
            after_step()
        for job, value in step.result():
            job.done.set_result(value)

    def _step(self, streams: list[EngineStream], seconds: float) -> list[tuple[Job, Any]]:
        """A fault is left in the `error` of the stream that caused it."""
        chunks = []
        for stream in streams:
            try:
                if len(chunk := stream.take(seconds)):
                    chunks.append((stream, chunk))
            except Exception as error:
                stream.fail(error)
        self._feed(chunks)
        outcomes = []
        for stream in streams:
            try:
                while job := stream.next_job():
                    outcomes.append((job, job.work()))
            except Exception as error:
                stream.fail(error)
        self._engine_cpu = time.thread_time()
        return outcomes

    def _feed(self, chunks: list[tuple[EngineStream, Samples]]) -> None:
        try:
            updates = self._engine.feed_many([(stream.call, chunk) for stream, chunk in chunks])
            for (stream, _), own in zip(chunks, updates, strict=True):
                stream.report(own)
        except Exception as error:
            # The engine refuses a bad chunk before it feeds any, so halving the batch finds the call at fault.
            # After any other fault the state of the whole batch is unknown.
            if isinstance(error, StreamerError) and len(chunks) > 1:
                self._feed(chunks[::2])
                self._feed(chunks[1::2])
            else:
                for stream, _ in chunks:
                    stream.fail(error)


async def _rest(until: float, hurry: asyncio.Event, *, busy: bool) -> None:
    """When `busy`, packets are left to gather in their sockets: reading many at once costs a fraction for each."""
    await asyncio.sleep(_TURN_SECONDS)
    if not busy:
        with suppress(TimeoutError):
            async with asyncio.timeout(until - time.monotonic()):
                await hurry.wait()
        return
    while (left := until - time.monotonic()) > _TURN_SECONDS:
        time.sleep(min(left - _TURN_SECONDS, _GATHER_SECONDS))
        await asyncio.sleep(_TURN_SECONDS)
