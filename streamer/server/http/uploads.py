"""Request bodies, within limits of size and time. They stay in memory: no upload is ever written to a disk."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web

from streamer.errors import StreamerError

_BODY_SECONDS = 60
_UPLOADS_AT_THE_LIMIT = 8


class Uploads:
    def __init__(self, max_bytes: int) -> None:
        self._max_bytes, self._held = max_bytes, 0

    @asynccontextmanager
    async def receive(self, request: web.Request) -> AsyncIterator[bytes]:
        """An audio file. All that arrive or wait for their turn share one budget of memory."""
        if request.content_type.startswith("multipart/"):
            raise StreamerError(
                "The body must be the audio file itself, not a form. With curl, use --data-binary @FILE.",
                code="form_upload",
            )
        pieces, own = [], 0
        try:
            async for piece in _pieces(request, self._max_bytes):
                pieces.append(piece)
                own, self._held = own + len(piece), self._held + len(piece)
                if self._held > _UPLOADS_AT_THE_LIMIT * self._max_bytes:
                    raise StreamerError("Too many uploads are waiting. Try again.", code="overloaded")
            audio = b"".join(pieces)
            pieces.clear()
            try:
                yield audio
            except StreamerError as error:
                if error.code != "bad_audio" or not _was_sent_as_text(request, audio):
                    raise
                raise StreamerError(
                    "The body is no audio file, and seems to have been sent as text. "
                    "With curl, use --data-binary @FILE: -d drops some of a file's bytes.",
                    code="bad_audio",
                ) from None
        finally:
            self._held -= own


def _was_sent_as_text(request: web.Request, body: bytes) -> bool:
    """curl gives both of its options this type, but -d leaves no line break and no zero byte."""
    is_form = request.content_type == "application/x-www-form-urlencoded"
    return is_form and bool(body) and not any(byte in body for byte in b"\0\r\n")


async def read_body(request: web.Request, max_bytes: int) -> bytes:
    return b"".join([piece async for piece in _pieces(request, max_bytes)])


async def _pieces(request: web.Request, max_bytes: int) -> AsyncIterator[bytes]:
    """A stated length is refused before anything is read."""
    deadline, size = asyncio.get_running_loop().time() + _BODY_SECONDS, 0
    while max(size, request.content_length or 0) <= max_bytes:
        try:
            async with asyncio.timeout_at(deadline):
                piece = await request.content.readany()
        except TimeoutError:
            raise StreamerError(f"The body did not arrive within {_BODY_SECONDS} s.", code="timeout") from None
        except (ConnectionError, web.RequestPayloadError):
            raise StreamerError("The body was cut short.", code="bad_request") from None
        if not piece:
            return
        size += len(piece)
        yield piece
    raise StreamerError(f"The body is larger than the limit of {max_bytes:,} bytes.", code="too_large")
