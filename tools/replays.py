"""How many replays are stopped, how many fresh calls are flagged, and what the check costs.

    python tools/replays.py MANIFEST CHECK...    # replays, fresh, passphrases, prompts, cost

A speaker enrolls with the first 8 s of their first recording, and everyone else is the cohort. The rest of their audio
is cut into calls of 10 s. Handsets, rooms and noise are synthetic; the codecs are ffmpeg's.
"""

import argparse
import contextlib
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np
import soxr
from robustness import CODECS as NARROW_CODECS
from robustness import RATE, events, ffmpeg, handset, rng, share
from threadpoolctl import threadpool_limits

import streamer
from streamer.audio.cepstra import cepstra
from streamer.audio.features import HOP, level_db, speech_spectra
from streamer.channel.simulator import colored_noise, equalized, random_channel, random_room
from streamer.datasets.manifests import read_entry, read_manifest
from streamer.embedding.backend import unit

ENROLLMENT, CALL, EXCERPT, PACKET = 8 * RATE, 10 * RATE, 6 * RATE, RATE // 50
CODECS = NARROW_CODECS | {"Opus at 12 kbit/s": ("-c:a libopus -b:a 12k -f ogg", "-f ogg")}


@dataclass(frozen=True, eq=False)
class Speaker:
    audio: np.ndarray
    voiceprint: streamer.Voiceprint

    @property
    def calls(self) -> list[np.ndarray]:
        return [self.audio[at : at + CALL] for at in range(ENROLLMENT, len(self.audio) - 3 * RATE, CALL)]


class Site:
    def __init__(self, args: argparse.Namespace) -> None:
        self.engine = streamer.Engine(embedder=args.embedder)
        self.unchecked = streamer.Engine(embedder=args.embedder, allow_replays=True)
        entries = defaultdict(list)
        for entry in read_manifest(args.manifest):
            if args.only in entry.speaker:
                entries[entry.speaker].append(entry)
        self.speakers = []
        for own in list(entries.values())[args.skip :]:
            audio = np.concatenate([read_entry(entry, sample_rate=RATE)[0] for entry in own])
            with contextlib.suppress(streamer.EnrollmentError):
                if len(audio) >= ENROLLMENT + 3 * RATE:
                    self.speakers.append(Speaker(audio, self.engine.enroll(audio[:ENROLLMENT], RATE)))
        self.cohort = self.engine.group({str(row): each.voiceprint for row, each in enumerate(self.speakers)})

    def call(self, speaker: Speaker, remembered: dict | None = None) -> streamer.Call:
        """Without anything `remembered`, not even an empty dict, the check is off."""
        call = (self.unchecked if remembered is None else self.engine).verify(speaker.voiceprint, cohort=self.cohort)
        call.compare_with("claimed", remembered or {})
        return call

    def remembered(self, speaker: Speaker, audio: np.ndarray) -> dict:
        events(call := self.call(speaker, {}), audio)
        return {"an earlier call": call.speech_fingerprint()}


def accepted_at(heard: list) -> float | None:
    return next((event.speech_seconds for event in heard if event.verdict == "accept"), None)


def by_telephone(samples: np.ndarray) -> np.ndarray:
    return handset()(samples, rng)


def in_room(samples: np.ndarray) -> np.ndarray:
    loudspeaker = random_channel(rng, wide=0)
    played = equalized(samples, loudspeaker.microphone_db + loudspeaker.line_db)
    return np.convolve(played, random_room(rng))[: len(samples)]


def in_noise(samples: np.ndarray, snr_db: float) -> np.ndarray:
    return samples + colored_noise(len(samples), rng) * samples.std() * 10 ** (-snr_db / 20)


def at_another_speed(samples: np.ndarray) -> np.ndarray:
    return soxr.resample(samples, RATE * (1 + rng.choice([-1, 1]) * rng.uniform(0.01, 0.04)), RATE)


def with_losses(samples: np.ndarray) -> np.ndarray:
    packets = samples[: len(samples) // PACKET * PACKET].reshape(-1, PACKET)
    return packets[rng.random(len(packets)) > 0.05].ravel()


def coded(name: str) -> Callable:
    def through(excerpts: list[np.ndarray]) -> list[np.ndarray]:
        raw, (encode, decode) = f"-f f32le -ar {RATE} -ac 1", CODECS[name]
        joined = np.concatenate([by_telephone(each) for each in excerpts]).astype(np.float32)
        decoded = np.frombuffer(ffmpeg(ffmpeg(joined.tobytes(), raw, encode), decode, raw), np.float32)
        return [decoded[start + 500 : end] for start, end in pairwise(np.cumsum([0, *map(len, excerpts)]))]

    return through


def each(alter: Callable) -> Callable:
    return lambda excerpts: [alter(excerpt) for excerpt in excerpts]


WAYS = {
    "as recorded, 20 dB quieter": each(lambda x: x / 10),
    "handset": each(by_telephone),
    **{f"handset, {name}": coded(name) for name in CODECS},
    "handset, 5% of packets lost": each(lambda x: with_losses(by_telephone(x))),
    "1 to 4% faster or slower, handset": each(lambda x: by_telephone(at_another_speed(x))),
    "noise at 10 dB, handset": each(lambda x: by_telephone(in_noise(x, 10))),
    "loudspeaker, room, handset": each(lambda x: by_telephone(in_room(x))),
    "speed, room, noise at 20 dB, handset and losses together": each(
        lambda x: with_losses(by_telephone(in_noise(in_room(at_another_speed(x)), 20)))
    ),
}


def replays(site: Site) -> None:
    """6 s from the middle of the enrollment, and of a remembered telephone call. Then loops of 1 s or less."""
    cases = []
    for speaker in site.speakers:
        call = by_telephone(speaker.calls[0])
        for original, remembered in ((speaker.audio[:ENROLLMENT], {}), (call, site.remembered(speaker, call))):
            start = rng.integers(RATE // 2, 2 * RATE)
            cases.append((speaker, remembered, original[start : start + EXCERPT]))
    everything = []
    for way, alter in WAYS.items():
        altered = alter([excerpt for _, _, excerpt in cases])
        everything += _report(site, way, [(*case[:2], audio) for case, audio in zip(cases, altered, strict=True)])
    print(f"all: never accepted {share(everything)}")
    loops = [(s, {}, np.resize(s.calls[0][RATE:][: rng.integers(RATE // 2, RATE)], EXCERPT)) for s in site.speakers]
    _report(site, "loops, handset", [(speaker, {}, by_telephone(audio)) for speaker, _, audio in loops])


def _report(site: Site, way: str, cases: list) -> list[bool]:
    heard = [
        events(site.call(speaker, remembered), audio)
        for speaker, remembered, audio in cases
        if accepted_at(events(site.call(speaker), audio)) is not None
    ]
    never, named = [accepted_at(h) is None for h in heard], [h[-1].reason == "replayed" for h in heard]
    print(f"{way}: never accepted {share(never)}, end as replayed {share(named)}", flush=True)
    return never


def fresh(site: Site) -> None:
    """Each call is compared with the enrollment and all the speaker's calls before it, as recorded and by telephone."""
    for line, carry in (("as recorded", lambda x: x), ("handset", by_telephone)):
        pairs = []
        for speaker in site.speakers:
            remembered = {}
            for number, audio in enumerate(map(carry, speaker.calls)):
                pairs.append((events(call := site.call(speaker, remembered), audio), events(site.call(speaker), audio)))
                remembered[f"call {number}"] = call.speech_fingerprint()
        _report_fresh(line, pairs)


def _report_fresh(label: str, pairs: list[tuple[list, list]]) -> None:
    flagged = [checked[-1].reason == "replayed" for checked, _ in pairs]
    times = [(accepted_at(checked), accepted_at(plain)) for checked, plain in pairs if accepted_at(plain)]
    delays = [now - before for now, before in times if now and now > before]
    print(
        f"{label}: flagged {sum(flagged)} of {len(flagged)}; of {len(times)} accepts, "
        f"{sum(now is None for now, _ in times)} lost and {len(delays)} later, by {np.mean(delays or [0]):.2f} s",
        flush=True,
    )


def passphrases(site: Site) -> None:
    """For recordings of single words: five words, then the five most like them that were said another time."""
    pairs = []
    for speaker in site.speakers:
        if takes := _two_takes(speaker.audio):
            for first, second in (takes, [by_telephone(take) for take in reversed(takes)]):
                (enrollment := site.engine.enrollment()).feed(first, sample_rate=RATE)
                with contextlib.suppress(streamer.EnrollmentError):
                    enrolled = Speaker(first, site.engine.voiceprint([enrollment.recording()]))
                    pairs.append((events(site.call(enrolled, {}), second), events(site.call(enrolled), second)))
    _report_fresh("said again", pairs)


def _two_takes(audio: np.ndarray) -> list[np.ndarray]:
    levels = level_db(audio[: len(audio) // HOP * HOP].reshape(-1, HOP))
    loud = np.convolve(levels > np.percentile(levels, 95) - 20, np.ones(9), "same") > 0
    edges = np.diff(loud, prepend=False, append=False).nonzero()[0].reshape(-1, 2)
    words = [audio[start * HOP : end * HOP] for start, end in edges if 30 <= end - start <= 100]
    if len(words) < 10:
        return []
    spectra = [cepstra(speech_spectra(word))[:, :9] for word in words]
    mean = np.concatenate(spectra).mean(axis=0)
    shapes = unit(np.array([(x[np.linspace(0, len(x) - 1, 12).astype(int)] - mean).ravel() for x in spectra]))
    likeness, chosen = np.tril(shapes @ shapes.T, -1), []
    while len(chosen) < 5 and likeness.max() > 0.7:
        pair = list(np.unravel_index(likeness.argmax(), likeness.shape))
        likeness[pair] = likeness[:, pair] = 0
        one, other = (unit(np.diff(words[index])) for index in pair)
        # Speech Commands holds some recordings twice, and those are replays.
        if abs(np.correlate(one, other, "full")).max() < 0.85:
            chosen.append([np.pad(words[index], RATE // 10) for index in pair])
    return [np.concatenate(take) for take in zip(*chosen, strict=True)] if len(chosen) == 5 else []


def prompts(site: Site) -> None:
    """Another speaker's 1 to 3 s open the call, or come twice in its middle, and were in an earlier call too."""
    for place in ("at the start", "twice, in the middle"):
        pairs = []
        for speaker, other in pairwise(site.speakers):
            for earlier, audio in list(pairwise(speaker.calls))[:2]:
                prompt = other.audio[RATE:][: rng.integers(RATE, 3 * RATE)]
                prompt = prompt * audio.std() / prompt.std()
                remembered = site.remembered(speaker, by_telephone(np.r_[earlier, prompt]))
                middle = np.r_[audio[: CALL // 2], prompt, prompt, audio[CALL // 2 :]]
                call = by_telephone(np.r_[prompt, audio] if place == "at the start" else middle)
                pairs.append((events(site.call(speaker, remembered), call), events(site.call(speaker), call)))
        _report_fresh(f"a prompt {place}", pairs)


def cost(site: Site) -> None:
    """CPU for genuine ten-second calls, all at once in chunks of 100 ms. The best of three runs."""
    speakers = [speaker for speaker in site.speakers if len(speaker.calls[0]) == CALL]
    chunks = np.array([by_telephone(speaker.calls[0]) for speaker in speakers]).reshape(len(speakers), -1, RATE // 10)
    others = [site.remembered(speaker, speaker.audio[-60 * RATE :])["an earlier call"] for speaker in speakers[:16]]
    full = [{"others": b"".join(half)[:48_000]} for half in (others[8:], others[:8])]
    best = defaultdict(list)
    for _ in range(3):
        for label in ("off", "on", "with three minutes remembered"):
            started = time.process_time()
            calls = [
                site.call(speaker, {"off": None, "on": {}}.get(label, full[row >= 8]))
                for row, speaker in enumerate(speakers)
            ]
            for column in chunks.transpose(1, 0, 2):
                (site.unchecked if label == "off" else site.engine).feed_many(zip(calls, column, strict=True))
            for call in calls:
                call.finish()
            best[label].append((time.process_time() - started) / chunks.size * RATE * 1000)
    for label, runs in best.items():
        print(f"{label}: {min(runs):.3f} ms a second, {min(best['off']) / min(runs):.0%} of the calls a core")


def main() -> None:
    checks = {check.__name__: check for check in (replays, fresh, passphrases, prompts, cost)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("manifest", type=Path)
    parser.add_argument("checks", nargs="+", choices=checks)
    parser.add_argument("--embedder", default="builtin")
    parser.add_argument("--only", default="", help="speakers whose name holds this text")
    parser.add_argument("--skip", type=int, default=0, help="leave out this many speakers at the start")
    args = parser.parse_args()
    with threadpool_limits(1):
        site = Site(args)
        for name in args.checks:
            checks[name](site)


if __name__ == "__main__":
    main()
