"""Any worker answers for the calls of the others."""

import signal

from tests.server.http.api import Api
from tests.server.rig import pcm, wait_until


def test_one_worker_reads_lists_and_claims_the_calls_of_another(rig):
    peer = rig.peer(broker := rig.broker())
    other = rig.daemon(broker, "--share", "site", "--worker", "b", wait=False)
    api = Api(rig, "", "--broker", broker.url, "--share", "site", "--worker", "a")
    for daemon in (other, api.daemon):
        daemon.wait_for_log("online")
    peer.client.subscribe("streamer/shares/#")
    ids = [peer.open(metadata={"line": line}) for line in range(4)]
    workers = [peer.wait(call_id, "ready")["worker"] for call_id in ids]
    theirs = ids[workers.index("b")]

    peer.speak(theirs, pcm("alice"))
    api.call_when(theirs, lambda state: state["seconds"] > 5)
    assert api.post(f"/calls/{theirs}/claim", {"claim": "nobody"}).error == (404, "unknown_speaker")
    assert api.post(f"/calls/{theirs}/claim", {"claim": "alice"}).json["speaker"] == "alice"
    peer.finish(theirs)
    state = api.get(f"/calls/{theirs}?trace=true").json
    assert (state["worker"], state["live"], state["metadata"]) == ("b", False, {"line": ids.index(theirs)})
    assert state["trace"]

    in_order = [*(call_id for call_id in reversed(ids) if call_id != theirs), theirs]
    page = api.get("/calls?offset=1&limit=3").json
    assert [state["call_id"] for state in page["calls"]] == in_order[1:]
    assert (page["total"], page["live"], page["unanswered"]) == (4, {"undecided": 3}, [])
    assert [state["call_id"] for state in api.get(f"/calls?id={ids[0]}&id={ids[1]}").json["calls"]] == ids[:2]
    assert api.get("/calls?search=alice").json["total"] == 1
    assert api.get("/calls/never").error == (404, "unknown_call")
    overheard = [payload for topic, payload in peer.heard if "/shares/" in topic]
    assert overheard and not [payload for payload in overheard if b"alice" in payload]

    other.process.send_signal(signal.SIGSTOP)
    assert api.get(f"/calls/{theirs}").error == (503, "worker_unavailable")
    other.stop()
    wait_until(lambda: api.get(f"/calls/{theirs}").status == 404)
    assert api.get("/calls").json["total"] == 2
