"""One worker: the hub and its transports in one process, from the start to a signal."""

import asyncio
import gc
import logging
import os
from collections.abc import Callable, Coroutine
from functools import partial
from importlib import import_module
from typing import Any

from streamer.server.calls.hub import Hub
from streamer.server.monitor import serve_monitor
from streamer.server.settings import Settings
from streamer.store import open_store
from streamer.store.model_choice import ModelChoice, model_for
from streamer.store.roster import Roster
from streamer.transports.addresses import Address
from streamer.transports.event_loop import run_until_signal

Service = Callable[[Hub], Coroutine[Any, Any, None]]
log = logging.getLogger(__name__)


def serve(settings: Settings) -> None:
    """Returns after a signal, once the calls have ended. What stops a transport from starting is a StreamerError."""
    services = _services(settings)
    with open_store(settings.store) as store:
        model = model_for(store, settings.model, settings.embedder)
        engine = model.engine(settings.false_accept_rate, allow_replays=settings.allow_replays)
        if settings.allow_replays:
            log.warning("replays are allowed, so a recording of a speaker passes as them")
        gc.freeze()  # a full collection would otherwise walk every imported module while calls wait
        run_until_signal(partial(_run, Roster(store, engine), model, settings, services))


def _services(settings: Settings) -> list[Service]:
    """Each runs until it is cancelled, which happens after the last call has ended."""
    services: list[Service] = [Hub.run]
    if settings.broker is not None:
        from streamer.server.mqtt import serve_mqtt

        services.append(partial(serve_mqtt, settings=settings))
    if settings.http is not None:
        services.append(partial(import_module("streamer.server.http").serve_http, settings=settings))
    if settings.wyoming is not None:
        services.append(partial(import_module("streamer.server.wyoming").serve_wyoming, settings=settings))
    if settings.metrics is not None:
        services.append(partial(serve_monitor, address=Address.parse(settings.metrics)))
    return services


async def _run(
    roster: Roster,
    model: ModelChoice,
    settings: Settings,
    services: list[Service],
    stop: asyncio.Event,
    hurry: asyncio.Event,
) -> None:
    hub = Hub(roster, settings, model)
    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(service(hub)) for service in services]
        store = roster.store.database.label
        details = {"model": roster.engine.fingerprint, "model_name": model.name, "store": store}
        log.info("started", extra={"pid": os.getpid(), **details})
        await stop.wait()
        log.info("draining", extra={"calls": len(hub.calls)})
        await hub.drain(hurry)
        for task in tasks:
            task.cancel()
    log.info("stopped")
