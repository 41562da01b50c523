"""One customer from the first call to the opt-out, through Mosquitto, PostgreSQL and two workers."""

import numpy as np

from streamer.store import open_store
from streamer.store.archive import export_speakers, import_speakers
from tests.server.crm import SECRET, Crm
from tests.server.http.api import Api
from tests.server.rig import pcm

SETTINGS = """
[calls]
allow_enrollment = true
idle_seconds = 120
watchlist = ["fraudsters", "partners"]
"""
PASSPHRASE, QUIETLY = "a long enough passphrase", {"actor": "test", "progress": lambda stage, share: None}


def test_a_customer_from_the_first_call_to_the_opt_out(rig, postgres, fill_store, monkeypatch):
    """The customer has alice's voice. Bob is another customer, and turns fraudster. Carol is listed already."""
    rig.store = fill_store(postgres.new_database())
    with open_store(rig.store) as store:
        store.speakers.delete("alice", forget=True, actor="test")
        store.groups.add("partners", [], watchlist=True, actor="test")
    monkeypatch.setenv("STREAMER_WEBHOOK_SECRET", SECRET)
    crm, peer = rig.keep(Crm()), rig.peer(broker := rig.broker())
    options = ("--share", "site", "--webhook", crm.url)
    other = rig.daemon(broker, *options, "--worker", "b", settings=SETTINGS, wait=False)
    api = Api(rig, SETTINGS, "--broker", broker.url, *options, "--worker", "a")
    for daemon in (other, api.daemon):
        daemon.wait_for_log("online")

    def call(voice, claim, purposes=("call",), **fields):
        call_id = peer.open(claim=claim, allow_unenrolled=True, **fields)
        peer.speak(call_id, np.concatenate([pcm(voice, purpose) for purpose in purposes]))
        return call_id

    def logged(query):
        return [(entry["action"], entry["name"]) for entry in api.get(f"/audit?{query}").json["entries"]][::-1]

    # A listed fraudster claims the account before it has a voice, and asks to be enrolled.
    fraud = call("carol", "4711")
    peer.say(fraud, "enroll", {"enroll": "4711", "consent": "said yes"})
    result = peer.finish(fraud)
    assert (result["watchlist_match"], peer.wait(fraud, "refused")["code"]) == ("carol", "watchlisted")
    assert result["watchlist_score"] > 0
    assert crm.wait(fraud, "call.watchlist_hit")["claim"] == "4711"
    for name in ("4711", "carol"):
        actions = [action for action, _ in logged(f"name={name}&call_id={fraud}")]
        assert actions == ["watchlist_hit", "enroll_refused", "verify"]

    # The customer's first call. The number is mistyped, and consent comes after all that they say.
    first = call("alice", "4171", ["enroll"], metadata={"ticket": 1})
    assert api.post(f"/calls/{first}/claim", {"claim": "4711"}).json["reason"] == "not_enrolled"
    peer.say(first, "enroll", {"enroll": "4711", "consent": "form 7", "groups": ["gold"]})
    result = peer.finish(first)
    assert (result["verdict"], result["reason"], result["metadata"]) == ("undecided", "not_enrolled", {"ticket": 1})
    enrolled = crm.wait(first, "speaker.enrolled")
    assert (enrolled["groups"], enrolled["lookalikes"], enrolled["metadata"]) == (["gold"], [], {"ticket": 1})

    # Two later calls, one on each worker, are accepted. Each is added: in the call, and just after it.
    later = [call("alice", "4711") for _ in range(2)]
    peer.say(later[0], "enroll", {"enroll": "4711", "mode": "add"})
    assert [peer.finish(call_id)["speaker"] for call_id in later] == ["4711"] * 2
    assert api.post(f"/calls/{later[1]}/enroll", {"enroll": "4711", "mode": "add"}).json["enrollment"]["mode"] == "add"
    assert {api.get(f"/calls/{call_id}").json["worker"] for call_id in later} == {"a", "b"}
    assert [one["call_id"] for one in api.get("/speakers/4711/recordings").json["recordings"]] == [first, *later]
    crm.wait(later[0], "call.result")
    assert [one["type"] for one in crm.about(later[0])] == ["call.verdict", "speaker.enrolled", "call.result"]
    assert api.get("/speakers/4711").json["attempts"] == 0

    # An impostor is rejected, cannot be added, and is listed from the call that has just ended.
    impostor = call("bob", "4711")
    peer.say(impostor, "enroll", {"enroll": "4711", "mode": "add"})
    assert (peer.finish(impostor)["verdict"], peer.wait(impostor, "refused")["code"]) == ("reject", "not_accepted")
    peer.say(impostor, "enroll", {"enroll": "case 1", "watchlists": ["partners"]})
    assert peer.wait(impostor, "enrolled")["lookalikes"] == ["bob"]
    assert peer.finish(call("bob", "0815", ["enroll"]))["watchlist_match"] == "case 1"
    assert api.ask("DELETE", "/speakers/4711/recordings/3").status == 204

    # The customer opts out. That holds on both workers, and in a store that this one is moved to.
    assert api.post("/speakers/4711/opt-out?forget=true").status == 204
    for call_id in [call("alice", "4711") for _ in range(2)]:
        peer.say(call_id, "enroll", {"enroll": "4711", "consent": "form 8"})
        assert (peer.finish(call_id)["reason"], peer.wait(call_id, "refused")["code"]) == ("opted_out", "opted_out")
    assert peer.outcome(peer.start(claim="4711"))["code"] == "opted_out"
    assert [api.get(f"/calls/{call_id}").json["claim"] for call_id in (first, *later)] == [None] * 3
    assert logged("name=4711") == []
    assert logged("action=add") == [("add", None)] * 2
    with open_store(rig.store) as store, open_store(rig.folder / "next.db") as moved:
        export_speakers(store, rig.folder / "export", PASSPHRASE, **QUIETLY)
        import_speakers(moved, rig.folder / "export", PASSPHRASE, **QUIETLY)
        assert "4711" in moved.opt_outs

    # They change their mind.
    assert api.post("/speakers/4711/opt-in").status == 204
    peer.say(again := call("alice", "4711"), "enroll", {"enroll": "4711", "consent": "form 9"})
    peer.finish(again)
    assert peer.wait(again, "enrolled")["name"] == "4711"
    assert "Traceback" not in other.err + api.daemon.err
