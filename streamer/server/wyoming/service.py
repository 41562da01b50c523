"""The port that Wyoming clients connect to."""

import asyncio
import logging
from contextlib import suppress

from wyoming.error import Error

from streamer.errors import StreamerError
from streamer.server.calls.hub import Hub
from streamer.server.settings import Settings, WyomingSettings
from streamer.server.wyoming.discovery import announce
from streamer.server.wyoming.peer import Peer
from streamer.server.wyoming.relay import Relay
from streamer.server.wyoming.sensor import LastSpeakerSensor
from streamer.transports.addresses import Address, listening_on

MAX_CLIENTS = 100
_LINGER_SECONDS = 5

log = logging.getLogger(__name__)


async def serve_wyoming(hub: Hub, settings: Settings) -> None:
    """Runs until it is cancelled."""
    assert settings.wyoming is not None
    wyoming, broker = settings.wyoming, settings.broker
    sensor = LastSpeakerSensor(broker, wyoming) if broker is not None and wyoming.sensor else None
    clients: set[asyncio.Task[None]] = set()

    def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if len(clients) >= MAX_CLIENTS:
            log.warning("Wyoming client refused", extra={"cause": f"{MAX_CLIENTS} are connected already."})
            writer.close()
            return
        clients.add(task := asyncio.create_task(_serve_client(hub, wyoming, sensor, Peer(reader, writer))))
        task.add_done_callback(clients.discard)

    with listening_on(wyoming.address):
        server = await asyncio.start_server(accept, *wyoming.address)
    listening = [Address(*one.getsockname()[:2]) for one in server.sockets]
    log.info("listening for Wyoming", extra={"address": str(listening[0]), "stt": wyoming.stt})
    try:
        async with asyncio.TaskGroup() as tasks:
            if sensor is not None:
                tasks.create_task(sensor.run())
            if wyoming.discovery:
                tasks.create_task(announce(listening))
            await asyncio.Future()
    finally:
        server.close()
        for task in clients:
            task.cancel()


async def _serve_client(hub: Hub, settings: WyomingSettings, sensor: LastSpeakerSensor | None, client: Peer) -> None:
    try:
        try:
            await Relay(hub, settings, sensor, client).run()
        except StreamerError as error:
            log.warning("Wyoming connection failed", extra={"cause": str(error)})
            await client.write(Error(text=str(error), code=error.code).event())
        client.stop_writing()
        # Closing with audio unread would reset the connection, and the client would lose the last event.
        with suppress(TimeoutError):
            await asyncio.wait_for(client.skip_to_end(), _LINGER_SECONDS)
    except Exception:
        log.exception("bug in a Wyoming connection")
    finally:
        client.close()
