"""A real daemon with --http, and clients that share no code with it."""

import http.client
import json
from typing import NamedTuple
from urllib.parse import quote

import pytest
from websockets.sync.client import connect

from tests.server.rig import PATIENCE, new_id, wait_until

TOKEN, GATEWAY_TOKEN, TWILIO_TOKEN = "the-main-test-token", "gateway-test-token", "twilio-test-token"
SECRETS = {"STREAMER_TOKEN": TOKEN, "STREAMER_GATEWAY_TOKEN": GATEWAY_TOKEN, "TWILIO_AUTH_TOKEN": TWILIO_TOKEN}


class Answer(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def json(self):
        assert self.headers["Content-Type"] == "application/json"
        return json.loads(self.body)

    @property
    def error(self):
        assert self.json["event"] == "error" and self.json["message"]
        return self.status, self.json["code"]


class Api:
    def __init__(self, rig, settings="", *options, secrets=SECRETS, allow_replays=True):
        options += ("--allow-replays",) if allow_replays else ()
        (config := rig.folder / f"{new_id()}.toml").write_text(settings)
        with pytest.MonkeyPatch.context() as patch:
            patch.delenv("TWILIO_AUTH_TOKEN", raising=False)
            for name, value in secrets.items():
                patch.setenv(name, value)
            self.daemon = rig.run("serve", "--config", config, "--store", rig.store, "--http", "0", *options)
        self.address, self.store = self.daemon.wait_for_log("listening")[0]["address"], rig.store

    def ask(self, method, path, body=None, *, token=TOKEN, headers=None):
        connection = http.client.HTTPConnection(self.address, timeout=2 * PATIENCE)
        bearer = {"Authorization": f"Bearer {token}"} if token else {}
        connection.request(method, path, json.dumps(body) if isinstance(body, dict) else body, bearer | (headers or {}))
        response = connection.getresponse()
        answer = Answer(response.status, response.headers, response.read())
        connection.close()
        return answer

    def get(self, path, **options):
        return self.ask("GET", path, **options)

    def post(self, path, body=b"", **options):
        return self.ask("POST", path, body, **options)

    def socket(self, path="/calls", **options):
        return connect(f"ws://{self.address}{path}", proxy=None, max_queue=None, **options)

    def call_when(self, call_id, condition):
        def found():
            answer = self.get(f"/calls/{call_id}")
            return answer.status == 200 and condition(answer.json) and answer.json

        return wait_until(found, f"the call {call_id}")

    def ended(self, call_id):
        return self.call_when(call_id, lambda state: not state["live"])


def speaker_path(name):
    return f"/speakers/{quote(name, safe='')}"


def send_start(socket, **fields):
    socket.send(json.dumps({"event": "start", "token": TOKEN, "encoding": "s16le"} | fields))


def start(socket, **fields):
    """The daemon's first answer."""
    send_start(socket, **fields)
    return receive(socket)


def speak(socket, samples, size=8000):
    data = samples.tobytes()
    for first in range(0, len(data), size):
        socket.send(data[first : first + size])


def receive(socket):
    return json.loads(socket.recv(PATIENCE))


def until_last(socket):
    """The events up to the result, the error or the enrollment that ends the socket."""
    events = [receive(socket)]
    while events[-1]["event"] not in ("result", "error") and "enrolled_at" not in events[-1]:
        events.append(receive(socket))
    return events


def finish(socket):
    socket.send('{"event": "end"}')
    return until_last(socket)
