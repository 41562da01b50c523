"""The encrypted part of the store: each speaker's recordings and cached voiceprints.

Each enrollment has a key of its own, sealed by the master key. Rotation therefore rewrites 60 bytes a speaker, and
erasing those bytes makes any leftover copy of the speech unreadable.
"""

from collections.abc import Sequence

from streamer.store.audit import write_entry
from streamer.store.database import Database, Transaction
from streamer.store.erasure import note_scrub_due
from streamer.store.errors import StoreError
from streamer.store.keys import Keyring, key_id, new_key, seal, unseal
from streamer.store.leaving import no_voice
from streamer.store.recordings import FIRST, StoredRecording
from streamer.store.remembered import move_to_key
from streamer.store.schema import next_revision


class Vault:
    """Takes and gives bytes, for names that have been checked."""

    def __init__(self, database: Database, keyring: Keyring) -> None:
        self._database, self._keyring = database, keyring

    def put(
        self, transaction: Transaction, name: str, recordings: Sequence[StoredRecording], voiceprints: dict[str, bytes]
    ) -> None:
        """Replace all that is kept of a speaker's voice. `voiceprints` is keyed by the fingerprint of the model."""
        key = new_key()
        move_to_key(transaction, name, lambda: self.speaker_key(transaction, name), key)
        transaction.run(
            "INSERT INTO speaker_keys VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET sealed = excluded.sealed",
            *(name, seal(self._master(transaction), key, f"key of {name}")),
        )
        transaction.run("DELETE FROM recordings WHERE name = ?", name)
        for one in recordings:
            purpose = _speech_purpose(name, one.number)
            wideband = one.wideband and seal(key, one.wideband, f"wideband {purpose}")
            transaction.run(
                "INSERT INTO recordings VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
                *(name, one.number, one.recorded_at, one.seconds, one.snr_db, one.call_id, int(bool(wideband))),
                *(seal(key, one.speech, purpose), wideband),
            )
        transaction.run("DELETE FROM voiceprints WHERE name = ?", name)
        for model, voiceprint in voiceprints.items():
            _insert_voiceprint(transaction, key, name, model, voiceprint)

    def recordings(self, transaction: Transaction, name: str) -> tuple[list[StoredRecording], int]:
        """From the first to the newest, and the revision of the store at which they were saved."""
        sql = "SELECT sealed, speech_revision FROM speakers JOIN speaker_keys USING (name) WHERE name = ?"
        if (row := transaction.row(sql, name)) is None:
            raise no_voice(transaction, name)
        key, recordings = unseal(self._master(transaction), row[0], f"key of {name}"), []
        for number, recorded_at, snr_db, call_id, sealed, sealed_wideband in transaction.rows(
            "SELECT number, recorded_at, snr_db, call_id, sealed, sealed_wideband FROM recordings WHERE name = ? "
            "ORDER BY number",
            name,
        ):
            purpose = _speech_purpose(name, number)
            wideband = sealed_wideband and unseal(key, sealed_wideband, f"wideband {purpose}")
            speech = unseal(key, sealed, purpose)
            recordings.append(StoredRecording(number, recorded_at, snr_db, call_id, speech, wideband))
        return recordings, row[1]

    def voiceprints(self, names: Sequence[str], model: str) -> dict[str, bytes]:
        """Those of a few hundred speakers that are cached for the model."""
        with self._database.transaction() as transaction:
            rows = transaction.rows(
                "SELECT name, key_id, k.sealed, v.sealed FROM voiceprints v JOIN speaker_keys k USING (name) "
                f"CROSS JOIN streamer WHERE model = ? AND name IN ({', '.join('?' * len(names))})",
                *(model, *names),
            )
        return {
            name: unseal(unseal(self._keyring.find(master), key, f"key of {name}"), sealed, _purpose(name, model))
            for name, master, key, sealed in rows
        }

    def cache(self, name: str, speech_revision: int, model: str, voiceprint: bytes) -> None:
        """Keep a voiceprint, unless the speech that it was made from has been replaced or deleted meanwhile."""
        with self._database.transaction("write") as transaction:
            sql = f"SELECT speech_revision FROM speakers WHERE name = ?{self._database.for_update}"
            if transaction.value(sql, name) == speech_revision:
                _insert_voiceprint(transaction, self.speaker_key(transaction, name), name, model, voiceprint)

    def speaker_key(self, transaction: Transaction, name: str) -> bytes:
        sql = "SELECT key_id, sealed FROM speaker_keys CROSS JOIN streamer WHERE name = ?"
        ((master, sealed),) = transaction.rows(sql, name)
        return unseal(self._keyring.find(master), sealed, f"key of {name}")

    def rotate(self, *, newest: bool, actor: str) -> None:
        with self._database.transaction("durable") as transaction:
            next_revision(transaction)
            old = self._master(transaction)
            # The new key is on the disk before any row depends on it.
            new = self._keyring.newest() if newest else self._keyring.add()
            if new == old:
                raise StoreError(f"The store uses the last key in {self._keyring.label} already.", code="bad_key")
            transaction.run_many(
                "UPDATE speaker_keys SET sealed = ? WHERE name = ?",
                [
                    (seal(new, unseal(old, sealed, f"key of {name}"), f"key of {name}"), name)
                    for name, sealed in transaction.rows("SELECT name, sealed FROM speaker_keys")
                ],
            )
            transaction.run("UPDATE streamer SET key_id = ?", key_id(new))
            note_scrub_due(transaction)
            write_entry(transaction, "rotate_key", None, actor, key_id=key_id(new))

    def master_key(self) -> bytes:
        with self._database.transaction() as transaction:
            return self._master(transaction)

    def _master(self, transaction: Transaction) -> bytes:
        return self._keyring.find(transaction.value("SELECT key_id FROM streamer"))


def _speech_purpose(name: str, number: int) -> str:
    return f"speech of {name}" if number == FIRST else f"speech {number} of {name}"


def _purpose(name: str, model: str) -> str:
    return f"voiceprint of {name} for model {model}"


def _insert_voiceprint(transaction: Transaction, key: bytes, name: str, model: str, voiceprint: bytes) -> None:
    sealed = seal(key, voiceprint, _purpose(name, model))
    transaction.run("INSERT INTO voiceprints VALUES (?, ?, ?) ON CONFLICT DO NOTHING", name, model, sealed)
