"""Twilio Media Streams. Nothing is sent back: the application reads the verdict from GET /calls/{CallSid}."""

import logging

from aiohttp import WSMsgType, web

from streamer.errors import StreamerError
from streamer.server.calls.live_call import LiveCall
from streamer.server.http.site import Site
from streamer.server.http.sockets import MAX_BACKLOG_BYTES, MAX_MESSAGE_BYTES, Socket, first_text, follow, open_socket
from streamer.transports.messages import check_call_id, parse_request
from streamer.transports.twilio import Message, Stream, is_signed

_VIA = "twilio"
log = logging.getLogger(__name__)


async def stream_twilio(site: Site, request: web.Request) -> Socket:
    """Take a Twilio Media Stream.

    Twilio's signature stands in for the token. The stream's custom parameters give `claim` or `group`, `watchlist`,
    `false_accept_rate`, `allow_unenrolled` and `metadata`, and the call's id is its `CallSid`.
    """
    try:
        _check_signature(site, request)
    except StreamerError as error:
        _log_refusal(error)
        raise
    async with open_socket(request, one_way=True) as socket:
        try:
            call = _start(site, await _read_start(socket))
        except StreamerError as error:
            _log_refusal(error)
            raise
        await follow(call, _listen(socket, call))
    return socket


def _log_refusal(error: StreamerError) -> None:
    """Twilio shows its customer no more than that a stream failed."""
    log.warning("twilio stream refused", extra={"code": error.code, "cause": str(error)})


def _check_signature(site: Site, request: web.Request) -> None:
    if (auth_token := site.access.twilio_token) is None:
        raise StreamerError("Twilio streams are off. Set TWILIO_AUTH_TOKEN to take them.", code="forbidden")
    base = site.settings.public_url or f"http://{request.host}"
    url = "ws" + base.removeprefix("http").rstrip("/") + "/twilio"
    if not is_signed(request.headers.get("X-Twilio-Signature", ""), url, auth_token):
        raise StreamerError(
            f"X-Twilio-Signature does not match {url}. Check the auth token and http.public_url.", code="bad_signature"
        )


async def _read_start(socket: Socket) -> Stream:
    message = _parse(await first_text(socket))
    if message.event == "connected":
        message = _parse(await first_text(socket))
    if message.start is None:
        raise StreamerError("The stream did not begin with a start message.", code="bad_request")
    return message.start


def _start(site: Site, stream: Stream) -> LiveCall:
    hub, call_id = site.hub, stream.call_sid
    check_call_id(call_id)
    metadata = None
    try:
        metadata = stream.metadata
        request = stream.request()
    except StreamerError as error:
        hub.note_refusal(call_id, error, via=_VIA, metadata=metadata)
        raise
    return hub.start(request, lambda event: None, via=_VIA, call_id=call_id)


async def _listen(socket: Socket, call: LiveCall) -> bool:
    while (received := await socket.receive()).type is WSMsgType.TEXT:
        message = _parse(received.data)
        if audio := message.audio:
            call.audio(audio)
            if call.backlog > MAX_BACKLOG_BYTES:
                await call.caught_up()
        elif message.event == "stop":
            return True
        elif message.event == "start":
            raise StreamerError("The stream began a second time. Each call takes its own socket.", code="bad_request")
    return False


def _parse(text: str) -> Message:
    return parse_request(text, Message, MAX_MESSAGE_BYTES)
