"""`streamer identify`: which enrolled speaker is this, if any?"""

import argparse

from streamer.cli import listening


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--group", help="whom to search (default: everyone who is not on a watch list)")
    listening.add_arguments(parser)


def run(args: argparse.Namespace) -> int:
    listening.check_source(args, has_files=args.file is not None)
    with listening.load_roster(args) as roster:
        revision = roster.store.revision()
        group = roster.group(args.group)
        watchlist = None if args.watchlist is None else roster.watchlist(*args.watchlist)
        cohort = roster.cohort()
        return listening.judge(
            args,
            roster,
            lambda rate: roster.engine.identify(group, sample_rate=rate, watchlist=watchlist, cohort=cohort),
            claim=None,
            revision=revision,
        )
