"""The recipe of the shipped bundle.

    pip download --no-deps resemblyzer==0.1.4 && unzip Resemblyzer-0.1.4-py3-none-any.whl resemblyzer/pretrained.pt
    mkdir start && git archive 79881f0:models/bundle | tar -x -C start
    python models/recipe.py CORPUS start resemblyzer/pretrained.pt campplus.onnx --out models/bundle

CORPUS holds train.tsv, dev.tsv and noise/, with the training audio in one folder for each source (see MODEL_CARD.md).
It needs the train and srs extras, and about two hours of one core. Run it again to resume the networks' training.
"""

import argparse
import zlib
from collections import Counter
from dataclasses import replace
from pathlib import Path

from streamer.audio.features import RATE, WIDE_RATE
from streamer.audio.gate import Gate
from streamer.cli.output import progress_bar
from streamer.datasets.manifests import read_entry, read_manifest
from streamer.engine.bundle import Bundle
from streamer.engine.system import System
from streamer.training.bundle import built_in_systems, train
from streamer.training.corpus import LabeledAudio
from streamer.training.detector.fit import train_detector
from streamer.training.rate_check import train_rate_check
from streamer.training.schedule import Schedule
from streamer.transports.files import read_audio

STEPS = 7500
# So that no one source, nor the children in speechocean762, has most of the say.
WEIGHTS = {"speechocean762": 0.35, "crema-d": 0.6, "speech-commands": 0.8}
# The share of each source's speakers that is kept for calibration. Two sources are kept whole, to stand for the
# callers who are unlike anything in training.
HELD_OUT = {"arabic-commands": 1.0, "emodb": 1.0, "speechocean762": 0.22, "crema-d": 0.2, "speech-commands": 0.06}
# Of Common Voice, those are kept who can call on another day than they enrolled.
HELD_OUT_BY_SESSIONS = {1: 0.0, 2: 0.2, 3: 0.2, 4: 0.5}


def recordings(manifest: Path) -> list[LabeledAudio]:
    read = [
        LabeledAudio(
            read_entry(entry, sample_rate=RATE)[0], entry.speaker, entry.session, entry.sex, entry.path.parent.name
        )
        for entry in read_manifest(manifest)
    ]
    return [replace(recording, weight=WEIGHTS.get(recording.population, 1.0)) for recording in read]


def with_wideband(manifest: Path) -> list[LabeledAudio]:
    wide = (read_entry(entry, sample_rate=WIDE_RATE)[0] for entry in read_manifest(manifest))
    return [replace(recording, wideband=samples) for recording, samples in zip(recordings(manifest), wide, strict=True)]


def split(everyone: list[LabeledAudio]) -> tuple[list[LabeledAudio], list[LabeledAudio]]:
    """The recordings to train on, and those to calibrate on."""
    sessions = Counter(speaker for speaker, _ in {(r.speaker, r.session) for r in everyone})

    def is_held_out(recording: LabeledAudio) -> bool:
        share = HELD_OUT.get(recording.population, 0)
        if recording.population == "common-voice":
            share = HELD_OUT_BY_SESSIONS[min(sessions[recording.speaker], 4)]
        return zlib.crc32(recording.speaker.encode()) % 100 < 100 * share

    return [r for r in everyone if not is_held_out(r)], [r for r in everyone if is_held_out(r)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("start", type=Path, help="the bundle whose convolutional network training goes on from")
    parser.add_argument("resemblyzer", type=Path, help="that project's weights, which the encoder starts from")
    parser.add_argument("campplus", type=Path, help="only to calibrate for it: nothing is learned from its outputs")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--steps", type=int, default=STEPS, help="for each network (default: %(default)s)")
    parser.add_argument("--detector", action="store_true", help="first train the speech detector of models/bundle anew")
    parser.add_argument("--rate-check", action="store_true", help="first train its sample rate check anew")
    args = parser.parse_args()
    everyone = recordings(args.corpus / "train.tsv")
    training, held_out = split(everyone)
    noises = [read_audio(path, sample_rate=RATE)[0] for path in sorted((args.corpus / "noise").glob("*.opus"))]
    if args.detector:
        shipped = Bundle.open(None)
        shipped["detector.onnx"] = train_detector(everyone, noises)
        shipped.save(Path(__file__).parent / "bundle")
    if args.rate_check:
        shipped = Bundle.open(None)
        shipped.put("rate-check", train_rate_check(training, noises, Gate(shipped["detector.onnx"])))
        shipped.save(Path(__file__).parent / "bundle")
    with progress_bar() as progress:
        train(
            training,
            args.out,
            calibration=[*with_wideband(args.corpus / "dev.tsv"), *held_out],
            noises=noises,
            schedule=Schedule(args.steps, args.steps, args.start, args.resemblyzer),
            systems=[System(args.campplus), *built_in_systems()],
            progress=progress,
        )


if __name__ == "__main__":
    main()
