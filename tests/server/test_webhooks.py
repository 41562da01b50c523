import pytest

from streamer import StreamerError
from streamer.server.settings import WebhookSettings
from streamer.server.webhooks import sender
from streamer.server.webhooks.receiver import Receiver
from streamer.transports.messages import Start
from tests.server.crm import SECRET, Crm
from tests.server.rig import pcm, until
from tests.store.people import sql

TICKET = {"ticket": 17, "agent": "Zoë", "tags": [None, 1.5]}
ALICE = Start(encoding="s16le", claim="alice", metadata=TICKET)


@pytest.fixture
def crm(monkeypatch):
    monkeypatch.setenv("STREAMER_WEBHOOK_SECRET", SECRET)
    monkeypatch.setattr(sender, "FIRST_RETRY_SECONDS", 0.01)
    monkeypatch.setattr(sender, "POLL_SECONDS", 0.02)
    yield (crm := Crm())
    crm.stop()


def types(messages):
    return [message["type"] for message in messages]


def test_a_calls_messages_come_signed_and_in_order_though_each_fails_at_first(with_hub, crm):
    async def scenario(hub):
        call_id, result = await hub.judge(ALICE, [pcm("alice")], via="test")
        await until(lambda: "call.result" in types(crm.taken))
        assert types(crm.taken) == ["call.verdict", "call.result"]
        assert [one["id"] for one in crm.tried] == [one["id"] for one in crm.taken for _ in range(3)]
        assert {one["path"] for one in crm.tried} == {"/voice?site=1"}
        for message in crm.taken:
            data = message["data"]
            assert (data["call_id"], data["speaker"], data["metadata"]) == (call_id, "alice", result.metadata)
        assert result.metadata == TICKET

    crm.status = lambda message: (500, 307, 204)[[one["id"] for one in crm.tried].count(message["id"]) - 1]
    with_hub(scenario, webhook=WebhookSettings(crm.url))


def test_a_hit_and_an_error_are_told_and_one_calls_trouble_holds_up_no_other(with_hub, crm):
    async def scenario(hub):
        for call_id in ("refused", "told"):
            start = Start(encoding="s16le", claim="bob", watchlist=("fraudsters", "household"), metadata=TICKET)
            call = hub.start(start, lambda event: None, via="test", call_id=call_id)
            call.audio(pcm("carol").tobytes())
            await call.caught_up()
            call.claim("alice")
        await until(lambda: "call.error" in types(crm.taken))
        (hit,) = [one["data"] for one in crm.taken if one["type"] == "call.watchlist_hit"]
        assert (hit["call_id"], hit["claim"], hit["watchlist_match"]) == ("told", "bob", "carol")
        assert (crm.taken[-1]["data"]["code"], crm.taken[-1]["data"]["metadata"]) == ("claim_changed", TICKET)
        await hub.audit_writer.flush(5)
        logged = hub.roster.store.audit.entries("carol", call_id="told")
        assert [(entry.action, entry.name) for entry in logged] == [("verify", "bob"), ("watchlist_hit", "bob")]

    crm.status = lambda message: 204 if message["data"]["call_id"] == "told" else 400
    with_hub(scenario, webhook=WebhookSettings(crm.url))


def test_a_receiver_that_hangs_delays_no_call_and_its_queue_has_a_bound(with_hub, crm):
    async def scenario(hub):
        for _ in range(3):
            assert (await hub.judge(ALICE, [pcm("alice")], via="test"))[1].verdict == "accept"
        await hub.audit_writer.flush(5)
        page, rows = hub.metrics.render().decode(), sql(hub.roster.store, "SELECT * FROM outbox")
        assert "streamer_webhooks_waiting 4.0" in page and 'streamer_webhooks_total{outcome="dropped"} 2.0' in page
        assert (len(rows), crm.taken) == (4, []) and "alice" not in repr(rows)

    crm.answering.clear()
    with_hub(scenario, webhook=WebhookSettings(crm.url, max_waiting=4))


def test_messages_outlive_their_worker(rig, crm):
    crm.status = lambda message: 503
    peer = rig.peer(broker := rig.broker())
    daemon = rig.daemon(broker, "--webhook", crm.url)
    call_id = peer.call(pcm("alice"), claim="alice", metadata=TICKET)["call_id"]
    refused = peer.outcome(peer.start(encoding="mp3", metadata=TICKET))
    assert refused["metadata"] == TICKET
    daemon.wait_for_log("webhook failed")
    daemon.process.terminate()
    assert daemon.status() == 0
    crm.status = lambda message: 204
    rig.daemon(broker, "--webhook", crm.url)
    assert crm.wait(call_id, "call.result")["metadata"] == TICKET
    assert types(crm.about(call_id)) == ["call.verdict", "call.result"]
    assert crm.wait(refused["call_id"], "call.error")["metadata"] == TICKET


@pytest.mark.parametrize("secret", ["", "whsec_c2hvcnQ=", "not-base64-though-long-enough!"])
def test_a_missing_or_weak_secret_is_refused(monkeypatch, secret):
    monkeypatch.setenv("STREAMER_WEBHOOK_SECRET", secret)
    with pytest.raises(StreamerError, match="openssl rand"):
        Receiver(WebhookSettings("http://127.0.0.1/"))


@pytest.mark.parametrize("url", ["crm.example.org/voice", "ftp://crm.example.org", "https://me:pw@crm.example.org/"])
def test_a_bad_address_is_refused(url):
    with pytest.raises(StreamerError, match="https://HOST/PATH"):
        WebhookSettings(url)
