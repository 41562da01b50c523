"""`streamer household`: a client of a running daemon, which is what hears the satellites."""

import argparse
import os
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote

from streamer.cli import options
from streamer.cli.output import one_line, print_json, print_table
from streamer.errors import StreamerError

_LOCAL_DAEMON = "http://127.0.0.1:8080"
_POLL_SECONDS = 0.25
_ANSWER_SECONDS = 60


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(title="actions", metavar="ACTION", required=True)
    enroll = actions.add_parser("enroll", help="enroll a member from the next few commands to any satellite")
    enroll.add_argument("name", metavar="NAME")
    modes = enroll.add_mutually_exclusive_group()
    modes.add_argument("--add", dest="mode", action="store_const", const="add", help="add to NAME's voice")
    modes.add_argument("--replace", dest="mode", action="store_const", const="replace", help="start NAME afresh")
    enroll.add_argument("--consent", metavar="REFERENCE", help="where NAME's consent is on record")
    unnamed = actions.add_parser("unnamed", help="list the latest commands that named no one")
    assign = actions.add_parser("assign", help="add such commands to a member's voice")
    assign.add_argument("name", metavar="NAME")
    assign.add_argument("call_ids", nargs="+", metavar="ID")
    forget = actions.add_parser("forget", help="drop such commands now")
    forget.add_argument("call_ids", nargs="+", metavar="ID")
    for own, action in ((enroll, _enroll), (unnamed, _list_unnamed), (assign, _assign), (forget, _forget)):
        own.add_argument("--url", default=_LOCAL_DAEMON, help=f"the daemon's HTTP address (default: {_LOCAL_DAEMON})")
        own.add_argument("--token-file", type=Path, metavar="FILE", help="its main token (default: $STREAMER_TOKEN)")
        options.add_json(own)
        own.set_defaults(action=action)


def run(args: argparse.Namespace) -> int:
    from streamer.datasets.tables import read_text

    token = (read_text(args.token_file) if args.token_file else os.environ.get("STREAMER_TOKEN", "")).strip()
    if not (token and token.isascii() and token.isprintable()):
        raise StreamerError("Give the daemon's main token in STREAMER_TOKEN or with --token-file.", code="usage")
    if not args.url.startswith(("http://", "https://")):
        raise StreamerError(f"Write --url as {_LOCAL_DAEMON}, not {args.url}.", code="usage")
    args.action(_Daemon(args.url, token), args)
    return 0


class _Daemon:
    def __init__(self, url: str, token: str) -> None:
        self._url, self._token = url.rstrip("/"), token

    def ask(self, method: str, path: str = "", body: object = None) -> Any:
        import http.client
        import json
        import urllib.error
        import urllib.request

        data = None if body is None else json.dumps(body).encode()
        try:
            request = urllib.request.Request(f"{self._url}/household{path}", data, method=method)
            request.add_unredirected_header("Authorization", f"Bearer {self._token}")
            # A proxy from the environment would see the token, and would not reach a daemon on loopback.
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            try:
                with opener.open(request, timeout=_ANSWER_SECONDS) as response:
                    return json.loads(response.read() or "null")
            except urllib.error.HTTPError as refusal:
                raise _as_error(json.load(refusal)) from None
        except (OSError, ValueError, LookupError, TypeError, http.client.HTTPException) as error:
            raise StreamerError(
                f"No streamer answers at {self._url} ({getattr(error, 'reason', error)}). "
                "Start `streamer serve` with --http, or give --url.",
                code="no_daemon",
            ) from None


def _as_error(failure: Any) -> StreamerError:
    return StreamerError(failure["message"].replace("mode=", "--"), code=failure["code"])


def _enroll(daemon: _Daemon, args: argparse.Namespace) -> None:
    state = daemon.ask("POST", "/enrollment", {"name": args.name, "mode": args.mode or "new", "consent": args.consent})
    name, shown = state["name"], None
    try:
        invitation = f"Say the wake word and a long command, a few times over. No one but {name} should speak."
        print(one_line(invitation), file=sys.stderr)
        while state and state["name"] == name and state["status"] in ("listening", "saving"):
            if state["status"] == "listening" and state != shown:
                _show_progress(shown := state, args)
            time.sleep(_POLL_SECONDS)
            state = daemon.ask("GET")["enrollment"]
    except KeyboardInterrupt:
        with suppress(StreamerError):
            daemon.ask("DELETE", "/enrollment")
        raise
    if state and state["error"]:
        raise _as_error(state["error"])
    if not (state and state["name"] == name and state["status"] == "enrolled"):
        raise StreamerError("The enrollment was cancelled, or the daemon was restarted.", code="interrupted")
    if args.json:
        print_json({"event": "enrolled", **state})
    else:
        print(f"Enrolled {name} with {state['speech_seconds']:.1f} s of speech from {state['commands']} commands.")


def _show_progress(state: Any, args: argparse.Namespace) -> None:
    if args.json:
        print_json({"event": "progress", **state})
    else:
        bar = "#" * int(20 * state["progress"])
        line = f"[{bar:-<20}] {state['speech_seconds']:4.1f} s speech  {state['advice'] or ''}"
        print(one_line(line).rstrip(), file=sys.stderr)


def _list_unnamed(daemon: _Daemon, args: argparse.Namespace) -> None:
    household = daemon.ask("GET")
    if not household["keep_unnamed_seconds"]:
        raise StreamerError("The daemon keeps no commands. Set household.keep_unnamed_seconds in its settings.")
    if args.json:
        print_json(*household["unnamed"])
    else:
        rows = [
            (one["call_id"], one["heard_at"], f"{one['speech_seconds']:.1f} s", one["text"] or "")
            for one in household["unnamed"]
        ]
        print_table(("ID", "HEARD", "SPEECH", "TEXT"), rows)


def _assign(daemon: _Daemon, args: argparse.Namespace) -> None:
    speaker = daemon.ask("POST", "/assignments", {"name": args.name, "call_ids": args.call_ids})
    if args.json:
        print_json({"event": "enrolled", **speaker})
    else:
        print(f"{speaker['name']} now has {speaker['speech_seconds']:.1f} s of speech.")


def _forget(daemon: _Daemon, args: argparse.Namespace) -> None:
    for call_id in args.call_ids:
        daemon.ask("DELETE", f"/unnamed/{quote(call_id, safe='', errors='replace')}")
