"""`streamer verify`: is this the claimed speaker?"""

import argparse

from streamer.cli import listening

INTERMIXED = True


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", help="who the speaker claims to be")
    listening.add_arguments(parser)


def run(args: argparse.Namespace) -> int:
    from streamer.store import checked_name

    listening.check_source(args, has_files=args.file is not None)
    name = checked_name(args.name)
    with listening.load_roster(args) as roster:
        revision = roster.store.revision()
        voiceprint = roster.voiceprint(name)
        watchlist = None if args.watchlist is None else roster.watchlist(*args.watchlist)
        cohort = roster.cohort()
        return listening.judge(
            args,
            roster,
            lambda rate: roster.engine.verify(
                voiceprint, sample_rate=rate, name=name, watchlist=watchlist, cohort=cohort
            ),
            claim=name,
            revision=revision,
        )
