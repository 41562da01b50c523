"""Telephone-band spectral features. One log-mel spectrum serves every model."""

import numpy as np

from streamer.arrays import Floats

RATE = 8000
WIDE_RATE = 16_000
"""For the embedders that can use more than the telephone's band."""
HOP = 80
FRAMES_PER_SECOND = RATE // HOP
BLOCK = 25
"""Speech frames from one update to the next."""
WINDOW = 256
OVERLAP = WINDOW - HOP
BANDS = 48
SILENT_POWER = 1e-13


def mel(hertz: Floats) -> Floats:
    return 1127 * np.log1p(hertz / 700)


def mel_filters(bands: int, size: int, rate: int, low: float, high: float) -> Floats:
    """Triangles (size // 2 + 1, bands) on the mel scale, for a transform of `size` samples."""
    edges = np.linspace(mel(np.array(low)), mel(np.array(high)), bands + 2)
    bins = mel(np.fft.rfftfreq(size, 1 / rate))[:, None]
    triangles: Floats = np.maximum(0, 1 - abs(bins - edges[1:-1]) / (edges[1] - edges[0]))
    return triangles


_TAPER = np.hanning(WINDOW + 1)[:-1].astype(np.float32)
# Under this taper a DC offset reaches the first two bins only, and the lowest triangle starts above them.
# The filters are float64, so that how a batch is multiplied never shows in the float32 result.
FILTERS = mel_filters(BANDS, WINDOW, RATE, 80, 3900)


def windows(samples: Floats) -> Floats:
    """A view (..., frames, WINDOW) of samples (..., OVERLAP + frames * HOP)."""
    frames = max(0, (samples.shape[-1] - OVERLAP) // HOP)
    step = samples.strides[-1]
    shape, strides = (*samples.shape[:-1], frames, WINDOW), (*samples.strides[:-1], HOP * step, step)
    return np.lib.stride_tricks.as_strided(samples, shape, strides, writeable=False)


def log_mel(frames: Floats) -> Floats:
    """Natural-log band powers (frames, BANDS) of windows (frames, WINDOW)."""
    parts = np.fft.rfft(frames * _TAPER, norm="forward").view(frames.dtype)
    parts *= parts
    power = (parts[:, ::2] + parts[:, 1::2]).astype(np.float64)
    bands = (power @ FILTERS).astype(np.float32)
    bands += SILENT_POWER
    return np.log(bands, out=bands)


def speech_spectra(speech: Floats) -> Floats:
    """A spectrum for each 10 ms of audio from which the silence is already gone."""
    return log_mel(windows(np.pad(speech, (OVERLAP, 0), "edge")))


def level_db(frames: Floats) -> Floats:
    """The power of each frame (..., samples) about its own mean, in dB below full scale."""
    deviations = centered(frames)
    levels: Floats = 10 * np.log10(np.vecdot(deviations, deviations) / frames.shape[-1] + SILENT_POWER)
    return levels


def centered(frames: Floats) -> Floats:
    """Frames (..., samples) without their DC offset."""
    deviations: Floats = frames - np.einsum("...i->...", frames)[..., None] / frames.shape[-1]
    return deviations
