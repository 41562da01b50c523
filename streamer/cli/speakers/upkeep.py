"""Actions on the store as a whole."""

import argparse
import getpass
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from streamer.cli import options
from streamer.cli.output import print_json, print_table, progress_bar
from streamer.cli.speakers.people import AddAction, confirm
from streamer.errors import StreamerError

if TYPE_CHECKING:
    from streamer.store import Store


def add_actions(add: AddAction) -> None:
    exporting, importing = add("export", _export), add("import", _import)
    for action in (exporting, importing):
        action.add_argument("file", type=Path, metavar="FILE")
        action.add_argument(
            "--passphrase-file", type=Path, metavar="FILE", help="(default: $STREAMER_PASSPHRASE, else a prompt)"
        )
    existing = importing.add_mutually_exclusive_group()
    for flag, policy in (("--replace", "replace"), ("--skip-enrolled", "skip")):
        effect = f"{policy} those who are enrolled already"
        existing.add_argument(flag, dest="existing", action="store_const", const=policy, default="refuse", help=effect)
    add("backup", _backup).add_argument("file", type=Path, metavar="FILE")
    add("rotate-key", _rotate_key).add_argument(
        "--newest", action="store_true", help="move to the last key in the key file or STREAMER_KEY, and make none"
    )
    add("scrub", _scrub)
    rebuilding = add("rebuild", _rebuild)
    rebuilding.add_argument("--prune", action="store_true", help="drop the voiceprints of every other model")
    options.add_model(rebuilding)
    auditing = add("audit", _audit)
    auditing.add_argument("name", nargs="?", metavar="NAME", help="only the entries with this name")
    # `action` is taken by the function that runs.
    auditing.add_argument("--action", dest="logged_action", metavar="ACTION", help="such as verify or watchlist_hit")
    auditing.add_argument("--call", metavar="ID", help="only this call's entries")
    auditing.add_argument("--since", metavar="DATE", help="from this day or time on, such as 2026-03-31 (UTC)")
    auditing.add_argument("--until", metavar="DATE", help="up to and including this day or time")
    auditing.add_argument("--limit", type=options.whole_number, default=100, metavar="N", help="(default: 100)")
    add("prune-audit", _prune_audit).add_argument("--keep-days", type=options.whole_number, required=True, metavar="N")


def _export(args: argparse.Namespace, store: "Store") -> None:
    """write every speaker to a file that is encrypted with a passphrase."""
    from streamer.store.archive import export_speakers

    passphrase = _passphrase(args, twice=True)
    with progress_bar() as progress:
        count = export_speakers(store, args.file, passphrase, actor=options.actor(), progress=progress)
    confirm(args, f"Exported {_speakers(count)} to {args.file}.", "exported", speakers=count)


def _import(args: argparse.Namespace, store: "Store") -> None:
    """add the speakers of an exported file."""
    from streamer.store.archive import import_speakers

    passphrase = _passphrase(args, twice=False)
    with progress_bar() as progress:
        count = import_speakers(
            store, args.file, passphrase, existing=args.existing, actor=options.actor(), progress=progress
        )
    confirm(args, f"Imported {_speakers(count)}.", "imported", speakers=count)


def _backup(args: argparse.Namespace, store: "Store") -> None:
    """copy a SQLite store, even while it is in use."""
    store.backup(args.file, actor=options.actor())
    confirm(args, f"Copied the store to {args.file}. It needs the key in {store.keyring.label}.", "backed_up")


def _rotate_key(args: argparse.Namespace, store: "Store") -> None:
    """encrypt the store under a new key."""
    store.rotate_key(newest=args.newest, actor=options.actor())
    confirm(args, f"The store now uses the last key in {store.keyring.label}. Back that up.", "rotated")


def _scrub(args: argparse.Namespace, store: "Store") -> None:
    """finish an erasure that was held up."""
    from streamer.store.erasure import UNFINISHED

    if not store.scrub():
        raise StreamerError(UNFINISHED, code="store_unavailable")
    confirm(args, "Every erasure is finished.", "scrubbed")


def _rebuild(args: argparse.Namespace, store: "Store") -> None:
    """make everyone's voiceprint for a new model now, and not at their next call."""
    from streamer.store.roster import Roster

    count = Roster(store, options.load_engine(args, store), progress_bar).rebuild(prune=args.prune)
    confirm(args, f"Made voiceprints for {_speakers(count)}.", "rebuilt", speakers=count)


def _audit(args: argparse.Namespace, store: "Store") -> None:
    """show the latest entries of the audit log."""
    entries = store.audit.entries(
        args.name, action=args.logged_action, call_id=args.call, since=args.since, until=args.until, limit=args.limit
    )[::-1]
    if args.json:
        print_json(*entries)
        return
    rows = [
        (entry.at, entry.action, entry.name or "", entry.actor, " ".join(f"{k}={v}" for k, v in entry.details.items()))
        for entry in entries
    ]
    print_table(("TIME", "ACTION", "NAME", "BY", "DETAILS"), rows)


def _prune_audit(args: argparse.Namespace, store: "Store") -> None:
    """forget the older entries of the audit log."""
    count = store.audit.prune(args.keep_days, actor=options.actor())
    confirm(args, f"Entries forgotten: {count}.", "pruned", entries=count)


def _speakers(count: int) -> str:
    return f"{count} speaker{'s' * (count != 1)}"


def _passphrase(args: argparse.Namespace, *, twice: bool) -> str:
    if args.passphrase_file:
        from streamer.datasets.tables import read_text

        return read_text(args.passphrase_file).rstrip("\n")
    if given := os.environ.get("STREAMER_PASSPHRASE"):
        return given
    if not sys.stdin.isatty():
        raise StreamerError("Put the passphrase in STREAMER_PASSPHRASE, or give --passphrase-file.", code="usage")
    try:
        typed = getpass.getpass("Passphrase: ")
        if twice and getpass.getpass("Once more: ") != typed:
            raise StreamerError("The two passphrases differ.", code="usage")
    except EOFError:
        raise StreamerError("No passphrase was typed.", code="usage") from None
    return typed
