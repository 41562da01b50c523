"""One end of a Wyoming connection, with the limits that the library leaves out."""

import asyncio
from contextlib import suppress
from typing import cast

from wyoming.event import Event, async_read_event, async_write_event

from streamer.errors import StreamerError

MAX_EVENT_BYTES = 8 << 20


class _BoundedReader:
    """The library would buffer whatever length a header states."""

    def __init__(self, reader: asyncio.StreamReader) -> None:
        self._reader, self.readline = reader, reader.readline

    async def readexactly(self, size: int) -> bytes:
        if size > MAX_EVENT_BYTES:
            raise StreamerError(f"An event is over {MAX_EVENT_BYTES >> 20} MB. Send smaller chunks.", code="too_large")
        return await self._reader.readexactly(size)


class Peer:
    """A connection that is lost shows as the end of `read`, never in `write`."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer
        self._bounded = cast(asyncio.StreamReader, _BoundedReader(reader))

    async def read(self) -> Event | None:
        """None at the end of the connection."""
        try:
            event = await async_read_event(self._bounded)
        except (OSError, asyncio.IncompleteReadError):
            return None
        except (AttributeError, KeyError, TypeError, RecursionError):
            raise _not_wyoming() from None
        # The library gives None for a line that is no JSON, too.
        if event is None and self._reader.at_eof():
            return None
        if event is None or not isinstance(event.data, dict):
            raise _not_wyoming()
        return event

    async def write(self, event: Event) -> None:
        if not self._writer.is_closing():
            try:
                await async_write_event(event, self._writer)
            except UnicodeError:
                raise _not_wyoming() from None
            except OSError:
                self._writer.close()

    def stop_writing(self) -> None:
        if not self._writer.is_closing():
            with suppress(OSError):
                self._writer.write_eof()

    async def skip_to_end(self) -> None:
        with suppress(OSError):
            while await self._reader.read(1 << 16):
                pass

    def close(self) -> None:
        self._writer.close()


def _not_wyoming() -> StreamerError:
    return StreamerError("A message is not a Wyoming event.", code="bad_request")
