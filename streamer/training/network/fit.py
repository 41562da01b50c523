"""Training the networks to tell speakers apart, in rounds that each simulate fresh channels and end in a checkpoint."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from safetensors import safe_open
from torch import nn

from streamer.arrays import Floats
from streamer.embedding.encoder import ENCODER_FRAMES
from streamer.engine.bundle import Bundle
from streamer.errors import StreamerError
from streamer.training.augment import babble
from streamer.training.corpus import LabeledAudio
from streamer.training.examples import SPEEDS, Pool, clean_pool, render_pool
from streamer.training.network.encoder import HIDDEN, RecurrentEncoder
from streamer.training.network.export import imported
from streamer.training.network.model import EMBEDDING, SpeakerNetwork
from streamer.training.network.students import EncoderStudent, NetworkStudent, Student
from streamer.training.progress import Progress
from streamer.training.schedule import Schedule

_ROUND_STEPS = 2500
_WARM_UP_STEPS = 60
_LONGEST_GRADIENT = 3.0
_EXAMPLES = 512


def train_networks(
    recordings: Sequence[LabeledAudio],
    noises: Sequence[Floats],
    schedule: Schedule,
    checkpoint: Path,
    progress: Progress,
) -> tuple[SpeakerNetwork, RecurrentEncoder]:
    """Takes up from the checkpoint, if there is one. Returns the averages of the last weights."""
    torch.manual_seed(0)
    classes = len({recording.speaker for recording in recordings}) * len(SPEEDS)
    network = NetworkStudent(SpeakerNetwork(), classes, EMBEDDING, schedule.network_steps)
    encoder = EncoderStudent(RecurrentEncoder(), classes, HIDDEN, schedule.encoder_steps)
    students = nn.ModuleList([network, encoder])
    done = _resume(students, checkpoint)
    if done is None:
        _start(network, encoder, recordings, schedule, progress)
        _save(students, checkpoint, done := 0)
    students.to("cuda" if torch.cuda.is_available() else "cpu")
    total = max(network.steps, encoder.steps)
    while done < total:
        rng = np.random.default_rng(done)
        pool = render_pool(recordings, [*noises, *babble([r.samples for r in recordings], rng)], rng, progress)
        until = min(total, done + _ROUND_STEPS)
        for student in (encoder, network):
            _train(student, pool, range(student.steps * done // total, student.steps * until // total), rng, progress)
        _save(students, checkpoint, done := until)
    trained, tuned = (student.average.module.cpu().eval() for student in (network, encoder))
    assert isinstance(trained, SpeakerNetwork) and isinstance(tuned, RecurrentEncoder)
    return trained, tuned


def _start(
    network: Student, encoder: Student, recordings: Sequence[LabeledAudio], schedule: Schedule, progress: Progress
) -> None:
    """Each goes on from a trained network, which also places its class centers."""
    rng = np.random.default_rng(0)
    clean = clean_pool(recordings, rng, progress)
    pieces = clean.draw(_EXAMPLES, rng)
    if network.steps:
        bundle, example = Bundle.open(schedule.start), clean.network_inputs(pieces, 144, rng)
        earlier = imported(bundle["network.onnx"], bundle.backend("network").projection, example)
        network.network.load_state_dict(earlier.state_dict())
        network.place_centers(clean, rng)
    if encoder.steps:
        assert isinstance(encoder.network, RecurrentEncoder) and schedule.resemblyzer
        windows = map(torch.from_numpy, clean.encoder_inputs(pieces, ENCODER_FRAMES, rng))
        encoder.network.take_from_resemblyzer(schedule.resemblyzer, *windows)
        encoder.place_centers(clean, rng)


def _train(student: Student, pool: Pool, steps: range, rng: np.random.Generator, progress: Progress) -> None:
    """The optimizers start anew in each round, with a short warm-up, so a checkpoint needs only the weights."""
    optimizers = student.optimizers()
    for step in steps:
        student.zero_grad()
        torch.autograd.backward(student.loss(pool, rng))
        nn.utils.clip_grad_norm_(student.network.parameters(), _LONGEST_GRADIENT)
        share = min((step - steps.start + 1) / _WARM_UP_STEPS, 1 - step / student.steps)
        for optimizer in optimizers:
            optimizer.param_groups[0]["lr"] = optimizer.defaults["lr"] * share
            optimizer.step()
        student.average.update_parameters(student.network)
        progress(student.stage, (step + 1) / student.steps)


def _save(students: nn.Module, checkpoint: Path, steps: int) -> None:
    checkpoint.parent.mkdir(parents=True, exist_ok=True)
    partial = checkpoint.with_suffix(".partial")
    safetensors.torch.save_file(students.state_dict(), partial, {"steps": str(steps)})
    partial.replace(checkpoint)


def _resume(students: nn.Module, checkpoint: Path) -> int | None:
    if not checkpoint.exists():
        return None
    try:
        students.load_state_dict(safetensors.torch.load_file(checkpoint))
        with safe_open(checkpoint, "pt") as saved:
            return int(saved.metadata()["steps"])
    except (RuntimeError, safetensors.SafetensorError) as error:
        raise StreamerError(f"{checkpoint} is not a checkpoint for these speakers. Delete it to start over.") from error
