import re
import socket

import pytest
from openapi_spec_validator import validate
from websockets.exceptions import InvalidStatus

from streamer.errors import StreamerError
from streamer.server.http.access import Access, Role
from streamer.server.settings import HttpSettings
from tests.server.http.api import GATEWAY_TOKEN, TOKEN, Api, receive, speak, start, until_last
from tests.server.rig import pcm, wait_until

FOR_GATEWAYS = {
    "POST /speakers/{name}/verify",
    "POST /identify",
    "GET /calls/{id}",
    "POST /calls/{id}/claim",
    "GET /metrics",
    "GET /openapi.json",
    "GET /healthz",
}


def operations(api):
    for path, methods in api.get("/openapi.json").json["paths"].items():
        for method in methods:
            yield f"{method.upper()} {path}", method.upper(), re.sub(r"{\w+}", "nobody", path)


def test_the_openapi_document_is_valid(api):
    validate(api.get("/openapi.json").json)


@pytest.mark.parametrize("token", [None, "wrong", "mäin"])
def test_only_the_health_check_answers_without_the_token(api, token):
    open_ones = {name for name, method, path in operations(api) if api.ask(method, path, token=token).status != 401}
    assert open_ones == {"GET /healthz"}
    refusal = api.get("/speakers", token=token)
    assert refusal.error == (401, "unauthorized") and refusal.headers["WWW-Authenticate"] == "Bearer"


def test_the_gateway_token_verifies_and_no_more(api):
    statuses = {name: api.ask(method, path, token=GATEWAY_TOKEN).status for name, method, path in operations(api)}
    assert {name for name, status in statuses.items() if status != 403} == FOR_GATEWAYS
    assert 401 not in statuses.values()


@pytest.mark.parametrize(
    ("path", "fields", "code"),
    [
        ("/calls", {"token": None, "claim": "alice"}, "unauthorized"),
        ("/calls", {"token": "wrong", "claim": "alice"}, "unauthorized"),
        ("/calls", {"token": GATEWAY_TOKEN, "enroll": "new"}, "forbidden"),
        ("/enrollments", {"token": None, "enroll": "new"}, "unauthorized"),
        ("/enrollments", {"token": GATEWAY_TOKEN, "enroll": "new"}, "forbidden"),
    ],
)
def test_sockets_check_the_token(api, path, fields, code):
    with api.socket(path) as connection:
        assert start(connection, **fields)["code"] == code


def test_a_gateway_cannot_enroll_in_mid_call(api):
    with api.socket(additional_headers={"Authorization": f"Bearer {GATEWAY_TOKEN}"}) as connection:
        assert start(connection, token=None)["event"] == "ready"
        connection.send('{"event": "enroll", "enroll": "new", "consent": "form 1"}')
        assert receive(connection)["code"] == "forbidden"


@pytest.mark.parametrize(
    ("headers", "code"),
    [
        ({"Host": "localhost:9"}, None),
        ({"Host": "[::1]:9"}, None),
        ({"Host": "Voice.Internal", "Origin": "https://voice.internal"}, None),
        ({"Host": "other.example"}, "bad_host"),
        ({"Host": "other.example", "Origin": "http://other.example"}, "bad_host"),
        ({"Host": "[:x"}, "bad_host"),
        ({"Origin": "http://other.example"}, "bad_origin"),
        ({"Origin": "http://127.0.0.1:9"}, "bad_origin"),
        ({"Origin": "null"}, "bad_origin"),
    ],
)
def test_host_and_origin_are_checked(api, headers, code):
    answer = api.get("/groups", headers=headers)
    assert (answer.status, answer.json.get("code")) == (403 if code else 200, code)


def test_another_sites_page_cannot_open_a_socket(api):
    with pytest.raises(InvalidStatus, match="403"), api.socket(origin="http://other.example"):
        pass


def test_a_malformed_request_leaves_its_token_out_of_the_log(api):
    host, port = api.address.split(":")
    with socket.create_connection((host, int(port))) as connection:
        connection.sendall(f"GET / HTTP/1.1\r\nHost: {host}\r\nAuthorization : Bearer {TOKEN}\r\n\r\n".encode())
        assert b" 400 " in connection.recv(100)
    assert TOKEN not in api.daemon.err


def test_unknown_routes_and_methods_are_json_errors(api):
    assert api.get("/console/service.py").error == (404, "not_found")
    refusal = api.get("/identify")
    assert refusal.error == (405, "method_not_allowed") and refusal.headers["Allow"] == "POST"
    assert api.get("/enrollments").error == (400, "bad_request")


def test_a_daemon_with_no_token_makes_one_and_drains_its_sockets(rig):
    api = Api(rig, "", "--drain-seconds", 0, secrets={})
    link = wait_until(lambda: re.fullmatch(r"Console: http://(127\.0\.0\.1:\d+)/#token=(\S{32})\n", api.daemon.out))
    assert link[1] == api.address
    assert api.get("/speakers", token=None).status == api.get("/speakers", token=" ").status == 401
    assert api.get("/twilio").error == (403, "forbidden")
    with api.socket() as connection:
        start(connection, token=link[2], claim="alice")
        speak(connection, pcm("alice"))
        while receive(connection)["verdict"] != "accept":
            pass
        api.daemon.process.terminate()
        result = until_last(connection)[-1]
    assert (result["verdict"], result["ended_by"]) == ("undecided", "shutdown")
    assert api.daemon.status() == 0
    assert link[2] not in api.daemon.err


def test_a_port_in_use_is_a_one_line_error(api, rig):
    second = rig.run("serve", "--store", rig.store, "--http", api.address)
    assert second.status() == 2
    assert f"Cannot listen on {api.address}" in second.err and "Traceback" not in second.err


def test_a_token_file_may_be_saved_on_windows(tmp_path):
    (file := tmp_path / "token").write_bytes(f"\ufeff{TOKEN}\r\n".encode())
    access = Access(HttpSettings(token_file=str(file)))
    access.require(Role.ADMIN, TOKEN)
    assert access.made_token is None


@pytest.mark.parametrize(("text", "complaint"), [("\n", "one token"), ("a\nb", "one token"), (TOKEN, "equals")])
def test_a_gateway_token_that_cannot_serve_is_refused(tmp_path, monkeypatch, text, complaint):
    monkeypatch.setenv("STREAMER_TOKEN", TOKEN)
    (file := tmp_path / "token").write_text(text)
    with pytest.raises(StreamerError, match=complaint):
        Access(HttpSettings(gateway_token_file=str(file)))


@pytest.mark.parametrize("variable", ["STREAMER_TOKEN", "STREAMER_GATEWAY_TOKEN"])
@pytest.mark.parametrize("token", ["abc", "fifteen-letters", "ab" * 20])
def test_a_token_that_could_be_guessed_is_refused(monkeypatch, variable, token):
    monkeypatch.setenv(variable, token)
    with pytest.raises(StreamerError, match=f"{variable} could be guessed") as refusal:
        Access(HttpSettings())
    assert token not in str(refusal.value)


@pytest.mark.parametrize("url", ["voice.example.org", "wss://voice.example.org", "https://voice.example.org/?a=1"])
def test_a_public_url_is_an_http_address(url):
    with pytest.raises(StreamerError, match="public URL"):
        HttpSettings(public_url=url)
