"""Containers that are a list of chunks, each with a name and a size. FFmpeg believes the sizes; this checks them."""

import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass

from streamer.errors import AudioError
from streamer.transports.formats.byte_stream import ByteStream

# Writers miscount by a header or two. This is 16 ms of telephone PCM, and a sixth of a second of GSM.
_SLACK_BYTES = 256
# A writer that cannot seek back leaves 0, or a size from here up.
_PLACEHOLDER = 0x7F000000
_MAX_FORMAT_BYTES = 4096
_NAME = re.compile(rb"[ -~]{4}")
_STARTS_ANOTHER = {b"RIFF", b"RIFX", b"RF64", b"riff", b"FORM", b"caff", b"ftyp", b"data", b"SSND"}


@dataclass(frozen=True)
class Layout:
    """`preamble` bytes come before the first chunk. `header` unpacks a chunk's name and size."""

    preamble: int
    header: struct.Struct
    alignment: int = 1
    size_counts_header: bool = False
    size_comes_first: bool = False
    format_chunk: bytes = b"fmt "
    audio_chunk: bytes = b"data"


RIFF = Layout(12, struct.Struct("<4sI"), 2)
RIFX = Layout(12, struct.Struct(">4sI"), 2)
WAVE64 = Layout(40, struct.Struct("<4s12xQ"), 8, size_counts_header=True)
AIFF = Layout(12, struct.Struct(">4sI"), 2, format_chunk=b"COMM", audio_chunk=b"SSND")
CAF = Layout(8, struct.Struct(">4sQ"), format_chunk=b"desc")
MP4 = Layout(0, struct.Struct(">I4s"), size_counts_header=True, size_comes_first=True, audio_chunk=b"mdat")


class Chunks:
    """Call `find_audio`, then read `audio` to its end."""

    def __init__(self, stream: ByteStream, layout: Layout) -> None:
        self._stream, self._layout = stream, layout
        self.audio_bytes: int | None = None
        self._file_end: int | None = None

    def find_audio(self) -> bytes | None:
        """Returns the format chunk, if that came first. `audio_bytes` stays None if the writer never filled it in."""
        stream, layout = self._stream, self._layout
        if layout in (RIFF, RIFX, AIFF):
            self._file_end = stream.position + 8 + layout.header.unpack(stream.peek(8))[1]
        stream.skip(layout.preamble)
        format_chunk = long_size = None
        while header := self._peek_header():
            name, size, length = header
            stream.skip(length)
            if name == layout.audio_chunk:
                empty = 8 if layout is AIFF else 0  # Its audio chunk begins with an offset and a block size.
                is_stated = empty < size < (2**62 if layout is MP4 else _PLACEHOLDER)
                self.audio_bytes = size if is_stated else long_size
                return format_chunk
            if name == layout.format_chunk:
                format_chunk = stream.peek(min(size, _MAX_FORMAT_BYTES))
            elif name == b"ds64":
                long_size = int.from_bytes(stream.peek(16)[8:], "little") or None
            stream.skip(size)
            self._skip_padding(size)
        raise AudioError(f"{stream.name} is cut short or damaged before its audio begins. Copy it again.")

    def audio(self) -> Iterator[bytes]:
        """The audio chunk. Raises after it unless it was whole, and the rest of the file holds no more audio."""
        stream, stated, start = self._stream, self.audio_bytes, self._stream.position
        yield from stream.pieces(stated)
        if stated is None:
            return
        # Some writers get only the size of the whole file right.
        if stream.position + _SLACK_BYTES < start + stated and stream.position != self._file_end:
            raise self._cut_short(start + stated)
        self._skip_padding(stated)
        if self._unexplained_bytes() > _SLACK_BYTES:
            raise AudioError(
                f"{stream.name} goes on past the end that its header states: it is several files joined, or its "
                "recorder was cut off. Give one file at a time, or repair it, as with sox --ignore-length."
            )

    def _unexplained_bytes(self) -> int:
        """Passes over metadata and padding, and counts the rest until it is too much."""
        stream, unexplained = self._stream, 0
        while unexplained <= _SLACK_BYTES and (head := stream.peek(8)):
            if stream.skip_tag():
                continue
            if not any(head):
                stream.skip_zeros()
            elif (header := self._peek_header()) and _NAME.match(header[0]) and header[0] not in _STARTS_ANOTHER:
                name, size, length = header
                start = stream.position
                if (found := stream.skip(length + size)) + _SLACK_BYTES < length + size:
                    if name == self._layout.audio_chunk:  # A later fragment of an MP4 file.
                        raise self._cut_short(start + length + size)
                    unexplained += found
                self._skip_padding(size)
            else:
                unexplained += stream.skip(1)
        return unexplained

    def _cut_short(self, stated: int) -> AudioError:
        name, found = self._stream.name, self._stream.position
        return AudioError(f"{name} is cut short: it has {found:,} of its {stated:,} bytes. Copy it again.")

    def _peek_header(self) -> tuple[bytes, int, int] | None:
        """The next chunk's name, the size of its contents and the length of its header."""
        layout = self._layout
        length = layout.header.size
        if len(head := self._stream.peek(length)) < length:
            return None
        name, size = layout.header.unpack(head)[:: -1 if layout.size_comes_first else 1]
        if layout is MP4 and size == 1:  # A 64-bit size follows.
            size, length = int.from_bytes(self._stream.peek(16)[8:]), 16
        return name, max(0, size - length) if layout.size_counts_header else size, length

    def _skip_padding(self, size: int) -> None:
        # Some writers leave the padding out, and then the next chunk's name is here.
        if (padding := -size % self._layout.alignment) and not _NAME.match(self._stream.peek(4)):
            self._stream.skip(padding)
