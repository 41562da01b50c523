"""A WAV file as one packet of a stream, as voice satellites send it.

Opening a general decoder for each of sixty packets a second would cost more than verifying the speaker.
"""

import struct
from collections.abc import Callable

import numpy as np

from streamer.arrays import Samples
from streamer.audio.g711 import decode_a_law, decode_mu_law
from streamer.errors import AudioError

_CHUNK = struct.Struct("<4sI")
_FORMAT = struct.Struct("<HHIIHH")
PCM, _FLOAT, _EXTENSIBLE = 1, 3, 0xFFFE
_MAX_CHUNKS = 32
_DECODERS: dict[tuple[int, int], Callable[[bytes], Samples]] = {
    (1, 16): lambda data: np.frombuffer(data, "<i2", len(data) // 2),
    (1, 24): lambda data: _upper_halves(data, 3),
    (1, 32): lambda data: _upper_halves(data, 4),
    (3, 32): lambda data: np.frombuffer(data, "<f4", len(data) // 4),
    (6, 8): decode_a_law,
    (7, 8): decode_mu_law,
}


def parse_wav(packet: bytes) -> tuple[Samples, int]:
    """The samples and their rate. Several channels may be several people, so they are refused."""
    samples, sample_rate = parse_channels(packet)
    if (channels := samples.shape[1]) != 1:
        raise AudioError(f"A WAV packet has {channels} channels. Send the caller's channel alone.")
    return samples[:, 0], sample_rate


def mixed_down(packet: bytes) -> bytes:
    """The packet as a mono one, in which every channel has an equal share."""
    samples, sample_rate = parse_channels(packet)
    if samples.shape[1] == 1:
        return packet
    with np.errstate(invalid="ignore", over="ignore"):  # the engine refuses what is not a number
        data: bytes = (samples.mean(axis=1) / (32768 if samples.dtype.kind == "i" else 1)).astype("<f4").tobytes()
    return wav_packet(data, _FLOAT, sample_rate, 4, 1)


def wav_packet(data: bytes, kind: int, sample_rate: int, width: int, channels: int) -> bytes:
    """Raw samples of `width` bytes each, with a header."""
    frame_size = width * channels
    layout = _FORMAT.pack(kind, channels, sample_rate, frame_size * sample_rate % 2**32, frame_size, 8 * width)
    body = b"WAVE" + _CHUNK.pack(b"fmt ", _FORMAT.size) + layout + _CHUNK.pack(b"data", len(data)) + data
    return _CHUNK.pack(b"RIFF", len(body)) + body


def parse_channels(packet: bytes) -> tuple[Samples, int]:
    """The samples (samples, channels) and their rate."""
    if packet[:4] != b"RIFF" or packet[8:12] != b"WAVE":
        raise AudioError("A packet is not a WAV file. With the encoding wav, each message is a whole file.")
    layout, position = b"", 12
    for _ in range(_MAX_CHUNKS):
        if position + _CHUNK.size > len(packet):
            break
        name, size = _CHUNK.unpack_from(packet, position)
        position += _CHUNK.size
        if name == b"fmt ":
            layout = packet[position : position + size]
        elif name == b"data" and len(layout) >= _FORMAT.size:
            # Writers that cannot seek leave the size at 0.
            return _decode(layout, packet[position : position + size] if size else packet[position:])
        position += size + size % 2
    raise AudioError("A WAV packet is cut short: it has no format or no data.")


def _decode(layout: bytes, data: bytes) -> tuple[Samples, int]:
    kind, channels, sample_rate, _, _, bits = _FORMAT.unpack_from(layout)
    if kind == _EXTENSIBLE:
        kind = int.from_bytes(layout[24:26], "little")
    if not channels:
        raise AudioError("A WAV packet is damaged: it has no channels.")
    if (kind, bits) not in _DECODERS:
        raise AudioError(
            f"A WAV packet has format {kind} with {bits} bits. Send PCM of 16 to 32 bits, 32-bit float or G.711."
        )
    samples = _DECODERS[kind, bits](data)
    return samples[: len(samples) // channels * channels].reshape(-1, channels), sample_rate


def _upper_halves(data: bytes, width: int) -> Samples:
    """The top 16 bits of little-endian samples of `width` bytes."""
    samples = np.frombuffer(data, np.uint8, len(data) // width * width).reshape(-1, width)
    return samples[:, -2:].copy().view("<i2").ravel()
