"""`streamer calibrate`: fit the back end and the boundaries to a site's own labeled calls."""

import argparse
import shlex

from streamer.cli import options, recordings
from streamer.cli.output import progress_bar


def add_arguments(parser: argparse.ArgumentParser) -> None:
    recordings.add_arguments(parser)
    parser.add_argument(
        "--simulate", action="store_true", help="the recordings are clean, so pass them through simulated channels"
    )
    options.add_model(parser)


def run(args: argparse.Namespace) -> int:
    from streamer.training.calibration.site import calibrate

    recordings.check_writable(args.out)
    with progress_bar() as progress:
        report = calibrate(
            recordings.load(args.manifest, progress),
            args.out,
            model=args.model,
            embedder=options.embedder(args.embedder),
            simulate=args.simulate,
            progress=progress,
        )
    print("\n".join(report.lines()))
    words = [str(args.out), "--embedder", args.embedder or "builtin"]
    print(f"Wrote the bundle. Use it with `streamer model use {shlex.join(words)}`.")
    return 0
