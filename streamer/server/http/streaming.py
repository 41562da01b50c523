"""A call over a WebSocket: the same start, audio and events as on MQTT."""

import asyncio
from contextlib import suppress
from typing import Literal

import msgspec
from aiohttp import WSMsgType, web
from msgspec.structs import replace

from streamer.engine.events import Update
from streamer.errors import StreamerError
from streamer.server.calls.live_call import LiveCall
from streamer.server.http.access import Role, bearer
from streamer.server.http.enrolling import End
from streamer.server.http.site import Site
from streamer.server.http.sockets import (
    FAREWELL_SECONDS,
    MAX_BACKLOG_BYTES,
    Socket,
    first_text,
    follow,
    open_socket,
    send,
)
from streamer.transports.messages import (
    CallResult,
    Claim,
    Enroll,
    Event,
    Failure,
    Start,
    encode_event,
    metadata_in,
    parse_request,
)

# A client that does not read misses later updates, but never the result.
_MAX_UNSENT_UPDATES = 256


class CallStart(Start, frozen=True, kw_only=True):
    """Without a `call_id`, the daemon makes one. `token` may be left out if the handshake has the bearer header."""

    event: Literal["start"] = "start"
    token: str | None = None
    call_id: str | None = None


class CallClaim(Claim, frozen=True, kw_only=True):
    event: Literal["claim"]


class CallEnroll(Enroll, frozen=True, kw_only=True):
    event: Literal["enroll"]


class Control(msgspec.Struct, frozen=True):
    event: Literal["end", "claim", "enroll"]


async def stream_call(site: Site, request: web.Request) -> Socket:
    """Stream a call.

    Send a `CallStart`, then binary audio, then `{"event": "end"}`; a `CallClaim` or a `CallEnroll` may come between.
    The answers are `ready`, an `update` for every 250 ms of speech, `enrolled` or `refused` for an enrollment, and one
    `result` or `error`. A call whose socket closes or falls idle before its end is never accepted.
    """
    async with open_socket(request) as socket:
        text = await first_text(socket)
        try:
            start = parse_request(text, CallStart)
        except StreamerError as error:
            raise Failure.of(error, metadata_in(text)).as_error() from None
        token = start.token or bearer(request)
        site.access.require(Role.GATEWAY if start.enroll is None else Role.ADMIN, token)
        unsent: asyncio.Queue[Event] = asyncio.Queue()

        def emit(event: Event) -> None:
            if unsent.qsize() < _MAX_UNSENT_UPDATES or not isinstance(event, Update):
                unsent.put_nowait(event)

        call = site.hub.start(replace(start, needs_end=True), emit, via="websocket", call_id=start.call_id)
        telling = asyncio.create_task(_tell(socket, unsent, call.id))
        try:
            await follow(call, _listen(site, socket, call, token))
            await asyncio.wait([telling], timeout=FAREWELL_SECONDS)
        finally:
            telling.cancel()
    return socket


async def _listen(site: Site, socket: Socket, call: LiveCall, token: str | None) -> bool:
    while True:
        message = await socket.receive()
        if message.type is WSMsgType.BINARY:
            call.audio(message.data)
            if call.backlog > MAX_BACKLOG_BYTES:
                await call.caught_up()
            continue
        if message.type is not WSMsgType.TEXT:
            return False
        match parse_request(message.data, Control).event:
            case "end":
                parse_request(message.data, End)
                return True
            case "claim":
                claim = parse_request(message.data, CallClaim)
                call.claim(claim.claim, claim.metadata)
            case "enroll":
                try:
                    site.access.require(Role.ADMIN, token)
                    call.enroll(parse_request(message.data, CallEnroll))
                except StreamerError as error:
                    call.refuse(error)


async def _tell(socket: Socket, unsent: asyncio.Queue[Event], call_id: str) -> None:
    with suppress(ConnectionError):
        while True:
            event = await unsent.get()
            await send(socket, encode_event(event, call_id=call_id))
            if isinstance(event, CallResult | Failure):
                return
