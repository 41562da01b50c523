"""Time the store's operations on many speakers, whose speech and voiceprints are small stand-ins.

python tools/store_speed.py EMPTY_STORE --speakers 100000
"""

import argparse
import time
from collections.abc import Callable
from itertools import count
from pathlib import Path
from random import random
from tempfile import TemporaryDirectory

from streamer.store import Draft, Store, open_store
from streamer.store.keys import new_key
from streamer.store.recordings import StoredRecording


def fill(store: Store, speakers: int) -> None:
    """In one transaction, since each `save` waits for the disk."""
    with store.database.transaction("write") as transaction:
        for number in range(speakers):
            name = f"speaker {number}"
            transaction.run(
                "INSERT INTO speakers VALUES (?, ?, 7, 30, NULL, 0, 0, 0, 0, 0, 0, ?)", name, name, random()
            )
            store.vault.put(transaction, name, [StoredRecording(1, 0, 30, None, new_key(), None)], {"model": new_key()})


def report(label: str, operation: Callable[[], object], repeats: int) -> None:
    cpu, wall = time.process_time(), time.perf_counter()
    for _ in range(repeats):
        operation()
    cpu, wall = time.process_time() - cpu, time.perf_counter() - wall
    print(f"{label:34}{1000 * cpu / repeats:10.3f} ms CPU{1000 * wall / repeats:10.3f} ms elapsed")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store", help="a path or a postgresql:// URL; it is filled, under a key that is thrown away")
    parser.add_argument("--speakers", type=int, default=100_000)
    args = parser.parse_args()
    with TemporaryDirectory() as folder, open_store(args.store, key_file=Path(folder) / "key") as store:
        fill(store, args.speakers)
        store.speakers.save(Draft("alice", bytes(112_000)), voiceprints={"model": bytes(20_000)}, actor="tool")
        numbers = count()

        def call() -> None:
            store.take_call(str(next(numbers)))
            store.vault.voiceprints(["alice"], "model")
            store.attempts.end(store.attempts.begin("alice"), accepted=True)
            store.audit.record("verify", "alice", actor="tool", verdict="accept")

        def save() -> None:
            store.speakers.save(Draft(str(next(numbers)), bytes(112_000)), actor="tool")

        report("open", lambda: open_store(args.store, key_file=Path(folder) / "key").close(), 20)
        report("all that one call asks of it", call, 500)
        report("save 7 s of speech", save, 20)
        report("first page", store.speakers.page, 10)
        report("last page", lambda: store.speakers.page(offset=args.speakers - 100), 10)
        report("search", lambda: store.speakers.page(search="9999"), 10)
        report("delete", lambda: store.speakers.delete("alice", actor="tool"), 1)
        report("rotate the key", lambda: store.rotate_key(actor="tool"), 1)


if __name__ == "__main__":
    main()
