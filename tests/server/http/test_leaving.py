"""Recordings, opting out and the audit log."""

from urllib.parse import quote

from tests.parts import clip, wav_bytes
from tests.server.http.api import GATEWAY_TOKEN


def test_a_recording_is_taken_out_and_then_the_speaker_opts_out(api):
    first, more = (wav_bytes(clip("bob", purpose)) for purpose in ("enroll", "call"))
    api.post("/speakers/leaver?lookalikes=false", first)
    api.post("/speakers/leaver?lookalikes=false&mode=add", more)
    assert api.ask("DELETE", "/speakers/leaver/recordings/1").error == (409, "first_recording")
    assert api.ask("DELETE", "/speakers/leaver/recordings/last").error == (400, "bad_request")
    assert api.ask("DELETE", "/speakers/leaver/recordings/2").status == 204
    assert [one["number"] for one in api.get("/speakers/leaver/recordings").json["recordings"]] == [1]

    assert api.post("/speakers/leaver/opt-out", token=GATEWAY_TOKEN).status == 403
    assert api.post("/speakers/leaver/opt-out").status == 204
    for path in ("/speakers/leaver", "/speakers/leaver/verify"):
        assert api.post(path, more).error == (410, "opted_out")
    assert [one["name"] for one in api.get("/opt-outs").json["opt_outs"]] == ["leaver"]
    assert api.post("/speakers/leaver/opt-in").status == 204
    logged = [entry["action"] for entry in api.get("/audit?name=leaver&since=2020-01-01").json["entries"]]
    assert logged[::-1] == ["enroll", "add", "remove_recording", "opt_out", "verify", "opt_in"]
    assert api.ask("DELETE", "/speakers/leaver?forget=true").status == 204
    assert "leaver" not in api.get("/audit?limit=1000").body.decode()


def test_an_upload_takes_metadata_and_several_watch_lists_and_its_hit_is_logged(api):
    query = "watchlist=household&watchlist=fraudsters&metadata="
    path, audio = f"/speakers/bob/verify?{query}" + quote('{"ticket": 17}'), wav_bytes(clip("carol", "call"))
    result = api.post(path, audio).json
    assert (result["watchlist_match"], result["metadata"]) == ("carol", {"ticket": 17})
    (hit,) = api.get(f"/audit?name=carol&action=watchlist_hit&call_id={result['call_id']}").json["entries"]
    assert hit["name"] == "bob"
    for failed in (api.post(path, b"not audio"), api.post(path.replace("bob", "nobody"), audio)):
        assert (failed.json["event"], failed.json["metadata"]) == ("error", {"ticket": 17})
    for metadata in ("17", '{"a": "%s"}' % ("x" * 2048), '{"a": %s}' % ("[" * 40 + "]" * 40)):
        assert api.post(f"/identify?metadata={quote(metadata)}", audio).error == (400, "bad_request")
