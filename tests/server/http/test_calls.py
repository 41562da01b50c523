"""Finding calls, and when their verdicts came."""

from tests.server.http.api import finish, speak, start
from tests.server.rig import new_id, pcm


def call(api, voice, **fields):
    with api.socket() as socket:
        start(socket, call_id=(call_id := new_id()), **fields)
        speak(socket, pcm(voice))
        return call_id, finish(socket)


def test_calls_are_found_by_reason_and_by_who_was_heard(api):
    hit, _ = call(api, "carol", claim="bob", watchlist="fraudsters")
    stranger, _ = call(api, "alice", claim="bob")

    def found(query):
        return [each["call_id"] for each in api.get(f"/calls?id={hit}&id={stranger}&{query}").json["calls"]]

    assert found("reason=watchlisted") == found("search=Carol%20") == [hit]
    assert stranger in found("reason=different_speaker")
    assert found("reason=no_speech") == []


def test_a_call_says_when_its_verdict_came(api):
    call_id, events = call(api, "alice", claim="alice")
    first = next(event for event in events if event["verdict"] == "accept")
    assert api.get(f"/calls/{call_id}").json["reached_at"]["accept"] == first["seconds"] < events[-1]["seconds"]
