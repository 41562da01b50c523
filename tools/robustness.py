"""How verdicts and accuracy hold up away from the usual trials, on any manifest of labeled speakers.

    python tools/robustness.py MANIFEST CHECK... [--embedder FILE] [--peer FILE]

A speaker enrolls with the first 7 s of their first recording, and calls with their second, or else with the rest of
the first. Speakers whose audio shares a folder are one population. Handsets, rooms and noise are synthetic.
Calls are scored with up to 30 other voices of the population as the site's cohort.
"""

import argparse
import contextlib
import subprocess
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

import streamer
from streamer.channel.simulator import Channel, colored_noise, random_channel, random_room
from streamer.datasets.manifests import read_entry, read_manifest
from streamer.evaluation.metrics import equal_error_rate, error_rates

RATE = 8000
CODECS = {
    "GSM": ("-c:a libgsm -f gsm", "-f gsm"),
    "G.723.1": ("-c:a g723_1 -b:a 6300 -f g723_1", "-f g723_1"),
    "G.726 at 16 kbit/s": ("-c:a g726 -b:a 16k -f wav", "-f wav"),
    "Opus at 6 kbit/s": ("-c:a libopus -b:a 6k -f ogg", "-f ogg"),
}
rng = np.random.default_rng(2027)


@dataclass(frozen=True, eq=False)
class Speaker:
    name: str
    kin: tuple[str, str]
    enrollment: np.ndarray
    later: np.ndarray
    call: np.ndarray


def read_speakers(manifest: Path) -> list[Speaker]:
    entries = defaultdict(list)
    for entry in read_manifest(manifest):
        entries[entry.speaker].append(entry)
    speakers = []
    for name, own in entries.items():
        first, *second = (read_entry(entry, sample_rate=RATE)[0] for entry in own[:2])
        enrollment, later = first[: 7 * RATE], first[7 * RATE :]
        if len(call := second[0] if second else later) >= 4 * RATE:
            speakers.append(Speaker(name, (own[0].path.parent.name, own[0].sex), enrollment, later, call))
    return speakers


def handset() -> Channel:
    return random_channel(rng, rooms=0, noise=0, wide=0)


def enrolled(engine: streamer.Engine, speakers: list[Speaker], line: Channel | None = None) -> dict:
    voiceprints = {}
    for speaker in speakers:
        with contextlib.suppress(streamer.EnrollmentError):
            voiceprints[speaker] = engine.enroll(line(speaker.enrollment, rng) if line else speaker.enrollment, RATE)
    return voiceprints


def cohort(voiceprints: dict, *apart: Speaker) -> dict:
    others = [speaker for speaker in voiceprints if speaker.kin[0] == apart[0].kin[0] and speaker not in apart]
    return {others[index].name: voiceprints[others[index]] for index in rng.permutation(len(others))[:30]}


def events(call: streamer.Call, samples: np.ndarray) -> list:
    return [*call.feed(samples), call.finish()]


def accepted(engine: streamer.Engine, claims: list[tuple[streamer.Voiceprint, np.ndarray]], site: dict) -> list[bool]:
    """Whether each call was accepted at any moment."""
    calls = [engine.verify(voiceprint, cohort=site) for voiceprint, _ in claims]
    heard = engine.feed_many(zip(calls, (samples for _, samples in claims), strict=True))
    return [
        any(u.verdict == "accept" for u in (*updates, call.finish()))
        for call, updates in zip(calls, heard, strict=True)
    ]


def listed(engine: streamer.Engine, claims: list[tuple[streamer.Voiceprint, np.ndarray]], site: dict) -> list[bool]:
    """Whether each call was a hit on a watch list of that one speaker."""
    calls = [engine.listen(watchlist={"listed": voiceprint}, cohort=site) for voiceprint, _ in claims]
    engine.feed_many(zip(calls, (samples for _, samples in claims), strict=True))
    return [call.finish().watchlist_match is not None for call in calls]


def share(outcomes: list[bool]) -> str:
    return f"{np.mean(outcomes):.1%} of {len(outcomes)}" if outcomes else "none to count"


def impostors(engine: streamer.Engine, speakers: list[Speaker], args: argparse.Namespace) -> None:
    against_kin(engine, speakers, args.claims, args.seconds, accepted)


def watchlist(engine: streamer.Engine, speakers: list[Speaker], args: argparse.Namespace) -> None:
    against_kin(engine, speakers, args.claims, args.seconds, listed)


def against_kin(engine: streamer.Engine, speakers: list[Speaker], claims: int, seconds: int, outcome: Callable) -> None:
    """Whole calls, each against its own speaker and others of its sex and population."""
    own_line = handset()
    by_microphone, by_telephone = enrolled(engine, speakers), enrolled(engine, speakers, own_line)
    print(f"enrollments refused: {len(speakers) - len(by_microphone)} of {len(speakers)}")
    for condition, voiceprints, carry in (
        ("microphone, then any handset", by_microphone, lambda x: handset()(x, rng)),
        ("one handset for all", by_telephone, lambda x: own_line(x, rng)),
        ("as recorded", by_microphone, lambda x: x),
    ):
        outcomes = defaultdict(lambda: ([], []))
        for speaker in voiceprints:
            others = [other for other in voiceprints if other.kin == speaker.kin and other is not speaker]
            claimed = [speaker, *(others[index] for index in rng.permutation(len(others))[:claims])]
            call = carry(speaker.call[: seconds * RATE])
            genuine, *false = outcome(
                engine, [(voiceprints[claim], call) for claim in claimed], cohort(voiceprints, speaker)
            )
            outcomes[speaker.kin[0]][0].append(genuine)
            outcomes[speaker.kin[0]][1].extend(false)
        for population, (genuine, false) in outcomes.items():
            print(f"{population}, {condition}: impostors {outcome.__name__} {share(false)}, genuine {share(genuine)}")


def enrollments(engine: streamer.Engine, speakers: list[Speaker], args: argparse.Namespace) -> None:
    """Through a handset: 5 s and 14 s of one voice, and 7 s each of two voices at the same level."""
    outcomes = defaultdict(Counter)
    for speaker in speakers:
        population, own = speaker.kin[0], speaker.enrollment
        cases = {"5 s of one voice": own[: 5 * RATE], "14 s of one voice": np.r_[own, speaker.later[: 7 * RATE]]}
        for other in rng.choice([s for s in speakers if s.kin[0] == population and s is not speaker], 4, replace=False):
            case = "two voices of one sex" if other.kin == speaker.kin else "a man and a woman"
            if not (speaker.kin[1] and other.kin[1]):
                case = "two voices, a sex not known"
            cases[case] = np.r_[own / own.std(), other.enrollment / other.enrollment.std()]
        for case, audio in cases.items():
            try:
                engine.enroll(handset()(audio, rng), RATE)
                outcomes[population, case]["enrolled"] += 1
            except streamer.EnrollmentError as error:
                outcomes[population, case][error.code] += 1
    for (population, case), counts in sorted(outcomes.items()):
        print(f"{population}, {case}: {dict(counts)}")


def handover(engine: streamer.Engine, speakers: list[Speaker], args: argparse.Namespace) -> None:
    """Counts only calls that were accepted. The new voice is of the same sex, at the same level, on the same line."""
    caught, alarms, voiceprints = defaultdict(list), defaultdict(list), enrolled(engine, speakers)
    for speaker, voiceprint in voiceprints.items():
        others = [other for other in speakers if other.kin == speaker.kin and other is not speaker]
        population, site = speaker.kin[0], engine.group(cohort(voiceprints, speaker))
        heard = events(engine.verify(voiceprint, cohort=site), handset()(speaker.call, rng))
        if any(event.verdict == "accept" for event in heard):
            alarms[population].append(heard[-1].reason == "speaker_changed")
        start = speaker.call[: rng.choice([10, 30]) * RATE]
        new = others[rng.integers(len(others))].call[: 6 * RATE]
        line = handset()(np.r_[start / start.std(), new / new.std()], rng)
        heard = events(engine.verify(voiceprint, cohort=site), line)
        before = [event for event in heard if event.seconds <= len(start) / RATE]
        if before and before[-1].verdict == "accept":
            caught[population].append(heard[-1].reason == "speaker_changed")
    for population, found in caught.items():
        print(f"{population}: hand-overs caught within 6 s {share(found)}; false alarms {share(alarms[population])}")


def ffmpeg(data: bytes, before: str, after: str) -> bytes:
    command = ["ffmpeg", "-v", "error", *before.split(), "-i", "-", *after.split(), "-"]
    return subprocess.run(command, input=data, capture_output=True, check=True).stdout


def codecs(engine: streamer.Engine, speakers: list[Speaker], args: argparse.Namespace) -> None:
    """Equal error rates of 4 s calls, three for each speaker, against every speaker."""
    raw = f"-f f32le -ar {RATE} -ac 1"
    owners = [speaker for speaker in speakers for _ in range(3)]
    clean = np.array([np.resize(np.roll(s.call, -rng.integers(len(s.call))), 4 * RATE) for s in owners])
    clean *= 0.05 / clean.std(axis=1, keepdims=True)
    conditions = {
        "as recorded": clean,
        "rooms": [np.convolve(x, random_room(rng))[: len(x)] / 2 for x in clean],
        "noise at 10 dB": [x + colored_noise(len(x), rng) * 0.05 / 10**0.5 for x in clean],
    }
    for name, (encode, decode) in CODECS.items():
        coded = np.frombuffer(ffmpeg(ffmpeg(clean.tobytes(), raw, encode), decode, raw), np.float32)
        conditions[name] = np.resize(coded, clean.shape)
    group = engine.group({speaker.name: voiceprint for speaker, voiceprint in enrolled(engine, speakers).items()})
    genuine = np.array([[owner is speaker for speaker in speakers] for owner in owners])
    embed = peer(args.peer) if args.peer else None
    known = embed and np.array([embed(speaker.enrollment) for speaker in speakers])
    for name, calls in conditions.items():
        results = [events(engine.identify(group), x)[-1] for x in calls]
        systems = {"streamer": np.array([[r.scores.get(s.name, -1e9) for s in speakers] for r in results])}
        if embed:
            systems["sherpa-onnx"] = np.array([embed(x) for x in calls]) @ known.T
        rates = {system: equal_error_rate(*error_rates(s.ravel(), genuine.ravel())) for system, s in systems.items()}
        print(f"{name}: EER", ", ".join(f"{system} {rate:.1f}" for system, rate in rates.items()))


def peer(model: Path):
    import sherpa_onnx
    import soxr

    extractor = sherpa_onnx.SpeakerEmbeddingExtractor(sherpa_onnx.SpeakerEmbeddingExtractorConfig(model=str(model)))

    def embed(samples: np.ndarray) -> np.ndarray:
        stream = extractor.create_stream()
        stream.accept_waveform(16000, soxr.resample(samples, RATE, 16000))
        stream.input_finished()
        embedding = np.array(extractor.compute(stream))
        return embedding / np.linalg.norm(embedding)

    return embed


def main() -> None:
    every = impostors, watchlist, enrollments, handover, codecs
    checks = {check.__name__: check for check in every}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("manifest", type=Path)
    parser.add_argument("checks", nargs="+", choices=checks)
    parser.add_argument("--model", type=Path)
    parser.add_argument("--embedder", default="builtin", type=lambda name: None if name == "none" else name)
    parser.add_argument("--peer", type=Path, help="a model for sherpa-onnx, to run `codecs` beside")
    parser.add_argument("--claims", type=int, default=10, help="false claims made with each call")
    parser.add_argument("--seconds", type=int, default=60, help="the longest of those calls")
    args = parser.parse_args()
    engine, speakers = streamer.Engine(args.model, embedder=args.embedder), read_speakers(args.manifest)
    with threadpool_limits(1):
        for name in args.checks:
            checks[name](engine, speakers, args)


if __name__ == "__main__":
    main()
