"""Playing a recording to the daemon as one call."""

import asyncio
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from streamer.arrays import Floats
from streamer.transports.messages import CallResult, Event, Failure, Ready, Start
from streamer.transports.mqtt.broker import Broker
from streamer.transports.mqtt.gateway import Gateway, OutgoingCall
from streamer.transports.mqtt.history import MAX_HELD_BYTES

PACKET_SECONDS = 0.1


async def play(
    broker: Broker,
    call_id: str,
    start: Start,
    chunks: Iterable[Floats],
    on_event: Callable[[str, Event], None],
    *,
    speed: float = 1.0,
) -> CallResult:
    """Sends the chunks as s16le, `speed` times as fast as they were spoken. A failed call is a StreamerError."""
    loop, gateway, ready = asyncio.get_running_loop(), Gateway(broker), asyncio.Event()
    outcome: asyncio.Future[CallResult | Failure] = loop.create_future()

    def hear(current_id: str, event: Event) -> None:
        if isinstance(event, CallResult | Failure):
            outcome.set_result(event)
        if isinstance(event, Ready | Failure):
            ready.set()
        on_event(current_id, event)

    async with asyncio.TaskGroup() as tasks:
        connection = tasks.create_task(gateway.client.run(patient=False))
        await gateway.connected.wait()
        call = OutgoingCall(gateway, call_id, start, hear, replay_bytes=MAX_HELD_BYTES)
        await ready.wait()
        packets, due = _packets(chunks, round(start.sample_rate * PACKET_SECONDS)), loop.time()
        # A pipe can keep its reader waiting, and the connection must be tended meanwhile.
        while not call.is_over and (packet := await asyncio.to_thread(next, packets, None)):
            call.audio(packet)
            due += PACKET_SECONDS / speed
            await asyncio.sleep(due - loop.time())
        call.end()
        result = await outcome
        connection.cancel()
    if isinstance(result, Failure):
        raise result.as_error()
    return result


def _packets(chunks: Iterable[Floats], size: int) -> Iterator[bytes]:
    for chunk in chunks:
        samples = np.clip(np.rint(chunk * 32768), -32768, 32767).astype("<i2")
        for first in range(0, len(samples), size):
            yield samples[first : first + size].tobytes()
