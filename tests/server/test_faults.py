"""What happens when the broker, the database, the disk or the daemon itself fails."""

import json
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing

import psutil
import pytest

from streamer.store import open_store
from streamer.store.roster import Roster
from tests.parts import free_port, require
from tests.server.rig import Mosquitto, fetch, new_id, pcm, wait_until


def test_the_broker_is_down_at_the_start_and_restarts_later(rig):
    broker, metrics = rig.keep(Mosquitto(rig.folder)), free_port()
    daemon = rig.daemon(broker, "--worker", "w", "--metrics", metrics, "--idle-seconds", 4, wait=False)
    assert "Connection refused" in daemon.wait_for_log("broker unavailable", 2)[0]["cause"]
    assert fetch(metrics, "/healthz")[0] == 503
    peer = rig.peer(broker.start())
    wait_until(lambda: peer.statuses("w") == ["online"])
    resumed, forsaken = peer.open(claim="bob"), peer.open(claim="alice")
    peer.speak(forsaken, pcm("alice"))
    peer.wait_for_accept(forsaken)
    peer.speak(resumed, bytes(320))

    broker.stop()
    broker.start()
    wait_until(lambda: peer.statuses("w") == ["online", "online"])
    assert peer.finish(resumed, pcm("bob"))["verdict"] == "accept"
    result = peer.outcome(forsaken)
    assert (result["verdict"], result["reason"], result["ended_by"]) == ("undecided", "interrupted", "idle")
    assert fetch(metrics, "/healthz")[0] == 200


def test_a_result_waits_for_the_broker_to_come_back(rig):
    broker = rig.broker()
    daemon, peer = rig.daemon(broker, "--idle-seconds", 1), rig.peer(broker)
    call_id = peer.open(claim="alice")
    broker.stop()
    daemon.wait_for_log("call ended")
    daemon.process.send_signal(signal.SIGSTOP)  # so that the listener is back first
    broker.start()
    wait_until(lambda: peer.connections == 2)
    daemon.process.send_signal(signal.SIGCONT)
    assert peer.outcome(call_id)["ended_by"] == "idle"


def test_sigterm_lets_open_calls_finish_and_cuts_the_rest_undecided(rig):
    peer = rig.peer(broker := rig.broker())
    daemon = rig.daemon(broker, "--worker", "w", "--drain-seconds", 60, "--idle-seconds", 60)
    finishing, endless = peer.open(claim="bob"), peer.open(claim="alice")
    peer.speak(endless, pcm("alice"))
    peer.wait_for_accept(endless)

    daemon.process.terminate()
    daemon.wait_for_log("draining")
    assert peer.outcome(peer.start(claim="alice"))["code"] == "shutting_down"
    assert peer.finish(finishing, pcm("bob"))["verdict"] == "accept"
    daemon.process.send_signal(signal.SIGINT)  # stands for the end of the minute
    result = peer.outcome(endless)
    assert (result["verdict"], result["speaker"], result["ended_by"]) == ("undecided", None, "shutdown")
    assert daemon.status() == 0
    wait_until(lambda: peer.statuses("w") == ["online", "offline"])


def test_a_full_disk_and_sigkill_lose_no_acknowledged_enrollment(rig, engine):
    require(hasattr(psutil, "RLIMIT_FSIZE"), "this system cannot limit the files of a running process")
    peer = rig.peer(broker := rig.broker())
    daemon = rig.daemon(broker, "--allow-enrollment")
    process, unlimited = psutil.Process(daemon.process.pid), psutil.RLIM_INFINITY
    peer.call(pcm("bob", "enroll"), enroll="before")

    call_id = peer.open(enroll="no room")
    process.rlimit(psutil.RLIMIT_FSIZE, (rig.store.with_suffix(".db-wal").stat().st_size + 20_000, unlimited))
    assert peer.finish(call_id, pcm("bob", "enroll"))["code"] == "store_unavailable"
    process.rlimit(psutil.RLIMIT_FSIZE, (unlimited, unlimited))

    calls = [peer.open(enroll=f"after {index}") for index in range(4)]
    for call_id in calls:
        peer.speak(call_id, pcm("bob", "enroll"), size=1 << 20)
        peer.say(call_id, "end")
    wait_until(lambda: len(peer.events(None, "enrolled")) >= 2)
    daemon.stop()

    with closing(sqlite3.connect(rig.store)) as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    with open_store(rig.store) as store:
        assert "no room" not in store.speakers
        for event in peer.events(None, "enrolled"):
            assert len(Roster(store, engine).speech(event["name"])[0]) / 8000 == pytest.approx(event["speech_seconds"])


def test_open_calls_go_on_while_the_database_is_away(rig, postgres, fill_store):
    rig.store, metrics = fill_store(postgres.new_database()), free_port()
    peer = rig.peer(broker := rig.broker())
    rig.daemon(broker, "--metrics", metrics)
    call_id = peer.open(claim="alice")
    postgres.stop()
    try:
        assert peer.outcome(peer.start(claim="alice"))["code"] == "store_unavailable"
        assert peer.finish(call_id, pcm("alice"))["verdict"] == "accept"
        assert json.loads(fetch(metrics, "/healthz")[1])["checks"] == {"store": False, "broker": True}
    finally:
        postgres.start()
    with open_store(rig.store) as store:
        wait_until(lambda: call_id in [entry.details.get("call_id") for entry in store.audit.entries("alice")])
        assert store.attempts.count("alice") == 0
    assert peer.call(pcm("alice"), claim="alice")["verdict"] == "accept"


def test_limits_on_calls_attempts_silence_and_length(rig):
    peer = rig.peer(broker := rig.broker())
    peer.say(retained := new_id(), "start", {"encoding": "pcmu", "claim": "bob"}, retain=True)
    settings = "[calls]\nmax_calls = 3\nmax_attempts = 2\nidle_seconds = 2\nmax_seconds = 30\ndrain_seconds = 0"
    daemon = rig.daemon(broker, settings=settings)
    assert peer.call(pcm("bob", "enroll"), enroll="dave")["code"] == "enrollment_disabled"

    assert peer.call(b"", claim="alice")["verdict"] == "undecided"  # an early hang-up
    idle = peer.open(claim="alice")
    locked = peer.outcome(peer.start(claim="alice"))
    assert (locked["code"], "lifts at 20" in locked["message"]) == ("locked", True)
    late, long = peer.open(), peer.open(claim="bob")
    assert peer.outcome(peer.start(claim="bob"))["code"] == "overloaded"
    peer.say(late, "claim", {"claim": "alice"})
    assert peer.outcome(late)["code"] == "locked"

    peer.speak(long, pcm("bob").tobytes() * 6, size=1 << 20)
    result = peer.outcome(long)
    assert (result["verdict"], result["ended_by"], round(result["seconds"])) == ("undecided", "limit", 30)
    assert peer.outcome(idle)["ended_by"] == "idle"
    assert not peer.events(retained)

    cut = peer.open(claim="bob")
    daemon.process.terminate()
    assert (peer.outcome(cut)["ended_by"], daemon.status()) == ("shutdown", 0)


def test_a_signal_after_the_loop_has_closed_is_ignored():
    script = """
import signal
from streamer.transports.event_loop import run_until_signal

async def main(stop, hurry):
    signal.raise_signal(signal.SIGTERM)
    await stop.wait()

run_until_signal(main)
signal.raise_signal(signal.SIGTERM)
signal.raise_signal(signal.SIGINT)
"""
    finished = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (finished.returncode, finished.stderr) == (0, "")
