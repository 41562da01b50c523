"""What FFmpeg is given to read. It has no name, so FFmpeg has no folder to look in."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import chain
from typing import BinaryIO

from streamer.errors import AudioError
from streamer.transports.formats.byte_stream import ID3V2

# How files begin. Each is long enough not to turn up in audio by chance.
SIGNATURE = re.compile(
    rb"R(?:IFF|IFX|F64)....(?:WAVE|AVI )|riff\x2e\x91\xcf\x11|FORM....AIF[FC]|caff\x00\x01\x00\x00"
    rb"|ftyp(?:M4[AB] |iso[m2-9]|mp4[12]|3g[p2][4-9a]|qt  |dash)|\.snd\x00\x00.{6}\x00\x00\x00[\x01-\x1b]"
    rb"|NIST_1A\n|#!AMR(?:-WB)?\n|OggS\x00\x02|fLaC[\x00\x80]\x00\x00\x22|\x1a\x45\xdf\xa3.{1,8}\x42\x86\x81"
    rb"|\x30\x26\xb2\x75\x8e\x66\xcf\x11|" + ID3V2,
    re.DOTALL,
)
SIGNATURE_BYTES = 16


@dataclass(frozen=True)
class Demuxer:
    """FFmpeg's name for a format, or None to have it judge by content."""

    name: str | None = None
    options: dict[str, str] = field(default_factory=dict)


class Feed:
    """A header, then pieces that are read once.

    FFmpeg passes over a file that was appended to this one, or takes it for samples. So unless the pieces are known to
    be all audio (`delimited`), they are watched for the start of another file. A `chainable` format may go on with more
    of its own kind.
    """

    def __init__(
        self,
        name: str,
        demuxer: Demuxer,
        pieces: Iterable[bytes],
        *,
        header: bytes = b"",
        delimited: bool = False,
        chainable: bool = False,
    ) -> None:
        self.demuxer = demuxer
        self._name, self._delimited, self._chainable = name, delimited, chainable
        self._pieces, self._piece = filter(None, chain([header], pieces)), b""
        self._length, self._tail, self._last_start = 0, b"", 0
        self._error: AudioError | OSError | None = None

    def read(self, count: int) -> bytes:
        self._piece = self._piece or self._next_piece()
        data, self._piece = self._piece[:count], self._piece[count:]
        return data

    def check(self) -> None:
        """Raises what ended the pieces early."""
        if self._error is not None:
            raise self._error

    def finish(self, first_packet: int = 0, last_packet: int = 0) -> None:
        """Raises if there is audio that FFmpeg left out, given the offsets at which it found packets."""
        while self._next_piece():
            pass
        self.check()
        if self._last_start > (last_packet if self._chainable else first_packet):
            raise AudioError(f"{self._name} is several files joined. Give one at a time, or join them in an editor.")

    def _next_piece(self) -> bytes:
        try:
            piece = next(self._pieces, b"")
        except (AudioError, OSError) as error:  # An exception cannot pass through FFmpeg.
            piece, self._error = b"", error
        if not self._delimited:
            for match in SIGNATURE.finditer(self._tail + piece):
                self._last_start = self._length - len(self._tail) + match.start()
            self._tail = (self._tail + piece)[-SIGNATURE_BYTES:]
        self._length += len(piece)
        return piece


class WholeFile:
    """For the containers in which FFmpeg must seek. They are checked before it starts."""

    demuxer = Demuxer()

    def __init__(self, file: BinaryIO) -> None:
        file.seek(0)
        self.read, self.seek, self.tell = file.read, file.seek, file.tell

    def check(self) -> None:
        pass

    def finish(self, first_packet: int, last_packet: int) -> None:
        pass
