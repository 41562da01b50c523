import numpy as np
import pytest

from streamer.demo import clip_path
from streamer.store import open_store
from tests.parts import clip, wav_bytes
from tests.server.http.api import finish, receive, send_start, speak, speaker_path, start
from tests.server.rig import pcm

AWKWARD = "Zoë <b>{a/b}</b> 100%2F?#"


def names(api, query=""):
    return [speaker["name"] for speaker in api.get(f"/speakers?{query}").json["speakers"]]


def test_a_speaker_is_enrolled_added_to_and_erased(api):
    path, recording = speaker_path(AWKWARD), clip_path("bob", "enroll").read_bytes()
    answer = api.post(f"{path}?group=one&group=two&consent=form+7", recording)
    first = answer.json
    assert answer.status == 201
    assert (first["name"], first["groups"], first["consent"]) == (AWKWARD, ["one", "two"], "form 7")
    assert first["lookalikes"] == ["bob"]
    again = api.post(path, recording)
    assert again.error == (409, "already_enrolled") and "mode=add" in again.json["message"]
    more = api.post(f"{path}?mode=add&lookalikes=false", clip_path("bob", "call").read_bytes()).json
    assert more["speech_seconds"] > first["speech_seconds"] + 5 and more["lookalikes"] is None
    assert names(api, "search=ZOE") == [AWKWARD]
    assert api.ask("DELETE", path).status == 204
    assert api.get(path).error == api.ask("DELETE", path).error == (404, "unknown_speaker")
    with open_store(api.store) as store:
        entries = store.audit.entries(AWKWARD)
    assert [(entry.action, entry.actor[:5]) for entry in entries] == [(a, "http:") for a in ("delete", "add", "enroll")]


def test_audio_that_is_unfit_enrolls_no_one(api):
    assert api.post("/speakers/new", wav_bytes(clip("alice", "enroll")[:16000])).error == (422, "too_short")
    assert api.post("/speakers/new", b"not audio").error == (422, "bad_audio")
    assert api.post("/speakers/%20new", b"").error == (400, "bad_name")
    assert names(api) == ["alice", "bob", "carol"]


def test_speakers_are_listed_in_pages_and_by_group(api):
    assert api.get("/speakers?limit=1").json["total"] == 3
    assert names(api, "offset=1&limit=1") == ["bob"]
    assert names(api, "offset=" + "9" * 18) == []
    assert names(api, "group=household") == ["alice", "bob"]
    assert api.get("/speakers?group=nobody").error == (404, "unknown_group")


@pytest.mark.parametrize("query", ["limit=many", "limit=1001", "offset=-1", "serach=a", "search=a&search=b"])
def test_a_bad_query_names_its_parameter(api, query):
    answer = api.get(f"/speakers?{query}")
    assert answer.error == (400, "bad_request")
    assert query.partition("=")[0] in answer.json["message"].partition("This route")[0]


def test_groups_are_joined_left_and_removed(api):
    assert api.ask("PUT", "/groups/night%20shift/members/alice").status == 204
    assert api.ask("PUT", "/groups/night%20shift/members/bob?watchlist=true").status == 204
    assert api.ask("DELETE", "/groups/night%20shift/members/alice").status == 204
    assert {"name": "night shift", "watchlist": True, "size": 1} in api.get("/groups").json["groups"]
    assert api.ask("DELETE", "/groups/night%20shift").status == 204
    assert api.get("/speakers/bob").json["groups"] == ["household"]
    assert api.ask("PUT", "/groups/household/members/nobody").error == (404, "unknown_speaker")


def test_a_streamed_enrollment_reports_progress_and_advice(api):
    with api.socket("/enrollments") as socket:
        send_start(socket, enroll="new")
        speak(socket, pcm("carol", "enroll"))
        *progress, stored = finish(socket)
    shares = [event["progress"] for event in progress]
    assert shares == sorted(shares) and shares[0] < 0.2 and shares[-1] > 0.9
    assert stored["speech_seconds"] == api.get("/speakers/new").json["speech_seconds"]
    with api.socket("/enrollments") as socket:
        send_start(socket, enroll="loud")
        speak(socket, (clip("carol", "enroll", 8000) * 1e6).clip(-32767, 32767).astype(np.int16))
        *progress, refusal = finish(socket)
    assert "clipped" in progress[-1]["advice"] and refusal["code"] == "clipped"


def test_an_enrollment_that_is_not_ended_stores_nothing(api):
    with api.socket("/enrollments") as socket:
        send_start(socket, enroll="new")
        socket.send(pcm("carol", "enroll").tobytes())
        assert receive(socket)["speech_seconds"] > 5
    with api.socket("/enrollments") as socket:
        assert start(socket, enroll="alice")["code"] == "already_enrolled"
    api.post("/identify", b"")  # takes its turn on the work thread after anything that the enrollment left there
    assert "new" not in names(api)


def test_a_url_that_is_not_utf8_enrolls_no_one(api):
    recording = clip_path("bob", "enroll").read_bytes()
    for path in ("Jos%E9", "Jos%C3", "new?group=caf%E9", "new?consent=%FF"):
        assert api.post(f"/speakers/{path}", recording).error == (400, "bad_request")
    assert api.ask("PUT", "/groups/caf%E9/members/alice").error == (400, "bad_request")
    assert names(api) == ["alice", "bob", "carol"]
    for path, name in (("Jos%C3%A9", "José"), ("Jos%25E9", "Jos%E9")):
        assert api.get(f"/speakers/{path}").json["message"].startswith(f"No speaker is named {name}.")


@pytest.mark.parametrize("by_another_process", [False, True])
def test_an_erased_speaker_leaves_the_calls_at_once(api, by_another_process):
    recording = clip_path("alice", "call").read_bytes()
    api.post("/speakers/Ingrid?group=pair&lookalikes=false", clip_path("alice", "enroll").read_bytes())
    api.ask("PUT", "/groups/pair/members/bob")
    own = [api.post(path, recording).json for path in ("/speakers/Ingrid/verify", "/identify?group=pair")]
    bobs = api.post("/identify?group=pair", clip_path("bob", "call").read_bytes()).json
    api.ask("DELETE", "/groups/pair")
    assert [result["speaker"] for result in own] == ["Ingrid"] * 2 and "Ingrid" in bobs["scores"]
    if by_another_process:
        with open_store(api.store) as store:
            store.speakers.delete("Ingrid", actor="test")
    else:
        api.ask("DELETE", "/speakers/Ingrid")

    assert api.get("/calls?search=ingrid").json["total"] == 0
    assert b"Ingrid" not in api.get("/calls?limit=100").body
    assert api.get("/calls?limit=1").json["calls"][0]["speaker"] == "bob"
    for result in own:
        state = api.get(f"/calls/{result['call_id']}?trace=true").json
        assert (state["verdict"], state["code"], state["claim"]) == ("undecided", "changed_meanwhile", None)
        assert (state["llr"], state["scores"], state["trace"], state["cluster_posteriors"]) == (None, {}, [], [])
