"""What further recordings do to a voiceprint: for its speaker, and for an impostor who keeps calling.

    python tools/recordings.py MANIFEST [--embedder FILE]

It takes the speakers with four sessions or more. Every session goes through a synthetic handset of its own. The first
three are enrolled in turn, and the rest are calls. The other speakers are the site's cohort.
"""

import argparse
import contextlib
from collections import defaultdict
from pathlib import Path

import numpy as np

import streamer
from streamer.channel.simulator import random_channel
from streamer.datasets.manifests import read_entry, read_manifest

RATE, SECONDS, ENROLLED, TRIES = 8000, 12, 3, 20
rng = np.random.default_rng(2027)


def by_telephone(samples: np.ndarray) -> np.ndarray:
    return random_channel(rng, rooms=0, noise=0, wide=0)(samples[: SECONDS * RATE], rng)


def recording(engine: streamer.Engine, samples: np.ndarray) -> streamer.Recording:
    enrollment = engine.enrollment()
    enrollment.feed(by_telephone(samples), sample_rate=RATE)
    return enrollment.recording()


def accepted(calls: list[streamer.Call], engine: streamer.Engine, audio: list[np.ndarray]) -> list[bool]:
    engine.feed_many(zip(calls, audio, strict=True))
    return [call.finish().verdict == "accept" for call in calls]


def learning(engine: streamer.Engine, sessions: dict, recordings: dict) -> None:
    calls = [(name, by_telephone(audio)) for name, own in sessions.items() for audio in own[ENROLLED:] * 2]
    for count in range(1, ENROLLED + 1):
        voiceprints = {name: engine.voiceprint(own[:count]) for name, own in recordings.items()}
        cohort = engine.group(voiceprints)
        genuine = accepted(
            [engine.verify(voiceprints[name], cohort=cohort) for name, _ in calls], engine, [x for _, x in calls]
        )
        print(f"{count} enrolled: {np.mean(genuine):.0%} of {len(calls)} genuine calls accepted", flush=True)


def walking(engine: streamer.Engine, sessions: dict, recordings: dict, site: dict) -> None:
    """Each speaker's nearest other voice calls again and again, at a site that learns from every strong accept."""
    accepts, walked = 0, 0
    for name, own in recordings.items():
        call = engine.identify({other: voice for other, voice in site.items() if other != name})
        call.feed(own[0].speech)
        impostor, kept, voiceprint = call.finish().best_match, own[:1], site[name]
        others = engine.group({other: voice for other, voice in site.items() if other not in (name, impostor)})
        for number in range(TRIES):
            call = engine.verify(voiceprint, cohort=others, keep_speech=True)
            call.feed(by_telephone(sessions[impostor][number % len(sessions[impostor])]))
            accepts += call.finish().verdict == "accept"
            if call.strongly_accepted:
                with contextlib.suppress(streamer.EnrollmentError):
                    added = call.enrollment(kept).finish()
                    kept, voiceprint = [*kept, added.recording], added.voiceprint
        walked += len(kept) > 1
    print(f"impostors: {accepts} of {TRIES * len(site)} calls accepted, {walked} of {len(site)} voiceprints changed")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("manifest", type=Path)
    parser.add_argument("--embedder", default="builtin")
    args = parser.parse_args()
    engine, parts = streamer.Engine(embedder=args.embedder), defaultdict(lambda: defaultdict(list))
    for entry in read_manifest(args.manifest):
        parts[entry.speaker][entry.session].append(read_entry(entry, sample_rate=RATE)[0])
    sessions = {name: [*map(np.concatenate, own.values())] for name, own in parts.items() if len(own) > ENROLLED}
    recordings = {name: [recording(engine, audio) for audio in own[:ENROLLED]] for name, own in sessions.items()}
    recordings = {name: own for name, own in recordings.items() if min(len(r.speech) for r in own) >= RATE}
    sessions = {name: sessions[name] for name in recordings}
    seconds = np.median([len(own[0].speech) for own in recordings.values()]) / RATE
    print(f"{len(sessions)} speakers, {seconds:.1f} s of speech a session")
    learning(engine, sessions, recordings)
    walking(engine, sessions, recordings, {name: engine.voiceprint(own[:1]) for name, own in recordings.items()})


if __name__ == "__main__":
    main()
