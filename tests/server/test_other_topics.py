"""A site's own topics, and Hermes satellites."""

import numpy as np
import pytest

from tests.parts import clip, wav_bytes
from tests.server.rig import new_id, pcm, wait_until


def stream(peer, topic, samples):
    for first in range(0, len(samples), 4000):
        peer.publish(topic, samples[first : first + 4000].tobytes())


def test_a_sites_topic_needs_no_start(peer):
    stream(peer, f"pbx/alice/{(call_id := new_id())}/audio", pcm("alice"))
    peer.publish(f"pbx/alice/{call_id}/end")
    result = peer.outcome(call_id)
    assert (result["speaker"], result["ended_by"]) == ("alice", "end")
    assert result["seconds"] == pytest.approx(len(pcm("alice")) / 8000, abs=0.1)


def test_audio_that_goes_on_after_an_error_does_not_start_the_call_again(peer):
    unknown, changed = new_id(), new_id()
    peer.publish(f"pbx/bob/{changed}/audio", bytes(320))
    for _ in range(2):
        stream(peer, f"pbx/nobody/{unknown}/audio", pcm("alice"))
        stream(peer, f"pbx/alice/{changed}/audio", pcm("alice"))
        peer.call(b"", claim="bob")
    assert [event["code"] for event in peer.events(unknown)] == ["unknown_speaker"]
    assert [event["code"] for event in peer.events(changed, "result", "error")] == ["claim_changed"]


def test_a_hermes_call_is_the_command_alone(peer):
    def hear(site, voice):
        samples = clip(voice, "call")
        for first in range(0, len(samples), 8000):
            peer.publish(f"hermes/audioServer/{site}/audioFrame", wav_bytes(samples[first : first + 8000]))

    def results():
        return {event["site_id"]: event for event in peer.events(None, "result") if "site_id" in event}

    hear("kitchen", "alice")
    peer.publish("hermes/asr/startListening", b"{not JSON")
    for site in ("kitchen", "kitchen", "hall", "garage"):
        peer.publish("hermes/asr/startListening", {"siteId": site, "sessionId": f"in {site}", "stopOnSilence": True})
    peer.publish("hermes/asr/stopListening", {"siteId": "kitchen", "sessionId": "an earlier one"})
    for site, voice in (("kitchen", "bob"), ("hall", "alice"), ("garage", "alice")):
        hear(site, voice)
    peer.publish("hermes/asr/stopListening", {"siteId": "garage", "sessionId": "in garage"})
    peer.publish("hermes/asr/textCaptured", {"siteId": "kitchen", "sessionId": "in kitchen", "text": "lights " * 999})
    peer.publish("hermes/asr/stopListening", {"siteId": "hall", "sessionId": "in hall"})
    hear("kitchen", "alice")

    wait_until(lambda: len(results()) == 2)
    assert {site: result["speaker"] for site, result in results().items()} == {"kitchen": "bob", "hall": "alice"}
    assert results()["kitchen"]["session_id"] == "in kitchen"
    assert results()["kitchen"]["seconds"] == pytest.approx(len(clip("bob", "call")) / 16000, abs=0.1)
    assert sorted(event["site_id"] for event in peer.events(None, "ready") if "site_id" in event) == ["hall", "kitchen"]


def test_a_hermes_session_with_stereo_audio_of_its_own_is_heard_without_the_room(peer):
    session = {"siteId": "hall", "sessionId": new_id()}
    bob, alice = clip("bob", "call"), clip("alice", "call")
    peer.publish("hermes/asr/startListening", session)
    peer.publish("hermes/audioServer/hall/another/audioSessionFrame", wav_bytes(alice))
    for first in range(0, len(bob), 8000):
        stereo = np.outer(bob[first : first + 8000], [0, 1])
        peer.publish(f"hermes/audioServer/hall/{session['sessionId']}/audioSessionFrame", wav_bytes(stereo))
        peer.publish("hermes/audioServer/hall/audioFrame", wav_bytes(alice[first : first + 8000]))
    peer.publish("hermes/asr/stopListening", session)
    result = peer.wait(None, "result", "error")
    assert (result["session_id"], result["speaker"]) == (session["sessionId"], "bob")
    assert result["seconds"] == pytest.approx(len(bob) / 16000, abs=0.1)


def test_a_hermes_frame_that_is_no_wav_file_ends_the_command_with_an_error(peer):
    peer.publish("hermes/asr/startListening", {"siteId": "hall"})
    peer.publish("hermes/audioServer/hall/audioFrame", bytes(512))
    assert peer.wait(None, "result", "error")["code"] == "bad_audio"
