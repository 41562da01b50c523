"""`streamer train`: a bundle from a user's own recordings."""

import argparse
from importlib import import_module
from pathlib import Path

from streamer.cli import options, recordings
from streamer.cli.output import progress_bar


def add_arguments(parser: argparse.ArgumentParser) -> None:
    recordings.add_arguments(parser)
    parser.add_argument(
        "--calibration",
        type=Path,
        metavar="MANIFEST",
        help="other speakers, to fit the decisions on (default: some of MANIFEST's are held out)",
    )
    parser.add_argument("--noise", type=Path, metavar="FOLDER", help="recordings of noise, to mix into the speech")
    parser.add_argument(
        "--no-simulate",
        dest="simulate",
        action="store_false",
        help="the recordings are telephone speech already, so do not pass them through simulated channels",
    )
    parser.add_argument(
        "--network-steps",
        type=options.whole_number,
        default=0,
        metavar="N",
        help="train the shipped network further, resuming from a checkpoint in --out; needs the train extra "
        "(default: keep the shipped network)",
    )


def run(args: argparse.Namespace) -> int:
    from streamer.audio.features import RATE
    from streamer.datasets.batches import audio_files
    from streamer.training.bundle import train
    from streamer.training.schedule import Schedule
    from streamer.transports.files import read_audio

    if args.network_steps:
        import_module("torch")  # Name the missing extra before the audio is read.
    recordings.check_writable(args.out)
    noise_files = audio_files(args.noise) if args.noise else []
    with progress_bar() as progress:
        train(
            recordings.load(args.manifest, progress),
            args.out,
            calibration=recordings.load(args.calibration, progress) if args.calibration else None,
            noises=[read_audio(file, channel=1, sample_rate=RATE)[0] for file in noise_files],
            simulate=args.simulate,
            schedule=Schedule(args.network_steps),
            progress=progress,
        )
    print(f"Wrote the bundle. Use it with --model {args.out}")
    return 0
