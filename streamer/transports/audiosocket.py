"""Asterisk's AudioSocket: over TCP, a type byte, a big-endian 16-bit length and the payload."""

import struct
from typing import NamedTuple

import numpy as np

HANG_UP, UUID, SILENCE, DTMF, AUDIO, ERROR = 0x00, 0x01, 0x02, 0x03, 0x10, 0xFF
# Audio is 16-bit little-endian mono, and its type gives its rate.
SAMPLE_RATES = dict(enumerate((8000, 12000, 16000, 24000, 32000, 44100, 48000, 96000, 192000), start=AUDIO))
FRAME_SECONDS = 0.02
# Asterisk labels other rates as 8 kHz too. These are the sizes of its frames then; 12 kHz is too like 30 ms at 8 kHz.
WIDEBAND_RATES = {round(2 * rate * FRAME_SECONDS): rate for rate in SAMPLE_RATES.values() if rate >= 16000}

_HEADER = struct.Struct("!BH")
SILENT_FRAME = _HEADER.pack(AUDIO, 320) + bytes(320)

# A codec's bytes, read as samples, average half of full scale. Speech that loud would be all clipping.
_ENCODED_LEVEL = 10_000
_ENCODED_OVERLAP = 0.85


class Frame(NamedTuple):
    kind: int
    payload: bytes


def split_frames(data: bytes) -> tuple[list[Frame], bytes]:
    """The whole frames in `data`, and the rest, which belongs before the next read."""
    frames, position = [], 0
    while position + _HEADER.size <= len(data):
        kind, size = _HEADER.unpack_from(data, position)
        end = position + _HEADER.size + size
        if end > len(data):
            break
        frames.append(Frame(kind, data[end - size : end]))
        position = end
    return frames, data[position:]


def is_encoded(audio: bytes) -> bool:
    """Whether these are the bytes of G.711 or another codec. In 16-bit samples, low and high bytes are unalike."""
    count = len(audio) // 2
    if not count or np.abs(np.frombuffer(audio, "<i2", count), dtype=np.float32).mean() < _ENCODED_LEVEL:
        return False
    nibbles = np.frombuffer(audio, np.uint8, 2 * count) >> 4
    low, high = (np.bincount(nibbles[first::2], minlength=16) for first in (0, 1))
    return bool(np.minimum(low, high).sum() >= _ENCODED_OVERLAP * count)
