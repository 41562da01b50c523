"""Measures the daemon through a real Mosquitto, both started here on loopback with a store of their own.

    python tools/load.py steady --calls 200 --packet-ms 100   calls a core, latency, and memory for each call
    python tools/load.py churn                                memory over 10,000 short calls
    python tools/load.py hour                                 memory over an hour of audio in one call

CPU time is the daemon's alone, and includes starting and ending calls. The audio is synthetic unless --audio is given.
"""

import argparse
import asyncio
import json
import math
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np
import psutil
from command_speed import add_recordings

from streamer.audio.g711 import MU_LAW
from streamer.engine.events import Update
from streamer.transports import event_loop
from streamer.transports.files import read_audio
from streamer.transports.messages import CallResult, Event, Failure, Ready, Start
from streamer.transports.mqtt import topics
from streamer.transports.mqtt.broker import Broker
from streamer.transports.mqtt.client import Client

RATE = 8000
NAME = "caller"
MB = 1e6
EVENTS = msgspec.json.Decoder(Event)


class Servers(NamedTuple):
    url: str
    broker: psutil.Process
    daemon: psutil.Process


@dataclass
class Call:
    id: str
    sent_at: list[float] = field(default_factory=list)
    heard_seconds: float = 0.0
    ready: bool = False
    over: asyncio.Event = field(default_factory=asyncio.Event)


class Caller:
    """Plays one recording, again and again, as mu-law calls, and times their updates."""

    def __init__(self, servers: Servers, audio: bytes, packet_seconds: float) -> None:
        self.servers, self.packet_seconds, self.packet_size = servers, packet_seconds, round(packet_seconds * RATE)
        self.client = Client(Broker(servers.url), on_message=self._on_message, on_connect=self._on_connect)
        self.online = asyncio.Event()
        self.calls: dict[str, Call] = {}
        self.latencies: list[float] = []
        self.outcomes: Counter[str] = Counter()
        self.sent_seconds = 0.0
        self._audio, self._numbers = audio * (2 + self.packet_size // len(audio)), count()
        self._length = len(audio)

    def start(self) -> Call:
        call = Call(f"load-{next(self._numbers):08}")
        self.calls[call.id] = call
        self.client.publish(topics.call(call.id, "start"), msgspec.json.encode(Start(encoding="pcmu", claim=NAME)), 1)
        return call

    def send(self, call: Call) -> None:
        first = len(call.sent_at) * self.packet_size % self._length
        call.sent_at.append(time.perf_counter())
        self.client.publish(topics.call(call.id, "audio"), self._audio[first : first + self.packet_size])
        self.sent_seconds += self.packet_seconds

    def end(self, call: Call) -> None:
        self.client.publish(topics.call(call.id, "end"), b"", 1)

    async def whole_call(self, seconds: float) -> None:
        call = self.start()
        for _ in range(round(seconds / self.packet_seconds)):
            self.send(call)
        self.end(call)
        await call.over.wait()

    def counters(self) -> np.ndarray:
        """Seconds so far: of the daemon's CPU, the broker's CPU, the audio sent, and the clock."""
        cpu = (sum(process.cpu_times()[:2]) for process in (self.servers.daemon, self.servers.broker))
        return np.array([*cpu, self.sent_seconds, time.perf_counter()])

    def memory(self) -> float:
        return self.servers.daemon.memory_info().rss / MB

    def _on_connect(self) -> None:
        self.client.subscribe({topics.status(topics.ANY): 1, topics.result(topics.ANY, topics.ANY): 1})

    def _on_message(self, topic: str, payload: bytes, retained: bool) -> None:
        if topic.startswith(topics.WORKERS):
            self.online.set()
            return
        call, event = self.calls[topic.split("/")[2]], EVENTS.decode(payload)
        if isinstance(event, Ready):
            call.ready = True
        elif isinstance(event, Update):
            call.heard_seconds = event.seconds
            last_packet = math.ceil(round(event.seconds / self.packet_seconds, 6)) - 1
            self.latencies.append(time.perf_counter() - call.sent_at[last_packet])
        elif isinstance(event, CallResult | Failure):
            if isinstance(event, Failure):
                self.outcomes[event.code] += 1
            else:
                whole = event.seconds > len(call.sent_at) * self.packet_seconds - 0.1
                self.outcomes["heard_whole" if whole else "audio_lost"] += 1
            self.calls.pop(call.id).over.set()


async def steady(caller: Caller, args: argparse.Namespace) -> dict[str, object]:
    """Lines in real time, spread evenly in phase. Each starts a new call as soon as its last one has ended."""
    idle_memory, packets = caller.memory(), round(args.call_seconds / caller.packet_seconds)
    lines: list[Call | None] = [None] * args.calls
    began, measuring_from = time.perf_counter(), None
    for turn in count():
        (tick, line), elapsed = divmod(turn, args.calls), turn * caller.packet_seconds / args.calls
        if (wait := began + elapsed - time.perf_counter()) > 0.001 or line == 0:
            await asyncio.sleep(wait)
        if measuring_from is None and elapsed >= args.call_seconds:  # every line is up
            measuring_from = caller.counters()
            caller.latencies.clear()
        if elapsed >= args.call_seconds + args.seconds:
            break
        if (age := tick - line * packets // args.calls) >= 0:
            call = lines[line] = caller.start() if age % packets == 0 else lines[line]
            if call is not None and not call.over.is_set():
                caller.send(call)
                if age % packets == packets - 1:
                    caller.end(call)
    assert measuring_from is not None
    cpu, broker_cpu, audio, wall = caller.counters() - measuring_from
    latencies, memory = np.array(caller.latencies), caller.memory()
    for call in list(caller.calls.values()):
        caller.end(call)
    await asyncio.gather(*(call.over.wait() for call in caller.calls.values()))
    return {
        "calls_asked": args.calls,
        "calls_followed": round(audio / wall, 1),
        "packet_ms": args.packet_ms,
        "share_of_a_core": round(cpu / wall, 3),
        "cpu_ms_per_audio_second": round(1000 * cpu / audio, 3),
        "calls_per_core": round(audio / cpu),
        "broker_cpu_ms_per_audio_second": round(1000 * broker_cpu / audio, 3),
        "updates_per_audio_second": round(len(latencies) / audio, 2),
        **{f"latency_p{share}_ms": round(1000 * np.percentile(latencies, share), 1) for share in (50, 99)},
        "idle_mb": round(idle_memory),
        "mb_per_call": round((memory - idle_memory) / args.calls, 3),
    }


async def churn(caller: Caller, args: argparse.Namespace) -> dict[str, object]:
    numbers, memory, cpu = iter(range(1, args.calls + 1)), {}, caller.counters()[0]

    async def line() -> None:
        for number in numbers:
            await caller.whole_call(args.call_seconds)
            if number % max(1, args.calls // 10) == 0:
                memory[number] = round(caller.memory(), 1)

    await asyncio.gather(*(line() for _ in range(args.lines)))
    return {"mb_after_calls": memory, "cpu_ms_per_call": round(1000 * (caller.counters()[0] - cpu) / args.calls, 2)}


async def hour(caller: Caller, args: argparse.Namespace) -> dict[str, object]:
    """As fast as the daemon takes it, never more than 20 s ahead of its last update."""
    call, memory, packets = caller.start(), {}, round(args.minutes * 60 / caller.packet_seconds)
    while len(call.sent_at) < packets and not call.over.is_set():
        if len(call.sent_at) * caller.packet_seconds > call.heard_seconds + 20:
            await asyncio.sleep(0.01)
            continue
        caller.send(call)
        if len(call.sent_at) % max(1, packets // 10) == 0:
            memory[round(len(call.sent_at) * caller.packet_seconds / 60, 1)] = round(caller.memory(), 1)
    caller.end(call)
    await call.over.wait()
    return {"mb_after_minutes": memory}


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def running_servers(args: argparse.Namespace, *serve_options: str) -> Iterator[Servers]:
    port = free_port()
    with ExitStack() as stack:
        folder, url = Path(stack.enter_context(tempfile.TemporaryDirectory())), f"mqtt://127.0.0.1:{port}"
        own = {"STREAMER_STORE": str(folder / "speakers.db"), "STREAMER_KEY_FILE": str(folder / "store.key")}
        environment, streamer = os.environ | own, [sys.executable, "-m", "streamer"]

        def start(*command: object) -> psutil.Process:
            process = psutil.Popen(list(map(str, command)), env=environment)
            stack.callback(process.wait)
            stack.callback(process.kill)
            return process

        settings = "allow_anonymous true\nmax_queued_messages 100000\nset_tcp_nodelay true\nlog_dest none"
        (folder / "mosquitto.conf").write_text(f"listener {port} 127.0.0.1\n{settings}\n")
        broker = start(shutil.which("mosquitto") or "/usr/sbin/mosquitto", "-c", folder / "mosquitto.conf")
        if status := subprocess.call([*streamer, "enroll", NAME, args.enroll], env=environment, stdout=sys.stderr):
            sys.exit(status)
        # The limit on attempts is on, as its bookkeeping is part of a call's cost, but too high to lock the one name.
        (folder / "streamer.toml").write_text("[calls]\nmax_attempts = 100000\nlock_seconds = 1\nmax_calls = 5000")
        options = ("--config", folder / "streamer.toml", "--log-level", "warning", "--embedder", args.embedder)
        yield Servers(
            url, broker, start(*streamer, "serve", "--allow-replays", "--broker", url, *options, *serve_options)
        )


def mu_law(path: Path) -> bytes:
    samples, _ = read_audio(path, sample_rate=RATE)
    codes = np.argsort(MU_LAW).astype(np.uint8)
    levels = MU_LAW[codes].astype(float)
    return bytes(codes[np.searchsorted((levels[1:] + levels[:-1]) / 2, samples * 32768)])


async def measure(args: argparse.Namespace, servers: Servers) -> dict[str, object]:
    caller = Caller(servers, mu_law(args.audio), args.packet_ms / 1000)
    async with asyncio.timeout(args.timeout), asyncio.TaskGroup() as tasks:
        connection = tasks.create_task(caller.client.run())
        await caller.online.wait()
        await caller.whole_call(3)  # the first call loads what is lazy
        caller.outcomes.clear()
        figures = await args.scenario(caller, args)
        connection.cancel()
    return {**figures, "outcomes": caller.outcomes}


def parse_scenario(description: str, options_of: dict[Callable[..., object], dict[str, float]]) -> argparse.Namespace:
    """A subcommand for each scenario, with its own options and their defaults."""
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    scenarios = parser.add_subparsers(required=True)
    for scenario, options in options_of.items():
        own = scenarios.add_parser(scenario.__name__, description=scenario.__doc__)
        own.set_defaults(scenario=scenario)
        for name, default in (options | {"--timeout": 600, "--embedder": "builtin"}).items():
            own.add_argument(name, type=type(default), default=default, help=f"(default: {default})")
        add_recordings(own)
    return parser.parse_args()


def main() -> int:
    scenarios = {
        steady: {"--calls": 200, "--seconds": 30.0, "--call-seconds": 10.0, "--packet-ms": 100},
        churn: {"--calls": 10_000, "--lines": 40, "--call-seconds": 1.0, "--packet-ms": 100},
        hour: {"--minutes": 60.0, "--packet-ms": 100},
    }
    args = parse_scenario(__doc__, scenarios)
    with running_servers(args) as servers:
        try:
            figures = event_loop.run(measure(args, servers))
        except TimeoutError:
            sys.exit(f"Not done in {args.timeout} s.")
    print(json.dumps(figures, indent=2))
    return 0 if figures["outcomes"].keys() == {"heard_whole"} else 1


if __name__ == "__main__":
    sys.exit(main())
