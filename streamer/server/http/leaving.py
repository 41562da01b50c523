"""Erasing a voice or a part of one, and opting out."""

import re
from functools import partial
from typing import Annotated

import msgspec
from msgspec import Meta

from streamer.errors import StreamerError
from streamer.server.http.routes import Query, Routes
from streamer.server.http.site import Site
from streamer.store.leaving import OptOut

routes = Routes("Speakers")


class ForgetQuery(Query, frozen=True):
    forget: Annotated[bool, Meta(description="Take the name out of the audit log too.")] = False


class OptOutList(msgspec.Struct, frozen=True):
    opt_outs: list[OptOut]


@routes("DELETE", "/speakers/{name}", status=204)
async def delete_speaker(site: Site, name: str, query: ForgetQuery) -> None:
    """Erase a speaker's speech, voiceprints and recent calls."""
    await site.hub.threads.store(partial(site.store.speakers.delete, name, forget=query.forget, actor=site.actor))
    await site.hub.erasures.catch_up()


@routes("DELETE", "/speakers/{name}/recordings/{number}", status=204)
async def remove_recording(site: Site, name: str, number: str) -> None:
    """Erase one of the recordings that were added to a speaker. Their open calls end."""
    if not re.fullmatch("[0-9]{1,9}", number):
        raise StreamerError("A recording is named by its number, such as 2.", code="bad_request")
    await site.hub.threads.store(partial(site.store.speakers.remove_recording, name, int(number), actor=site.actor))
    await site.hub.erasures.catch_up()


@routes("POST", "/speakers/{name}/opt-out", status=204)
async def opt_out(site: Site, name: str, query: ForgetQuery) -> None:
    """Erase any voice of this name, and refuse enrollment and verification under it."""
    await site.hub.threads.store(partial(site.store.opt_outs.add, name, forget=query.forget, actor=site.actor))
    await site.hub.erasures.catch_up()


@routes("POST", "/speakers/{name}/opt-in", status=204)
async def opt_in(site: Site, name: str) -> None:
    """Let a name that opted out be enrolled again."""
    await site.hub.threads.store(partial(site.store.opt_outs.remove, name, actor=site.actor))


@routes("GET", "/opt-outs")
async def list_opt_outs(site: Site) -> OptOutList:
    """List the names that have opted out."""
    return OptOutList(await site.hub.threads.store(site.store.opt_outs.all))
