"""`streamer model`: show or change the store's model, and offer the better one to a new store."""

import argparse
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from streamer.cli import options
from streamer.cli.output import one_line, print_json, print_table, progress_bar, warn
from streamer.errors import ModelError, StreamerError

if TYPE_CHECKING:
    from streamer import Engine
    from streamer.store import Store
    from streamer.store.model_choice import ModelChoice

_CHOICES = {
    "campplus": "The fewest errors, for more CPU. Recommended: a 28 MB download.",
    "builtin": "More errors, and the most calls a core. It needs no download.",
    "FILE.onnx": "A 3D-Speaker or WeSpeaker model. It takes calibrating, or 20 enrolled people.",
    "BUNDLE": "A folder from `streamer calibrate` or `train`, which fits your own calls.",
}
_QUESTION = "The CAM++ model makes far fewer errors than the built-in one. Download it (28 MB) and use it? [Y/n] "
_HINT = "For far fewer errors, run `streamer model use campplus` (a 28 MB download). No one enrolls again."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_json(parser)
    options.add_store(parser)
    parser.set_defaults(choice=None)
    summary = "fetch a model, remake the voiceprints, and make it the store's"
    actions = parser.add_subparsers(title="actions", metavar="ACTION")
    using = actions.add_parser("use", help=summary, description=summary, allow_abbrev=False)
    using.add_argument("choice", metavar="MODEL", help=", ".join(_CHOICES))
    using.add_argument("--embedder", help="with a BUNDLE: campplus, builtin or FILE.onnx (default: the store's)")
    options.add_json(using, default=argparse.SUPPRESS)
    options.add_store(using, default=argparse.SUPPRESS)


def run(args: argparse.Namespace) -> int:
    with options.load_store(args) as store:
        (_show if args.choice is None else _use)(args, store)
    return 0


@contextmanager
def recommending(args: argparse.Namespace) -> Iterator[None]:
    """Around an enrollment. A new store gets a question before it in a terminal, and elsewhere a hint after it."""
    from streamer.store.model_choice import recorded_model

    with options.load_store(args) as store:
        has_chosen = args.model is not None or args.embedder is not None or recorded_model(store) is not None
        is_new = not has_chosen and not store.speakers.page(limit=0).total
        can_ask = not args.json and "-" not in args.files and all(s and s.isatty() for s in (sys.stdin, sys.stderr))
        if is_new and can_ask:
            _offer(store)
    yield
    if is_new and not can_ask:
        warn(_HINT, label="hint")


def _offer(store: "Store") -> None:
    from streamer.store.model_choice import RECOMMENDED, ModelChoice, record_model

    if not _agrees():
        record_model(store, ModelChoice(), actor=options.actor())
        print("Using the built-in model. `streamer model` changes that at any time.", file=sys.stderr)
        return
    try:
        choice = ModelChoice.of(None, RECOMMENDED)
        _adopt(store, choice, _judging(choice))
    except ModelError as error:
        warn(f"{error} Going on with the built-in model: run `streamer model use {RECOMMENDED}` later.")


def _agrees() -> bool:
    while True:
        print(_QUESTION, end="", file=sys.stderr, flush=True)
        line = sys.stdin.readline()
        if not line or line.strip().lower() in ("n", "no"):  # The end of the input is no consent.
            return False
        if line.strip().lower() in ("", "y", "yes"):
            return True


def _show(args: argparse.Namespace, store: "Store") -> None:
    from streamer.store.model_choice import model_for

    choice = model_for(store)
    fault = choice.fault()
    if args.json:
        print_json({"event": "model", **_fields(choice), "fault": fault, "choices": _CHOICES})
        return
    print(f"This store uses {one_line(choice.name)}.\n")
    print_table(("MODEL", "WHAT IT GIVES"), list(_CHOICES.items()))
    print("\nChange it with `streamer model use MODEL`. No one enrolls again.", flush=True)
    if fault:
        warn(fault)


def _use(args: argparse.Namespace, store: "Store") -> None:
    from streamer.store import StoreError
    from streamer.store.model_choice import ModelChoice, model_for

    before = None
    with suppress(StoreError):  # Choosing again is what mends a damaged choice.
        before = model_for(store)
    is_name = args.choice in ("campplus", "builtin", "none") or args.choice.startswith("hf:")
    if args.choice and not is_name and Path(args.choice).is_dir():
        choice, engine = _bundle(args.choice, args.embedder, before or ModelChoice(), store)
    elif args.embedder is not None:
        raise StreamerError(f"--embedder goes with a bundle, and {args.choice} is not a folder.", code="usage")
    elif is_name or Path(args.choice).is_file():
        choice = ModelChoice.of(None, args.choice)
        engine = _judging(choice, store)
    else:
        raise ModelError(f"There is no model {args.choice!r}. Give campplus, builtin, an ONNX file or a bundle folder.")
    count = _adopt(store, choice, engine)
    if args.json:
        print_json({"event": "model", **_fields(choice), "fingerprint": engine.fingerprint, "voiceprints": count})
    else:
        print(f"This store now uses {one_line(choice.name)}. Voiceprints made: {count}.", flush=True)
    if before and before.bundle and not choice.bundle:
        warn(f"The bundle {before.bundle} and its calibration are no longer used. `{before.command}` goes back.")
    if not (before and before.is_same(choice)):
        warn("Restart any running `streamer serve`: it keeps its old model until then.", label="note")


def _bundle(folder: str, embedder: str | None, before: "ModelChoice", store: "Store") -> tuple["ModelChoice", "Engine"]:
    """With no embedder given, the store's stays if the bundle is calibrated for it. Else it is the built-in one."""
    from streamer.store.model_choice import ModelChoice

    if embedder is None and before.embedder != "builtin":
        with suppress(ModelError):
            if ModelChoice(before.embedder).fault() is None:
                choice = ModelChoice.of(folder, before.embedder)
                return choice, _judging(choice)
    choice = ModelChoice.of(folder, embedder)
    return choice, _judging(choice, store)


def _judging(choice: "ModelChoice", store: "Store | None" = None) -> "Engine":
    """A model that gives no verdicts is refused now, and not at every call. A store's voices may be all it lacks."""
    from streamer.store.roster import Roster

    engine = choice.engine()
    try:
        engine.listen()
    except ModelError:
        if store is None or choice.embedder in ("builtin", "none"):
            raise
        engine.listen(cohort=Roster(store, engine, progress_bar).cohort())
    return engine


def _adopt(store: "Store", choice: "ModelChoice", engine: "Engine") -> int:
    """The choice is recorded last, so that a failure leaves the store on its old model."""
    from streamer.store.model_choice import record_model
    from streamer.store.roster import Roster

    count = Roster(store, engine, progress_bar).rebuild()
    record_model(store, choice, actor=options.actor())
    return count


def _fields(choice: "ModelChoice") -> dict[str, str | None]:
    return {"model": choice.name, "embedder": choice.embedder, "bundle": choice.bundle}
