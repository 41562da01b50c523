"""Fitting the check for a misstated sample rate, on speech that is misread on purpose."""

from collections.abc import Sequence
from dataclasses import astuple

import numpy as np
import torch
from torch import nn

from streamer.arrays import Floats
from streamer.audio.features import BANDS, BLOCK, RATE
from streamer.audio.gate import Gate
from streamer.audio.rate_check import FEWEST_BLOCKS, SPAN, SPANS, RateCheck
from streamer.channel.simulator import colored_noise, equalized, random_channel
from streamer.training.augment import at_speed
from streamer.training.corpus import LabeledAudio

# The share of tries for each real sample rate over the stated one. Beyond these the gate hears next to no speech.
_SHARES = {1 / 3: 0.06, 1 / 2: 0.33, 1: 0.33, 2: 0.22, 3: 0.06}
# Training speech ends at 4 kHz, so at half speed it leaves the upper bands empty, as wideband speech does not.
# A second network hears only the bands up to 1.6 kHz, where the two are alike.
_LOW_BANDS = 29
_FRAMES = FEWEST_BLOCKS * BLOCK
_HERTZ = np.linspace(0, RATE / 2, 257)
_ORDERS = np.arange(1, 13)[:, None]
_COLORINGS = np.cos(np.pi * _ORDERS * (np.arange(BANDS) + 0.5) / BANDS) * 0.6 / _ORDERS
_BATCH = 128
# The log odds at which a wrong rate is plain. High voices come nearer to double speed than deep ones to half.
_PLAINLY_SLOW, _PLAINLY_FAST = 1.0, 2.0


def train_rate_check(
    recordings: Sequence[LabeledAudio], noises: Sequence[Floats], gate: Gate, tries: int = 45_000, steps: int = 8000
) -> RateCheck:
    rng = np.random.default_rng(0)
    return fit_rate_check(*render_examples(recordings, noises, gate, tries, rng), steps)


def render_examples(
    recordings: Sequence[LabeledAudio], noises: Sequence[Floats], gate: Gate, tries: int, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """The seconds of speech (examples, frames, BANDS) that the gate passes, and the slowdown of each."""
    examples, slowdowns = [], []
    for slowdown in rng.choice(list(_SHARES), tries, p=list(_SHARES.values())).tolist():
        samples = recordings[int(rng.integers(len(recordings)))].samples
        piece = samples.take(rng.integers(len(samples)) + np.arange(int(3 * RATE / slowdown**0.7)), mode="wrap")
        stream = gate.start(RATE)
        stream.push(_misread(piece, slowdown, rng, noises))
        spectra = np.concatenate([heard.spectra for heard in gate.drain(stream)]).astype(np.float16)
        for start in range(0, len(spectra) - _FRAMES + 1, _FRAMES):
            examples.append(spectra[start : start + _FRAMES])
            slowdowns.append(slowdown)
    return np.array(examples), np.array(slowdowns)


def _misread(speech: Floats, slowdown: float, rng: np.random.Generator, noises: Sequence[Floats]) -> Floats:
    channel, way = random_channel(rng, noise=0.3), rng.random()
    if way < 0.45:
        speech = channel(speech, rng, noises)
    # Voices at the right rate range wider than anyone's, so that the deepest and the highest are well inside.
    spread = 0.16 if slowdown == 1 else 0.1
    speech = at_speed(speech, float(np.exp(rng.uniform(-spread, spread))) / slowdown)
    # Where a line cuts off must not decide alone: a muffled or tinny line is no wrong rate.
    if way > (0.75 if slowdown == 1 else 0.9):
        speech = channel(speech, rng, noises)
    if slowdown == 1 and rng.random() < 0.2:
        low, high = rng.uniform(50, 800), rng.uniform(1500, 3500)
        speech = equalized(speech, -10 * np.log10((1 + (low / (_HERTZ + 1)) ** 6) * (1 + (_HERTZ / high) ** 30)))
    level, floor = 10 ** rng.uniform(-2.2, -0.9), 10 ** rng.uniform(-6, -3.3)
    heard: Floats = speech * level / (speech.std() + 1e-9) + colored_noise(len(speech), rng) * floor
    return heard.astype(np.float32)


def fit_rate_check(examples: Floats, slowdowns: Floats, steps: int) -> RateCheck:
    """Two networks, joined side by side into one."""
    torch.manual_seed(0)
    spans = examples.reshape(-1, BLOCK, BANDS)[:, : SPANS * SPAN].reshape(len(examples), -1, SPAN * BANDS)
    whole = _fit(spans, slowdowns, BANDS, steps)
    low = _fit(spans[slowdowns >= 1], slowdowns[slowdowns >= 1], _LOW_BANDS, steps)
    first, first_bias, second, second_bias, last, last_bias, classes = zip(astuple(whole), astuple(low), strict=True)
    return RateCheck(
        np.hstack(first),
        np.hstack(first_bias),
        _side_by_side(*second),
        np.hstack(second_bias),
        _side_by_side(*last),
        np.hstack(last_bias),
        np.hstack(classes),
    )


def _side_by_side(one: Floats, other: Floats) -> Floats:
    return np.vstack([np.pad(one, ((0, 0), (0, other.shape[1]))), np.pad(other, ((0, 0), (one.shape[1], 0)))])


def _fit(spans: Floats, slowdowns: Floats, bands: int, steps: int, width: int = 48) -> RateCheck:
    """On spans (examples, spans, SPAN * BANDS), of which only the lowest `bands` are heard."""
    classes, labels = np.unique(slowdowns, return_inverse=True)
    whitening = _whitening(spans[:, 0], bands)
    center = spans[:, 0].mean(axis=0, dtype=np.float32) @ whitening
    inputs = torch.from_numpy(np.array([(example @ whitening - center).astype(np.float16) for example in spans]))
    colorings = torch.from_numpy(np.tile(_COLORINGS, SPAN) @ whitening).float()
    layers = nn.Linear(len(center), width), nn.Linear(width, width // 2), nn.Linear(width // 2, len(classes))
    network = nn.Sequential(layers[0], nn.ReLU(), layers[1], nn.ReLU(), layers[2])
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 8e-3, total_steps=steps)
    for batch in torch.randint(len(inputs), (steps, _BATCH)):
        logits = network(inputs[batch].float() + torch.randn(_BATCH, 1, len(colorings)) @ colorings)
        targets = torch.from_numpy(labels)[batch]
        # The loss of single spans keeps a few loud votes from deciding a whole second.
        alone = nn.functional.cross_entropy(logits.flatten(0, 1), targets.repeat_interleave(logits.shape[1]))
        optimizer.zero_grad()
        torch.autograd.backward(nn.functional.cross_entropy(logits.mean(dim=1), targets) + 0.1 * alone)
        optimizer.step()
        schedule.step()
    first, second, last = (layer.weight.detach().numpy().T for layer in layers)
    first_bias, second_bias, last_bias = (layer.bias.detach().numpy() for layer in layers)
    wrong = classes[classes != 1]
    against_right = (np.eye(len(classes)) - (classes == 1)[:, None])[:, classes != 1].astype(np.float32)
    return RateCheck(
        whitening @ first,
        first_bias - center @ first,
        second,
        second_bias,
        last @ against_right,
        last_bias @ against_right - np.where(wrong > 1, _PLAINLY_SLOW, _PLAINLY_FAST).astype(np.float32),
        wrong,
    )


def _whitening(spans: Floats, bands: int) -> Floats:
    """Takes those bands, less their mean, and shrinks a line's coloring to the size of the pitch's fine structure."""
    chosen = np.eye(SPAN * BANDS)[:, np.arange(SPAN * BANDS) % BANDS < bands]
    leveled = chosen - chosen.mean(axis=1, keepdims=True)
    variances, axes = np.linalg.eigh(np.cov((spans @ leveled).T))
    whitening: Floats = (leveled @ axes / np.sqrt(variances + 1)).astype(np.float32)
    return whitening
