"""Running a long-lived program on the fastest event loop, until it is told to stop."""

import asyncio
import signal
import sys
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from streamer.errors import StreamerError

T = TypeVar("T")


def run(main: Coroutine[Any, Any, T]) -> T:
    """Like asyncio.run, but a StreamerError comes out of task groups as itself."""
    try:
        if sys.platform == "win32":
            return asyncio.run(main)
        import uvloop

        return uvloop.run(main)
    except ExceptionGroup as group:
        cause: Exception = group
        while isinstance(cause, ExceptionGroup):
            cause = cause.exceptions[0]
        if isinstance(cause, StreamerError):
            raise cause from None
        raise


def run_until_signal(main: Callable[[asyncio.Event, asyncio.Event], Coroutine[Any, Any, T]]) -> T:
    """`main` gets two events: `stop`, set by SIGTERM or Ctrl-C, and `hurry`, set by a Ctrl-C after that."""

    async def with_signals() -> T:
        loop, stop, hurry = asyncio.get_running_loop(), asyncio.Event(), asyncio.Event()

        def on_signal(number: int) -> None:
            (hurry if stop.is_set() and number == signal.SIGINT else stop).set()

        def forward(number: int, _: object) -> None:
            # One may come while the program is already on its way out: `timeout` sends two.
            if not loop.is_closed():
                loop.call_soon_threadsafe(on_signal, number)

        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, forward)
        return await main(stop, hurry)

    return run(with_signals())
