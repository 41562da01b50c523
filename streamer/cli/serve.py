"""`streamer serve`."""

import argparse
from pathlib import Path

from streamer.cli.broker_options import BROKER_KEYS, add_broker
from streamer.cli.options import add_allow_replays, add_engine, add_store

_ENGINE_KEYS = ("model", "embedder", "false_accept_rate", "allow_replays")
_KEYS = (*_ENGINE_KEYS, "store", "worker", "workers", "share", "metrics", "log_level")
_CALL_KEYS = ("max_calls", "max_attempts", "idle_seconds", "drain_seconds", "allow_enrollment", "learn_from_accepts")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--config", type=Path, metavar="FILE", help="a TOML settings file; options override it")
    parser.add_argument("--check", action="store_true", help="print the settings that would apply, and exit")
    parser.add_argument("--http", metavar="HOST:PORT", help="serve the HTTP API and the console (the http extra)")
    parser.add_argument("--public-url", metavar="URL", help="where a TLS proxy shows the HTTP API")
    parser.add_argument("--wyoming", metavar="HOST:PORT", help="name speakers to Home Assistant (the wyoming extra)")
    parser.add_argument("--stt", metavar="URL", help="the Wyoming speech-to-text service behind it, as tcp://HOST:PORT")
    parser.add_argument("--metrics", metavar="HOST:PORT", help="serve /metrics and /healthz, without a token")
    parser.add_argument("--webhook", metavar="URL", help="post verdicts here, signed with $STREAMER_WEBHOOK_SECRET")
    parser.add_argument("--share", metavar="GROUP", help="divide calls with the other workers of this name")
    parser.add_argument("--workers", type=int, metavar="N", help="run N worker processes, one for each core")
    parser.add_argument("--worker", metavar="NAME", help="this worker's name (default: HOST-PID)")
    parser.add_argument("--log-level", metavar="LEVEL", help="debug, info (the default), warning or error")
    add_store(parser)
    add_engine(parser)
    add_allow_replays(parser)
    add_broker(parser, default=None)
    calls = parser.add_argument_group("calls")
    calls.add_argument("--max-calls", type=int, metavar="N", help="open calls for each worker (default: 500)")
    calls.add_argument(
        "--max-attempts",
        type=int,
        metavar="N",
        help="claims on one name that may be open or fail before it is locked; 0 lifts the limit (default: 5)",
    )
    calls.add_argument("--idle-seconds", type=float, metavar="S", help="end a call with no packets (default: 10)")
    calls.add_argument("--drain-seconds", type=float, metavar="S", help="time for calls after SIGTERM (default: 20)")
    calls.add_argument("--allow-enrollment", action="store_true", default=None, help="let calls enroll new speakers")
    calls.add_argument(
        "--learn-from-accepts", action="store_true", default=None, help="add strongly accepted calls to their speakers"
    )


def run(args: argparse.Namespace) -> int:
    from streamer.server.logs import log_as_json
    from streamer.server.settings import load_settings

    given = vars(args)
    settings = load_settings(
        args.config,
        {key: given[key] for key in _KEYS}
        | {f"calls.{key}": given[key] for key in _CALL_KEYS}
        | {f"broker.{key}": given[key] for key in BROKER_KEYS}
        | {"wyoming.listen": args.wyoming, "wyoming.stt": args.stt}
        | {"broker.url": args.broker, "http.listen": args.http, "http.public_url": args.public_url}
        | {"webhook.url": args.webhook},
    )
    if args.check:
        print(settings.describe())
        return 0
    log_as_json(settings.log_level, worker=settings.worker_name)
    if settings.workers > 1:
        from streamer.server.workers import supervise

        supervise(settings)
    else:
        from streamer.server.daemon import serve

        serve(settings)
    return 0
