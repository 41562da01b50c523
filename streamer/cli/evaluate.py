"""streamer evaluate: error rates on a folder of trials, or on a list of pairs."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from streamer.cli import options, recordings
from streamer.cli.output import Progress, one_line, progress_bar, warn
from streamer.engine.system import PAPER_COMPENSATIONS, PAPER_FILLINGS
from streamer.errors import StreamerError
from streamer.evaluation import TABLES

if TYPE_CHECKING:
    from streamer.evaluation.experiment import Evaluation
    from streamer.training.corpus import LabeledAudio

_FILTERS = ("condition", "session", "handset")
_FOLDER_ONLY = (*_FILTERS, "table", "method", "microphone", "train", "leave_out")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("trials", type=Path, metavar="TRIALS", help="a folder with enroll.tsv and tests.tsv, or the files of --pairs")
    add("--out", type=Path, required=True, metavar="FOLDER", help="where report.html, report.json and scores.tsv go")
    add("--pairs", type=Path, metavar="LIST", help="score only these trials: lines like `1 enroll.wav test.wav`")
    add("--seconds", type=_seconds, help="speech to hear of each call (default: 4; all for decisions and --pairs)")
    add("--microphone", metavar="HANDSET", help="the enrollment handset: kept out of means, and used for in_set")
    add("--train", type=Path, metavar="MANIFEST", help="also train on this, leaving out one handset at a time")
    options.add_engine(parser)

    add = parser.add_argument_group(
        "measuring less", "Each may be given several times. The default is all."
    ).add_argument
    add("--table", action="append", choices=TABLES, help="fill this table")
    methods = (*PAPER_COMPENSATIONS, *PAPER_FILLINGS, "default")
    add("--method", action="append", choices=methods, metavar="METHOD", help=f"one of {', '.join(methods)}")
    for column in _FILTERS:
        add(f"--{column}", action="append", metavar="LABEL", help=f"take the rows with this {column}")
    add("--leave-out", action="append", metavar="HANDSET", help="with --train, leave out this handset")


def run(args: argparse.Namespace) -> None:
    if args.pairs and (given := [name for name in _FOLDER_ONLY if getattr(args, name)]):
        raise StreamerError(f"--{given[0].replace('_', '-')} does not apply to --pairs.", code="usage")
    if args.leave_out and not args.train:
        raise StreamerError("--leave-out needs a manifest to --train on.", code="usage")

    from streamer.evaluation.experiment import evaluate_folder, evaluate_pairs
    from streamer.evaluation.folder import read_folder
    from streamer.evaluation.outputs import write_report
    from streamer.evaluation.pairs import read_pairs
    from streamer.evaluation.plan import Plan

    engine = options.load_engine(args)
    if args.pairs:
        evaluate, trials = evaluate_pairs, read_pairs(args.pairs, args.trials, engine)
    else:
        only = {column: getattr(args, column) for column in _FILTERS}
        evaluate, trials = evaluate_folder, read_folder(args.trials, engine, only)
    recordings.check_writable(args.out)
    with progress_bar() as progress:
        plan = Plan(
            engine,
            model=args.model,
            embedder=Path(args.embedder or "builtin").name,
            tables=args.table or TABLES,
            methods=args.method or (),
            seconds=args.seconds,
            microphone=args.microphone,
            training=_handsets_by_recording(args.train, progress) if args.train else {},
            leave_out=args.leave_out or (),
        )
        evaluation = evaluate(plan, trials, progress)
    write_report(evaluation, args.out)
    for note in evaluation.notes:
        warn(note, label="note")
    _print_summary(evaluation)
    print(f"The report is {one_line(str(args.out / 'report.html'))}")


def _handsets_by_recording(manifest: Path, progress: Progress) -> dict["LabeledAudio", str]:
    entries = recordings.load_with_entries(manifest, progress, "handset")
    return {recording: entry.handset for recording, entry in entries.items()}


def _print_summary(evaluation: "Evaluation") -> None:
    parts: dict[str, list[str]] = {}
    for figure in evaluation.figures:
        key, rates = figure.key, {name.replace("_", " "): rate for name, rate in figure.rates.items()}
        if key.table == "pairs" or key.table.endswith("_mean"):
            rates[f"{key.method:<20} EER"] = figure.estimate
        labels = (key.table, key.left_out and f"without {key.left_out}", key.condition, key.session)
        for name, rate in rates.items():
            low, high = rate.interval
            line = f"  {name:<24} {rate.percent:6.2f}%  ({low:.1f} to {high:.1f})"
            parts.setdefault(one_line(", ".join(filter(None, labels))), []).append(line)
    for heading, lines in parts.items():
        print(heading, *lines, sep="\n")


def _seconds(text: str) -> float:
    from streamer.datasets.tables import parse_seconds

    try:
        if (seconds := parse_seconds(text)) <= 0:
            raise ValueError("is no speech at all")
    except ValueError as error:
        raise argparse.ArgumentTypeError(f"{text!r} {error}") from None
    return seconds
