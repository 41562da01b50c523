"""Audio from a file, an upload or a pipe, as mono chunks."""

import io
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import BinaryIO

import numpy as np

from streamer.arrays import Floats
from streamer.errors import AudioError
from streamer.transports.channels import ChannelSurvey, Listener
from streamer.transports.decoding import decode

Source = str | Path | bytes | BinaryIO
_FILE_BLOCK_SECONDS = 4.0
_PIPE_BLOCK_SECONDS = 0.1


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
    channel: int | None = None,
    start: float = 0.0,
    end: float | None = None,
    max_seconds: float | None = None,
) -> Iterator[AudioStream]:
    """Read audio in constant memory. Opening it and reading its chunks both raise AudioError.

    `name` stands for the source in errors, and its suffix tells the format of a file without a header. `channel` counts
    from 1. Without one, `engine` checks that the channels hold a single voice (code `two_voices`); without either, they
    must be copies or silent. Audio beyond `max_seconds` is an error (code `too_long`).
    """
    name = name or (str(source) if isinstance(source, str | Path) else "The audio")
    with ExitStack() as stack:
        file = _as_file(source, stack)

        def read() -> tuple[int, int, Iterator[Floats]]:
            timed = stack.enter_context(closing(_excerpt(file, name, start, end, max_seconds)))
            rate, first = next(timed)
            return rate, len(first), chain([first], (block for _, block in timed))

        rate, channels, blocks = read()
        if channel is not None and not 1 <= channel <= channels:
            raise AudioError(f"{name} has no channel {channel}: it has {channels}, counted from 1.")
        if channel is None and channels > 1:
            survey = ChannelSurvey(engine or _AnySoundIsAVoice(), name, rate, channels)
            if not file.seekable():
                yield AudioStream(rate, _mix_while_surveying(blocks, survey))
                return
            for block in blocks:
                survey.hear(block)
                if survey.settled:
                    break
            channel = survey.conclude() + 1
            _, _, blocks = read()
        index = (channel or 1) - 1
        yield AudioStream(rate, (np.ascontiguousarray(block[index]) for block in blocks))


def read_audio(
    source: Source,
    *,
    name: str | None = None,
    engine: Listener | None = None,
    channel: int | None = None,
    start: float = 0.0,
    end: float | None = None,
    max_seconds: float | None = None,
    sample_rate: int | None = None,
) -> tuple[Floats, int]:
    """All the samples that `open_audio` gives and their rate, which is `sample_rate` if one is asked for."""
    with open_audio(
        source, name=name, engine=engine, channel=channel, start=start, end=end, max_seconds=max_seconds
    ) as audio:
        samples = np.concatenate(list(audio.chunks))
    if sample_rate is None or sample_rate == audio.sample_rate:
        return samples, audio.sample_rate
    import soxr

    return soxr.resample(samples, audio.sample_rate, sample_rate).clip(-1, 1), sample_rate


def _as_file(source: Source, stack: ExitStack) -> BinaryIO:
    if isinstance(source, bytes):
        return io.BytesIO(source)
    if not isinstance(source, str | Path):
        return source
    try:
        return stack.enter_context(Path(source).open("rb", buffering=0))
    except OSError as error:
        raise AudioError(f"{source}: {error.strerror}.") from None


def _excerpt(
    file: BinaryIO, name: str, start: float, end: float | None, max_seconds: float | None
) -> Generator[tuple[int, Floats], None, None]:
    position = rate = 0
    for rate, block in decode(
        file, name, block_seconds=_FILE_BLOCK_SECONDS if file.seekable() else _PIPE_BLOCK_SECONDS
    ):
        first = max(0, round(start * rate) - position)
        last = None if end is None else round(end * rate) - position
        position += block.shape[1]
        if max_seconds is not None and position > max_seconds * rate:
            raise AudioError(f"{name} is longer than the limit of {max_seconds:g} s.", code="too_long")
        if first < block.shape[1]:
            yield rate, block[:, first:last]
            if last is not None and last <= block.shape[1]:
                return
    if position <= round(start * rate):
        raise AudioError(f"{name} ends at {position / rate:.1f} s, before the start at {start:g} s.")


def _mix_while_surveying(blocks: Iterator[Floats], survey: ChannelSurvey) -> Iterator[Floats]:
    """A pipe can be read only once, so a second voice ends it with an error when that voice has been heard."""
    for block in blocks:
        survey.hear(block)
        yield block.mean(axis=0)
    survey.conclude()


class _AnySoundIsAVoice:
    """Stands in where there is no model to ask, and errs on the side of asking for a channel."""

    def speech_seconds(self, samples: Floats, *, sample_rate: int) -> float:
        return len(samples) / sample_rate if samples.std() > 1e-3 else 0.0

    def voices_differ(self, first: Floats, second: Floats, /, *, sample_rate: int) -> bool:
        return True
