"""The recipe of the shipped bundle.

    python models/recipe.py CORPUS campplus.onnx --out models/bundle

CORPUS holds train.tsv, dev.tsv and noise/, with the training audio in one folder for each source (see MODEL_CARD.md).
It needs the train and srs extras, and about two hours of one core. Run it again to resume the network's training.
"""

import argparse
import zlib
from dataclasses import replace
from pathlib import Path

from streamer.audio.features import RATE
from streamer.audio.gate import Gate
from streamer.cli.output import progress_bar
from streamer.datasets.manifests import read_entry, read_manifest
from streamer.engine.bundle import Bundle
from streamer.engine.system import System
from streamer.training.bundle import built_in_systems, train
from streamer.training.corpus import Recording
from streamer.training.detector.fit import train_detector
from streamer.training.rate_check import train_rate_check
from streamer.transports.files import read_audio

NETWORK_STEPS = 28_000
# So that no one source, nor the children in speechocean762, has most of the say.
WEIGHTS = {"speechocean762": 0.35, "crema-d": 0.6, "speech-commands": 0.8}
# The share of each source's speakers that is kept for calibration. Two sources are kept whole, to stand for the
# callers who are unlike anything in training.
HELD_OUT = {"arabic-commands": 1.0, "emodb": 1.0, "speechocean762": 0.22, "crema-d": 0.2, "speech-commands": 0.06}


def recordings(manifest: Path) -> list[Recording]:
    read = [
        Recording(
            read_entry(entry, sample_rate=RATE)[0], entry.speaker, entry.session, entry.sex, entry.path.parent.name
        )
        for entry in read_manifest(manifest)
    ]
    return [replace(recording, weight=WEIGHTS.get(recording.population, 1.0)) for recording in read]


def is_held_out(recording: Recording) -> bool:
    return zlib.crc32(recording.speaker.encode()) % 100 < 100 * HELD_OUT.get(recording.population, 0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("campplus", type=Path, help="only to calibrate for it: nothing is learned from its outputs")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--detector", action="store_true", help="first train the speech detector of models/bundle anew")
    parser.add_argument("--rate-check", action="store_true", help="first train its sample rate check anew")
    args = parser.parse_args()
    everyone = recordings(args.corpus / "train.tsv")
    noises = [read_audio(path, sample_rate=RATE)[0] for path in sorted((args.corpus / "noise").glob("*.opus"))]
    if args.detector:
        shipped = Bundle.open(None)
        shipped["detector.onnx"] = train_detector(everyone, noises)
        shipped.save(Path(__file__).parent / "bundle")
    if args.rate_check:
        shipped, fitted_on = Bundle.open(None), [recording for recording in everyone if not is_held_out(recording)]
        shipped.put("rate-check", train_rate_check(fitted_on, noises, Gate(shipped["detector.onnx"])))
        shipped.save(Path(__file__).parent / "bundle")
    with progress_bar() as progress:
        train(
            [recording for recording in everyone if not is_held_out(recording)],
            args.out,
            calibration=[*recordings(args.corpus / "dev.tsv"), *filter(is_held_out, everyone)],
            noises=noises,
            network_steps=NETWORK_STEPS,
            systems=[*built_in_systems(), System(args.campplus)],
            progress=progress,
        )


if __name__ == "__main__":
    main()
