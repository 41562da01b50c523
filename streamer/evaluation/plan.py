"""Which setups fill which tables."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from streamer import Engine, ModelError, StreamerError
from streamer.arrays import Bools
from streamer.engine.system import PAPER_COMPENSATIONS, PAPER_FILLINGS
from streamer.evaluation import TABLES
from streamer.evaluation.scoring import Progress, Setup
from streamer.evaluation.trials import TrialList
from streamer.training.corpus import LabeledAudio

CALL_SECONDS = 4.0
IN_SET_LENGTHS = (2.0, 4.0, 6.0, 8.0)
IN_SET_ENROLLMENT_SECONDS = 5


@dataclass(frozen=True)
class Plan:
    """What to measure. `engine`, made from `model` and `embedder`, is the method "default".

    `microphone` is the handset that enrollments were made on. The papers keep it out of the mean over handsets, and
    use nothing else for the in-set figures. `training` gives each training recording's handset. `methods` and
    `leave_out` are all of them if empty.
    """

    engine: Engine
    model: str | None = None
    embedder: str = "builtin"
    tables: Collection[str] = TABLES
    methods: Collection[str] = ()
    seconds: float | None = None
    microphone: str | None = None
    training: Mapping[LabeledAudio, str] = field(default_factory=dict)
    leave_out: Sequence[str] = ()

    def wants(self, method: str) -> bool:
        return not self.methods or method in self.methods


def decision_setup(plan: Plan, trials: TrialList) -> Setup:
    return Setup("decisions", "default", plan.engine, telephone_calls(plan, trials), (plan.seconds,))


def compensation_setups(plan: Plan, trials: TrialList) -> list[Setup]:
    engines = _compensation_engines(plan, plan.model) | ({"default": plan.engine} if plan.wants("default") else {})
    lengths = (plan.seconds or CALL_SECONDS,)
    return [Setup("compensation", method, engine, every_call(trials), lengths) for method, engine in engines.items()]


def in_set_setups(plan: Plan, trials: TrialList, notes: list[str]) -> Iterator[Setup]:
    calls = every_call(trials) if plan.microphone is None else trials.call_labels("handset") == plan.microphone
    for method in filter(plan.wants, PAPER_FILLINGS):
        try:
            engine = Engine(plan.model, embedder=None, hole_filling=method)
            engine.listen()  # Refused if the bundle was trained without what the method needs.
        except ModelError as lack:
            notes.append(f"The method {method} is left out. {lack}")
            continue
        yield Setup("in_set", method, engine, calls, IN_SET_LENGTHS, IN_SET_ENROLLMENT_SECONDS)
    if plan.wants("default"):
        yield Setup("in_set", "default", plan.engine, calls, IN_SET_LENGTHS, IN_SET_ENROLLMENT_SECONDS)


def unseen_handset_setups(
    plan: Plan, trials: TrialList, scratch: Path, notes: list[str], progress: Progress
) -> Iterator[Setup]:
    """The first paper's experiment: for each handset, a bundle trained in `scratch` on all the others."""
    from streamer.training.bundle import train_compensation

    trained = set(plan.training.values())
    shared = trained & set(trials.call_labels("handset").tolist()) - {"", plan.microphone}
    if missing := sorted(set(plan.leave_out) - shared):
        raise StreamerError(
            f"{missing[0]!r} cannot be left out: both the training manifest and the calls must have it."
        )
    if not shared or len(trained) < 2:
        notes.append("No handset is left out: the manifest needs two or more handsets, one of which made calls.")
        return
    if both := {recording.speaker for recording in plan.training} & set(trials.speakers.tolist()):
        notes.append(f"{len(both)} speakers are in both the training manifest and the trials, which flatters training.")
    for number, handset in enumerate(dict.fromkeys(plan.leave_out) or sorted(shared)):
        seen = [replace(r, microphone=used == plan.microphone) for r, used in plan.training.items() if used != handset]
        bundle = scratch / str(number)
        train_compensation(seen, bundle, _within(f"Without {handset}", progress))
        for method, engine in _compensation_engines(plan, bundle).items():
            lengths = (plan.seconds or CALL_SECONDS,)
            yield Setup("unseen_handset", method, engine, every_call(trials), lengths, left_out=handset)


def every_call(trials: TrialList) -> Bools:
    return np.ones(len(trials.calls), bool)


def telephone_calls(plan: Plan, trials: TrialList) -> Bools:
    """All but those on the enrollment microphone, unless there are no others."""
    others: Bools = trials.call_labels("handset") != plan.microphone
    return others if others.any() else every_call(trials)


def _compensation_engines(plan: Plan, model: str | Path | None) -> dict[str, Engine]:
    return {each: Engine(model, embedder=None, compensation=each) for each in filter(plan.wants, PAPER_COMPENSATIONS)}


def _within(step: str, progress: Progress) -> Progress:
    return lambda stage, share: progress(f"{step}: {stage}", share)
