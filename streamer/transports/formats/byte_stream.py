"""Bytes that are read once from first to last, so that a pipe and a file cannot give different results."""

import re
from collections.abc import Iterator
from typing import BinaryIO

from streamer.errors import AudioError

_PIECE = 32768
_MAX_SKIPS = 200_000
ID3V2 = rb"ID3[\x02-\x04]\x00[\x00\x10\x20\x40\x80\xc0][\x00-\x7f]{4}"
_ID3V1 = rb"TAG[^\x01-\x1f]{90}[\d \x00]{4}"  # Title, artist, album and year.
_APE = rb"APETAGEX(?:\xd0\x07|\xe8\x03)"
_TAG = re.compile(b"|".join([ID3V2, _ID3V1, _APE]))
_ID3V2_HEADER, _ID3V1_BYTES, _APE_HEADER = 10, 128, 32
_TAG_MARK = 97  # Enough to know any of them.


class ByteStream:
    """`name` stands for the file in errors."""

    def __init__(self, file: BinaryIO, name: str) -> None:
        self.name, self.position = name, 0
        self._file, self._ahead, self._skips = file, bytearray(), 0

    def peek(self, count: int) -> bytes:
        """Fewer bytes only at the end."""
        while len(self._ahead) < count and (piece := self._file.read(_PIECE)):
            self._ahead += piece
        return bytes(self._ahead[:count])

    def read(self, count: int) -> bytes:
        data = self.peek(count)
        del self._ahead[:count]
        self.position += len(data)
        return data

    def pieces(self, count: int | None = None) -> Iterator[bytes]:
        """That many bytes or all that are left, as they arrive."""
        end = None if count is None else self.position + count
        while self.position != end and self.peek(1):
            yield self.read(len(self._ahead) if end is None else min(len(self._ahead), end - self.position))

    def pieces_between_tags(self) -> Iterator[bytes]:
        """Where MP3 files were joined, their tags lie among the frames."""
        while len(self.peek(_TAG_MARK)) == _TAG_MARK or _TAG.search(self._ahead):
            tag = _TAG.search(self._ahead)
            yield self.read(tag.start() if tag else len(self._ahead) - _TAG_MARK + 1)
            if tag:
                self.skip_tag()
        yield from self.pieces()

    def skip(self, count: int | None) -> int:
        """Returns how many bytes there were."""
        self._skips += 1
        if self._skips > _MAX_SKIPS:
            raise AudioError(f"{self.name} has more than {_MAX_SKIPS:,} chunks or tags. Export it again.")
        return sum(map(len, self.pieces(count)))

    def skip_zeros(self) -> None:
        while self.peek(1) == b"\0":
            self.skip(len(self._ahead) - len(self._ahead.lstrip(b"\0")))

    def skip_tag(self) -> bool:
        """Whether an ID3 or APE tag was next."""
        if not _TAG.match(head := self.peek(_TAG_MARK)):
            return False
        if head.startswith(b"ID3"):
            size = sum(byte << 7 * place for place, byte in enumerate(reversed(head[6:10])))
            has_footer = head[5] & 0x10
            self.skip(size + _ID3V2_HEADER * (2 if has_footer else 1))
        elif head.startswith(b"TAG"):
            self.skip(_ID3V1_BYTES)
        else:
            is_header = int.from_bytes(head[20:24], "little") & 1 << 29
            self.skip(_APE_HEADER + (int.from_bytes(head[12:16], "little") if is_header else 0))
        return True
