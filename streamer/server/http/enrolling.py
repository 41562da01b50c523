"""Enrolling from an uploaded file, or from a WebSocket that is told its progress."""

import asyncio
from collections.abc import Iterator
from functools import partial
from typing import Annotated, Any, Literal

import msgspec
from aiohttp import WSMsgType, web
from msgspec import Meta

from streamer.errors import AudioError, StreamerError
from streamer.server.http.access import Role, bearer
from streamer.server.http.recordings import FileQuery
from streamer.server.http.routes import Routes
from streamer.server.http.site import VIA, Site
from streamer.server.http.sockets import Socket, first_text, open_socket, send
from streamer.server.webhooks.messages import ENROLLED, message
from streamer.store import Speaker
from streamer.store.enrolling import PendingEnrollment, lookalikes
from streamer.store.speakers import Mode
from streamer.transports.encodings import decoder_for
from streamer.transports.messages import Encoding, Request, SampleRate, Start, Stored, Text, parse_request

routes = Routes("Speakers")


class EnrollQuery(FileQuery, frozen=True, kw_only=True):
    mode: Annotated[Mode, Meta(description="`add` and `replace` are for a name that is enrolled already.")] = "new"
    group: Annotated[tuple[Text, ...], Meta(description="A group to join. May be repeated.")] = ()
    watchlist: Annotated[tuple[Text, ...], Meta(description="A watch list to join. May be repeated.")] = ()
    consent: Annotated[str | None, Meta(description="Your reference to the speaker's consent.")] = None
    lookalikes: Annotated[bool, Meta(description="Compare the voice with everyone enrolled.")] = True


class EnrollmentStart(Request, frozen=True, kw_only=True):
    event: Literal["start"] = "start"
    token: str | None = None
    enroll: Text
    encoding: Encoding
    sample_rate: SampleRate = 8000
    mode: Mode = "new"
    consent: str | None = None


class End(Request, frozen=True):
    event: Literal["end"]


class Progress(msgspec.Struct, frozen=True, tag_field="event", tag="progress"):
    """`progress` is 1 when more speech would help little. `advice` says what is wrong with the audio so far."""

    progress: float
    speech_seconds: float
    advice: str | None


class Enrolled(Speaker, frozen=True, tag_field="event", tag="enrolled"):
    """A speaker who is safely stored. `lookalikes` are those this voice could pass for; null if not compared."""

    lookalikes: list[str] | None


@routes("POST", "/speakers/{name}", status=201)
async def enroll(site: Site, name: str, query: EnrollQuery, audio: bytes) -> Enrolled:
    """Enroll a speaker from a recording, or add to an enrollment.

    About 7 s of speech is enough. A refusal says what is wrong with the audio and what to do.
    """
    pending = await _begin(
        site, name, mode=query.mode, groups=query.group, watchlists=query.watchlist, consent=query.consent
    )

    def hear() -> Iterator[None]:
        with query.open(site, audio) as stream:
            for chunk in stream.chunks:
                pending.enrollment.feed(chunk, sample_rate=stream.sample_rate)
                yield

    await site.hub.threads.work_in_turns(hear())
    return await _commit(site, pending, compare=query.lookalikes)


async def stream_enrollment(site: Site, request: web.Request) -> Socket:
    """Stream an enrollment and follow its progress.

    Send an `EnrollmentStart`, then binary audio, then `{"event": "end"}`. Each piece of audio is answered with a
    `Progress`, and the end with an `Enrolled` or an error. If the socket closes before the end, nothing is stored.
    """
    async with open_socket(request) as socket:
        start = parse_request(await first_text(socket), EnrollmentStart)
        site.access.require(Role.ADMIN, start.token or bearer(request))
        pending = await _begin(site, start.enroll, mode=start.mode, consent=start.consent)
        decoder, enrollment = (
            decoder_for(Start(encoding=start.encoding, sample_rate=start.sample_rate)),
            pending.enrollment,
        )
        limit, heard = site.settings.max_upload_seconds, 0.0

        def hear(packet: bytes | None) -> Progress:
            nonlocal heard
            samples = decoder.flush() if packet is None else decoder.decode([packet])
            if (heard := heard + len(samples) / decoder.sample_rate) > limit:
                raise AudioError(f"The audio is longer than the limit of {limit:g} s.", code="too_long")
            if len(samples):
                enrollment.feed(samples, sample_rate=decoder.sample_rate)
            return Progress(enrollment.progress, enrollment.speech_seconds, enrollment.advice)

        while (packet := await _next_packet(socket, site.hub.settings.calls.idle_seconds)) is not None:
            await send(socket, msgspec.json.encode(await site.hub.threads.work(hear, packet)))
        await site.hub.threads.work(hear, None)
        await send(socket, msgspec.json.encode(await _commit(site, pending, compare=True)))
    return socket


async def _next_packet(socket: Socket, seconds: float) -> bytes | None:
    """None at the end."""
    try:
        message = await asyncio.wait_for(socket.receive(), seconds)
    except TimeoutError:
        raise StreamerError(f"No audio came for {seconds:g} s, so nothing is stored.", code="timeout") from None
    if message.type is WSMsgType.BINARY:
        return bytes(message.data)
    if message.type is not WSMsgType.TEXT:
        raise ConnectionResetError
    parse_request(message.data, End)
    return None


async def _begin(site: Site, name: str, **options: Any) -> PendingEnrollment:
    if site.hub.draining.is_set():
        raise StreamerError("The worker is shutting down. Enroll again.", code="shutting_down")
    return await site.hub.threads.store(partial(PendingEnrollment, site.hub.roster, name, **options))


async def _commit(site: Site, pending: PendingEnrollment, *, compare: bool) -> Enrolled:
    speaker = await site.hub.threads.work(partial(pending.commit, actor=site.actor))
    await site.hub.erasures.catch_up()

    found = await site.hub.threads.work(lookalikes, site.hub.roster, speaker.name) if compare else None
    if webhooks := site.hub.webhooks:
        stored = msgspec.to_builtins(Stored(speaker.name, speaker.speech_seconds, pending.mode, speaker.groups, found))
        webhooks.send("", message(ENROLLED, stored | {"call_id": None, "via": VIA}))
    return Enrolled(**msgspec.structs.asdict(speaker), lookalikes=found)
