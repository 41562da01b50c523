"""`streamer enroll`: one speaker from files or the microphone, or many from a folder or a manifest."""

import argparse
import sys
from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING

from streamer.cli import options
from streamer.cli.listening import check_source, listen, load_roster, open_file
from streamer.cli.meter import StatusLine
from streamer.cli.model import recommending
from streamer.cli.output import print_json, progress_bar, warn
from streamer.errors import EnrollmentError, StreamerError

if TYPE_CHECKING:
    from streamer import Enrollment
    from streamer.store import Speaker
    from streamer.store.enrolling import PendingEnrollment
    from streamer.store.roster import Roster
    from streamer.transports.files import AudioStream

INTERMIXED = True
MICROPHONE_SECONDS = 60
_HOW_TO_RESUME = {
    "new": "run this again with --skip-enrolled",
    "skip": "run this again",
    "add": "run this again on those alone: the others' speech has been added",
    "replace": "run this again on those alone: the others have been replaced",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", nargs="?", metavar="NAME", help="the speaker's name")
    parser.add_argument("files", nargs="*", metavar="FILE", help="recordings of the speaker, or - for standard input")
    options.add_microphone(parser)
    parser.add_argument(
        "--from",
        dest="batch",
        type=Path,
        metavar="FOLDER_OR_MANIFEST",
        help="enroll many: a folder with a file or a subfolder named for each speaker, or a table of path and speaker",
    )
    existing = parser.add_mutually_exclusive_group()
    for flag, mode, effect in (
        ("--add", "add", "add this speech to an enrolled speaker's"),
        ("--replace", "replace", "discard the speech that is stored under the name"),
        ("--skip-enrolled", "skip", "with --from, pass over those who are enrolled already"),
    ):
        existing.add_argument(flag, dest="mode", action="store_const", const=mode, default="new", help=effect)
    parser.add_argument("--group", action="append", default=[], help="put the speaker in a group; may be repeated")
    parser.add_argument("--watchlist", action="append", default=[], metavar="GROUP", help="or on a watch list")
    parser.add_argument("--consent", metavar="REFERENCE", help="where the speaker's consent is recorded")
    options.add_channel(parser)
    options.add_json(parser)
    options.add_store(parser)
    options.add_engine(parser)


def run(args: argparse.Namespace) -> int:
    if args.batch is not None:
        if args.name or args.mic:
            raise StreamerError("--from gives the names and the files, so give no NAME, FILE or --mic.", code="usage")
        return _enroll_many(args)
    if args.name is None or args.mode == "skip" or not (args.files or args.mic):
        raise StreamerError(
            "Give a NAME with audio files or --mic. For a folder or a manifest of speakers, use --from.", code="usage"
        )
    check_source(args, has_files=bool(args.files))
    with recommending(args), load_roster(args) as roster:
        pending = _begin(args, roster, args.name)
        if args.mic:
            _record(pending.enrollment, args.device)
        for file in args.files:
            _feed(pending.enrollment, open_file(file, roster.engine, args.channel))
        try:
            _announce(pending.commit(actor=options.actor()), args)
        except EnrollmentError as error:
            if len(args.files) != 1:
                raise
            raise EnrollmentError(f"{args.files[0]}: {error}", code=error.code) from None
        _warn_of_lookalikes(roster, [pending.name])
    return 0


def _enroll_many(args: argparse.Namespace) -> int:
    from streamer.datasets.batches import read_batch
    from streamer.store import StoreError
    from streamer.transports.files import open_audio

    batch = read_batch(args.batch)
    enrolled, failed = [], 0
    with recommending(args), load_roster(args) as roster:
        with progress_bar() as progress:
            for done, person in enumerate(batch):
                progress("Enrolling", done / len(batch))
                try:
                    if args.mode == "skip" and person.name in roster.store.speakers:
                        continue
                    pending = _begin(args, roster, person.name, person.groups, person.consent)
                    for path, channel, start, end in person.excerpts:
                        channel = channel or args.channel
                        source = open_audio(path, engine=roster.engine, channel=channel, start=start, end=end)
                        _feed(pending.enrollment, source)
                    _announce(pending.commit(actor=options.actor()), args)
                    enrolled.append(pending.name)
                except StoreError:
                    raise
                except StreamerError as error:
                    failed += 1
                    warn(f"{person.where}: {error}", label=f"not enrolled: {person.name!r}")
                    if args.json:
                        print_json({"event": "refused", "name": person.name, "code": error.code, "message": str(error)})
        _warn_of_lookalikes(roster, enrolled)
    summary = f"Enrolled {len(enrolled)} of {len(batch)} speakers"
    if failed:
        raise StreamerError(f"{summary}, and {failed} failed. Mend those, then {_HOW_TO_RESUME[args.mode]}.")
    print(f"{summary}.", file=sys.stderr)
    return 0


def _begin(
    args: argparse.Namespace, roster: "Roster", name: str, groups: Sequence[str] = (), consent: str | None = None
) -> "PendingEnrollment":
    from streamer.store.enrolling import PendingEnrollment

    return PendingEnrollment(
        roster,
        name,
        mode="new" if args.mode == "skip" else args.mode,
        groups=[*args.group, *groups],
        watchlists=args.watchlist,
        consent=consent or args.consent,
    )


def _feed(enrollment: "Enrollment", source: AbstractContextManager["AudioStream"]) -> None:
    with source as audio:
        for chunk in audio.chunks:
            enrollment.feed(chunk, sample_rate=audio.sample_rate)


def _record(enrollment: "Enrollment", device: str | None) -> None:
    invitation = "Speak now, about anything, in your usual voice. Recording stops when there is enough."
    with listen(device, MICROPHONE_SECONDS, invitation) as audio, StatusLine(sys.stderr) as line:
        for chunk in audio.chunks:
            enrollment.feed(chunk, sample_rate=audio.sample_rate)
            bar = "#" * int(20 * enrollment.progress)
            line.draw(f"[{bar:-<20}] {enrollment.speech_seconds:4.1f} s speech  {enrollment.advice or ''}")
            if enrollment.progress >= 1:
                return


def _announce(speaker: "Speaker", args: argparse.Namespace) -> None:
    if args.json:
        import msgspec

        print_json({"event": "enrolled", **msgspec.structs.asdict(speaker)})
    else:
        print(f"Enrolled {speaker.name} with {speaker.speech_seconds:.1f} s of speech.", flush=True)


def _warn_of_lookalikes(roster: "Roster", names: Sequence[str]) -> None:
    from streamer.store.enrolling import Lookalikes

    if not names:
        return
    lookalikes = Lookalikes(roster)
    if lookalikes.skipped:
        warn(f"New voices were not compared with the enrolled ones, because {lookalikes.skipped}.")
        return
    with progress_bar() as progress:
        for done, name in enumerate(names):
            if len(names) > 1:
                progress("Comparing voices", done / len(names))
            if others := lookalikes.of(name):
                warn(f"{name} sounds like {', '.join(others[:5])}, and could be accepted in their place.")
