"""What `verify` and `identify` share: the audio, the meter, the audit entry and the exit status."""

import argparse
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from streamer.cli import options
from streamer.cli.meter import StatusLine, describe, meter
from streamer.cli.output import print_json, progress_bar
from streamer.errors import StreamerError

if TYPE_CHECKING:
    from streamer import Call, Engine, Result, Update
    from streamer.store.roster import Roster
    from streamer.transports.files import AudioStream

STATUS = {"accept": 0, "reject": 1, "undecided": 3}
MICROPHONE_SECONDS = 30


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", nargs="?", metavar="FILE", help="an audio file, or - for standard input")
    options.add_microphone(parser)
    options.add_channel(parser)
    parser.add_argument(
        "--watchlist", action="append", metavar="GROUP", help="never accept a voice that is in it; may be repeated"
    )
    options.add_json(parser)
    options.add_store(parser)
    options.add_engine(parser)
    options.add_allow_replays(parser)
    parser.epilog = "Exit status: 0 accept, 1 reject, 2 error, 3 undecided."


def check_source(args: argparse.Namespace, *, has_files: bool) -> None:
    if has_files == args.mic:
        raise StreamerError("Give either an audio file or --mic.", code="usage")
    if args.mic and args.channel:
        raise StreamerError("--channel is for files, not for --mic.", code="usage")
    if args.device and not args.mic:
        raise StreamerError("--device needs --mic.", code="usage")


def open_file(name: str, engine: "Engine | None", channel: int | None) -> AbstractContextManager["AudioStream"]:
    from streamer.transports.files import open_audio

    if name != "-":
        return open_audio(Path(name), engine=engine, channel=channel)
    if sys.stdin is None or sys.stdin.isatty():
        raise StreamerError("- reads audio from a pipe, and none is connected.", code="usage")
    # Unbuffered, so that a live stream is heard as it comes.
    stdin = open(sys.stdin.fileno(), "rb", buffering=0, closefd=False)  # noqa: SIM115
    return open_audio(stdin, name="Standard input", engine=engine, channel=channel)


@contextmanager
def listen(device: str | None, max_seconds: float, invitation: str) -> Iterator["AudioStream"]:
    """Ask for speech only once the microphone is open, so that the first words are heard."""
    from streamer.transports.microphone import open_microphone

    with open_microphone(device, max_seconds=max_seconds) as audio:
        print(invitation, file=sys.stderr)
        yield audio


@contextmanager
def load_roster(args: argparse.Namespace) -> Iterator["Roster"]:
    from streamer.store.roster import Roster

    with options.load_store(args) as store:
        yield Roster(store, options.load_engine(args, store), progress_bar)


def judge(
    args: argparse.Namespace, roster: "Roster", start: Callable[[int], "Call"], claim: str | None, revision: int
) -> int:
    """`revision` is the store's, from before the voiceprints were read."""
    import msgspec

    source: AbstractContextManager[AudioStream]
    if args.mic:
        invitation = f"Speak now. Listening until there is a verdict, for up to {MICROPHONE_SECONDS} s."
        source = listen(args.device, MICROPHONE_SECONDS, invitation)
    else:
        source = open_file(args.file, roster.engine, args.channel)
    calls: list[Call] = []

    def start_call(sample_rate: int) -> "Call":
        calls.append(start(sample_rate))
        return calls[-1]

    result = watch(source, start_call, as_json=args.json, until_verdict=args.mic)
    if replay := calls[-1].replay:
        result = msgspec.structs.replace(result, advice=roster.advice_on(replay))
    if result.speaker is not None:
        roster.store.speakers.check_unchanged(result.speaker, revision)
    # Logged first: a verdict that cannot be logged is an error, and must not have been printed.
    if result.watchlist_match is not None:
        roster.store.audit.record_hit(result, claim=claim, actor=options.actor())
    roster.store.audit.record_result(result, claim=claim, actor=options.actor())
    if args.json:
        print_json(result)
    else:
        print(describe(result, claim))
    return STATUS[result.verdict]


def watch(
    source: AbstractContextManager["AudioStream"],
    start: Callable[[int], "Call"],
    *,
    as_json: bool = False,
    until_verdict: bool = False,
) -> "Result":
    """Follow a call to its result, with its updates as JSON or on the meter."""
    import asyncio

    from streamer.transports.pipeline import follow_call

    with StatusLine(sys.stdout, enabled=not as_json) as line:

        def show(update: "Update", call: "Call") -> None:
            if as_json:
                print_json(update)
            elif line.live:
                line.draw(meter(update, call))

        return asyncio.run(follow_call(source, start, show, until_verdict=until_verdict))
