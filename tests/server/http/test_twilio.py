"""The messages follow Twilio's "Media Streams - WebSocket Messages" page, and Twilio's own library signs."""

import base64
import json

import numpy as np
import pytest
from twilio.request_validator import RequestValidator
from websockets.exceptions import ConnectionClosed, InvalidStatus

from streamer.audio.g711 import MU_LAW
from streamer.transports.twilio import is_signed
from tests.server.http.api import GATEWAY_TOKEN, TWILIO_TOKEN, Api
from tests.server.rig import PATIENCE, new_id, pcm

ACCOUNT, STREAM = "AC" + "0" * 32, "MZ" + "0" * 32


def sign(url, token=TWILIO_TOKEN):
    return RequestValidator(token).compute_signature(url, {})


def dial(api, signature=None):
    signature = sign(f"ws://{api.address}/twilio") if signature is None else signature
    return api.socket("/twilio", additional_headers={"x-twilio-signature": signature})


class Stream:
    def __init__(self, socket, parameters, tracks=("inbound",)):
        self.socket, self.sid, self._sent = socket, f"CA{new_id()}", 0
        socket.send(json.dumps({"event": "connected", "protocol": "Call", "version": "1.0.0"}))
        form = {"encoding": "audio/x-mulaw", "sampleRate": 8000, "channels": 1}
        ids = {"accountSid": ACCOUNT, "streamSid": STREAM, "callSid": self.sid}
        self.send("start", **ids, tracks=tracks, mediaFormat=form, customParameters=parameters)

    def send(self, event, **body):
        self._sent += 1
        self.socket.send(
            json.dumps({"event": event, "sequenceNumber": str(self._sent), event: body, "streamSid": STREAM})
        )

    def talk(self, **voices):
        codes = np.argsort(MU_LAW).astype(np.uint8)
        audio = {
            track: codes[np.searchsorted(MU_LAW[codes], pcm(voice)).clip(0, 255)] for track, voice in voices.items()
        }
        for chunk in range(500):
            for track, data in audio.items():
                payload = base64.b64encode(data[160 * chunk : 160 * (chunk + 1)].tobytes()).decode()
                self.send("media", track=track, chunk=str(chunk + 1), timestamp=str(20 * chunk), payload=payload)

    def stop(self):
        self.send("stop", accountSid=ACCOUNT, callSid=self.sid)


def test_only_the_inbound_track_is_judged_and_nothing_is_sent_back(api):
    with dial(api) as socket:
        stream = Stream(socket, {"claim": "alice", "ticket": "7"}, ["inbound", "outbound"])
        stream.send("dtmf", track="inbound_track", digit="1")
        stream.send("mark", name="greeting")
        stream.talk(inbound="alice", outbound="bob")
        stream.stop()
        with pytest.raises(ConnectionClosed):
            socket.recv(PATIENCE)
    state = api.get(f"/calls/{stream.sid}", token=GATEWAY_TOKEN).json
    assert (state["verdict"], state["via"], state["seconds"]) == ("accept", "twilio", pytest.approx(10, abs=0.05))


def test_a_stream_takes_a_late_claim_and_is_not_accepted_without_its_stop(api):
    with dial(api) as socket:
        stream = Stream(socket, {})
        stream.talk(inbound="bob")
        api.call_when(stream.sid, lambda state: state["seconds"] > 9)
        assert api.post(f"/calls/{stream.sid}/claim", {"claim": "bob"}).json["verdict"] == "accept"
    state = api.ended(stream.sid)
    assert (state["reason"], state["ended_by"]) == ("interrupted", "broken")


@pytest.mark.parametrize(
    ("parameters", "tracks", "code"),
    [
        ({"claim": "nobody"}, ["inbound"], "unknown_speaker"),
        ({"claim": ""}, ["inbound"], "bad_request"),
        ({"claim": "alice", "Watchlist": "fraudsters"}, ["inbound"], "bad_request"),
        ({"claim": "alice", "false_accept_rate": "0.5"}, ["inbound"], "bad_rate"),
        ({"claim": "alice", "group": "household"}, ["inbound"], "bad_request"),
        ({"claim": "alice"}, ["outbound"], "bad_request"),
        ({"enroll": "new"}, ["inbound"], "forbidden"),
    ],
)
def test_the_application_can_read_why_a_stream_failed(api, parameters, tracks, code):
    with dial(api) as socket:
        assert api.ended(Stream(socket, parameters, tracks).sid)["code"] == code


@pytest.mark.parametrize(
    "message",
    [
        {"event": "media", "media": {"track": "inbound", "payload": "not base64!"}},
        {"event": "media", "media": {"track": "caller", "payload": "////"}},
        {"event": "media"},
        {"event": "start"},
    ],
)
def test_audio_that_would_go_unheard_fails_the_call(api, message):
    with dial(api) as socket:
        stream = Stream(socket, {"claim": "alice"})
        socket.send(json.dumps(message))
        assert api.ended(stream.sid)["code"] == "bad_request"


def test_a_socket_that_stalls_is_not_accepted(rig):
    api = Api(rig, "", "--idle-seconds", 2)
    with dial(api) as twilio, api.socket("/calls") as plain:
        stream = Stream(twilio, {"claim": "alice"})
        stream.talk(inbound="alice")
        plain.send(json.dumps({"token": GATEWAY_TOKEN, "encoding": "s16le", "claim": "alice", "call_id": "plain"}))
        plain.send(pcm("alice").tobytes())
        plain.recv(PATIENCE)
        for state in map(api.ended, (stream.sid, "plain")):
            assert (state["verdict"], state["reason"], state["ended_by"]) == ("undecided", "interrupted", "idle")


def test_a_handshake_needs_twilios_signature(api):
    for signature in ("", sign(f"ws://{api.address}/twilio", "another account"), sign(f"ws://{api.address}/calls")):
        with pytest.raises(InvalidStatus, match="403"), dial(api, signature):
            pass


def test_behind_a_proxy_the_public_url_is_what_counts(rig):
    api = Api(rig, "", "--public-url", "https://voice.example.org/streamer/")
    with dial(api, sign("wss://voice.example.org/streamer/twilio")) as socket:
        Stream(socket, {}).stop()
    with pytest.raises(InvalidStatus, match="403"), dial(api):
        pass
    for host in ("voice.example.org", api.address):
        assert api.get("/groups", headers={"Host": host, "Origin": "https://voice.example.org"}).status == 200


@pytest.mark.parametrize(
    ("url", "signed", "valid"),
    [
        ("wss://a.example/twilio", "wss://a.example/twilio/", True),
        ("wss://a.example/twilio", "wss://a.example:443/twilio", True),
        ("wss://a.example:8443/twilio", "wss://a.example/twilio", True),
        ("wss://a.example/twilio", "wss://b.example/twilio", False),
        ("wss://a.example/twilio", "https://a.example/twilio", False),
    ],
)
def test_the_forms_of_a_url_that_twilio_may_sign(url, signed, valid):
    assert is_signed(sign(signed), url, TWILIO_TOKEN) == valid


def test_a_first_caller_is_screened_and_then_enrolled_over_http(api):
    parameters = {
        "claim": "newcomer",
        "allow_unenrolled": "true",
        "watchlist": '["fraudsters"]',
        "metadata": '{"ticket": 17}',
    }
    with dial(api) as socket:
        stream = Stream(socket, parameters)
        stream.talk(inbound="bob")
        stream.stop()
        state = api.ended(stream.sid)
    assert (state["reason"], state["metadata"]) == ("not_enrolled", {"ticket": 17})
    path, request = f"/calls/{stream.sid}/enroll", {"enroll": "newcomer", "consent": "form 7"}
    assert api.post(path, request, token=GATEWAY_TOKEN).error == (403, "forbidden")
    assert api.post(path, request | {"enroll": "alice"}).error == (409, "already_enrolled")
    assert api.post(path, request).json["enrollment"]["lookalikes"] == ["bob"]
