"""Speakers in SQLite or PostgreSQL.

    store = open_store(location)   # .speakers, .groups, .attempts, .audit, .opt_outs, .settings
    roster = Roster(store, engine) # .voiceprint(name), .group(name), .watchlist(*names), .cohort()

`Roster` (store.roster) and `PendingEnrollment` (store.enrolling) need the engine, so they are imported from their own
modules, and listing or deleting speakers does not load it.
"""

from streamer.store.attempts import MAX_ATTEMPTS, WINDOW_SECONDS, Attempt
from streamer.store.audit import AuditEntry
from streamer.store.errors import ConflictError, LockedError, NotFoundError, StoreError
from streamer.store.groups import GroupInfo
from streamer.store.names import checked_group, checked_name
from streamer.store.speakers import Draft, Mode, Page, Speaker
from streamer.store.store import Store, open_store

__all__ = [
    "MAX_ATTEMPTS",
    "WINDOW_SECONDS",
    "Attempt",
    "AuditEntry",
    "ConflictError",
    "Draft",
    "GroupInfo",
    "LockedError",
    "Mode",
    "NotFoundError",
    "Page",
    "Speaker",
    "Store",
    "StoreError",
    "checked_group",
    "checked_name",
    "open_store",
]
