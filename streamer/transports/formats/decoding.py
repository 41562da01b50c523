"""Decode one audio file with FFmpeg, which is never let open anything else."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from typing import Any, BinaryIO

import av
import numpy as np

from streamer.arrays import Floats
from streamer.errors import AudioError
from streamer.transports.formats.containers import unwrap
from streamer.transports.formats.feed import Feed, WholeFile
from streamer.transports.formats.limit import Limit

# Containers that hold their own audio. Playlists, concat lists and session descriptions name other files and URLs.
_CONTAINERS = "aac,ac3,aiff,amr,asf,au,avi,caf,flac,matroska,mov,mp3,nistsphere,ogg,w64,wav,wv"
# Where the stated duration is exact. Elsewhere FFmpeg may guess it from the bit rate.
_EXACT_DURATION = {"flac", "mov"}
# Up to version 18, the last for Python 3.11, PyAV fails on a tag that is not UTF-8. Later ones refuse this option.
_ANY_TAGS: dict[str, Any] = {"metadata_errors": "ignore"} if int(av.__version__.split(".")[0]) <= 18 else {}
MIN_RATE, MAX_RATE = 8000, 192_000
MAX_CHANNELS = 8
_MAX_BLOCK_SAMPLES = 2**18
_MAX_PEAK = 8.0  # Lossy codecs overshoot full scale, but not by this much.


def decode(
    file: BinaryIO, name: str, *, block_seconds: float, max_seconds: float | None = None
) -> Iterator[tuple[int, Floats]]:
    """Yield the sample rate and float32 blocks (channels, samples) in [-1, 1]: at least one, or an AudioError."""
    with _open(file, name) as track:
        frames = track.frames(Limit(name, max_seconds))
        if (first := next(frames, None)) is None:
            raise AudioError(f"{name} holds no audio.")
        rate, channels = first.sample_rate, first.layout.nb_channels
        if not MIN_RATE <= rate <= MAX_RATE:
            raise AudioError(f"{name} is sampled at {rate:,} Hz, outside the range of {MIN_RATE:,} to {MAX_RATE:,} Hz.")
        if channels > MAX_CHANNELS:
            raise AudioError(f"{name} has {channels} channels, and at most {MAX_CHANNELS} can be read.")
        size = min(int(block_seconds * rate), _MAX_BLOCK_SAMPLES // channels)
        converter = av.AudioResampler(format="flt", frame_size=size)
        for frame in chain([first], frames, [None]):
            if frame is not None:
                frame.pts = None  # Browsers and joined files have time stamps that jump.
            for block in converter.resample(frame):
                yield rate, _in_range(np.asarray(block.to_ndarray(), np.float32).reshape(-1, channels).T, name)


def check_packets(file: BinaryIO, name: str, max_seconds: float) -> None:
    """Refuse a file that is too long or not whole, at a small part of the cost of decoding it."""
    limit = Limit(name, max_seconds)
    with _open(file, name) as track:
        codec, tick = track.stream.codec_context, float(track.stream.time_base or 0)
        for packet in track.packets():
            limit.count_packet(max(0, packet.duration or 0) * tick, codec.sample_rate, codec.channels)


class _Track:
    """The one audio track of a container. `seconds` is how much of it has been read."""

    def __init__(self, container: av.container.InputContainer, feed: Feed | WholeFile, name: str) -> None:
        self._container, self._feed, self._name = container, feed, name
        self.seconds = 0.0
        tracks = [stream for stream in container.streams.audio if stream.codec_context is not None]
        if not tracks:
            raise AudioError(f"{name} has no audio track that can be decoded.")
        if len(tracks) > 1:
            raise AudioError(
                f"{name} has {len(tracks)} audio tracks. Take out the speaker's, as with ffmpeg -map 0:a:0."
            )
        self.stream = tracks[0]

    def packets(self) -> Iterator[Any]:
        first, last = None, 0
        for packet in self._container.demux(self.stream):
            last = packet.pos or last
            first = last if first is None else first
            yield packet
        self._feed.finish(first or 0, last)

    def frames(self, limit: Limit) -> Iterator[av.AudioFrame]:
        for packet in self.packets():
            try:
                frames = packet.decode()
            except av.FFmpegError:
                if bytes(packet).strip(b"\0"):  # Zeros are padding.
                    raise
                frames = []
            seconds = sum(frame.samples / frame.sample_rate for frame in frames)
            limit.count_packet(seconds, self.stream.codec_context.sample_rate, self.stream.codec_context.channels)
            self.seconds += seconds
            yield from frames
        if self._container.format.name.split(",")[0] in _EXACT_DURATION:
            stated = float((self.stream.duration or 0) * (self.stream.time_base or 0))
            if self.seconds < 0.95 * stated - 0.5:
                raise AudioError(
                    f"{self._name} is cut short: it holds {self.seconds:.1f} s of {stated:.1f} s. Copy it again."
                )


@contextmanager
def _open(file: BinaryIO, name: str) -> Iterator[_Track]:
    """Whatever goes wrong while the track is in use becomes an AudioError."""
    try:
        feed = unwrap(file, name)
        with _container(feed, name) as container:
            track = _Track(container, feed, name)
            try:
                yield track
            except (av.FFmpegError, ValueError) as error:
                feed.check()
                cause = error.strerror if isinstance(error, av.FFmpegError) else "its format changes"
                after = f" after {track.seconds:.1f} s" if track.seconds else ""
                raise AudioError(f"{name} is damaged or cut short{after} ({cause}).") from None
    except OSError as error:
        raise AudioError(f"{name} cannot be read: {error.strerror or error}.") from None


def _container(feed: Feed | WholeFile, name: str) -> av.container.InputContainer:
    form = feed.demuxer.name
    options = {**feed.demuxer.options, "format_whitelist": form or _CONTAINERS, "protocol_whitelist": "none"}
    # By default FFmpeg studies the first seconds of a stream, and so holds back a live one.
    if form is not None:
        options["probesize"] = "4096"
    elif isinstance(feed, Feed):
        options["analyzeduration"] = "100000"  # Microseconds. A small probesize would stop it at padding.
    try:
        container: av.container.InputContainer = av.open(feed, "r", format=form, container_options=options, **_ANY_TAGS)
    except (av.FFmpegError, OSError):
        feed.check()
        raise AudioError(
            f"{name} is not an audio file, or is cut short. Use WAV, FLAC, MP3, M4A, Ogg, WebM or AMR."
        ) from None
    return container


def _in_range(block: Floats, name: str) -> Floats:
    peak = np.abs(block).max()
    if not np.isfinite(peak):
        raise AudioError(f"{name} holds samples that are NaN or infinite. Export it again.")
    if peak > _MAX_PEAK:
        raise AudioError(f"{name} holds samples of {peak:.0f}, and full scale is 1. Export it again as 16-bit audio.")
    return block.clip(-1, 1)
