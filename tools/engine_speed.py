"""The sections of tools/timing.py that time the Python API, by this process's CPU time. Run them from there."""

import argparse
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
import psutil
import soxr

import streamer
from streamer.arrays import Floats
from streamer.demo import VOICES, clip_path
from streamer.transports.files import read_audio

RATE = 8000
CALL_SECONDS = 10
ROUNDS = 3
_LEAST_ROUND_SECONDS = 0.2


class Peer:
    def __init__(self, model: Path) -> None:
        import sherpa_onnx

        settings = sherpa_onnx.SpeakerEmbeddingExtractorConfig(str(model), num_threads=1)
        self._extractor = sherpa_onnx.SpeakerEmbeddingExtractor(settings)
        self._new_manager = partial(sherpa_onnx.SpeakerEmbeddingManager, self._extractor.dim)

    def embed(self, samples: Floats) -> list[float]:
        stream = self._extractor.create_stream()
        # Its own resampler logs a notice for every stream.
        stream.accept_waveform(2 * RATE, soxr.resample(samples, RATE, 2 * RATE))
        stream.input_finished()
        return self._extractor.compute(stream)

    def follow(self, samples: Floats, updates: int) -> None:
        """Its extractor keeps no state, so each update embeds all the audio so far."""
        for update in range(1, updates + 1):
            self.embed(samples[: len(samples) * update // updates])

    def identifier(self, speakers: int) -> Callable[[Floats], object]:
        manager = self._new_manager()
        for number, vector in enumerate(np.random.default_rng(0).normal(size=(speakers, self._extractor.dim))):
            manager.add(str(number), vector.tolist())
        return lambda samples: manager.search(self.embed(samples), threshold=0.5)


def cpu_seconds(work: Callable[[], object]) -> float:
    """The median of some rounds, which leaves out the one that loads what is lazy."""
    costs = []
    for _ in range(ROUNDS):
        began, done = time.process_time(), 0
        while (spent := time.process_time() - began) < _LEAST_ROUND_SECONDS:
            work()
            done += 1
        costs.append(spent / done)
    return median(costs)


def report(label: str, cost: float, baseline: float) -> None:
    """Costs are CPU seconds for each second of audio."""
    print(f"{label:52}{1000 * cost:9.2f} ms/s{1 / cost:8.1f} calls a core{cost / baseline:8.2f} x", flush=True)


def audio(path: Path, seconds: float) -> Floats:
    return np.resize(read_audio(path, sample_rate=RATE)[0], round(seconds * RATE))


def call_cost(engine: streamer.Engine, speakers: streamer.Group, heard: Floats, calls: int, chunk_ms: int) -> float:
    """From the start to the result. Each call begins elsewhere in the audio, so that their updates do not coincide."""
    size = RATE * chunk_ms // 1000
    lines = [list(np.roll(heard, -len(heard) * line // calls).reshape(-1, size)) for line in range(calls)]

    def work() -> None:
        started = [engine.identify(speakers, RATE) for _ in lines]
        if calls == 1:
            for chunk in lines[0]:
                started[0].feed(chunk)
        else:
            for chunks in zip(*lines, strict=True):
                engine.feed_many(zip(started, chunks, strict=True))
        if min(call.finish().speech_seconds for call in started) < CALL_SECONDS / 2:
            raise streamer.StreamerError("Less than half of --audio is speech, and pauses cost next to nothing.")

    return cpu_seconds(work) / (calls * CALL_SECONDS)


def enrolled(args: argparse.Namespace, **settings: None) -> tuple[streamer.Engine, streamer.Voiceprint]:
    engine = streamer.Engine(**settings, allow_replays=True)
    return engine, engine.enroll(*read_audio(args.enroll))


def live(args: argparse.Namespace) -> None:
    """Python: calls of 10 s, batched and alone. Costs are also given as multiples of the first."""
    (engine, voiceprint), heard = enrolled(args), audio(args.audio, CALL_SECONDS)
    cost = partial(call_cost, engine, engine.group({"caller": voiceprint}), heard)
    few, many = args.sizes(20)
    batched = cost(many, 100)
    report(f"{many} calls, 100 ms chunks", batched, batched)
    for calls, chunk_ms in ((few, 100), (many, 20), (1, 100), (1, 20), (1, 10)):
        report(f"{f'{calls} calls' if calls > 1 else 'one call'}, {chunk_ms} ms chunks", cost(calls, chunk_ms), batched)
    if args.peer:
        peer = Peer(args.peer)
        for label, updates in (("twice a second", 2 * CALL_SECONDS), ("once, at the end", 1)):
            seconds = cpu_seconds(partial(peer.follow, heard, updates))
            report(f"sherpa-onnx, scoring {label}", seconds / CALL_SECONDS, batched)


def enroll(args: argparse.Namespace) -> None:
    """Python: enrolling 7 s and 70 s of audio. sherpa-onnx only embeds it, with no checks."""
    sides = {"streamer": partial(streamer.Engine().enroll, sample_rate=RATE)}
    if args.peer:
        sides["sherpa-onnx"] = Peer(args.peer).embed
    for seconds in (7, 70):
        for name, work in sides.items():
            cost = cpu_seconds(partial(work, audio(args.enroll, seconds)))
            print(f"{f'{name}, {seconds} s':52}{cost:9.3f} s CPU", flush=True)


def identify(args: argparse.Namespace) -> None:
    """Python: identifying in large groups of blends of the synthetic voices, as a multiple of one verification."""
    heard, rng = audio(args.audio, CALL_SECONDS), np.random.default_rng(0)
    for system, settings in (("default", {}), ("embedder=None", {"embedder": None})):
        engine, voiceprint = enrolled(args, **settings)
        voices = np.array([engine.enroll(*read_audio(clip_path(voice, "enroll"))).template for voice in VOICES])
        baselines: dict[int, float] = {}
        for size in (1, *args.sizes(1000)):
            templates = rng.dirichlet(np.ones(len(voices)), size - 1).astype(np.float32) @ voices
            others = {str(number): replace(voiceprint, template=template) for number, template in enumerate(templates)}
            group = engine.group({"caller": voiceprint} | others)
            for calls in (1, args.sizes(10)[1]):
                cost = call_cost(engine, group, heard, calls, 100)
                label = f"{system}, among {size:,}, {f'{calls} calls' if calls > 1 else 'alone'}"
                report(label, cost, baselines.setdefault(calls, cost))
    if args.peer:
        peer, sizes = Peer(args.peer), (1, *args.sizes(1000))
        costs = [cpu_seconds(partial(peer.identifier(size), heard)) / CALL_SECONDS for size in sizes]
        for size, cost in zip(sizes, costs, strict=True):
            report(f"sherpa-onnx, among {size:,}, once at the end", cost, costs[0])


def hour(args: argparse.Namespace) -> None:
    """Python: one call of an hour in 1 s chunks. sherpa-onnx would have to hold it all, and is left out."""
    (engine, voiceprint), minute = enrolled(args), audio(args.audio, 60).reshape(60, RATE)
    call, marks, began = engine.verify(voiceprint, RATE), args.sizes(6), time.process_time()
    for minutes in range(1, marks[-1] + 1):
        for chunk in minute:
            call.feed(chunk)
        if minutes in marks:
            cpu, megabytes = time.process_time() - began, psutil.Process().memory_info().rss / 1e6
            print(f"{f'after {minutes} minutes':52}{cpu:9.2f} s CPU{megabytes:8.1f} MB", flush=True)


# The hour comes first, while the process's memory is its own.
SECTIONS = (hour, live, enroll, identify)
