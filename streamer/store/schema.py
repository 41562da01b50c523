"""The tables, as a list of migrations. A store's schema version is the number of them that it has had."""

import time

from streamer.store.database import Database, Transaction
from streamer.store.errors import StoreError
from streamer.store.keys import Keyring, key_id
from streamer.store.names import folded

# To change the schema, add a migration: never edit one that a store may have had.
MIGRATIONS = [
    """
    CREATE TABLE streamer (schema_version INTEGER NOT NULL, key_id TEXT NOT NULL, revision BIGINT NOT NULL);
    INSERT INTO streamer VALUES (0, '', 0);

    CREATE TABLE speakers (
        name {name} PRIMARY KEY,
        folded {name} NOT NULL,
        speech_seconds DOUBLE PRECISION NOT NULL,
        snr_db DOUBLE PRECISION,
        consent TEXT,
        enrolled_at DOUBLE PRECISION NOT NULL,
        updated_at DOUBLE PRECISION NOT NULL,
        speech_revision BIGINT NOT NULL,
        revision BIGINT NOT NULL
    );
    CREATE INDEX speakers_in_order ON speakers (folded, name);
    CREATE TABLE speaker_keys (name {name} PRIMARY KEY REFERENCES speakers ON DELETE CASCADE, sealed {blob} NOT NULL);
    CREATE TABLE speech (name {name} PRIMARY KEY REFERENCES speakers ON DELETE CASCADE, sealed {blob} NOT NULL);
    CREATE TABLE voiceprints (
        name {name} NOT NULL REFERENCES speakers ON DELETE CASCADE,
        model TEXT NOT NULL,
        sealed {blob} NOT NULL,
        PRIMARY KEY (name, model)
    );

    CREATE TABLE speaker_groups (group_name {name} PRIMARY KEY, watchlist INTEGER NOT NULL);
    CREATE TABLE members (
        group_name {name} NOT NULL REFERENCES speaker_groups ON DELETE CASCADE,
        name {name} NOT NULL REFERENCES speakers ON DELETE CASCADE,
        PRIMARY KEY (group_name, name)
    );
    CREATE INDEX members_by_name ON members (name);

    CREATE TABLE attempts (
        name {name} NOT NULL REFERENCES speakers ON DELETE CASCADE,
        id TEXT NOT NULL,
        expires_at DOUBLE PRECISION NOT NULL,
        PRIMARY KEY (name, id)
    );
    CREATE TABLE calls (id {name} PRIMARY KEY, expires_at DOUBLE PRECISION NOT NULL);
    CREATE INDEX calls_by_expiry ON calls (expires_at);
    CREATE TABLE audit (
        id {serial},
        at DOUBLE PRECISION NOT NULL,
        action TEXT NOT NULL,
        name {name},
        actor TEXT NOT NULL,
        details TEXT NOT NULL
    );
    CREATE INDEX audit_by_name ON audit (name, id)
    """,
    # `enrollment_revision` is the revision that last gave the name a new voice: adding speech leaves it.
    # Version 1 kept no count of erasures, so a store that has been used is due for a scrub.
    """
    ALTER TABLE speakers ADD COLUMN enrollment_revision BIGINT NOT NULL DEFAULT 0;
    ALTER TABLE streamer ADD COLUMN erasures BIGINT NOT NULL DEFAULT 0;
    ALTER TABLE streamer ADD COLUMN erasures_scrubbed BIGINT NOT NULL DEFAULT 0;
    UPDATE streamer SET erasures = revision;
    {never_sample_keys}
    """,
    # `used_at` is the latest enrollment, addition or accept. Earlier versions did not note it, so it starts now.
    # `lot` orders the speakers for the cohort. An attempt may now be on a name that has no voice.
    """
    CREATE TABLE recordings (
        name {name} NOT NULL REFERENCES speakers ON DELETE CASCADE,
        number INTEGER NOT NULL,
        recorded_at DOUBLE PRECISION NOT NULL,
        speech_seconds DOUBLE PRECISION NOT NULL,
        snr_db DOUBLE PRECISION,
        call_id TEXT,
        has_wideband INTEGER NOT NULL,
        sealed {blob} NOT NULL,
        sealed_wideband {blob},
        PRIMARY KEY (name, number)
    );
    INSERT INTO recordings
        SELECT name, 1, enrolled_at, speech_seconds, snr_db, NULL, 0, sealed, NULL
        FROM speech JOIN speakers USING (name);
    DROP TABLE speech;

    ALTER TABLE speakers ADD COLUMN used_at DOUBLE PRECISION NOT NULL DEFAULT 0;
    ALTER TABLE speakers ADD COLUMN lot DOUBLE PRECISION NOT NULL DEFAULT 0;
    UPDATE speakers SET used_at = {now}, lot = {random};
    CREATE INDEX speakers_by_lot ON speakers (lot, name);

    ALTER TABLE attempts RENAME TO attempts_on_speakers;
    CREATE TABLE attempts (
        name {name} NOT NULL,
        id TEXT NOT NULL,
        expires_at DOUBLE PRECISION NOT NULL,
        CONSTRAINT attempts_by_name PRIMARY KEY (name, id)
    );
    INSERT INTO attempts SELECT name, id, expires_at FROM attempts_on_speakers;
    DROP TABLE attempts_on_speakers;

    CREATE INDEX audit_by_time ON audit (at);
    CREATE INDEX audit_by_call ON audit ({call_id});
    CREATE INDEX audit_by_watchlist_match ON audit ({watchlist_match}) WHERE {watchlist_match} IS NOT NULL;

    CREATE TABLE remembered_calls (
        name {name} NOT NULL REFERENCES speakers ON DELETE CASCADE,
        ended_at DOUBLE PRECISION NOT NULL,
        call_id {name} NOT NULL,
        sealed {blob} NOT NULL,
        PRIMARY KEY (name, ended_at, call_id)
    );

    CREATE TABLE opt_outs (name {name} PRIMARY KEY, at DOUBLE PRECISION NOT NULL);
    CREATE TABLE settings (key TEXT PRIMARY KEY, value TEXT NOT NULL);
    CREATE TABLE outbox (
        id {serial},
        queue TEXT NOT NULL,
        call_id {name} NOT NULL,
        message_id TEXT NOT NULL,
        created_at DOUBLE PRECISION NOT NULL,
        due_at DOUBLE PRECISION NOT NULL,
        tries INTEGER NOT NULL,
        key_id TEXT NOT NULL,
        sealed {blob} NOT NULL
    );
    CREATE INDEX outbox_by_call ON outbox (call_id, id);
    CREATE INDEX outbox_by_turn ON outbox (queue, due_at)
    """,
    """
    ALTER TABLE speaker_groups ADD COLUMN folded {name} NOT NULL DEFAULT '';
    CREATE INDEX groups_by_folded_name ON speaker_groups (folded)
    """,
]


def prepare(database: Database, keyring: Keyring) -> None:
    """Make the store or bring it up to date, in one transaction. A store whose key is not at hand is left untouched."""
    with database.transaction() as transaction:
        if _version(database, transaction, keyring) == len(MIGRATIONS):
            return
    with database.transaction("durable") as transaction:
        database.lock_schema(transaction)
        version = _version(database, transaction, keyring)
        for migration in MIGRATIONS[version:]:
            for statement in migration.format(now=time.time(), **database.dialect).split(";"):
                transaction.run(statement)
        _fold_names_again(transaction)
        transaction.run("UPDATE streamer SET schema_version = ?", len(MIGRATIONS))
        if version == 0:
            transaction.run("UPDATE streamer SET key_id = ?", key_id(keyring.newest()))


def _fold_names_again(transaction: Transaction) -> None:
    for table, column in (("speakers", "name"), ("speaker_groups", "group_name")):
        for name, stored in transaction.rows(f"SELECT {column}, folded FROM {table}"):
            if stored != folded(name):
                transaction.run(f"UPDATE {table} SET folded = ? WHERE {column} = ?", folded(name), name)


def _version(database: Database, transaction: Transaction, keyring: Keyring) -> int:
    tables = database.tables(transaction)
    if not tables:
        return 0
    row = transaction.row("SELECT schema_version, key_id FROM streamer") if "streamer" in tables else None
    if row is None:
        raise StoreError(f"{database.label} holds another program's tables. Give the store its own.", code="bad_store")
    version, key = row
    if version > len(MIGRATIONS):
        raise StoreError(
            f"The store at {database.label} has schema version {version}, and this streamer knows {len(MIGRATIONS)}. "
            "Upgrade streamer.",
            code="bad_store",
        )
    keyring.find(key)
    return int(version)


def next_revision(transaction: Transaction) -> int:
    """Count a change to speakers or groups. Its row lock makes such changes take turns, so call it first."""
    transaction.run("UPDATE streamer SET revision = revision + 1")
    return int(transaction.value("SELECT revision FROM streamer"))
