"""`--workers N`: one process for each core, in one share, each started again if it dies."""

import asyncio
import logging
import multiprocessing
import os
import signal
import threading
from contextlib import suppress
from functools import partial
from importlib import import_module
from multiprocessing.connection import Connection

import msgspec

from streamer.errors import StreamerError
from streamer.server.logs import log_as_json
from streamer.server.settings import Settings
from streamer.transports.addresses import Address
from streamer.transports.event_loop import run_until_signal

_DEFAULT_SHARE = "streamer"
_RESTART_SECONDS = 1.0
_POLL_SECONDS = 0.1

log = logging.getLogger(__name__)


def supervise(settings: Settings) -> None:
    """Returns after a signal, once every worker has drained. A worker that cannot start stops them all."""
    for extra in ("http", "wyoming"):
        if getattr(settings, extra) is not None:
            import_module(f"streamer.server.{extra}")  # so that its lack is one error, not a worker that keeps dying
    run_until_signal(partial(_supervise, [_share_of(settings, index) for index in range(settings.workers)]))


def _share_of(settings: Settings, index: int) -> Settings:
    """What cannot be divided stays with the first worker. Each has a metrics port of its own."""
    metrics = Address.parse(settings.metrics) if settings.metrics else None
    own = msgspec.structs.replace(
        settings,
        workers=1,
        worker=f"{settings.worker_name}-{index + 1}",
        share=settings.share or _DEFAULT_SHARE,
        metrics=metrics and str(metrics._replace(port=metrics.port + index)),
    )
    return own if index == 0 else msgspec.structs.replace(own, http=None, topics=(), hermes=None, wyoming=None)


async def _supervise(shares: list[Settings], stop: asyncio.Event, hurry: asyncio.Event) -> None:
    errors = await asyncio.gather(*(_keep_running(share, stop) for share in shares))
    if error := next(filter(None, errors), None):
        raise StreamerError(error)


async def _keep_running(settings: Settings, stop: asyncio.Event) -> str | None:
    """Returns what was wrong, if the worker could not start. Ctrl-C reaches the workers from the terminal."""
    context, has_crashed = multiprocessing.get_context("spawn"), False
    while not stop.is_set():
        reader, writer = context.Pipe(duplex=False)
        process = context.Process(target=_work, args=(settings, writer))
        process.start()
        writer.close()
        while process.is_alive() and not stop.is_set():
            await asyncio.sleep(_POLL_SECONDS)
        process.terminate()
        while process.is_alive():
            await asyncio.sleep(_POLL_SECONDS)
        error = None
        with reader, suppress(EOFError):
            error = str(reader.recv())
        # After a crash the same error, such as a database that is away, must not take the healthy workers down.
        if error and not has_crashed:
            stop.set()
            return error
        if not stop.is_set():
            has_crashed = True
            log.error("worker died", extra={"worker": settings.worker, "status": process.exitcode, "cause": error})
            await asyncio.sleep(_RESTART_SECONDS)
    return None


def _work(settings: Settings, errors: Connection) -> None:
    from streamer.server.daemon import serve

    threading.Thread(target=_stop_when_orphaned, daemon=True).start()
    log_as_json(settings.log_level, worker=settings.worker_name)
    try:
        serve(settings)
    except StreamerError as error:
        errors.send(str(error))
    except KeyboardInterrupt:
        pass


def _stop_when_orphaned() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os.kill(os.getpid(), signal.SIGTERM)
