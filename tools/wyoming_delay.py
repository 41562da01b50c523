"""How much later a transcript arrives through streamer than straight from the speech-to-text service.

    python tools/wyoming_delay.py [--embedder FILE] [--stt-ms 0 100]

The service is a stand-in that answers a fixed time after `audio-stop`. Commands are synthetic, and are sent in real
time in chunks of 10 ms, as Home Assistant sends them. This reads the clock, so it needs an idle machine.
"""

import argparse
import asyncio
import json
import os
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
from wyoming.asr import Transcript
from wyoming.audio import AudioChunk, AudioStart, AudioStop
from wyoming.client import AsyncTcpClient
from wyoming.event import async_read_event, async_write_event

from streamer.demo import clip_path
from streamer.transports.files import read_audio

RATE, CHUNK = 16000, 160


async def transcribe(seconds: list[float], reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    while event := await async_read_event(reader):
        if AudioStop.is_type(event.type):
            await asyncio.sleep(seconds[0])
            await async_write_event(Transcript("hello").event(), writer)
    writer.close()


async def say(port: int, samples: np.ndarray) -> tuple[float, bool]:
    """The milliseconds from `audio-stop` to the transcript, and whether that names anyone."""
    async with AsyncTcpClient("127.0.0.1", port) as client:
        await client.write_event(AudioStart(RATE, 2, 1).event())
        started = time.monotonic()
        for first in range(0, len(samples), CHUNK):
            await asyncio.sleep(started + (first + CHUNK) / RATE - time.monotonic())
            await client.write_event(AudioChunk(RATE, 2, 1, samples[first : first + CHUNK].tobytes()).event())
        await client.write_event(AudioStop().event())
        stopped = time.monotonic()
        transcript = Transcript.from_event(await client.read_event())
        return 1000 * (time.monotonic() - stopped), bool((transcript.context or {}).get("speaker"))


async def measure(args: argparse.Namespace, folder: Path) -> None:
    environment = os.environ | {"STREAMER_STORE": str(folder / "store.db"), "STREAMER_KEY_FILE": str(folder / "key")}

    def streamer(*arguments: object, **options: object):
        words = [sys.executable, "-m", "streamer", *map(str, arguments), "--embedder", args.embedder]
        return asyncio.create_subprocess_exec(*words, env=environment, stdout=asyncio.subprocess.DEVNULL, **options)

    for name in ("alice", "bob"):
        await (await streamer("enroll", name, clip_path(name, "enroll"), "--group", "household")).wait()
    speech = (read_audio(clip_path("alice", "call"), sample_rate=RATE)[0] * 32767).astype("<i2")
    rng, stt_seconds = np.random.default_rng(0), [0.0]

    def command() -> np.ndarray:
        """About 2 s of talk, and the silence by which Home Assistant knows that it has ended."""
        return np.concatenate([speech[rng.integers(RATE) :][: rng.integers(32000, 36000)], np.zeros(11200, "<i2")])

    service = await asyncio.start_server(partial(transcribe, stt_seconds), "127.0.0.1", 0)
    direct = service.sockets[0].getsockname()[1]
    daemon = await streamer(
        "serve", "--allow-replays", "--wyoming", 0, "--stt", f"127.0.0.1:{direct}", stderr=asyncio.subprocess.PIPE
    )
    try:
        while b"listening for Wyoming" not in (line := await daemon.stderr.readline()):
            assert line, "The daemon did not start."
        port, log = int(json.loads(line)["address"].rpartition(":")[2]), asyncio.create_task(daemon.stderr.read())
        for stt_ms in args.stt_ms:
            stt_seconds[0] = stt_ms / 1000
            baseline = min([(await say(direct, speech[:CHUNK]))[0] for _ in range(5)])
            times, named = zip(*[await say(port, command()) for _ in range(args.commands)], strict=True)
            print(
                f"With a service that takes {stt_ms} ms, streamer adds a median of {median(times) - baseline:.0f} ms "
                f"and at most {max(times) - baseline:.0f} ms. It named {sum(named)} of {len(named)}."
            )
    finally:
        daemon.terminate()
        await daemon.wait()
    print(f"Speakers that were not known in time: {(await log).count(b'without a speaker')}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--embedder", default="builtin")
    parser.add_argument("--stt-ms", type=int, nargs="+", default=[0, 100])
    parser.add_argument("--commands", type=int, default=20)
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(measure(parser.parse_args(), Path(folder)))
