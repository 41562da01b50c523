"""Actions on speakers and groups."""

import argparse
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING

from streamer.cli import options
from streamer.cli.output import print_json, print_table

if TYPE_CHECKING:
    from streamer.store import Speaker, Store
    from streamer.store.recordings import RecordingInfo

Action = Callable[[argparse.Namespace, "Store"], None]
AddAction = Callable[[str, Action], argparse.ArgumentParser]


def add_actions(add: AddAction) -> None:
    listing = add("list", _list)
    listing.add_argument("--search", default="", metavar="TEXT", help="only names that hold this text")
    listing.add_argument("--group", help="only this group's members")
    listing.add_argument("--offset", type=options.whole_number, default=0, metavar="N", help="pass over the first N")
    listing.add_argument("--limit", type=options.whole_number, metavar="N", help="at most N (default: all)")
    add("show", _show).add_argument("name", metavar="NAME")
    add("unlock", _unlock).add_argument("name", metavar="NAME")
    add("groups", _groups)
    joining = add("group", _group)
    joining.add_argument("group", metavar="GROUP")
    joining.add_argument("names", nargs="*", metavar="NAME")
    joining.add_argument("--watchlist", action="store_true", help="make it a watch list, which identify never searches")
    leaving = add("ungroup", _ungroup)
    leaving.add_argument("group", metavar="GROUP")
    leaving.add_argument("names", nargs="+", metavar="NAME")
    add("delete-group", _delete_group).add_argument("group", metavar="GROUP")


def confirm(args: argparse.Namespace, sentence: str, event: str, **fields: object) -> None:
    if args.json:
        print_json({"event": event, **fields})
    else:
        print(sentence)


def _list(args: argparse.Namespace, store: "Store") -> None:
    """list the enrolled speakers."""
    speakers: list[Speaker] = []
    wanted = sys.maxsize if args.limit is None else args.limit
    while page := store.speakers.page(
        search=args.search, group=args.group, offset=args.offset + len(speakers), limit=wanted - len(speakers)
    ).speakers:
        speakers += page
    if args.json:
        print_json(*speakers)
    elif speakers:
        print_table(
            ("NAME", "SPEECH", "ENROLLED", "GROUPS"),
            [(one.name, f"{one.speech_seconds:.1f} s", one.enrolled_at[:10], _groups_of(one)) for one in speakers],
        )
    else:
        print(f"No speakers found in {store.database.label}.", file=sys.stderr)


def _show(args: argparse.Namespace, store: "Store") -> None:
    """show what is stored about one speaker."""
    import msgspec

    speaker, attempts = store.speakers.get(args.name), store.attempts.count(args.name)
    recordings = store.speakers.recordings(args.name)
    if args.json:
        print_json({**msgspec.structs.asdict(speaker), "attempts": attempts, "recordings": recordings})
        return
    print_table(
        ("Name", speaker.name),
        [
            ("Speech", f"{speaker.speech_seconds:.1f} s"),
            ("Signal to noise", "unknown" if speaker.snr_db is None else f"{speaker.snr_db:.0f} dB"),
            ("Groups", _groups_of(speaker) or "none"),
            ("Consent", speaker.consent or "none recorded"),
            ("Enrolled", speaker.enrolled_at),
            ("Updated", speaker.updated_at),
            ("Attempts", f"{attempts} open or not accepted"),
            *((f"Recording {one.number}", _describe(one)) for one in recordings),
        ],
    )


def _describe(recording: "RecordingInfo") -> str:
    call = "" if recording.call_id is None else f", from the call {recording.call_id}"
    return f"{recording.recorded_at}, {recording.speech_seconds:.1f} s at {16 if recording.wideband else 8} kHz{call}"


def _groups_of(speaker: "Speaker") -> str:
    return ", ".join(f"{group} (watch list)" if group in speaker.watchlists else group for group in speaker.groups)


def _unlock(args: argparse.Namespace, store: "Store") -> None:
    """lift the lock that too many failed claims put on a name."""
    store.attempts.unlock(args.name, actor=options.actor())
    confirm(args, f"Unlocked {args.name}.", "unlocked", name=args.name)


def _groups(args: argparse.Namespace, store: "Store") -> None:
    """list the groups and watch lists."""
    groups = store.groups.all()
    if args.json:
        print_json(*groups)
    else:
        rows = [(group.name, str(group.size), "watch list" if group.watchlist else "group") for group in groups]
        print_table(("NAME", "MEMBERS", "KIND"), rows)


def _group(args: argparse.Namespace, store: "Store") -> None:
    """put speakers in a group, which is made if it is new."""
    store.groups.add(args.group, args.names, watchlist=args.watchlist, actor=options.actor())
    _confirm_size(args, store)


def _ungroup(args: argparse.Namespace, store: "Store") -> None:
    """take speakers out of a group."""
    store.groups.remove(args.group, args.names, actor=options.actor())
    _confirm_size(args, store)


def _confirm_size(args: argparse.Namespace, store: "Store") -> None:
    size = store.speakers.page(group=args.group, limit=0).total
    confirm(args, f"{args.group} has {size} member{'s' * (size != 1)}.", "group", name=args.group, size=size)


def _delete_group(args: argparse.Namespace, store: "Store") -> None:
    """remove a group; its members stay enrolled."""
    store.groups.delete(args.group, actor=options.actor())
    confirm(args, f"Removed the group {args.group}. Its members stay enrolled.", "deleted_group", name=args.group)
