"""Actions that erase a voice, or a part of one."""

import argparse
from typing import TYPE_CHECKING

from streamer.cli import options
from streamer.cli.output import print_json, print_table
from streamer.cli.speakers.people import AddAction, confirm

if TYPE_CHECKING:
    from streamer.store import Store

_UNFINISHED = " The erasure is not finished."


def add_actions(add: AddAction) -> None:
    deleting, opting_out = add("delete", _delete), add("opt-out", _opt_out)
    deleting.add_argument("names", nargs="+", metavar="NAME")
    opting_out.add_argument("name", metavar="NAME")
    for action in (deleting, opting_out):
        action.add_argument("--forget", action="store_true", help="take the name out of the audit log too")
    add("opt-in", _opt_in).add_argument("name", metavar="NAME")
    add("opt-outs", _opt_outs)
    add("expire", _expire).add_argument("--days", type=options.whole_number, required=True, metavar="N")
    removing = add("remove-recording", _remove_recording)
    removing.add_argument("name", metavar="NAME")
    removing.add_argument("number", type=options.whole_number, metavar="NUMBER", help="as `show` lists it")


def _delete(args: argparse.Namespace, store: "Store") -> None:
    """erase speakers' speech and voiceprints."""
    erased = store.speakers.delete(*args.names, forget=args.forget, actor=options.actor())
    for name in args.names:
        sentence = f"Erased {name}." if erased else f"Deleted {name}, but the erasure is not finished."
        confirm(args, sentence, "deleted", name=name, erased=erased)


def _opt_out(args: argparse.Namespace, store: "Store") -> None:
    """erase a voice, and refuse enrollment and verification under its name."""
    had_voice = args.name in store.speakers
    erased = store.opt_outs.add(args.name, forget=args.forget, actor=options.actor())
    outcome = "No voice was enrolled under that name." if not had_voice else "Their voice is deleted."
    sentence = f"{args.name} has opted out. {outcome}{'' if erased else _UNFINISHED}"
    confirm(args, sentence, "opted_out", name=args.name, erased=erased)


def _opt_in(args: argparse.Namespace, store: "Store") -> None:
    """let a name that opted out be enrolled again."""
    store.opt_outs.remove(args.name, actor=options.actor())
    confirm(args, f"{args.name} can be enrolled again.", "opted_in", name=args.name)


def _opt_outs(args: argparse.Namespace, store: "Store") -> None:
    """list the names that have opted out."""
    opt_outs = store.opt_outs.all()
    if args.json:
        print_json(*opt_outs)
    else:
        print_table(("NAME", "SINCE"), [(one.name, one.opted_out_at) for one in opt_outs])


def _expire(args: argparse.Namespace, store: "Store") -> None:
    """erase the voices that were not accepted, enrolled or added to for N days, except on watch lists."""
    count = store.speakers.expire(args.days, actor=options.actor())
    confirm(args, f"Voices expired: {count}.", "expired", speakers=count)


def _remove_recording(args: argparse.Namespace, store: "Store") -> None:
    """erase one of the recordings that were added to a speaker."""
    erased = store.speakers.remove_recording(args.name, args.number, actor=options.actor())
    sentence = f"Removed recording {args.number} of {args.name}.{'' if erased else _UNFINISHED}"
    confirm(args, sentence, "removed_recording", name=args.name, number=args.number, erased=erased)
