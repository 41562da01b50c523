"""Groups of speakers. A watch list is a group whose members no identification searches."""

from collections.abc import Iterable

import msgspec

from streamer.store.audit import write_entry
from streamer.store.database import Database, Transaction
from streamer.store.errors import ConflictError, unknown_group, unknown_speaker
from streamer.store.names import checked_group, checked_name, folded
from streamer.store.schema import next_revision

_TOUCH_MEMBERS = "UPDATE speakers SET revision = ? WHERE name IN (SELECT name FROM members WHERE group_name = ?)"
NOT_WATCHED = (
    "NOT EXISTS (SELECT 1 FROM members m JOIN speaker_groups g USING (group_name) "
    "WHERE m.name = speakers.name AND g.watchlist = 1)"
)


class GroupInfo(msgspec.Struct, frozen=True):
    name: str
    watchlist: bool
    size: int


def join(transaction: Transaction, revision: int, group: str, names: Iterable[str], *, watchlist: bool) -> None:
    """Make the group if it is new. Nothing here takes the mark off a watch list."""
    check_letter_case(transaction, group)
    _make(transaction, group)
    if watchlist and transaction.run(
        "UPDATE speaker_groups SET watchlist = 1 WHERE group_name = ? AND watchlist = 0", group
    ):
        transaction.run(_TOUCH_MEMBERS, revision, group)
    for name in names:
        _touch(transaction, revision, name)
        transaction.run("INSERT INTO members VALUES (?, ?) ON CONFLICT DO NOTHING", group, name)


def check_letter_case(transaction: Transaction, group: str) -> None:
    """A call that watches "fraud" would never look for someone who was put in "Fraud"."""
    rows = transaction.rows("SELECT group_name FROM speaker_groups WHERE folded = ?", folded(group))
    alike = [name for (name,) in rows if name.casefold() == group.casefold()]
    if alike and group not in alike:
        raise ConflictError(
            f"There is a group named {alike[0]} already. Write it that way, or give {group} another name.",
            code="similar_group",
        )


def is_watchlist(transaction: Transaction, group: str) -> bool:
    mark = transaction.value("SELECT watchlist FROM speaker_groups WHERE group_name = ?", group)
    if mark is None:
        raise unknown_group(group)
    return bool(mark)


def _make(transaction: Transaction, group: str) -> None:
    transaction.run("INSERT INTO speaker_groups VALUES (?, 0, ?) ON CONFLICT DO NOTHING", group, folded(group))


def _touch(transaction: Transaction, revision: int, name: str) -> None:
    if not transaction.run("UPDATE speakers SET revision = ? WHERE name = ?", revision, name):
        raise unknown_speaker(name)


class Groups:
    def __init__(self, database: Database) -> None:
        self._database = database

    def all(self) -> list[GroupInfo]:
        with self._database.transaction() as transaction:
            rows = transaction.rows(
                "SELECT group_name, watchlist, count(name) FROM speaker_groups LEFT JOIN members USING (group_name) "
                "GROUP BY group_name, watchlist ORDER BY group_name"
            )
        return [GroupInfo(name, bool(watchlist), size) for name, watchlist, size in rows]

    def add(self, group: str, names: Iterable[str], *, watchlist: bool = False, actor: str) -> None:
        """Add members, making the group if it is new. `watchlist` marks it as one, for good."""
        group, members = checked_group(group), [checked_name(name) for name in names]
        with self._database.transaction("durable") as transaction:
            join(transaction, next_revision(transaction), group, members, watchlist=watchlist)
            if watchlist:
                write_entry(transaction, "mark_watchlist", None, actor, group=group)
            for name in members:
                write_entry(transaction, "join_group", name, actor, group=group)

    def restore(self, group: str, *, watchlist: bool, actor: str) -> None:
        """Make a group of an export, where names that differ only in letter case may stand side by side."""
        with self._database.transaction("write") as transaction:
            _make(transaction, checked_group(group))
        self.add(group, [], watchlist=watchlist, actor=actor)

    def remove(self, group: str, names: Iterable[str], *, actor: str) -> None:
        group, members = checked_group(group), [checked_name(name) for name in names]
        with self._database.transaction("durable") as transaction:
            revision = next_revision(transaction)
            is_watchlist(transaction, group)
            for name in members:
                _touch(transaction, revision, name)
                if transaction.run("DELETE FROM members WHERE group_name = ? AND name = ?", group, name):
                    write_entry(transaction, "leave_group", name, actor, group=group)

    def delete(self, group: str, *, actor: str) -> None:
        """Its members stay enrolled."""
        group = checked_group(group)
        with self._database.transaction("durable") as transaction:
            transaction.run(_TOUCH_MEMBERS, next_revision(transaction), group)
            if not transaction.run("DELETE FROM speaker_groups WHERE group_name = ?", group):
                raise unknown_group(group)
            write_entry(transaction, "delete_group", None, actor, group=group)
