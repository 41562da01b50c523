"""From labeled recordings to a whole bundle."""

from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import TypeVar

import numpy as np

from streamer.arrays import Floats, Ints
from streamer.audio.features import FRAMES_PER_SECOND, RATE, speech_spectra
from streamer.audio.gate import Gate
from streamer.channel.simulator import random_channel
from streamer.decision.calibration import ChangeCalibration
from streamer.engine.analysis import Analyzer
from streamer.engine.bundle import Bundle, Mixtures
from streamer.engine.model import SELECTOR_STRIDE, Model, load_embedder
from streamer.engine.system import PAPER_COMPENSATIONS, PAPER_FILLINGS, System
from streamer.enrollment.paper.development import fit_development
from streamer.errors import StreamerError
from streamer.training.backends import eigenvoices, fit_backend, whole_backend
from streamer.training.calibration.change import fit_change
from streamer.training.calibration.fit import check_enough, fit_calibration
from streamer.training.calibration.trials import cut_trials
from streamer.training.corpus import LabeledAudio, split_speakers
from streamer.training.examples import render_pool
from streamer.training.mixtures import fit_full_band, fit_mixtures
from streamer.training.progress import Progress, in_batches, silently
from streamer.training.rejection import Utterance
from streamer.training.schedule import Schedule

_FEWEST_SPEAKERS = 8
_CALIBRATION_SHARE = 0.25
_COHORT = 480
_DEVELOPMENT_SPEAKERS = 250
_UTTERANCE = 6 * RATE
_MOST_UTTERANCES = 3000
_MOST_PIECES = 14_000
_BACKEND_SPEEDS = (1.0, 1.1)

T = TypeVar("T")


def train(
    recordings: Sequence[LabeledAudio],
    out: Path,
    *,
    calibration: Sequence[LabeledAudio] | None = None,
    noises: Sequence[Floats] = (),
    simulate: bool = True,
    schedule: Schedule | None = None,
    systems: Sequence[System] = (),
    progress: Progress = silently,
) -> None:
    """The speech detector and the rate check are the shipped ones, and so are the networks without a `schedule`.

    The bundle gives verdicts for those `systems`, by default for all that need no other model.
    """
    _check_speakers(recordings)
    if calibration is None:
        recordings, calibration = split_speakers(recordings, _CALIBRATION_SHARE, np.random.default_rng(0))
    elif both := {r.speaker for r in recordings} & {r.speaker for r in calibration}:
        raise StreamerError(f"{min(both)!r} is among both the training and the calibration speakers. Keep them apart.")
    shipped, bundle = Bundle.open(None), Bundle()
    for part in ("detector.onnx", "rate-check.safetensors"):
        bundle[part] = shipped[part]
    head = add_networks(bundle, recordings, noises, schedule or Schedule(), out / "checkpoint.safetensors", progress)
    add_mixtures(bundle, recordings, noises, simulate=simulate, progress=progress)
    systems = systems or built_in_systems()
    if any(system.hole_filling in PAPER_FILLINGS for system in systems):
        add_development(bundle, recordings, progress)
    add_backends(bundle, head, recordings, noises, progress)
    add_calibrations(bundle, calibration, systems, simulate=simulate, progress=progress)
    bundle.save(out)


def train_compensation(recordings: Sequence[LabeledAudio], out: Path, progress: Progress = silently) -> None:
    """A bundle for the first paper's systems alone, from telephone speech.

    They score by the mixtures only, so the other parts and the change detector stay the shipped ones.
    """
    _check_speakers(recordings)
    recordings, calibration = split_speakers(recordings, _CALIBRATION_SHARE, np.random.default_rng(0))
    bundle, systems = Bundle.open(None), [System(None, compensation=each) for each in PAPER_COMPENSATIONS]
    change = Model(bundle, systems[0]).calibration.change
    bundle.calibrations = []
    add_mixtures(bundle, recordings, (), simulate=False, progress=progress)
    add_calibrations(bundle, calibration, systems, simulate=False, progress=progress, change=change)
    bundle.save(out)


def built_in_systems() -> list[System]:
    """Every system that needs no other model. SRS needs the phone recognizer."""
    return [
        *(System(embedder, filling) for embedder in ("builtin", None) for filling in ("auto", None)),
        *(System(None, compensation=compensation) for compensation in PAPER_COMPENSATIONS),
        *(System(None, filling) for filling in PAPER_FILLINGS if filling != "srs" or find_spec("pocketsphinx")),
    ]


def add_networks(
    bundle: Bundle,
    recordings: Sequence[LabeledAudio],
    noises: Sequence[Floats],
    schedule: Schedule,
    checkpoint: Path,
    progress: Progress,
) -> Floats:
    """Returns the convolutional network's head, which becomes part of its back end."""
    start = Bundle.open(schedule.start)
    head = start.backend("network").projection
    for part, steps in (("network.onnx", schedule.network_steps), ("encoder.onnx", schedule.encoder_steps)):
        if not steps:
            bundle[part] = start[part]
    if schedule.network_steps or schedule.encoder_steps:
        from streamer.training.network.export import export_head, export_trunk
        from streamer.training.network.export_encoder import export_encoder
        from streamer.training.network.fit import train_networks

        network, encoder = train_networks(recordings, noises, schedule, checkpoint, progress)
        if schedule.encoder_steps:
            bundle["encoder.onnx"] = export_encoder(encoder)
        if schedule.network_steps:
            rng = np.random.default_rng(5)
            pool = render_pool(_drawn(recordings, [r.weight for r in recordings], 60, rng), noises, rng, progress)
            example = pool.network_inputs(pool.draw(128, rng), 144, rng)
            bundle["network.onnx"], head = export_trunk(network, example), export_head(network)
    return head


def add_mixtures(
    bundle: Bundle, recordings: Sequence[LabeledAudio], noises: Sequence[Floats], *, simulate: bool, progress: Progress
) -> None:
    """Cluster 0 is the speech as recorded. Without `simulate`, only what is marked as from the microphone."""
    rng, gate = np.random.default_rng(1), Gate(bundle["detector.onnx"])
    cuts = [(x, r) for r in recordings for x in np.array_split(r.samples, max(1, len(r.samples) // _UTTERANCE))]
    drawn = _drawn(cuts, [recording.weight for _, recording in cuts], _MOST_UTTERANCES, rng)
    microphone: list[Utterance] = []
    telephone: list[Utterance] = []
    for cut, ((samples, recording),) in enumerate(in_batches(drawn, 1, "Finding speech", progress)):
        heard = [(microphone if simulate or recording.microphone else telephone, samples)]
        if simulate:
            heard.append((telephone, random_channel(rng, rooms=0.1, noise=0.15, wide=0)(samples, rng, noises)))
        for side, audio in heard:
            if len(speech := gate.speech_in(audio)) >= RATE:
                side.append(Utterance(speech_spectra(speech), recording.speaker, cut))
    microphone = microphone or telephone
    if (seconds := sum(len(each.frames) for each in microphone) / FRAMES_PER_SECOND) < 15:
        raise StreamerError(f"The clean recordings hold {seconds:.0f} s of speech. It takes 15 s.", code="too_few_data")
    progress("Clustering handsets", 0)
    bundle.put("mixtures", fit_mixtures(microphone, telephone or microphone, rng))
    bundle.put("full-band", fit_full_band(microphone, rng))
    progress("Clustering handsets", 1)


def add_development(bundle: Bundle, recordings: Sequence[LabeledAudio], progress: Progress) -> None:
    """The second paper's development speakers: those with the most speech, by weight."""
    progress("Development speakers", 0)
    gate = Gate(bundle["detector.onnx"])
    longest = {r.speaker: r for r in sorted(recordings, key=lambda r: len(r.samples))}
    chosen = sorted(longest.values(), key=lambda r: -r.weight * min(len(r.samples), 30 * RATE))[:_DEVELOPMENT_SPEAKERS]
    speech = [x[: 30 * RATE] for x in (gate.speech_in(recording.samples) for recording in chosen) if len(x) >= RATE]
    bundle.put("development", fit_development(speech, np.random.default_rng(2), phones=bool(find_spec("pocketsphinx"))))
    progress("Development speakers", 1)


def add_backends(
    bundle: Bundle, head: Floats, recordings: Sequence[LabeledAudio], noises: Sequence[Floats], progress: Progress
) -> None:
    rng, mixtures = np.random.default_rng(3), bundle.load("mixtures", Mixtures)
    embedders = {name: load_embedder(name, bundle, mixtures) for name in System().views}
    analyzer = Analyzer(mixtures.selector, embedders, SELECTOR_STRIDE, samples=False)
    pool = render_pool(recordings, noises, rng, progress, speeds=_BACKEND_SPEEDS)
    # Whole classes are kept or left, the unchanged voices first, since a class needs several pieces to show its spread.
    unchanged = pool.classes % len(_BACKEND_SPEEDS) == _BACKEND_SPEEDS.index(1)
    pieces = np.lexsort((rng.permutation(pool.classes.max() + 1)[pool.classes], ~unchanged))[:_MOST_PIECES]
    pieces = pieces[pool.lengths[pieces].argsort()]
    batches = in_batches(pieces.tolist(), 48, "Fitting the back end", progress)
    readings = [analyzer.read_whole([pool.piece(index) for index in batch]) for batch in batches]
    classes: Ints = pool.classes[pieces]
    voices, pieces_of = np.unique(pool.classes[unchanged], return_counts=True)
    cohort = np.array(_drawn(voices.tolist(), pieces_of.tolist(), _COHORT, rng))
    raw = {view: np.concatenate([reading.embeddings[view] for reading in readings]) for view in embedders}
    bundle.put("backend-network", fit_backend(raw["network"], classes, head, cohort))
    whole = np.eye(raw["encoder"].shape[1], dtype=np.float32)
    bundle.put("backend-encoder", fit_backend(raw["encoder"], classes, whole, cohort))
    bundle.put("backend-cms", fit_backend(raw["cms"], classes, eigenvoices(raw["cms"], classes), cohort))
    # This view's cohort is mostly speech as it was recorded, since that is what the transforms aim at.
    gate = Gate(bundle["detector.onnx"])
    chosen = _drawn(recordings, [r.weight * len(r.samples) for r in recordings], _COHORT * 3 // 4, rng)
    speech = [speech_spectra(x) for x in (gate.speech_in(r.samples[:_UTTERANCE]) for r in chosen) if len(x) >= RATE]
    whole_views = {name: load_embedder(name, bundle, mixtures) for name in ("transform", "full-band")}
    recorded = Analyzer(mixtures.selector, whole_views, SELECTOR_STRIDE, samples=False).read_whole(speech).embeddings
    bundle.put("backend-full-band", whole_backend(recorded["full-band"]))
    bundle.put(
        "backend-transform",
        whole_backend(np.concatenate([recorded["transform"], rng.permutation(raw["transform"])[: _COHORT // 4]])),
    )


def add_calibrations(
    bundle: Bundle,
    recordings: Sequence[LabeledAudio],
    systems: Sequence[System],
    *,
    simulate: bool,
    progress: Progress,
    change: ChangeCalibration | None = None,
) -> None:
    trials = cut_trials(recordings, Gate(bundle["detector.onnx"]), np.random.default_rng(4), simulate=simulate)
    check_enough(trials)
    # Systems that check a change of voice by the same embedder share that part.
    changes: dict[object, ChangeCalibration] = {}
    for system in systems:
        model = Model(bundle, system)
        if system.embedder not in changes:
            changes[system.embedder] = change or fit_change(model, trials.calls, progress)
        calibration, _ = fit_calibration(model, trials, changes[system.embedder], progress)
        bundle.calibrations = [*(c for c in bundle.calibrations if c.system != system.name), calibration]


def _check_speakers(recordings: Sequence[LabeledAudio]) -> None:
    if (speakers := len({recording.speaker for recording in recordings})) < _FEWEST_SPEAKERS:
        raise StreamerError(f"Training takes {_FEWEST_SPEAKERS} speakers or more, not {speakers}.", code="too_few_data")


def _drawn(items: Sequence[T], weights: Sequence[float], most: int, rng: np.random.Generator) -> list[T]:
    chances = np.array(weights) + 1e-9
    return [
        items[index]
        for index in rng.choice(len(items), min(len(items), most), replace=False, p=chances / chances.sum())
    ]
