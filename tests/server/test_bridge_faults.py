"""Only a stream that was heard to its hang-up ends accepted, and only under its own claim."""

import socket
import struct
import time
import uuid

import pytest

from streamer.store import open_store
from tests.server.rig import PATIENCE, Rig, pcm, wait_until
from tests.transports.packets import frame, frames, g711, rtp_stream


@pytest.fixture(scope="module")
def audiosocket(shared):
    rig = Rig(shared.rig.folder, shared.store)
    try:
        yield rig.bridge(shared.broker, "audiosocket")
    finally:
        rig.stop()


class Asterisk:
    def __init__(self, port, peer, claim="alice"):
        self.id = str(call_id := uuid.uuid4())
        self.socket = socket.create_connection(("127.0.0.1", port), timeout=PATIENCE)
        self.socket.sendall(frame(0x01, call_id.bytes) + frame(0x10, bytes(320)))
        peer.wait(self.id, "ready")
        peer.say(self.id, "claim", {"claim": claim})

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.socket.close()

    def speak(self, audio, size=320):
        self.socket.sendall(b"".join(frames(bytes(audio), size)))

    def hang_up(self, last=b""):
        """Closing with a keep-alive unread would reset the connection."""
        self.socket.sendall(last)
        self.socket.shutdown(socket.SHUT_WR)

    def reset(self):
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.socket.close()


@pytest.mark.parametrize(
    ("last", "accepted"),
    [
        (frame(0x00), True),
        (b"", True),
        (frame(0xFF, b"\4"), False),
        (frame(0x12, bytes(640)) + frame(0x00), False),
        (frame(0x20, bytes(320)) + frame(0x00), False),
        (frame(0x10, bytes(320))[:100], False),
        (None, False),
    ],
    ids=["hang-up", "close", "error", "other rate", "unknown type", "half a frame", "reset"],
)
def test_only_a_hang_up_ends_accepted(audiosocket, peer, last, accepted):
    with Asterisk(audiosocket[1], peer) as call:
        call.speak(pcm("alice")[:48000])
        peer.wait_for_accept(call.id)
        call.reset() if last is None else call.hang_up(last)
        result = peer.outcome(call.id)
    expected = ("accept", None, "end") if accepted else ("undecided", "interrupted", "broken")
    assert (result["verdict"], result["reason"], result["ended_by"]) == expected


def test_g711_labelled_as_samples_is_not_judged_and_the_log_says_why(audiosocket, peer):
    process, port = audiosocket
    with Asterisk(port, peer) as call:
        call.speak(b"\xff" * 8000 + g711(pcm("alice")), 160)
        result = peer.outcome(call.id)
    assert (result["verdict"], result["ended_by"]) == ("undecided", "broken")
    [line] = wait_until(lambda: [line for line in process.logs("stream closed") if line["stream"] == call.id])
    assert "G.711" in line["cause"]


def test_a_bridge_logs_no_names(audiosocket, peer):
    process, port = audiosocket
    peer.say("any", "claim", {"mallory": True})
    with Asterisk(port, peer, claim="mallory"):
        assert process.wait_for_log("call failed")[0]["code"] == "unknown_speaker"
    process.wait_for_log("claim ignored")
    assert "mallory" not in process.err


def test_a_hold_keeps_both_sides_alive_but_a_bridge_that_stops_or_dies_is_no_hang_up(rig):
    peer = rig.peer(broker := rig.broker())
    rig.daemon(broker, "--idle-seconds", 2)
    (stopped, one), (killed, other) = (rig.bridge(broker, "audiosocket") for _ in range(2))
    with Asterisk(one, peer) as first, Asterisk(other, peer) as second:
        for call in (first, second):
            call.speak(pcm("alice")[:48000])
            peer.wait_for_accept(call.id)
        with second.socket.makefile("rb") as heard:
            assert heard.read(3 * 323) == 3 * frame(0x10, bytes(320))
        assert not peer.events(None, "result", "error")
        stopped.process.terminate()
        killed.stop()
        results = [peer.outcome(call.id) for call in (first, second)]
    assert [(r["reason"], r["ended_by"]) for r in results] == [("interrupted", "broken"), ("interrupted", "idle")]


def test_a_reject_and_a_hit_outlive_their_worker_and_a_genuine_caller_is_still_accepted(rig):
    peer = rig.peer(broker := rig.broker())
    worker = rig.daemon(broker, "--max-attempts", 0)
    _, port = rig.bridge(broker, "audiosocket", "--watchlist", "fraudsters")
    with Asterisk(port, peer) as bob, Asterisk(port, peer) as carol, Asterisk(port, peer) as alice:
        calls = {"bob": bob, "carol": carol, "alice": alice}
        for voice, call in calls.items():
            call.speak(pcm(voice))
            call.speak(bytes(35 * 16000))  # longer than the audio that a retry hears again
            call.speak(pcm("alice")[:12000])
        for call in calls.values():
            wait_until(lambda call=call: any(update["seconds"] > 35 for update in peer.events(call.id, "score")))
        worker.stop()
        rig.daemon(broker, "--max-attempts", 0)
        for call in calls.values():
            call.speak(pcm("alice")[12000:])
            call.hang_up()
        wait_until(lambda: len(peer.events(None, "result", "error")) == 3)

    def findings(outcomes):
        by_call = {one["call_id"].partition(".retry")[0]: one for one in outcomes}
        return [(by_call[call.id]["verdict"], by_call[call.id].get("watchlist_match")) for call in calls.values()]

    expected = [("reject", None), ("undecided", "carol"), ("accept", None)]
    assert findings(peer.events(None, "result")) == expected
    accepted = {update["call_id"] for update in peer.events(None, "score") if update["verdict"] == "accept"}
    assert all(call_id.startswith(alice.id) for call_id in accepted)
    with open_store(rig.store) as store:
        wait_until(lambda: sum(entry.action == "verify" for entry in store.audit.entries()) == 3)
        assert findings(entry.details for entry in store.audit.entries() if entry.action == "verify") == expected


def test_by_default_an_rtp_call_outlasts_a_hold_and_a_second_claim_voids_it(shared, rig, peer):
    _, port = rig.bridge(shared.broker, "rtp")
    packets = rtp_stream(g711(pcm("alice")), size=800)
    with socket.socket(type=socket.SOCK_DGRAM) as pbx:
        pbx.connect(("127.0.0.1", port))
        name = f"rtp-127.0.0.1-{pbx.getsockname()[1]}"
        for packet in packets[:5]:
            pbx.send(packet)
        call_id = peer.wait(None, "ready")["call_id"]
        peer.say(name, "claim", {"claim": "alice"})
        time.sleep(5)
        for packet in packets[5:60]:
            pbx.send(packet)
        peer.wait_for_accept(call_id)
        peer.say(name, "claim", {"claim": "bob"})
        assert peer.outcome(call_id)["code"] == "claim_changed"
