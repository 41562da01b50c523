"""Measures the HTTP API by the CPU time of a daemon that is started here, on loopback, with a store of its own.

    python tools/http_speed.py verify                           POST verify against the same work through Python
    python tools/http_speed.py sockets --calls 200 --packet-ms 100   calls a core: WebSocket against MQTT

The two sides take turns in one run. It needs Mosquitto. The audio is synthetic unless --audio is given.
"""

import argparse
import asyncio
import io
import json
import os
import secrets
import sys
import time
import wave
from collections.abc import Callable
from pathlib import Path
from statistics import median

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # as in the daemon

import aiohttp
import numpy as np
from load import NAME, RATE, Caller, Servers, free_port, mu_law, parse_scenario, running_servers, steady

import streamer
from streamer.errors import StreamerError
from streamer.transports import event_loop
from streamer.transports.files import read_audio
from streamer.transports.mqtt import topics

Figures = dict[str, object]
_REPORTED = (
    "calls_followed",
    "calls_per_core",
    "cpu_ms_per_audio_second",
    "broker_cpu_ms_per_audio_second",
    "latency_p99_ms",
)
_BATCH_SECONDS = 1.0  # the kernel counts CPU time in steps of 10 ms


class Sockets:
    """Stands in for the load generator's MQTT client, and gives each of its calls a WebSocket."""

    def __init__(self, session: aiohttp.ClientSession, on_message: Callable[[str, bytes, bool], None]) -> None:
        self._session, self._on_message = session, on_message
        self._outboxes: dict[str, asyncio.Queue[bytes | None]] = {}
        self._tasks = asyncio.TaskGroup()

    async def run(self) -> None:
        async with self._tasks:
            await asyncio.Future()

    def publish(self, topic: str, payload: bytes, qos: int = 0) -> None:
        *_, call_id, action = topic.split("/")
        if action == "start":
            self._outboxes[call_id] = asyncio.Queue()
            self._tasks.create_task(self._call(call_id, json.loads(payload)))
        elif call_id in self._outboxes:
            self._outboxes[call_id].put_nowait(payload if action == "audio" else None)

    async def _call(self, call_id: str, start: dict[str, object]) -> None:
        async with self._session.ws_connect("/calls") as connection:

            async def speak(outbox: asyncio.Queue[bytes | None]) -> None:
                await connection.send_json(start)
                while (packet := await outbox.get()) is not None:
                    await connection.send_bytes(packet)
                await connection.send_json({"event": "end"})

            speaking = asyncio.create_task(speak(self._outboxes[call_id]))
            async for message in connection:
                self._on_message(topics.result(call_id, "any"), message.data.encode(), False)
            speaking.cancel()
            del self._outboxes[call_id]


async def sockets(args: argparse.Namespace, servers: Servers, session: aiohttp.ClientSession) -> Figures:
    caller = Caller(servers, mu_law(args.audio), args.packet_ms / 1000)
    clients = {"mqtt": caller.client, "websocket": Sockets(session, caller._on_message)}
    runs: dict[str, list[Figures]] = {name: [] for name in clients}
    async with asyncio.TaskGroup() as tasks:
        running = [tasks.create_task(client.run()) for client in clients.values()]
        await caller.online.wait()
        for name, caller.client in list(clients.items()) * args.rounds:
            await caller.whole_call(3)  # the first call loads what is lazy
            runs[name].append(await steady(caller, args))
            if caller.outcomes.keys() != {"heard_whole"}:
                raise StreamerError(f"Over {name}, the calls ended as {dict(caller.outcomes)}. Use fewer --calls.")
        for task in running:
            task.cancel()
    figures = {name: {key: median(run[key] for run in own) for key in _REPORTED} for name, own in runs.items()}
    cost = {name: own["cpu_ms_per_audio_second"] for name, own in figures.items()}
    return {**figures, "websocket_calls_per_mqtt_call": round(cost["mqtt"] / cost["websocket"], 3)}


async def verify(args: argparse.Namespace, servers: Servers, session: aiohttp.ClientSession) -> Figures:
    """Both sides begin with a WAV file's bytes. Only the daemon also counts the attempt and writes the audit log."""
    engine = streamer.Engine(embedder=None if args.embedder == "none" else args.embedder, allow_replays=True)
    enrollment, rate = read_audio(args.enroll)
    voiceprint = engine.enroll(enrollment, sample_rate=rate)

    async def through_python(file: bytes) -> float:
        samples, rate = read_audio(file)
        call = engine.verify(voiceprint, sample_rate=rate)
        call.feed(samples)
        return call.finish().speech_seconds

    async def through_http(file: bytes) -> float:
        async with session.post(f"/speakers/{NAME}/verify", data=io.BytesIO(file), raise_for_status=True) as response:
            return (await response.json())["speech_seconds"]

    sides = {"python": (through_python, time.process_time), "http": (through_http, lambda: _cpu(servers))}
    figures: Figures = {}
    for seconds in (args.seconds, 10 * args.seconds):
        file, costs = _wav(args.audio, seconds), {name: [] for name in sides}
        if len({await work(file) for work, _ in sides.values()}) != 1:
            raise StreamerError("The two sides did not hear the same speech.")
        for name, (work, clock) in list(sides.items()) * args.rounds:
            began, done = clock(), 0
            while clock() - began < _BATCH_SECONDS:
                await work(file)
                done += 1
            costs[name].append(1000 * (clock() - began) / done)
        python, http = median(costs["python"]), median(costs["http"])
        figures[f"{seconds:g} s"] = {
            "python_ms": round(python, 1),
            "http_ms": round(http, 1),
            "ratio": round(http / python, 2),
        }
    return figures


def _cpu(servers: Servers) -> float:
    return sum(servers.daemon.cpu_times()[:2])


def _wav(path: Path, seconds: float) -> bytes:
    samples, file = np.resize(read_audio(path, sample_rate=RATE)[0], round(seconds * RATE)), io.BytesIO()
    with wave.open(file, "wb") as writer:
        writer.setparams((1, 2, RATE, 0, "NONE", ""))
        writer.writeframes((samples * 32767).round().astype("<i2").tobytes())
    return file.getvalue()


async def measure(args: argparse.Namespace, servers: Servers, port: int) -> Figures:
    headers = {"Authorization": f"Bearer {os.environ['STREAMER_TOKEN']}"}
    session = aiohttp.ClientSession(
        f"http://127.0.0.1:{port}", headers=headers, connector=aiohttp.TCPConnector(limit=0)
    )
    async with asyncio.timeout(args.timeout), session:
        while not await _is_healthy(session):
            await asyncio.sleep(0.2)
        return await args.scenario(args, servers, session)


async def _is_healthy(session: aiohttp.ClientSession) -> bool:
    try:
        async with session.get("/healthz") as response:
            return response.ok
    except aiohttp.ClientConnectionError:
        return False


def main() -> None:
    scenarios = {
        verify: {"--seconds": 12.0, "--rounds": 5},
        sockets: {"--calls": 200, "--seconds": 15.0, "--call-seconds": 10.0, "--packet-ms": 100, "--rounds": 2},
    }
    args = parse_scenario(__doc__, scenarios)
    os.environ["STREAMER_TOKEN"] = secrets.token_urlsafe()
    port = free_port()
    with running_servers(args, "--http", f"127.0.0.1:{port}") as servers:
        try:
            print(json.dumps(event_loop.run(measure(args, servers, port)), indent=2))
        except TimeoutError:
            sys.exit(f"Not done in {args.timeout} s.")
        except StreamerError as error:
            sys.exit(str(error))


if __name__ == "__main__":
    main()
