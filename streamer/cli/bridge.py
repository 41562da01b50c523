"""`streamer bridge`."""

import argparse
from functools import partial

from streamer.cli.broker_options import add_broker, add_call, load_broker, load_start, positive_number


def add_arguments(parser: argparse.ArgumentParser) -> None:
    protocols = parser.add_subparsers(dest="protocol", required=True, title="protocols")
    rtp = protocols.add_parser("rtp", help="RTP over UDP: PCMU, PCMA or L16")
    audiosocket = protocols.add_parser("audiosocket", help="Asterisk's AudioSocket over TCP")
    for protocol, default in ((rtp, "127.0.0.1:4000"), (audiosocket, "127.0.0.1:9092")):
        protocol.add_argument("--listen", metavar="HOST:PORT", default=default, help=f"(default: {default})")
        add_call(protocol)
        add_broker(protocol)
    rtp.add_argument(
        "--idle-seconds", type=positive_number, default=10, metavar="S", help="end a silent stream (default: 10)"
    )
    rtp.add_argument("--l16-payload-type", type=int, metavar="TYPE", help="the payload type that is mono L16")
    rtp.add_argument("--sample-rate", type=int, default=8000, metavar="HZ", help="of that L16 (default: 8000)")


def run(args: argparse.Namespace) -> int:
    from streamer.server.logs import log_as_json
    from streamer.transports.addresses import Address
    from streamer.transports.bridges.audiosocket import listen_audiosocket
    from streamer.transports.bridges.rtp import listen_rtp
    from streamer.transports.bridges.switchboard import Switchboard
    from streamer.transports.event_loop import run_until_signal

    address, switchboard = Address.parse(args.listen), Switchboard(load_broker(args))
    if args.protocol == "rtp":
        start = load_start(args, encoding="rtp", sample_rate=args.sample_rate, l16_payload_type=args.l16_payload_type)
        listen = partial(listen_rtp, switchboard, address, start, args.idle_seconds)
    else:
        listen = partial(listen_audiosocket, switchboard, address, load_start(args, encoding="s16le"))
    log_as_json("info", bridge=args.protocol)
    run_until_signal(lambda stop, hurry: switchboard.run(listen, stop))
    return 0
