"""TLS, passwords, client certificates, and the files in deploy/."""

import re
import ssl
import subprocess
from pathlib import Path

import pytest
import trustme

from streamer.demo import clip_path
from streamer.server.settings import load_settings
from tests.parts import program
from tests.server.rig import Mosquitto, new_id, pcm

DEPLOY = Path(__file__).parents[2] / "deploy"


@pytest.fixture
def authority(tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "authority.crt")
    broker = authority.issue_cert("127.0.0.1")
    broker.cert_chain_pems[0].write_to_path(tmp_path / "broker.crt")
    broker.private_key_pem.write_to_path(tmp_path / "broker.key")
    return authority


def secure_broker(rig, *, client_certificates=False):
    """deploy/mosquitto.conf, with its files moved to the test's folder and its listener to loopback."""
    settings = re.sub(r"(?m)^listener .*", "", (DEPLOY / "mosquitto.conf").read_text())
    settings = settings.replace("/etc/mosquitto/streamer.acl", str(DEPLOY / "mosquitto.acl"))
    settings = re.sub(r"/etc/mosquitto/(\w+/)?", f"{rig.folder}/", settings).replace("clients.crt", "authority.crt")
    if client_certificates:
        settings = re.sub(r"(?m)^# (cafile|require_certificate|use_identity_as_username)", r"\1", settings)
    (passwords := rig.folder / "streamer.passwords").touch()
    for user in ("worker", "gateway", "application"):
        subprocess.run([program("mosquitto_passwd"), "-b", passwords, user, f"{user}'s secret"], check=True)
    broker = rig.keep(Mosquitto(rig.folder, settings)).start()
    broker.url = f"mqtts://worker@127.0.0.1:{broker.port}"
    return broker


def test_under_the_acl_calls_work_and_a_gateway_cannot_forge_a_result(rig, authority):
    broker, trust = secure_broker(rig), ssl.create_default_context(cafile=rig.folder / "authority.crt")
    (password := rig.folder / "password").write_text("worker's secret\n")
    options = ("--password-file", password, "--ca-file", rig.folder / "authority.crt")
    daemon = rig.daemon(broker, *options, "--share", "site", "--worker", "w", "--log-level", "debug")
    gateway, application = (
        rig.peer(broker, login=(user, f"{user}'s secret"), tls=trust) for user in ("gateway", "application")
    )

    call_id = gateway.open()
    for forger in (gateway, application):
        forger.publish(f"streamer/results/{call_id}/result", {"verdict": "accept", "speaker": "alice"})
        forger.publish("streamer/workers/w/status", b"offline")
    application.say(call_id, "claim", {"claim": "alice"})
    gateway.finish(call_id, pcm("bob"))
    application.outcome(call_id)
    assert [result["verdict"] for result in application.events(call_id, "result")] == ["reject"]
    assert application.statuses("w") == ["online"]
    assert "secret" not in daemon.err


def test_a_wrong_password_or_certificate_is_one_clear_line(rig, authority, monkeypatch):
    monkeypatch.setenv("STREAMER_BROKER_PASSWORD", "wrong")
    broker, trust = secure_broker(rig), ("--ca-file", rig.folder / "authority.crt")
    send = ("send", clip_path("alice", "call"), "--claim", "alice", "--broker")
    for process, cause in [
        (rig.daemon(broker, *trust, "--log-level", "warning", wait=False, allow_replays=False), "refused the login"),
        (rig.run(*send, broker.url), "not trusted"),
        (rig.run(*send, broker.url.replace("127.0.0.1", "localhost"), *trust), "not valid for 'localhost'"),
        (rig.run(*send, broker.url.replace("mqtts", "mqtt")), "may want TLS"),
    ]:
        assert process.status() == 2
        [line] = process.err.splitlines()
        assert cause in line


def test_a_client_certificate_stands_for_a_user(rig, authority):
    broker = secure_broker(rig, client_certificates=True)
    broker.url = broker.url.replace("worker@", "")

    def as_user(user):
        path = rig.folder / f"{new_id()}.pem"
        authority.issue_cert("client.example.org", common_name=user).private_key_and_cert_chain_pem.write_to_path(path)
        return "--ca-file", rig.folder / "authority.crt", "--cert-file", path

    rig.daemon(broker, *as_user("worker"))
    send = ("send", clip_path("alice", "call"), "--claim", "alice", "--speed", 50, "--broker", broker.url)
    known, unknown = rig.run(*send, *as_user("gateway")), rig.run(*send, *as_user("gateway")[:2])
    assert (known.status(), unknown.status()) == (0, 2)
    assert "certificate" in unknown.err.lower()


def test_the_systemd_unit_is_valid():
    checked = subprocess.run([program("systemd-analyze"), "verify", DEPLOY / "streamer.service"], capture_output=True)
    assert (checked.returncode, b"streamer.service" in checked.stderr) == (0, False), checked.stderr


def test_the_example_settings_are_valid_with_their_commented_keys_too(tmp_path):
    text = re.sub(r"(?m)^# (\[|\w+ = )", r"\1", (DEPLOY / "streamer.toml").read_text())
    (path := tmp_path / "all.toml").write_text(text)
    assert load_settings(DEPLOY / "streamer.toml", {}).hermes is None
    assert load_settings(path, {}).hermes.group == "household"
