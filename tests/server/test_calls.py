"""Calls on streamer's own topics, through a real Mosquitto."""

import json
import subprocess

import numpy as np
import pytest

from streamer.store import open_store
from tests.parts import program, wav_bytes
from tests.server.rig import fetch, new_id, pcm
from tests.transports.packets import ffmpeg, rtp_packet


def through_python(engine, voiceprints, samples, sample_rate=8000):
    call = engine.verify(voiceprints["alice"], sample_rate=sample_rate, name="alice", cohort=voiceprints)
    return call.feed(samples), call.finish()


def test_a_call_gives_what_python_gives(peer, engine, voiceprints):
    call_id = peer.start(claim="alice")
    peer.speak(call_id, pcm("alice"), size=1601)  # an odd size cuts samples in half
    result = peer.finish(call_id)
    updates, expected = through_python(engine, voiceprints, pcm("alice"))

    events = peer.events(call_id)
    assert events[0] == {"event": "ready", "worker": "shared", "call_id": call_id}
    assert [event["llr"] for event in events[1:-1]] == pytest.approx([update.llr for update in updates], abs=1e-3)
    assert result["llr"] == pytest.approx(expected.llr, abs=1e-3)
    assert (result["verdict"], result["speaker"], result["ended_by"]) == ("accept", "alice", "end")
    assert (result["model"], result["call_id"]) == (engine.fingerprint, call_id)


def test_three_mosquitto_pub_commands_make_a_call(shared, peer):
    call_id, audio = new_id(), ffmpeg(wav_bytes(pcm("bob") / 32768, 8000), "-f", "mulaw")
    for action, payload in (("start", b'{"encoding": "pcmu", "claim": "alice"}'), ("audio", audio), ("end", b"")):
        topic, source = f"streamer/calls/{call_id}/{action}", "-s" if payload else "-n"
        command = [program("mosquitto_pub"), "-h", "127.0.0.1", "-p", str(shared.broker.port), "-t", topic, source]
        subprocess.run(command, input=payload, check=True)
    result = peer.outcome(call_id)
    assert (result["verdict"], result["reason"], result["speaker"]) == ("reject", "different_speaker", None)


def test_wav_packets_bring_their_own_rate_and_keep_a_late_claim(peer, engine, voiceprints):
    call_id, samples = peer.open(encoding="wav"), pcm("alice", sample_rate=16000)
    peer.say(call_id, "claim", {"claim": "alice"})
    peer.call(b"", claim="bob")  # by its end the claim above has been applied
    for first in range(0, len(samples), 4096):
        peer.say(call_id, "audio", wav_bytes(samples[first : first + 4096] / 32767))
    _, expected = through_python(engine, voiceprints, samples, 16000)
    assert peer.finish(call_id)["llr"] == pytest.approx(expected.llr, abs=1e-3)


def test_rtp_is_put_in_order_and_its_gaps_stay_empty(peer, engine, voiceprints):
    frames = pcm("alice")[: 160 * 300].reshape(-1, 160)
    order = [index ^ 1 for index in range(len(frames)) if index % 50 != 20]
    call_id = peer.start(encoding="rtp", claim="alice", l16_payload_type=118)
    for index in order:
        for _ in range(1 + (index % 7 == 0)):
            peer.say(call_id, "audio", rtp_packet(65500 + index, frames[index].astype(">i2").tobytes(), 118))
    _, expected = through_python(engine, voiceprints, frames[sorted(order)].ravel())
    result = peer.finish(call_id)
    assert (result["llr"], result["seconds"]) == pytest.approx((expected.llr, expected.seconds), abs=1e-3)


def test_a_group_names_its_member_and_no_stranger(peer):
    member, stranger = peer.call(pcm("bob"), group="household"), peer.call(pcm("carol"), group="household")
    assert (member["speaker"], set(member["scores"])) == ("bob", {"alice", "bob"})
    assert stranger["speaker"] is None


def test_a_watch_list_bars_an_accept(peer):
    assert peer.call(pcm("carol"), claim="carol")["verdict"] == "accept"
    result = peer.call(pcm("carol"), claim="carol", watchlist="fraudsters")
    assert (result["watchlist_match"], result["speaker"]) == ("carol", None)


def test_speech_before_a_late_claim_counts(peer):
    call_id = peer.start()
    peer.speak(call_id, pcm("alice"))
    assert peer.wait(call_id, "score")["reason"] == "no_claim"
    for _ in range(2):
        peer.say(call_id, "claim", {"claim": "alice"})
    assert peer.finish(call_id)["speaker"] == "alice"


@pytest.mark.parametrize("first", [{"claim": "bob"}, {"group": "household"}])
def test_a_claim_cannot_be_changed(peer, first):
    call_id = peer.open(**first)
    peer.say(call_id, "claim", {"claim": "alice"})
    assert peer.finish(call_id, pcm("alice"))["code"] == "claim_changed"


def test_silence_is_undecided(peer):
    result = peer.call(np.zeros(16000, np.int16), claim="alice")
    assert (result["verdict"], result["reason"], result["llr"]) == ("undecided", "no_speech", None)


def test_enrollment_leaves_out_an_earlier_voice_and_is_stored_when_acknowledged(shared, peer):
    call_id, name = peer.start(), "Zoë / #1"
    peer.speak(call_id, pcm("alice"))
    peer.say(call_id, "enroll", {"enroll": name, "consent": "ticket 7"})
    assert peer.finish(call_id, pcm("bob", "enroll"))["event"] == "result"
    with open_store(shared.store) as store:
        speaker = store.speakers.get(name)
        assert peer.wait(call_id, "enrolled")["speech_seconds"] == speaker.speech_seconds
        assert speaker.speech_seconds == pytest.approx(store.speakers.get("bob").speech_seconds, abs=1)
        assert speaker.consent == "ticket 7"
        assert peer.call(pcm("bob"), claim=name)["speaker"] == name
        store.speakers.delete(name, actor="test")
    assert peer.call(pcm("bob"), claim=name)["code"] == "unknown_speaker"


def test_enrollment_is_refused_with_its_cause(peer):
    assert peer.call(pcm("bob", "enroll"), enroll="alice")["code"] == "already_enrolled"
    assert peer.call(pcm("bob")[:8000], enroll="dave")["code"] == "too_short"
    assert peer.call(pcm("carol"), enroll="dave", watchlist="fraudsters")["code"] == "watchlisted"
    peer.say(call_id := peer.open(), "enroll", {"enroll": "dave"})
    assert "consent" in peer.outcome(call_id)["message"]


BAD_STARTS = [
    (b"", "bad_request", "not valid"),
    (b"{'encoding': 'pcmu'}", "bad_request", "malformed"),
    (b'{"encoding": "pcmu", "claim": "\xff"}', "bad_request", "not valid"),
    (b"[" * 4000, "bad_request", "not valid"),
    (b" " * 5000, "bad_request", "longer than"),
    ({"claim": "alice"}, "bad_request", "encoding"),
    ({"encoding": "mp3"}, "bad_request", "mp3"),
    ({"encoding": "pcmu", "sample_rate": 10}, "bad_request", "sample_rate"),
    ({"encoding": "pcmu", "watchlst": "fraudsters"}, "bad_request", "watchlst"),
    ({"encoding": "pcmu", "claim": "alice", "group": "household"}, "bad_request", "at most one"),
    ({"encoding": "pcmu", "claim": "a\nb"}, "bad_name", "control characters"),
    ({"encoding": "pcmu", "claim": "nobody"}, "unknown_speaker", "nobody"),
    ({"encoding": "pcmu", "group": "nowhere"}, "unknown_group", "nowhere"),
    ({"encoding": "pcmu", "claim": "alice", "watchlist": "nowhere"}, "unknown_group", "nowhere"),
    ({"encoding": "pcmu", "group": "fraudsters"}, "watchlist", "watch list"),
    ({"encoding": "pcmu", "claim": "alice", "false_accept_rate": 0.5}, None, "rate"),
]


def test_bad_messages_cost_their_own_call_one_error_and_no_other_call_anything(peer, engine, voiceprints):
    samples = pcm("alice")
    peer.say(good := new_id(), "audio", pcm("bob").tobytes())  # before its start
    peer.say(good, "end")
    peer.start(good, claim="alice")
    peer.speak(good, samples[:20000])
    peer.start(good, claim="bob")  # repeated
    peer.say(good, "start", b"{")
    peer.say(good, "audio", bytes(17 << 20))  # more than the daemon takes from the broker
    peer.say(good, "unheard-of", b"x")

    failed = {}
    for payload, code, cause in BAD_STARTS:
        peer.say(call_id := new_id(), "start", payload)
        failed[call_id] = (code, cause)
    not_a_number = ffmpeg(np.full(4000, np.nan, "<f4").tobytes(), "-c", "copy", "-f", "wav", given=("-f", "f32le"))
    for encoding, packet, code, cause in [
        ("wav", b"not a WAV file", "bad_audio", "WAV"),
        ("wav", not_a_number, "bad_audio", "NaN"),
        ("rtp", b"not an RTP packet", "bad_audio", "RTP"),
        ("rtp", rtp_packet(1, bytes(20), 18), "bad_audio", "type 18"),
        ("pcmu", bytes(9 << 20), "flood", "faster"),
    ]:
        peer.say(call_id := peer.start(encoding=encoding, claim="alice"), "audio", packet)
        peer.say(call_id, "end")
        failed[call_id] = (code, cause)
    failed[peer.start("naïve id", claim="alice")] = ("bad_request", "call id")

    result = peer.finish(good, samples[20000:])
    assert result["llr"] == pytest.approx(through_python(engine, voiceprints, samples)[1].llr, abs=1e-3)
    for call_id, (code, cause) in failed.items():
        error = peer.outcome(call_id)
        assert code in (None, error["code"]) and cause in error["message"], error
    peer.start(good, claim="alice")  # repeated after its end
    peer.call(b"", claim="bob")
    assert [len(peer.events(call_id, "result", "error")) for call_id in [good, *failed]] == [1] * (len(failed) + 1)
    assert len(peer.events(good, "ready")) == 1


def test_a_flood_on_one_call_does_not_hold_up_another(peer):
    flood = peer.open(claim="alice")
    peer.speak(flood, np.tile(pcm("alice"), 40), size=1 << 20)
    peer.say(flood, "end")
    assert peer.call(pcm("bob"), claim="bob")["verdict"] == "accept"
    assert not peer.events(flood, "result", "error")


def test_calls_are_audited_logged_and_counted(shared, peer):
    call_id = peer.start(claim="alice")
    peer.finish(call_id, pcm("alice"))
    with open_store(shared.store) as store:
        [entry] = [entry for entry in store.audit.entries("alice") if entry.details.get("call_id") == call_id]
    assert (entry.action, entry.actor, entry.details["verdict"]) == ("verify", "mqtt:shared", "accept")
    assert [line["verdict"] for line in shared.daemon.logs("call ended") if line["call_id"] == call_id] == ["accept"]
    assert "alice" not in shared.daemon.err

    assert 'streamer_results_total{ended_by="end",verdict="accept"}' in fetch(shared.metrics, "/metrics")[1]
    status, health = fetch(shared.metrics, "/healthz")
    assert (status, json.loads(health)["checks"]) == (200, {"store": True, "broker": True})
    assert fetch(shared.metrics, "/")[0] == 404


def test_a_forgotten_sample_rate_is_named(peer):
    wideband = pcm("alice", sample_rate=16000)
    result, refusal = peer.call(wideband, claim="alice"), peer.call(wideband, enroll="slow")
    assert (result["verdict"], result["reason"], refusal["code"]) == ("undecided", *["wrong_sample_rate"] * 2)
    assert "8000 Hz: it is probably 16000 Hz" in result["advice"] == refusal["message"]
