import json

import numpy as np
import pytest
from websockets.exceptions import ConnectionClosed

from tests.server.http.api import GATEWAY_TOKEN, finish, receive, speak, start, until_last
from tests.server.rig import new_id, pcm


def test_a_call_gives_the_events_of_the_engine(api, engine, voiceprints):
    call = engine.verify(voiceprints["alice"], sample_rate=8000, cohort=voiceprints)
    expected = call.feed(pcm("alice"))
    with api.socket() as socket:
        ready = start(socket, token=GATEWAY_TOKEN, claim="alice")
        speak(socket, pcm("alice"), size=333)
        *updates, result = finish(socket)
    assert [update["llr"] for update in updates] == pytest.approx([update.llr for update in expected], abs=0.01)
    assert (result["verdict"], result["ended_by"], socket.close_code) == ("accept", "end", 1000)
    assert {event["call_id"] for event in [*updates, result]} == {ready["call_id"]}
    state = api.get(f"/calls/{ready['call_id']}?trace=true").json
    assert [llr for _, llr, _, _ in state["trace"]] == pytest.approx([update["llr"] for update in updates], abs=0.001)
    assert state["boundaries"] == pytest.approx(call.boundaries)
    assert sum(state["cluster_posteriors"]) == pytest.approx(1, abs=0.01)


def test_a_socket_that_closes_early_withdraws_its_accept(api):
    with api.socket() as socket:
        call_id = start(socket, claim="alice")["call_id"]
        speak(socket, pcm("alice"))
        assert api.call_when(call_id, lambda state: state["verdict"] == "accept")["live"]
    state = api.ended(call_id)
    assert (state["verdict"], state["reason"], state["speaker"]) == ("undecided", "interrupted", None)


def test_a_late_claim_over_http_counts_the_speech_so_far(api):
    call_id = new_id()
    claim = f"/calls/{call_id}/claim"
    assert api.post(claim, {"claim": "alice"}).error == (404, "unknown_call")
    with api.socket() as socket:
        start(socket, call_id=call_id)
        assert api.get(f"/calls/{call_id}").json["reason"] == "no_speech"
        speak(socket, pcm("alice"))
        api.call_when(call_id, lambda state: state["seconds"] > 9)
        assert api.post(claim, {"name": "alice"}).error == (400, "bad_request")
        assert api.post(claim, {"claim": "alcie"}).error == (404, "unknown_speaker")
        assert api.post(claim, {"claim": "alice"}, token=GATEWAY_TOKEN).json["verdict"] == "accept"
        assert api.post(claim, {"claim": "alice"}).status == 200
        assert api.post(claim, {"claim": "bob"}).error == (409, "claim_changed")
        assert finish(socket)[-1]["speaker"] == "alice"
    assert api.post(claim, {"claim": "alice"}).error == (409, "call_finished")
    with api.socket() as socket:
        assert start(socket, call_id=call_id)["code"] == "repeated_call"
    assert api.get(f"/calls/{call_id}").json["verdict"] == "accept"


def test_a_claim_and_an_enrollment_may_come_on_the_socket(api):
    with api.socket() as socket:
        start(socket)
        socket.send('{"event": "claim", "claim": "bob"}')
        socket.send('{"event": "enroll", "enroll": "new", "consent": "form 1"}')
        speak(socket, pcm("bob"))
        *_, stored, result = finish(socket)
    assert (stored["event"], result["speaker"]) == ("enrolled", "bob")
    assert api.get("/speakers/new").json["consent"] == "form 1"


def test_audio_beyond_the_flood_limit_is_slowed_and_heard_whole(api):
    with api.socket() as socket:
        start(socket, sample_rate=192_000)
        speak(socket, np.zeros(24 * 192_000, np.int16), size=1 << 20)
        assert finish(socket)[-1]["seconds"] == pytest.approx(24, abs=0.1)


@pytest.mark.parametrize("first", [b"\0\0", "{", "[]", '{"encoding": "mp3"}', '{"encoding": "pcmu", "cliam": "alice"}'])
def test_a_bad_start_gets_an_error_and_a_close(api, first):
    with api.socket() as socket:
        socket.send(first)
        assert receive(socket)["code"] == "bad_request"
        with pytest.raises(ConnectionClosed):
            receive(socket)


@pytest.mark.parametrize("message", ["end", '{"event": "claim"}', '{"event": "end", "claim": "bob"}', "[" * 4000])
def test_a_bad_message_fails_its_call_alone(api, message):
    with api.socket() as other, api.socket() as socket:
        start(other)
        call_id = start(socket, claim="alice")["call_id"]
        socket.send(message)
        assert until_last(socket)[-1]["code"] == "bad_request"
        assert finish(other)[-1]["event"] == "result"
    state = api.ended(call_id)
    assert (state["event"], state["verdict"], state["code"]) == ("error", "undecided", "bad_request")


def test_a_message_over_the_limit_closes_the_socket(api):
    with api.socket() as socket:
        call_id = start(socket, claim="alice")["call_id"]
        with pytest.raises(ConnectionClosed):
            socket.send(bytes((1 << 20) + 2))
            until_last(socket)
            receive(socket)
    assert api.ended(call_id)["verdict"] == "undecided"


def test_calls_are_listed_live_first_and_filtered(api):
    def ids(query):
        return [call["call_id"] for call in api.get(f"/calls?{query}").json["calls"]]

    mark = new_id()
    with api.socket() as live, api.socket() as failed:
        start(live, call_id=f"{mark}-live")
        start(failed, call_id=f"{mark}-failed", claim="Zoë")
        api.ended(f"{mark}-failed")
        assert ids(f"search={mark.upper()}") == [f"{mark}-live", f"{mark}-failed"]
        assert ids("live=true") == ids(f"search={mark}&limit=1") == [f"{mark}-live"]
        assert ids("search=zoe&outcome=error") == ids(f"search={mark}&offset=1") == [f"{mark}-failed"]
        assert ids(f"id={mark}-failed&id=gone&id={mark}-live") == [f"{mark}-failed", f"{mark}-live"]
        assert api.get("/calls?limit=0").json["live"] == {"undecided": 1}
        assert b"streamer_calls_open 1.0" in api.get("/metrics").body
        live.send(json.dumps({"event": "end"}))
