"""Wrote the files beside it, from the synthetic demo voices. They stand for users' data: never write them again.

It ran from a checkout of release 0.1.0 (commit 79881f0), as `PYTHONPATH=CHECKOUT python make.py FOLDER`.
`store.key` and the passphrase protect nothing else.
"""

import hashlib
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import msgspec

import streamer
from streamer.store import open_store
from streamer.store.archive import export_speakers
from streamer.store.enrolling import PendingEnrollment
from streamer.store.roster import Roster
from tests.parts import CLIP_RATE, clip, program, running_postgres

PASSPHRASE = "Zoë's passphrase for 0.1.0"
CENTURY = 100 * 365 * 86400


def fill(store, engine, first):
    """Returns what release 0.1.0 itself reads back."""
    roster = Roster(store, engine)

    def enroll(name, samples, **options):
        pending = PendingEnrollment(roster, name, **options)
        pending.enrollment.feed(samples, sample_rate=CLIP_RATE)
        pending.commit(actor="cli:admin")

    def opening(voice, purpose, seconds):
        return clip(voice, purpose)[: seconds * CLIP_RATE]

    enroll("alice", opening("alice", "enroll", 5), groups=["home", "Équipe 1"], consent="form 7")
    enroll("alice", clip("alice", "enroll")[5 * CLIP_RATE :], mode="add")
    enroll("Zoë O'Neil/2", opening("carol", "call", 5))
    enroll("Zoë O'Neil/2", opening("bob", "enroll", 6), mode="replace", groups=["home"], consent="ticket №12")
    enroll("erased", opening("bob", "call", 5), groups=["home"])
    store.speakers.delete("erased", actor="cli:admin")
    store.rotate_key(newest=not first, actor="cli:admin")
    enroll("carol", opening("carol", "enroll", 6), groups=["home"], watchlists=["fraud"])
    store.groups.add("empty", [], actor="cli:admin")
    store.groups.add("empty watch list", [], watchlist=True, actor="cli:admin")
    Roster(store, streamer.Engine(embedder=None)).voiceprint("alice")

    for name, claims in (("Zoë O'Neil/2", 5), ("alice", 2)):
        for _ in range(claims):
            store.attempts.end(store.attempts.begin(name, window=CENTURY), accepted=False)
    store.attempts.begin("carol", window=-1)
    store.take_call("call-1", remember_seconds=CENTURY)
    for voice in ("alice", "carol"):
        watchlist = roster.watchlist("fraud")
        call = engine.verify(roster.voiceprint("alice"), sample_rate=CLIP_RATE, name="alice", watchlist=watchlist)
        call.feed(clip(voice, "call"))
        store.audit.record_result(call.finish(), claim="alice", actor="mqtt:worker-1", call_id=voice, ended_by="end")
    store.audit.record("verify", "Zoë O'Neil/2", actor="http:worker-1", call_id="call-1", error="locked")

    speakers = store.speakers.page().speakers
    return {
        "speakers": speakers,
        "speech_sha256": {one.name: hashlib.sha256(roster.speech(one.name)[0]).hexdigest() for one in speakers},
        "groups": store.groups.all(),
        "attempts": {one.name: store.attempts.count(one.name) for one in speakers},
        "audit": store.audit.entries(),
    }


def main(folder):
    engine, key, expected = streamer.Engine(), folder / "store.key", {}
    with running_postgres() as server, tempfile.TemporaryDirectory() as scratch:
        url = server.new_database()
        with open_store(folder / "speakers.db", key_file=key) as file, open_store(url, key_file=key) as database:
            expected["sqlite"] = fill(file, engine, first=True)
            expected["postgres"] = fill(database, engine, first=False)
            file.database.backup(copy := Path(scratch, "copy.db"))
        with open_store(copy, key_file=key) as store:
            export_speakers(store, folder / "speakers.export", PASSPHRASE, actor="cli:admin", progress=lambda *_: None)
        subprocess.run([program("pg_dump"), "--format=custom", "--file", folder / "postgres.dump", url], check=True)
    text = json.dumps(msgspec.to_builtins(expected), indent=1, ensure_ascii=False)
    (folder / "expected.json").write_text(f"{text}\n", "utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
