"""Listing, grouping, unlocking and erasing speakers."""

from functools import partial
from typing import Annotated

import msgspec
from msgspec import Meta

from streamer.server.http.routes import Offset, Query, Routes
from streamer.server.http.site import Site
from streamer.store import Speaker
from streamer.store.groups import GroupInfo
from streamer.store.speakers import MAX_PAGE, Page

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
    """`attempts` counts the claims on the name that are open or were not accepted."""

    attempts: int
    locked: bool


class GroupList(msgspec.Struct, frozen=True):
    groups: list[GroupInfo]


@routes("GET", "/speakers")
async def list_speakers(site: Site, query: SpeakerQuery) -> Page:
    """List speakers in order of name, a page at a time."""
    return await site.hub.threads.store(partial(site.store.speakers.page, **msgspec.structs.asdict(query)))


@routes("GET", "/speakers/{name}")
async def show_speaker(site: Site, name: str) -> SpeakerDetails:
    """Show one speaker."""
    speaker = await site.hub.threads.store(site.store.speakers.get, name)
    attempts = await site.hub.threads.store(site.store.attempts.count, name)
    locked = 0 < site.hub.settings.calls.max_attempts <= attempts
    return SpeakerDetails(**msgspec.structs.asdict(speaker), attempts=attempts, locked=locked)


@routes("DELETE", "/speakers/{name}", status=204)
async def delete_speaker(site: Site, name: str) -> None:
    """Erase a speaker's speech, voiceprints and recent calls."""
    await site.hub.threads.store(partial(site.store.speakers.delete, name, actor=site.actor))
    await site.hub.erasures.catch_up()


@routes("POST", "/speakers/{name}/unlock", status=204)
async def unlock_speaker(site: Site, name: str) -> None:
    """Lift the lock that too many failed claims put on a name."""
    await site.hub.threads.store(partial(site.store.attempts.unlock, name, actor=site.actor))


@group_routes("GET", "/groups")
async def list_groups(site: Site) -> GroupList:
    """List the groups and watch lists."""
    return GroupList(await site.hub.threads.store(site.store.groups.all))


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
