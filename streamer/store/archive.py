"""Speakers in one encrypted file, which any store can import whatever its database, key or model.

The file is a signature with the format's number, a salt, then sealed records, each after its 4-byte length: a header,
one for each speaker, and an empty one at the end. A record's position is authenticated, so none can be dropped or moved
unnoticed. In format 1 the header is the groups alone, and a speaker has one recording.
"""

import hashlib
import logging
import os
import unicodedata
from collections.abc import Callable, Iterator
from itertools import count
from pathlib import Path
from typing import BinaryIO, Literal

import msgspec

from streamer.errors import StreamerError
from streamer.store.erasure import scrub_or_warn
from streamer.store.errors import ConflictError, StoreError
from streamer.store.keys import KEY_BYTES, seal, unseal
from streamer.store.private_files import new_file
from streamer.store.speakers import Draft, Mode
from streamer.store.store import Store

Progress = Callable[[str, float], None]
MIN_PASSPHRASE = 12
_FIRST_SIGNATURE, _SIGNATURE = b"streamer speakers 1\n", b"streamer speakers 2\n"
_SALT_BYTES = 16
_MAX_RECORD = 64 * 2**20


class ArchiveError(StreamerError):
    code = "bad_export"


class _Header(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Whether each group is a watch list, and when each name opted out."""

    groups: dict[str, bool]
    opt_outs: dict[str, float]


def export_speakers(store: Store, path: Path, passphrase: str, *, actor: str, progress: Progress) -> int:
    """Write one consistent state of the store to a new file, and return the number of speakers."""
    if len(passphrase) < MIN_PASSPHRASE:
        raise ArchiveError(f"The passphrase must have at least {MIN_PASSPHRASE} characters.")
    salt = os.urandom(_SALT_BYTES)
    key, positions = _derive_key(passphrase, salt), count()
    with new_file(path) as file, store.database.transaction() as transaction:

        def write(record: bytes) -> None:
            sealed = seal(key, record, f"record {next(positions)}")
            file.write(len(sealed).to_bytes(4) + sealed)

        file.write(_SIGNATURE + salt)
        groups = transaction.rows("SELECT group_name, watchlist FROM speaker_groups")
        watchlists = {group: bool(watchlist) for group, watchlist in groups}
        write(msgspec.msgpack.encode(_Header(watchlists, dict(transaction.rows("SELECT name, at FROM opt_outs")))))
        speakers = transaction.rows("SELECT name, consent, used_at FROM speakers ORDER BY name")
        for done, (name, consent, used_at) in enumerate(speakers, 1):
            (first, *later), _ = store.vault.recordings(transaction, name)
            joined = [group for (group,) in transaction.rows("SELECT group_name FROM members WHERE name = ?", name)]
            draft = Draft(
                name,
                first.speech,
                first.snr_db,
                consent,
                groups=joined,
                watchlists=[group for group in joined if watchlists[group]],
                enrolled_at=first.recorded_at,
                wideband=first.wideband,
                call_id=first.call_id,
                later=later,
                used_at=used_at,
            )
            write(msgspec.msgpack.encode(draft))
            progress("Exporting", done / len(speakers))
        write(b"")
    store.audit.record("export", None, actor=actor, speakers=len(speakers))
    return len(speakers)


def import_speakers(
    store: Store,
    path: Path,
    passphrase: str,
    *,
    existing: Literal["refuse", "skip", "replace"] = "refuse",
    actor: str,
    progress: Progress,
) -> int:
    """Check the whole file, then save its speakers one by one, so that calls are not held up. Count those saved.

    Whoever has opted out of this store is left out.
    """
    with path.open("rb") as file:
        if (signature := file.read(len(_SIGNATURE))) not in (_FIRST_SIGNATURE, _SIGNATURE):
            if signature.startswith(_SIGNATURE[:-2]):
                raise ArchiveError(f"{path} was written by a newer streamer. Upgrade streamer.")
            raise ArchiveError(f"{path} was not written by `streamer speakers export`.")
        key = _derive_key(passphrase, file.read(_SALT_BYTES))
        header, drafts = _read(file, path, key)
        names = [draft.name for draft in drafts]
        taken = {name for name in (*names, *header.opt_outs) if name in store.speakers}
        if taken and existing == "refuse":
            raise ConflictError(
                f"{len(taken)} of this file's speakers and opt-outs, such as {min(taken)}, are enrolled already, so "
                "nothing was imported. Use --replace or --skip-enrolled."
            )
        passed_over = set() if existing == "replace" else set(taken)
        for name in header.opt_outs.keys() - passed_over:
            store.opt_outs.add(name, at=header.opt_outs[name], scrub=False, actor=actor)
        if blocked := {one.name for one in store.opt_outs.all()}.intersection(names):
            logging.getLogger(__name__).warning("%d left out, who opted out of this store.", len(blocked))
        passed_over |= blocked
        for group, watchlist in header.groups.items():
            store.groups.restore(group, watchlist=watchlist, actor=actor)
        saved = 0
        for done, draft in enumerate(_read(file, path, key)[1], 1):
            if draft.name not in passed_over:
                mode: Mode = "replace" if draft.name in taken else "new"
                store.speakers.save(draft, mode=mode, action="import", scrub=False, actor=actor)
                saved += 1
            progress("Importing", done / len(names))
    scrub_or_warn(store.database)
    return saved


def _derive_key(passphrase: str, salt: bytes) -> bytes:
    secret = unicodedata.normalize("NFC", passphrase).encode(errors="surrogateescape")
    return hashlib.scrypt(secret, salt=salt, n=2**17, r=8, p=1, maxmem=2**28, dklen=KEY_BYTES)


def _read(file: BinaryIO, path: Path, key: bytes) -> tuple[_Header, Iterator[Draft]]:
    file.seek(0)
    is_first_format = file.read(len(_SIGNATURE) + _SALT_BYTES).startswith(_FIRST_SIGNATURE)
    records = _records(file, path, key)
    try:
        if is_first_format:
            header = _Header(msgspec.msgpack.decode(next(records), type=dict[str, bool]), {})
        else:
            header = msgspec.msgpack.decode(next(records), type=_Header)
    except msgspec.ValidationError:  # The signature is not sealed.
        raise _damaged(path) from None
    return header, (msgspec.msgpack.decode(record, type=Draft).checked() for record in records)


def _damaged(path: Path) -> ArchiveError:
    return ArchiveError(f"{path} is cut short or damaged. Copy it again.")


def _records(file: BinaryIO, path: Path, key: bytes) -> Iterator[bytes]:
    for position in count():
        length = int.from_bytes(file.read(4))
        sealed = file.read(min(length, _MAX_RECORD))
        try:
            record = unseal(key, sealed, f"record {position}")
        except StoreError:
            if position == 0 and 0 < length == len(sealed):
                raise ArchiveError(f"The passphrase does not open {path}.") from None
            raise _damaged(path) from None
        if not record:
            return
        yield record
