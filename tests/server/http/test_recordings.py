import socket

import numpy as np
import pytest

from streamer.demo import clip_path
from streamer.store import open_store
from tests.parts import CLIP_RATE, clip, wav_bytes
from tests.server.http.api import GATEWAY_TOKEN, TOKEN
from tests.server.rig import pcm

VERIFY = "/speakers/alice/verify"


def call_of(voice, seconds=None):
    return wav_bytes(clip(voice, "call")[: seconds and seconds * CLIP_RATE])


def test_an_upload_scores_as_it_does_in_python(api, engine, voiceprints):
    call = engine.verify(voiceprints["alice"], sample_rate=CLIP_RATE, cohort=voiceprints)
    call.feed(clip("alice", "call"))
    result = api.post(VERIFY, clip_path("alice", "call").read_bytes(), token=GATEWAY_TOKEN).json
    assert (result["event"], result["verdict"], result["speaker"]) == ("result", "accept", "alice")
    assert result["llr"] == pytest.approx(call.finish().llr, abs=0.2)
    assert api.get(f"/calls/{result['call_id']}").json.items() >= result.items()


def test_identify_names_a_member_and_never_a_stranger(api):
    found = api.post("/identify", call_of("bob")).json
    assert found["speaker"] == "bob" and found["scores"].keys() == {"alice", "bob"}
    stranger = api.post("/identify?group=household&watchlist=fraudsters", call_of("carol")).json
    assert (stranger["speaker"], stranger["watchlist_match"]) == (None, "carol")
    assert api.post("/identify?group=fraudsters", call_of("carol", 1)).error == (409, "watchlist")


def test_failed_claims_lock_a_name_and_are_audited(api):
    assert api.post(VERIFY, call_of("bob")).json["verdict"] == "reject"
    for _ in range(2):
        assert api.post(VERIFY, wav_bytes(np.zeros(8000))).json["reason"] == "no_speech"
    assert (refusal := api.post(VERIFY, call_of("alice"))).error == (429, "locked")
    alice, bob, _ = api.get("/speakers").json["speakers"]
    assert alice == api.get("/speakers/alice").json
    assert alice["locked"] and alice["locked_until"] in refusal.json["message"]
    assert (alice["attempts_left"], bob["attempts_left"], bob["locked_until"]) == (0, 3, None)
    with open_store(api.store) as store:
        logged = [entry.details.get("verdict") for entry in store.audit.entries("alice", limit=4)]
    assert [verdict for verdict in logged if verdict][:3] == ["undecided", "undecided", "reject"]
    assert api.post("/speakers/alice/unlock").status == 204
    assert api.post(VERIFY, call_of("alice")).json["verdict"] == "accept"


def test_two_voices_need_a_channel(api):
    both = wav_bytes(np.stack([clip(voice, "call")[: 9 * CLIP_RATE] for voice in ("bob", "alice")], axis=1))
    refusal = api.post(VERIFY, both)
    assert refusal.error == (422, "two_voices") and "channel=2" in refusal.json["message"]
    assert api.post(f"{VERIFY}?channel=2", both).json["verdict"] == "accept"


def test_a_filename_tells_a_format_without_a_header(api):
    assert api.post(f"{VERIFY}?filename=call.sln", pcm("alice").tobytes()).json["verdict"] == "accept"


def test_what_is_not_audio_costs_no_attempt(api):
    for body in (b"", b"<html>", call_of("alice")[:5000]):
        assert api.post(VERIFY, body).error == (422, "bad_audio")
    form = {"Content-Type": "multipart/form-data; boundary=x"}
    assert api.post(VERIFY, b"--x", headers=form).error == (415, "form_upload")
    assert api.get("/speakers/alice").json["attempts"] == 0


def test_an_upload_cannot_name_a_file_or_a_url(api, tmp_path):
    (file := tmp_path / "call.wav").write_bytes(call_of("alice"))
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        for target in (file, f"http://127.0.0.1:{server.getsockname()[1]}/call.wav"):
            playlist = f"#EXTM3U\n#EXT-X-TARGETDURATION:12\n#EXTINF:12,\n{target}\n#EXT-X-ENDLIST\n"
            for body in (playlist, f"ffconcat version 1.0\nfile '{target}'\n", "x"):
                assert api.post(f"{VERIFY}?filename={target}", body).error == (422, "bad_audio")
        with pytest.raises(BlockingIOError):
            server.accept()


def test_uploads_have_limits_of_size_and_length(api):
    assert api.post(VERIFY, headers={"Content-Length": "2000001"}).error == (413, "too_large")
    assert api.post(VERIFY, iter([bytes(1_000_000), bytes(1_000_001)])).error == (413, "too_large")
    long = wav_bytes(np.resize(clip("alice", "call", 8000), 31 * 8000), 8000)
    assert api.post(VERIFY, long).error == api.post("/speakers/new", long).error == (413, "too_long")


def test_an_upload_that_cannot_be_heard_whole_opens_no_call(api):
    before = api.get("/calls").json["total"]
    alice, bob = (wav_bytes(clip(voice, "call", 8000), 8000) for voice in ("alice", "bob"))
    assert api.post(VERIFY, alice + bob).error == (422, "bad_audio")
    assert api.post(VERIFY, wav_bytes(np.zeros(31 * 8000), 8000)).error == (413, "too_long")
    assert api.get("/calls").json["total"] == before


def test_an_upload_that_is_cut_off_is_not_judged(api):
    host, port = api.address.split(":")
    before = api.get("/calls").json["total"]
    head = f"POST {VERIFY} HTTP/1.1\r\nHost: {host}\r\nAuthorization: Bearer {TOKEN}\r\nContent-Length: 999999\r\n\r\n"
    with socket.create_connection((host, int(port))) as connection:
        connection.sendall(head.encode() + clip_path("alice", "call").read_bytes())
    api.post("/identify", b"")
    assert api.get("/calls").json["total"] == before


@pytest.mark.parametrize(
    ("path", "error"),
    [
        ("/speakers/nobody/verify", (404, "unknown_speaker")),
        (f"/speakers/{'a' * 300}/verify", (400, "bad_name")),
        (f"{VERIFY}?false_accept_rate=0.5", (400, "bad_rate")),
        (f"{VERIFY}?false_accept_rate=nan", (400, "bad_rate")),
        (f"{VERIFY}?watchlsit=fraudsters", (400, "bad_request")),
        (f"{VERIFY}?watchlist=", (400, "bad_request")),
        (f"{VERIFY}?channel=0", (422, "bad_audio")),
        ("/identify?group=nobody", (404, "unknown_group")),
    ],
)
def test_a_bad_request_has_its_status(api, path, error):
    assert api.post(path, call_of("alice", 1)).error == error
