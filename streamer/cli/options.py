"""Options that several commands share, and the objects that they describe."""

import argparse
import getpass
import os
from typing import TYPE_CHECKING
from urllib.parse import parse_qs, urlsplit

if TYPE_CHECKING:
    from streamer import Engine
    from streamer.store import Store


def add_store(parser: argparse.ArgumentParser, default: str | None = None) -> None:
    parser.add_argument(
        "--store",
        type=_store_location,
        default=default,
        metavar="PATH_OR_URL",
        help="a SQLite file or a postgresql:// URL (default: $STREAMER_STORE, else a file in your data folder)",
    )


def add_model(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model", metavar="FOLDER", help="a bundle from train or calibrate, for this run only")
    parser.add_argument(
        "--embedder", help="campplus, builtin, none, an ONNX file or hf:owner/repo/file.onnx, for this run only"
    )


def add_engine(parser: argparse.ArgumentParser) -> None:
    """Add --model, --embedder and --false-accept-rate. Each is None when it is not given."""
    add_model(parser)
    add_rate(parser)


def add_rate(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--false-accept-rate",
        type=_rate,
        metavar="RATE",
        help="the share of impostors who may be accepted, as 0.005 or 0.5%% (default: 0.01)",
    )


def add_channel(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--channel", type=_channel, help="the channel to hear: left, right, or a number from 1")


def add_microphone(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--mic", action="store_true", help="listen to the microphone")
    parser.add_argument("--device", help="the microphone's number, or part of its name (default: the system's)")
    parser.add_argument("--list-devices", action=_ListDevices, nargs=0, help="list the microphones and exit")


def add_allow_replays(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--allow-replays",
        action="store_true",
        default=None,
        help="accept audio that was heard before; for testing only",
    )


def add_json(parser: argparse.ArgumentParser, default: bool | str = False) -> None:
    parser.add_argument("--json", action="store_true", default=default, help="print one JSON object a line")


def embedder(choice: str | None) -> str | None:
    """What `Engine(embedder=)` takes for a value of --embedder."""
    return None if choice == "none" else choice or "builtin"


def load_engine(args: argparse.Namespace, store: "Store | None" = None) -> "Engine":
    """As the options say. With none, the store's model, or the built-in one for a command that has no store."""
    from streamer.store.model_choice import ModelChoice, model_for

    given = args.model, args.embedder
    choice = ModelChoice.of(*given) if store is None else model_for(store, *given)
    return choice.engine(getattr(args, "false_accept_rate", None), allow_replays=bool(vars(args).get("allow_replays")))


def load_store(args: argparse.Namespace) -> "Store":
    from streamer.store import open_store

    return open_store(args.store)


def actor() -> str:
    """Who is at the keyboard, for the audit log."""
    try:
        return f"cli:{getpass.getuser()}"
    except (KeyError, OSError):  # A container may run under a user id that has no name.
        return f"cli:{os.getuid()}"


def whole_number(text: str) -> int:
    if not text.isdecimal() or len(text) > 12:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of at most 12 digits")
    return int(text)


def _store_location(text: str) -> str:
    try:
        url = urlsplit(text)
    except ValueError:  # argparse would repeat the text, with any password in it.
        raise argparse.ArgumentTypeError("this URL is malformed") from None
    if url.password or "password" in parse_qs(url.query):
        raise argparse.ArgumentTypeError(
            "other users can see arguments, so put the password in PGPASSWORD, ~/.pgpass or STREAMER_STORE"
        )
    return text


def _rate(text: str) -> float:
    try:
        rate = float(text[:-1]) / 100 if text.endswith("%") else float(text)
    except ValueError:
        rate = 0
    if not 0 < rate < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a share between 0 and 1, such as 0.01 or 1%")
    return rate


def _channel(text: str) -> int:
    from streamer.transports.channels import parse_channel

    try:
        return parse_channel(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(f"{text!r} {error}") from None


class _ListDevices(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from streamer.transports.microphone import describe_microphones

        print("\n".join(describe_microphones()))
        parser.exit()
