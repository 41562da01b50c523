"""Audio from a file, an upload or a pipe, as mono chunks."""

import io
import math
import os
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from itertools import chain
from numbers import Real
from pathlib import Path
from typing import BinaryIO

import numpy as np

from streamer.arrays import Floats
from streamer.errors import AudioError
from streamer.transports.channels import ChannelSurvey, Listener, parse_channel
from streamer.transports.formats.decoding import check_packets, decode

Source = str | os.PathLike[str] | bytes | bytearray | memoryview | BinaryIO
_FILE_BLOCK_SECONDS = 4.0
_PIPE_BLOCK_SECONDS = 0.1
_FOREVER = 1e12  # Seconds: past the end of any file, and still a whole number of samples.
_LOWEST_RATE, _HIGHEST_RATE = 1000, 384_000


@dataclass(frozen=True)
class AudioStream:
    """Mono float32 chunks in [-1, 1], read as they are asked for."""

    sample_rate: int
    chunks: Iterator[Floats]


@contextmanager
def open_audio(
    source: Source,
    *,
    name: str | None = None,
    engine: Listener | None = None,
    channel: int | str | None = None,
    start: float = 0.0,
    end: float | None = None,
    max_seconds: float | None = None,
) -> Iterator[AudioStream]:
    """Read audio in constant memory. Opening it and reading its chunks both raise AudioError.

    `name` stands for the source in errors, and its suffix tells the format of a file without a header. `channel` is
    "left", "right" or a number from 1. Without one, `engine` checks that the channels hold a single voice (code
    `two_voices`); without either, they must be copies or silent. Audio beyond `max_seconds`, or with more samples than
    that much of 48 kHz stereo, is an error (code `too_long`).
    """
    name = name or (os.fspath(source) if isinstance(source, str | os.PathLike) else "The audio")
    channel = None if channel is None else _channel_number(channel)
    start, end = _seconds("start", start), _FOREVER if end is None else _seconds("end", end)
    if end <= start:
        raise AudioError(f"The end ({end:g} s) is not after the start ({start:g} s).")
    max_seconds = None if max_seconds is None else _seconds("max_seconds", max_seconds)
    with ExitStack() as stack:
        file = _as_file(source, stack)
        if max_seconds is not None and end > max_seconds and file.seekable():
            check_packets(file, name, max_seconds)

        def read() -> tuple[int, int, Iterator[Floats]]:
            timed = stack.enter_context(closing(_excerpt(file, name, start, end, max_seconds)))
            rate, first = next(timed)
            return rate, len(first), chain([first], (block for _, block in timed))

        rate, channels, blocks = read()
        if channel is not None and channel > channels:
            raise AudioError(f"{name} has no channel {channel}: it has {channels}, counted from 1.")
        if channel is None and channels > 1:
            survey = ChannelSurvey(engine or _AnySoundIsAVoice(), name, rate, channels)
            if not file.seekable():
                yield AudioStream(rate, survey.follow(blocks))
                return
            channel = survey.choose(blocks) + 1
            _, _, blocks = read()
        index = (channel or 1) - 1
        yield AudioStream(rate, (np.ascontiguousarray(block[index]) for block in blocks))


def read_audio(
    source: Source,
    *,
    name: str | None = None,
    engine: Listener | None = None,
    channel: int | str | None = None,
    start: float = 0.0,
    end: float | None = None,
    max_seconds: float | None = None,
    sample_rate: int | None = None,
) -> tuple[Floats, int]:
    """All the samples that `open_audio` gives and their rate, which is `sample_rate` if one is asked for."""
    if sample_rate is not None and not (isinstance(sample_rate, Real) and _LOWEST_RATE <= sample_rate <= _HIGHEST_RATE):
        raise AudioError(f"The sample rate must be from {_LOWEST_RATE} to {_HIGHEST_RATE} Hz, not {sample_rate!r}.")
    with open_audio(
        source, name=name, engine=engine, channel=channel, start=start, end=end, max_seconds=max_seconds
    ) as audio:
        samples = np.concatenate(list(audio.chunks))
    if sample_rate is None or sample_rate == audio.sample_rate:
        return samples, audio.sample_rate
    import soxr

    return soxr.resample(samples, audio.sample_rate, sample_rate).clip(-1, 1), sample_rate


def _seconds(what: str, value: object) -> float:
    if not isinstance(value, Real) or math.isnan(value) or value < 0:
        raise AudioError(f"{what} must be a number of seconds from 0 up, not {value!r}.")
    return min(float(value), _FOREVER)


def _channel_number(channel: object) -> int:
    try:
        return parse_channel(str(channel))
    except ValueError as error:
        raise AudioError(f"The channel {channel!r} {error}.") from None


def _as_file(source: Source, stack: ExitStack) -> BinaryIO:
    if isinstance(source, bytes | bytearray | memoryview):
        return io.BytesIO(bytes(source))
    if isinstance(source, str | os.PathLike):
        try:
            return stack.enter_context(Path(source).open("rb", buffering=0))
        except OSError as error:
            raise AudioError(f"{source}: {error.strerror}.") from None
        except ValueError:
            raise AudioError(f"{source!r:.80} is not a path. Give a file's contents as bytes.") from None
    if isinstance(source, io.TextIOBase) or not hasattr(source, "seekable") or getattr(source, "closed", False):
        raise AudioError(f'Audio is read from a path, bytes or a file that is open as "rb", not from {source!r:.80}.')
    return source


def _excerpt(
    file: BinaryIO, name: str, start: float, end: float, max_seconds: float | None
) -> Generator[tuple[int, Floats], None, None]:
    position = rate = 0
    block_seconds = _FILE_BLOCK_SECONDS if file.seekable() else _PIPE_BLOCK_SECONDS
    for rate, block in decode(file, name, block_seconds=block_seconds, max_seconds=max_seconds):
        first, last = max(0, round(start * rate) - position), round(end * rate) - position
        position += block.shape[1]
        if first < block.shape[1]:
            yield rate, block[:, first:last]
            if last <= block.shape[1]:
                return
    if position <= round(start * rate):
        raise AudioError(f"{name} ends at {position / rate:.1f} s, before the start at {start:g} s.")


class _AnySoundIsAVoice:
    """Stands in where there is no model to ask, and errs on the side of asking for a channel."""

    def speech_seconds(self, samples: Floats, *, sample_rate: int) -> float:
        return len(samples) / sample_rate if samples.std() > 1e-3 else 0.0

    def voices_differ(self, first: Floats, second: Floats, /, *, sample_rate: int) -> bool:
        return True
