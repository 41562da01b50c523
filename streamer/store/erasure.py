"""Removing deleted rows from the database's files, which can only happen after their deletion is committed.

The deletion itself notes that a scrub is due, so neither a crash nor a long read by another program loses it.
"""

import logging
from contextlib import suppress

from streamer.store.database import Database, Transaction
from streamer.store.errors import StoreError

UNFINISHED = (
    "The database's files still hold deleted rows: another program is reading the store, or this role does not own "
    "its tables. A running daemon tries again every minute, or run `streamer speakers scrub`."
)


def note_scrub_due(transaction: Transaction) -> None:
    transaction.run("UPDATE streamer SET erasures = erasures + 1")


def scrub(database: Database) -> bool:
    """Whether the files are now free of deleted rows. It costs one read when nothing is due."""
    with database.transaction() as transaction:
        if not (due := transaction.value("SELECT erasures FROM streamer WHERE erasures > erasures_scrubbed")):
            return True
    if not database.scrub():
        return False
    with database.transaction("write") as transaction:
        transaction.run("UPDATE streamer SET erasures_scrubbed = ? WHERE erasures_scrubbed < ?", due, due)
    return True


def scrub_or_warn(database: Database) -> bool:
    """For after a commit, when an error would wrongly say that nothing had changed."""
    with suppress(StoreError):
        if scrub(database):
            return True
    logging.getLogger(__name__).warning("The change is made. %s", UNFINISHED)
    return False
