"""Who is named when a command comes with a chime, a television or a second speaker.

    python tools/households.py MANIFEST --chime FILE... [--embedder FILE]

Households of four are drawn from the manifest. Each member enrolls with 10 s of their first recording, and a command
is 1.5 s of their second. The television is another speaker of the manifest. Sounds are mixed, with no room.
"""

import argparse
import contextlib
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np

import streamer
from streamer.datasets.manifests import read_entry, read_manifest
from streamer.transports.files import read_audio

RATE, MEMBERS, GUESTS_NAMED = 16000, 4, 0.05
rng = np.random.default_rng(2027)


def read_speakers(manifest: Path) -> dict[str, list[np.ndarray]]:
    entries = defaultdict(list)
    for entry in read_manifest(manifest):
        entries[entry.speaker].append(entry)
    return {
        name: [read_entry(entry, sample_rate=RATE)[0] for entry in own[:2]]
        for name, own in entries.items()
        if len(own) > 1
    }


def at_level(sound: np.ndarray, decibels: float = 0) -> np.ndarray:
    return sound / sound.std() * 0.04 * 10 ** (decibels / 20)


def talk(recording: np.ndarray, seconds: float) -> np.ndarray:
    """A stretch that is mostly speech."""
    length = int(seconds * RATE)
    while (speech := recording[rng.integers(len(recording) - length) :][:length]).std() < 0.8 * recording.std():
        pass
    return at_level(speech)


def quiet(seconds: float) -> np.ndarray:
    return at_level(rng.normal(size=int(seconds * RATE)), -50)


def situations(speech: np.ndarray, chime: np.ndarray, housemate: np.ndarray, guest: np.ndarray) -> dict:
    alone = np.concatenate([quiet(0.5), speech, quiet(0.5)])
    television = talk(guest, len(alone) / RATE)
    return {
        "alone": alone,
        "after a chime and 2 s of silence": np.concatenate([at_level(chime), quiet(1.5), alone]),
        "over a television 15 dB quieter": alone + at_level(television, -15),
        "over a television as loud": alone + television,
        "followed by another member": np.concatenate([alone, talk(housemate, 1.5), quiet(0.5)]),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("manifest", type=Path)
    parser.add_argument("--chime", type=Path, nargs="+", required=True)
    parser.add_argument("--embedder", default="builtin")
    parser.add_argument("--households", type=int, default=30)
    args = parser.parse_args()
    engine, people = (
        streamer.Engine(embedder=args.embedder, false_accept_rate=GUESTS_NAMED),
        read_speakers(args.manifest),
    )
    chimes, voiceprints = [read_audio(path, channel=1, sample_rate=RATE)[0] for path in args.chime], {}
    for path, chime in zip(args.chime, chimes, strict=True):
        heard = engine.speech_seconds(np.concatenate([at_level(chime), quiet(1)]), RATE)
        print(f"{path.name}: {heard:.2f} s of its {len(chime) / RATE:.2f} s are taken for speech")
    for name, (first, _) in people.items():
        with contextlib.suppress(streamer.EnrollmentError):
            voiceprints[name] = engine.enroll(first[: 10 * RATE], RATE)
    counts = defaultdict(Counter)
    for _ in range(args.households):
        guest, *members = rng.permutation(sorted(voiceprints))[: MEMBERS + 1].tolist()
        home = engine.group({name: voiceprints[name] for name in members})
        for name, housemate in zip(members, np.roll(members, 1), strict=True):
            speech, chime = talk(people[name][1], 1.5), chimes[rng.integers(len(chimes))]
            for situation, audio in situations(speech, chime, people[housemate][1], people[guest][1]).items():
                call = engine.identify(home, RATE, cohort=home)
                call.feed(audio.clip(-1, 1).astype(np.float32))
                counts[situation][{name: "the speaker", None: "no one"}.get(call.finish().speaker, "another")] += 1
    for situation, count in counts.items():
        shares = (f"{who} {count[who] / count.total():.0%}" for who in ("the speaker", "another", "no one"))
        print(f"{situation}: {', '.join(shares)}")


if __name__ == "__main__":
    main()
