"""Packets as other programs make them."""

import struct
import subprocess

from tests.parts import program


def rtp_packet(sequence, payload, payload_type=0, source=1):
    return struct.pack("!BBHII", 0x80, payload_type, sequence % 65536, 160 * sequence, source) + payload


def rtp_stream(audio, first=0, source=1, size=160, payload_type=0):
    pieces = (audio[start : start + size] for start in range(0, len(audio), size))
    return [rtp_packet(first + index, piece, payload_type, source) for index, piece in enumerate(pieces)]


def frame(kind, payload=b""):
    """Of AudioSocket."""
    return struct.pack("!BH", kind, len(payload)) + payload


def frames(audio, size=320, kind=0x10):
    return [frame(kind, audio[start : start + size]) for start in range(0, len(audio), size)]


def g711(samples, law="mulaw"):
    return ffmpeg(samples.tobytes(), "-f", law, given=("-f", "s16le"))


def ffmpeg(data, *wanted, given=()):
    command = [program("ffmpeg"), "-v", "error", *given, "-i", "-", *wanted, "-"]
    return subprocess.run(command, input=data, capture_output=True, check=True).stdout
