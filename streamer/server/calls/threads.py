"""Where the event loop sends work that blocks."""

import asyncio
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

_TURN_SECONDS = 0.02

T = TypeVar("T")


class Threads:
    def __init__(self) -> None:
        self._store = ThreadPoolExecutor(8, "store")
        # One, so that uploads and enrollments together never take more than half of a core from the live calls.
        self._work = ThreadPoolExecutor(1, "work")

    def store(self, work: Callable[..., T], *arguments: Any) -> asyncio.Future[T]:
        """For work that mostly waits on the database."""
        return asyncio.get_running_loop().run_in_executor(self._store, work, *arguments)

    def work(self, work: Callable[..., T], *arguments: Any) -> asyncio.Future[T]:
        """For work that mostly computes, such as making a voiceprint. Jobs take turns."""
        return asyncio.get_running_loop().run_in_executor(self._work, work, *arguments)

    async def work_in_turns(self, steps: Iterator[object]) -> None:
        """For long work, such as hearing a file: other jobs get their turn between its steps."""
        while await self.work(_take_turn, steps):
            pass

    def close(self) -> None:
        for threads in (self._store, self._work):
            threads.shutdown(wait=False, cancel_futures=True)


def _take_turn(steps: Iterator[object]) -> bool:
    """Whether steps may be left."""
    until = time.monotonic() + _TURN_SECONDS
    return any(time.monotonic() > until for _ in steps)
