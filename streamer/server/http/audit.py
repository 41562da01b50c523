"""Searching the audit log."""

from functools import partial
from typing import Annotated

import msgspec
from msgspec import Meta

from streamer.server.http.routes import Query, Routes
from streamer.server.http.site import Site
from streamer.store import AuditEntry

routes = Routes("Operations")


class AuditQuery(Query, frozen=True):
    name: Annotated[str | None, Meta(description="Only entries with this speaker or watch-list match.")] = None
    action: Annotated[str | None, Meta(description="Such as `verify` or `watchlist_hit`.")] = None
    call_id: Annotated[str | None, Meta(description="Only this call's entries.")] = None
    since: Annotated[str | None, Meta(description="From this day or time on, in ISO 8601.")] = None
    until: Annotated[str | None, Meta(description="Up to and including this day or time.")] = None
    before: Annotated[int | None, Meta(description="For the next page: the last entry's `id`.")] = None
    limit: Annotated[int, Meta(ge=0, le=1000, description="At most this many.")] = 100


class AuditPage(msgspec.Struct, frozen=True):
    entries: list[AuditEntry]


@routes("GET", "/audit")
async def search_audit_log(site: Site, query: AuditQuery) -> AuditPage:
    """Search the audit log, newest first."""
    return AuditPage(await site.hub.threads.store(partial(site.store.audit.entries, **msgspec.structs.asdict(query))))
