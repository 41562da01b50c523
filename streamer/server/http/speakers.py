"""Listing, grouping and unlocking speakers."""

from functools import partial
from typing import Annotated

import msgspec
from msgspec import Meta

from streamer.server.http.routes import Offset, Query, Routes
from streamer.server.http.site import Site
from streamer.store import Speaker
from streamer.store.attempts import locked_until
from streamer.store.errors import timestamp
from streamer.store.groups import GroupInfo
from streamer.store.recordings import RecordingInfo
from streamer.store.speakers import MAX_PAGE

routes = Routes("Speakers")
group_routes = Routes("Groups")


class SpeakerQuery(Query, frozen=True):
    search: Annotated[str, Meta(description="A part of the name, whatever its case and accents.")] = ""
    group: Annotated[str | None, Meta(description="Only this group's members.")] = None
    offset: Offset = 0
    limit: Annotated[int, Meta(ge=0, le=MAX_PAGE, description="At most this many.")] = 100


class JoinQuery(Query, frozen=True):
    watchlist: Annotated[bool, Meta(description="Make the group a watch list, for good.")] = False


class SpeakerDetails(Speaker, frozen=True):
    """A speaker, and how near the attempt limit is to locking their name."""

    attempts: int
    attempts_left: int | None
    locked: bool
    locked_until: str | None


class SpeakerPage(msgspec.Struct, frozen=True):
    speakers: list[SpeakerDetails]
    total: int


class RecordingList(msgspec.Struct, frozen=True):
    recordings: list[RecordingInfo]


class GroupList(msgspec.Struct, frozen=True):
    groups: list[GroupInfo]


@routes("GET", "/speakers")
async def list_speakers(site: Site, query: SpeakerQuery) -> SpeakerPage:
    """List speakers in order of name, a page at a time."""
    page = await site.hub.threads.store(partial(site.store.speakers.page, **msgspec.structs.asdict(query)))
    return SpeakerPage(await _with_attempts(site, page.speakers), page.total)


@routes("GET", "/speakers/{name}")
async def show_speaker(site: Site, name: str) -> SpeakerDetails:
    """Show one speaker."""
    (details,) = await _with_attempts(site, [await site.hub.threads.store(site.store.speakers.get, name)])
    return details


@routes("GET", "/speakers/{name}/recordings")
async def list_recordings(site: Site, name: str) -> RecordingList:
    """List the recordings that a speaker's voiceprint is made from."""
    return RecordingList(await site.hub.threads.store(site.store.speakers.recordings, name))


@routes("POST", "/speakers/{name}/unlock", status=204)
async def unlock_speaker(site: Site, name: str) -> None:
    """Lift the lock that too many failed claims put on a name."""
    await site.hub.threads.store(partial(site.store.attempts.unlock, name, actor=site.actor))


@group_routes("GET", "/groups")
async def list_groups(site: Site) -> GroupList:
    """List the groups and watch lists."""
    return GroupList(await site.hub.threads.store(site.store.groups.all))


@group_routes("PUT", "/groups/{group}", status=204)
async def make_group(site: Site, group: str, query: JoinQuery) -> None:
    """Make an empty group or watch list, or turn a group into a watch list."""
    await site.hub.threads.store(partial(site.store.groups.add, group, [], watchlist=query.watchlist, actor=site.actor))


@group_routes("PUT", "/groups/{group}/members/{name}", status=204)
async def join_group(site: Site, group: str, name: str, query: JoinQuery) -> None:
    """Put a speaker in a group, which is made if it is new."""
    add = partial(site.store.groups.add, group, [name], watchlist=query.watchlist, actor=site.actor)
    await site.hub.threads.store(add)


@group_routes("DELETE", "/groups/{group}/members/{name}", status=204)
async def leave_group(site: Site, group: str, name: str) -> None:
    """Take a speaker out of a group."""
    await site.hub.threads.store(partial(site.store.groups.remove, group, [name], actor=site.actor))


@group_routes("DELETE", "/groups/{group}", status=204)
async def delete_group(site: Site, group: str) -> None:
    """Remove a group. Its members stay enrolled."""
    await site.hub.threads.store(partial(site.store.groups.delete, group, actor=site.actor))


async def _with_attempts(site: Site, speakers: list[Speaker]) -> list[SpeakerDetails]:
    limit = site.hub.settings.calls.max_attempts
    expiries = await site.hub.threads.store(site.store.attempts.expiries, [speaker.name for speaker in speakers])

    def details(speaker: Speaker) -> SpeakerDetails:
        own = expiries[speaker.name]
        until = locked_until(own, limit)
        return SpeakerDetails(
            **msgspec.structs.asdict(speaker),
            attempts=len(own),
            attempts_left=max(0, limit - len(own)) if limit else None,
            locked=until is not None,
            locked_until=None if until is None else timestamp(until),
        )

    return list(map(details, speakers))
