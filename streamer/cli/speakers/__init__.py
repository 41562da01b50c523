"""`streamer speakers`: look after the store. Each action is a function of the arguments and the open store."""

import argparse
import signal
from collections.abc import Iterator
from contextlib import contextmanager

from streamer.cli import options
from streamer.cli.speakers import leaving, people, upkeep


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(title="actions", metavar="ACTION", required=True)
    options.add_json(parser)
    options.add_store(parser)

    def add_action(name: str, function: people.Action) -> argparse.ArgumentParser:
        summary = (function.__doc__ or "").rstrip(".")
        action = actions.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        action.set_defaults(action=function)
        # With no defaults here, --json and --store work before the action as well as after it.
        options.add_json(action, default=argparse.SUPPRESS)
        options.add_store(action, default=argparse.SUPPRESS)
        return action

    people.add_actions(add_action)
    leaving.add_actions(add_action)
    upkeep.add_actions(add_action)


def run(args: argparse.Namespace) -> int:
    with _stopping_as_by_ctrl_c(), options.load_store(args) as store:
        args.action(args, store)
    return 0


@contextmanager
def _stopping_as_by_ctrl_c() -> Iterator[None]:
    """So that `kill` or a closed terminal also removes a half-written file. What nohup ignores stays ignored."""
    numbers = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    numbers = [number for number in numbers if signal.getsignal(number) == signal.SIG_DFL]
    for number in numbers:
        signal.signal(number, signal.default_int_handler)
    try:
        yield
    finally:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)
