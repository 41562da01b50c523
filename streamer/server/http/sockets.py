"""What the three kinds of WebSocket share: their limits, their first message, and how they end."""

import asyncio
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager, suppress
from typing import Any

import msgspec
from aiohttp import WSCloseCode, WSMsgType, web

from streamer.errors import StreamerError
from streamer.server.calls.live_call import LiveCall
from streamer.server.http.errors import as_failure

MAX_MESSAGE_BYTES = 1 << 20
FAREWELL_SECONDS = 3.0
# Beyond this much unheard audio the socket is not read, so TCP slows a client that sends a file all at once.
MAX_BACKLOG_BYTES = 128 << 10
_START_SECONDS = 10.0

Socket = web.WebSocketResponse


@asynccontextmanager
async def open_socket(request: web.Request, *, one_way: bool = False) -> AsyncIterator[Socket]:
    """An error inside is the socket's last message, unless it is `one_way`."""
    # Audio barely compresses, and trying would cost more than hearing it.
    socket = Socket(timeout=FAREWELL_SECONDS, compress=False, max_msg_size=MAX_MESSAGE_BYTES + 1)
    if not socket.can_prepare(request).ok:
        raise StreamerError(f"{request.path} is a WebSocket.", code="bad_request")
    await socket.prepare(request)
    code, reason = WSCloseCode.OK, ""
    try:
        yield socket
    except ConnectionError:
        pass
    except Exception as error:
        failure = as_failure(error)
        code, reason = WSCloseCode.POLICY_VIOLATION, failure.code
        if not one_way:
            with suppress(ConnectionError):
                await send(socket, msgspec.json.encode(failure))
    with suppress(TimeoutError):
        await asyncio.wait_for(socket.close(code=code, message=reason.encode()), FAREWELL_SECONDS)


async def first_text(socket: Socket) -> str:
    try:
        message = await asyncio.wait_for(socket.receive(), _START_SECONDS)
    except TimeoutError:
        raise StreamerError(f"No start message came within {_START_SECONDS:g} s.", code="timeout") from None
    if message.type is not WSMsgType.TEXT:
        raise StreamerError("The first message must be the start object, as text.", code="bad_request")
    return str(message.data)


def send(socket: Socket, json: bytes) -> Coroutine[Any, Any, None]:
    return socket.send_frame(json, WSMsgType.TEXT)


async def follow(call: LiveCall, listening: Coroutine[Any, Any, bool]) -> None:
    """Runs `listening` until the call is over. It returns whether the client ended the call, rather than vanished."""

    async def listen() -> None:
        try:
            ended = await listening
        except ConnectionError:
            ended = False
        except Exception as error:
            call.abandon(error)
            return
        call.end("end" if ended else "broken", interrupted=not ended)

    task = asyncio.create_task(listen())
    try:
        await asyncio.shield(call.outcome)
    finally:
        task.cancel()
        await asyncio.wait([task])
