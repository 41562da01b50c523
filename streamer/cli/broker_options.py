"""The options of the commands that talk to an MQTT broker."""

import argparse
import json
import math
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from streamer.transports.messages import Start
    from streamer.transports.mqtt.broker import Broker

BROKER_KEYS = ("password_file", "ca_file", "cert_file", "key_file")
_LOCAL_BROKER = "mqtt://localhost:1883"


def add_broker(parser: argparse.ArgumentParser, *, default: str | None = _LOCAL_BROKER) -> None:
    group = parser.add_argument_group("broker")
    group.add_argument(
        "--broker",
        metavar="URL",
        default=default,
        help="mqtt://[USER@]HOST[:PORT], or mqtts:// for TLS" + (f" (default: {default})" if default else ""),
    )
    group.add_argument("--password-file", metavar="FILE", help="USER's password (default: $STREAMER_BROKER_PASSWORD)")
    group.add_argument("--ca-file", metavar="FILE", help="the authority that signed the broker's certificate")
    group.add_argument("--cert-file", metavar="FILE", help="a client certificate")
    group.add_argument("--key-file", metavar="FILE", help="its private key, if that is a file of its own")


def add_call(parser: argparse.ArgumentParser) -> argparse._MutuallyExclusiveGroup:
    """What a gateway can ask for in a `start`."""
    whom = parser.add_mutually_exclusive_group()
    whom.add_argument("--claim", metavar="NAME", help="verify that the caller is this speaker")
    whom.add_argument("--group", help="identify the caller among this group")
    parser.add_argument(
        "--watchlist", action="append", metavar="GROUP", help="bar an accept if the caller is in it; may be repeated"
    )
    parser.add_argument("--allow-unenrolled", action="store_true", help="go on if the claimed name has no voice")
    parser.add_argument("--metadata", metavar="JSON", help="an object of your own, repeated in results and webhooks")
    return whom


def load_broker(args: argparse.Namespace) -> "Broker":
    from streamer.transports.mqtt.broker import Broker

    return Broker(args.broker, **{key: getattr(args, key) for key in BROKER_KEYS})


def load_start(args: argparse.Namespace, **fields: object) -> "Start":
    """Checked here as the daemon would check it, so that a mistake stops the command and not each call."""
    from streamer.transports.messages import Start, parse_metadata, parse_request

    fields |= {
        "claim": args.claim,
        "group": args.group,
        "watchlist": args.watchlist,
        "allow_unenrolled": args.allow_unenrolled,
    }
    return parse_request(json.dumps(fields | {"metadata": parse_metadata(args.metadata)}), Start)


def positive_number(text: str) -> float:
    if not 0 < (number := float(text)) < math.inf:
        raise argparse.ArgumentTypeError(f"{text} is not above 0")
    return number
