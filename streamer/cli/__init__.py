"""The `streamer` command.

Each command is a module of this package with `add_arguments(parser)` and `run(args) -> exit status`. Only the chosen
one is imported, and it imports what is heavy inside `run`, so that `--help` is quick.
"""

import argparse
import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

from streamer.errors import StreamerError

ERROR = 2
COMMANDS = {
    "demo": "watch a genuine caller accepted and an impostor refused, on bundled synthetic clips",
    "enroll": "store a speaker's voice, or many speakers from a folder or manifest",
    "verify": "check that a voice is the claimed speaker's",
    "identify": "find which enrolled speaker is talking, if any",
    "speakers": "list, group, delete, unlock, export and import speakers",
    "model": "show which model the store uses, or change to the more accurate one",
    "serve": "follow live calls over MQTT, HTTP and Wyoming",
    "household": "enroll a home's members through its voice satellites",
    "send": "play a file to the daemon as a call",
    "bridge": "put a PBX's audio streams on the broker",
    "train": "build a model from your own recordings",
    "calibrate": "fit the decisions to your own labeled calls",
    "evaluate": "measure error rates on a folder of trials",
}
# The extra that installs each optional module.
EXTRAS = {
    "aiohttp": "http",
    "ifaddr": "wyoming",
    "onnx": "train",
    "pocketsphinx": "srs",
    "psycopg": "postgres",
    "torch": "train",
    "wyoming": "wyoming",
    "zeroconf": "wyoming",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise StreamerError(f"{message}. See `{self.prog} --help`.", code="usage")


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> NoReturn:
        from importlib.metadata import PackageNotFoundError, version

        try:
            print(f"streamer {version('streamer-sv')}")
        except PackageNotFoundError:
            print("streamer, run from a source folder that is not installed")
        parser.exit()


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command. Whatever goes wrong, the status is 2: 0 and 1 are verdicts."""
    argv = sys.argv[1:] if argv is None else argv
    # The matrices are small, so a pool of BLAS threads costs more to start and wake than it saves.
    if not argv or argv[0] != "train":
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):  # A name may hold letters that the locale cannot write.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        status = _dispatch(argv)
        sys.stdout.flush()
        return status
    except BrokenPipeError:
        # The reader has gone, as `head` does. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (Exception, KeyboardInterrupt) as error:
        _report(_explain(error), as_json="--json" in argv)
    return ERROR


def _dispatch(argv: Sequence[str]) -> int:
    if not argv or argv[0] not in COMMANDS:
        overview = _overview()
        overview.parse_args(argv)
        overview.print_help(sys.stderr)
        return ERROR
    name, *arguments = argv
    command = import_module(f"{__name__}.{name}")
    parser = _Parser(prog=f"streamer {name}", description=COMMANDS[name], allow_abbrev=False)
    command.add_arguments(parser)
    # Plain parsing cannot find an optional FILE that follows an option, and intermixed parsing cannot do subcommands.
    parse = parser.parse_intermixed_args if getattr(command, "INTERMIXED", False) else parser.parse_args
    return int(command.run(parse(arguments)) or 0)


def _overview() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="streamer",
        description="Tell, while someone is still talking, whether they are who they claim to be.",
        epilog="Start with `streamer demo`. Each command has its own --help.",
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")
    for name, summary in COMMANDS.items():
        commands.add_parser(name, help=summary)
    return parser


def _explain(error: BaseException) -> StreamerError:
    if isinstance(error, StreamerError):
        return error
    if isinstance(error, KeyboardInterrupt):
        return StreamerError("Interrupted.", code="interrupted")
    if isinstance(error, ModuleNotFoundError) and (extra := EXTRAS.get((error.name or "").partition(".")[0])):
        return StreamerError(
            f'This needs the `{extra}` extra. In streamer\'s source folder, run: pip install ".[{extra}]"',
            code="missing_extra",
        )
    if isinstance(error, OSError) and error.strerror:
        return StreamerError(f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}.")
    import traceback

    traceback.print_exception(error)
    return StreamerError(f"This is a bug in streamer: {error!r}", code="internal")


def _report(error: StreamerError, *, as_json: bool) -> None:
    from streamer.cli.output import print_json, warn

    if as_json:
        print_json({"event": "error", "code": error.code, "message": str(error)})
    warn(str(error), label="error")
