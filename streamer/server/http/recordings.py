"""Verifying and identifying an uploaded file."""

from contextlib import AbstractContextManager, ExitStack
from typing import Annotated

import msgspec
from msgspec import Meta

from streamer.errors import StreamerError
from streamer.server.http.access import Role
from streamer.server.http.routes import Query, Routes
from streamer.server.http.site import VIA, Site
from streamer.transports.files import AudioStream, open_audio
from streamer.transports.messages import CallResult, Failure, Start, Text, parse_metadata

routes = Routes("Recordings")


class FileQuery(Query, frozen=True, kw_only=True):
    channel: Annotated[int | None, Meta(description="The speaker's channel, counted from 1.")] = None
    filename: Annotated[
        Text, Meta(description="Names the file in errors. Its suffix tells a format with no header, such as .ulaw.")
    ] = "The upload"

    def open(self, site: Site, audio: bytes) -> AbstractContextManager[AudioStream]:
        """Decoding computes, so enter and read it on the work thread."""
        engine, limit = site.hub.roster.engine, site.settings.max_upload_seconds
        return open_audio(audio, name=self.filename, engine=engine, channel=self.channel, max_seconds=limit)


class VerifyQuery(FileQuery, frozen=True, kw_only=True):
    watchlist: Annotated[
        tuple[Text, ...], Meta(max_length=32, description="A group whose members bar an accept. May be repeated.")
    ] = ()
    metadata: Annotated[str | None, Meta(description="A JSON object of your own, repeated in the answer.")] = None
    false_accept_rate: Annotated[float | None, Meta(description="A stricter rate than the daemon's.")] = None


class ClaimQuery(VerifyQuery, frozen=True, kw_only=True):
    allow_unenrolled: Annotated[bool, Meta(description="Screen the recording even if the name has no voice.")] = False


class IdentifyQuery(VerifyQuery, frozen=True, kw_only=True):
    group: Annotated[Text | None, Meta(description="Whom to look among. By default, all on no watch list.")] = None


class Judgment(CallResult, frozen=True, kw_only=True, tag="result"):
    """The result object, as on every other interface."""

    call_id: str


@routes("POST", "/speakers/{name}/verify", Role.GATEWAY)
async def verify(site: Site, name: str, query: ClaimQuery, audio: bytes) -> Judgment:
    """Verify that a recording is this speaker.

    The status is 200 whatever the verdict. Unless it is `accept`, the claim counts toward the attempt limit.
    """
    return await _judge(site, audio, query, claim=name)


@routes("POST", "/identify", Role.GATEWAY)
async def identify(site: Site, query: IdentifyQuery, audio: bytes) -> Judgment:
    """Find which enrolled speaker a recording is, if any.

    `speaker` is null for a stranger. `best_match` is only the nearest name, so never act on it.
    """
    return await _judge(site, audio, query, group=query.group)


async def _judge(
    site: Site, audio: bytes, query: VerifyQuery, *, claim: str | None = None, group: str | None = None
) -> Judgment:
    metadata = parse_metadata(query.metadata)
    with ExitStack() as stack:
        # Opened before the claim is made, so that a file that is not audio costs no attempt.
        try:
            stream = await site.hub.threads.work(stack.enter_context, query.open(site, audio))
        except StreamerError as error:
            raise Failure.of(error, metadata).as_error() from None
        request = Start(
            encoding="s16le",
            sample_rate=stream.sample_rate,
            claim=claim,
            group=group,
            watchlist=query.watchlist or None,
            metadata=metadata,
            allow_unenrolled=isinstance(query, ClaimQuery) and query.allow_unenrolled,
            false_accept_rate=query.false_accept_rate,
        )
        call_id, result = await site.hub.judge(request, stream.chunks, via=VIA, everyone=True)
    return Judgment(**msgspec.structs.asdict(result), call_id=call_id)
