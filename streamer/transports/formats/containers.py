"""Tell a file's container, and hand FFmpeg its audio in a form that it reads rightly and to the end."""

import io
import re
import struct
from collections.abc import Iterator
from pathlib import PurePath
from typing import BinaryIO

import numpy as np

from streamer.errors import AudioError
from streamer.transports.formats.byte_stream import ByteStream
from streamer.transports.formats.chunks import AIFF, CAF, MP4, RIFF, RIFX, WAVE64, Chunks, Layout
from streamer.transports.formats.feed import SIGNATURE, SIGNATURE_BYTES, Demuxer, Feed, WholeFile

MAX_HELD_BYTES = 256 * 2**20


def _samples(encoding: str, rate: int, channels: int = 1) -> Demuxer:
    return Demuxer(encoding, {"sample_rate": str(rate), "ch_layout": f"{channels}C"})


# What a PBX saves without a header, by suffix.
_HEADERLESS = {
    **dict.fromkeys((".ulaw", ".ul", ".mulaw", ".pcmu"), _samples("mulaw", 8000)),
    **dict.fromkeys((".alaw", ".al", ".pcma"), _samples("alaw", 8000)),
    **dict.fromkeys((".sln", ".slin"), _samples("s16le", 8000)),
    ".sln16": _samples("s16le", 16000),
    ".gsm": Demuxer("gsm"),
    ".g722": Demuxer("g722"),
}
_SUFFIXES = "3ga 3gp aac aif aifc aiff amr au awb caf flac m4a mka mp3 mp4 oga ogg opus sph w64 wav wav49 webm wma wv"
AUDIO_SUFFIXES = {*_HEADERLESS, *(f".{suffix}" for suffix in _SUFFIXES.split())}

_LAYOUTS = {
    rb"(RIFF|RF64)....WAVE": RIFF,
    rb"RIFX....WAVE": RIFX,
    rb"riff\x2e\x91": WAVE64,
    rb"FORM....AIF[FC]": AIFF,
    rb"caff\x00\x01": CAF,
    rb"\x00...(ftyp|moov|mdat|wide|free)": MP4,
}
# FFmpeg's names for plain samples, with {} for the byte order: by WAV's format tag and bits, and by AU's encoding.
_WAV_SAMPLES = {
    **{(1, 8): "u8", (1, 16): "s16{}", (1, 24): "s24{}", (1, 32): "s32{}"},
    **{(3, 32): "f32{}", (3, 64): "f64{}", (6, 8): "alaw", (7, 8): "mulaw"},
}
_AU_SAMPLES = {1: "mulaw", 2: "s8", 3: "s16{}", 4: "s24{}", 5: "s32{}", 6: "f32{}", 7: "f64{}", 27: "alaw"}
_AU_ORDERS = {b".snd": "be", b"dns.": "le", b"\0ds.": "le"}
_WAV_FORMAT = "HHIIHH"
_GSM, _EXTENSIBLE = 0x31, 0xFFFE


def unwrap(file: BinaryIO, name: str) -> Feed | WholeFile:
    if file.seekable():
        file.seek(0)
    stream = ByteStream(file, name)
    if not stream.peek(1):
        raise AudioError(f"{name} is empty.")
    while stream.skip_tag():
        pass
    head = stream.peek(SIGNATURE_BYTES)
    layout = next((layout for start, layout in _LAYOUTS.items() if re.match(start, head, re.DOTALL)), None)
    if layout in (CAF, MP4) or head.startswith(b"wvpk"):
        return _whole(file if file.seekable() else _held(stream), name, layout)
    if layout is not None:
        return _chunked(file, stream, layout)
    if head[:4] in _AU_ORDERS and (feed := _au(stream)):
        return feed
    if SIGNATURE.match(head):
        # In the others, FFmpeg would decode a second file with the first one's codec and settings.
        return Feed(name, Demuxer(), stream.pieces(), chainable=head.startswith((b"OggS", b"fLaC")))
    if demuxer := _HEADERLESS.get(PurePath(name).suffix.lower()):
        return Feed(name, demuxer, stream.pieces())
    return Feed(name, Demuxer(), stream.pieces_between_tags(), chainable=True)


def _whole(file: BinaryIO, name: str, layout: Layout | None) -> WholeFile:
    if layout is not None:
        file.seek(0)
        chunks = Chunks(ByteStream(file, name), layout)
        chunks.find_audio()
        Feed(name, Demuxer(), chunks.audio(), delimited=chunks.audio_bytes is not None).finish()
    return WholeFile(file)


def _held(stream: ByteStream) -> BinaryIO:
    """In memory, because a temporary file would leave the speech on a disk."""
    file = io.BytesIO()
    file.writelines(stream.pieces(MAX_HELD_BYTES))
    if stream.peek(1):
        raise AudioError(
            f"{stream.name} is over the {MAX_HELD_BYTES >> 20} MB that a piped MP4 or CAF may be. Give it as a file."
        )
    return file


def _chunked(file: BinaryIO, stream: ByteStream, layout: Layout) -> Feed | WholeFile:
    """WAV and AIFF, under a header that holds only their format and leaves the length open."""
    chunks = Chunks(stream, layout)
    form = chunks.find_audio()
    if form is None or len(form) < struct.calcsize(f"<{_WAV_FORMAT}"):
        if not file.seekable():
            raise AudioError(f"{stream.name} does not state its format before its audio. Give it as a file.")
        return _whole(file, stream.name, layout)
    form += bytes(len(form) % 2)
    pieces, delimited = chunks.audio(), chunks.audio_bytes is not None
    if layout is AIFF:
        kind, endless = b"AIFC" if len(form) > 18 else b"AIFF", 0x7FFFFFF0
        header = struct.pack(
            f">4sI4s4sI{len(form)}s4sI", b"FORM", endless, kind, b"COMM", len(form), form, b"SSND", endless
        )
        return Feed(stream.name, Demuxer("aiff"), pieces, header=header, delimited=delimited)

    if layout is RIFX:
        fields = struct.unpack_from(f">{_WAV_FORMAT}", form)
        form = struct.pack(f"<{_WAV_FORMAT}", *fields) + np.frombuffer(form[16:], ">u2").astype("<u2").tobytes()
    tag, channels, rate, _, block, bits = struct.unpack_from(f"<{_WAV_FORMAT}", form)
    if tag == _EXTENSIBLE and len(form) >= 28:
        tag = max(struct.unpack_from("<HH", form, 24))  # Big-endian writers differ on which half holds it.
    if (encoding := _WAV_SAMPLES.get((tag, bits))) and block * 8 == channels * bits > 0:
        # FFmpeg's own WAV reader ignores the byte order, and holds back 64 kB of a live stream.
        demuxer = _samples(encoding.format("be" if layout is RIFX else "le"), rate, channels)
        return Feed(stream.name, demuxer, _whole_blocks(pieces, block), delimited=delimited)
    if layout is RIFX and tag in (1, 3):
        raise AudioError(f"{stream.name} has big-endian samples of {bits} bits. Export it again as 16-bit audio.")
    if tag == _GSM and block:
        pieces = _whole_blocks(pieces, block)  # SoX counts the pad byte after an odd number of blocks.
    endless = 0xFFFFFFFF
    header = struct.pack(f"<4sI8sI{len(form)}s4sI", b"RIFF", endless, b"WAVEfmt ", len(form), form, b"data", endless)
    return Feed(stream.name, Demuxer("wav"), pieces, header=header, delimited=delimited)


def _au(stream: ByteStream) -> Feed | None:
    """Plain samples in either byte order, read to the end whatever length is stated."""
    head = stream.peek(24).ljust(24, b"\0")
    order = _AU_ORDERS[head[:4]]
    offset, _, encoding, rate, channels = struct.unpack(">4x5I" if order == "be" else "<4x5I", head)
    if encoding not in _AU_SAMPLES:
        return None
    stream.skip(offset)
    return Feed(stream.name, _samples(_AU_SAMPLES[encoding].format(order), rate, channels), stream.pieces())


def _whole_blocks(pieces: Iterator[bytes], size: int) -> Iterator[bytes]:
    rest = b""
    for piece in pieces:
        data = rest + piece
        whole = len(data) - len(data) % size
        yield data[:whole]
        rest = data[whole:]
