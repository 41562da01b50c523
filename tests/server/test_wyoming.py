"""The daemon between a Wyoming client and a speech-to-text service."""

import json
import select
import sqlite3

import numpy as np
import psutil
import pytest
from wyoming.asr import Transcript, TranscriptChunk, TranscriptStart, TranscriptStop
from wyoming.error import Error
from wyoming.event import Event, read_event, write_event
from wyoming.info import AsrProgram, Attribution, Describe, Info
from zeroconf import ServiceBrowser, Zeroconf

from tests.parts import free_port, wav_bytes
from tests.server.home import TEXT, Home, Recognizer, Satellite, command, transcribe, voice
from tests.server.http.api import speaker_path
from tests.server.rig import Rig, pcm, wait_until


@pytest.fixture(scope="module")
def _standing(tmp_path_factory, fill_store):
    folder = tmp_path_factory.mktemp("home")
    rig = Rig(folder, fill_store(folder / "speakers.db"))
    try:
        yield Home(rig)
    finally:
        rig.stop()


@pytest.fixture
def home(_standing):
    _standing.recognizer.script, _standing.recognizer.heard = transcribe, []
    yield _standing
    assert "Traceback" not in _standing.daemon.err


def on_stop(*answers):
    return lambda event: [answer.event() for answer in answers] if event.type == "audio-stop" else []


def test_members_are_named_and_a_guest_is_no_one(home):
    for name, speaker in (("alice", "alice"), ("bob", "bob"), ("alice", "alice"), ("carol", None)):
        assert home.say(voice(name)) == Transcript(TEXT, context={"speaker": speaker})


def test_a_short_command_is_named_and_replays_of_it_lock_no_one_out(rig):
    port, config = free_port(), rig.folder / "home.toml"
    config.write_text("[wyoming]\nmax_delay_seconds = 30\n[calls]\nmax_attempts = 1")
    addresses = "--wyoming", port, "--stt", f"127.0.0.1:{rig.keep(Recognizer()).port}"
    rig.run("serve", "--config", config, "--store", rig.store, *addresses).wait_for_log("listening for Wyoming")
    satellite, (short, another) = Satellite("127.0.0.1", port), np.split(voice("alice"), [28000])
    assert [satellite.speaker(audio) for audio in (short, short, short, another)] == ["alice", None, None, "alice"]


def test_a_chime_and_silence_are_left_out(home):
    time, speech = np.arange(8000) / 16000, voice("bob")
    notes = [np.exp(-6 * time) * sum(np.sin(2 * np.pi * n * pitch * time) / n for n in (1, 2)) for pitch in (660, 990)]
    chime, silence = (8000 * np.concatenate(notes)).astype(np.int16), np.zeros(32000, np.int16)
    home.say(speech)
    alone = home.last_call()["speech_seconds"]
    assert home.speaker(np.concatenate([chime, silence, speech, silence])) == "bob"
    assert home.last_call()["speech_seconds"] == pytest.approx(alone, abs=0.3)


def test_everything_is_passed_on_both_ways(home):
    info = Info(asr=[AsrProgram("real", Attribution("", ""), True, None, None, models=[])]).event()
    streamed = [TranscriptStart().event(), TranscriptChunk("Play").event()]
    last = {"text": "Play", "language": "en", "words": [1], "context": {"turn": 2, "speaker": "mallory"}}
    script = {"describe": [info], "audio-stop": [*streamed, Event("transcript", last), TranscriptStop().event()]}
    home.recognizer.script = lambda event: script.get(event.type, [])
    sent = [Describe().event(), Event("of-the-future", {"a": "é"}, b"\0\n"), *command(voice("bob"))]
    answers = home.exchange(sent, until="transcript-stop")
    assert home.recognizer.heard == sent
    named = Event("transcript", last | {"context": {"turn": 2, "speaker": "bob"}})
    assert answers == [info, *streamed, named, TranscriptStop().event()]


def test_commands_on_one_connection_keep_their_own_speakers(home):
    given_up, without_start = command(voice("alice"))[:-1], command(voice("alice"))[2:]
    events = [*given_up, *command(voice("bob")), *command(b""), *without_start]
    assert [one.data["context"]["speaker"] for one in home.exchange(events, count=3)] == ["bob", None, "alice"]


def test_a_service_may_answer_before_the_audio_stops(home):
    home.recognizer.script = lambda event: [Transcript(TEXT).event()] if event.type == "ping" else []
    assert home.exchange([*command(voice("bob"))[:-1], Event("ping")])[-1].data["context"] == {"speaker": "bob"}


def test_a_client_that_has_closed_its_half_still_gets_the_transcript(home):
    with home.connect() as connection, connection.makefile("rwb") as stream:
        for event in command(voice("bob")):
            write_event(event, stream)
        connection.shutdown(1)
        assert read_event(stream).data["context"] == {"speaker": "bob"}
        assert read_event(stream) is None


def test_other_formats_are_heard_however_they_are_cut(home):
    samples = np.outer(pcm("bob", "call", 22050).astype("<i4") << 16, np.array([0, 1], "<i4"))
    assert home.speaker(samples, rate=22050, width=4, channels=2, size=4099) == "bob"


@pytest.mark.parametrize("layout", [{"width": 1}, {"channels": 0}, {"rate": 0}, {"rate": "fast"}], ids=str)
def test_audio_that_cannot_be_heard_still_gets_its_transcript(home, layout):
    assert home.say(voice("bob")[:4000], **layout) == Transcript(TEXT, context={"speaker": None})


@pytest.mark.parametrize("at", ["transcribe", "audio-stop"])
def test_a_service_that_hangs_up_is_an_error_at_once(home, at):
    home.recognizer.script = lambda event: None if event.type == at else []
    (error,) = home.exchange(command(voice("bob")[:16000]), until=None)
    assert Error.from_event(error).code == "stt_unavailable"


def test_the_services_error_is_passed_on_and_ends_the_connection(home):
    home.recognizer.script = on_stop(Error("out of memory"))
    assert home.exchange(command(b""), until=None) == [Error("out of memory").event()]


@pytest.mark.parametrize(
    ("line", "code"),
    [
        (b"[1]\n", "bad_request"),
        (b"GET / HTTP/1.1\r\n", "bad_request"),
        (b'{"type": "audio-chunk", "data": 3}\n', "bad_request"),
        (b'{"type": "audio-chunk", "payload_length": 9999999999}\n', "too_large"),
    ],
)
def test_what_is_no_event_is_refused(home, line, code):
    with home.connect() as connection, connection.makefile("rb") as stream:
        connection.sendall(line)
        assert Error.from_event(read_event(stream)).code == code


def test_a_home_has_its_own_rate_and_other_calls_keep_theirs(home):
    home.say(voice("bob"))
    assert home.last_call()["false_accept_rate"] == 0.05
    body = wav_bytes(voice("bob") / 32768)
    assert home.api.post("/identify?false_accept_rate=0.05", body).error == (400, "bad_rate")


def test_wyoming_alone_is_served_and_says_that_its_service_is_away(rig):
    port = free_port()
    daemon = rig.run("serve", "--store", rig.store, "--wyoming", port, "--stt", f"tcp://127.0.0.1:{free_port()}")
    assert daemon.wait_for_log("listening for Wyoming")[0]["address"] == f"127.0.0.1:{port}"
    satellite = Satellite("127.0.0.1", port)
    (error,) = satellite.exchange([Describe().event()], until=None)
    assert "cannot be reached: Connection refused" in Error.from_event(error).text
    with satellite.connect():
        daemon.process.terminate()
        assert daemon.status() == 0


def test_guests_do_not_lock_a_lone_member_out(rig):
    home = Home(rig, "[calls]\nmax_attempts = 1")
    home.api.ask("DELETE", speaker_path("alice"))
    assert [home.speaker(voice(name)) for name in ("carol", "carol", "bob")] == [None, None, "bob"]
    home.api.ask("DELETE", speaker_path("bob"))
    assert home.say(voice("bob")) == Transcript(TEXT, context={"speaker": None})


def test_a_stalled_store_does_not_hold_the_transcript(rig):
    home = Home(rig, delay=0.05)
    with sqlite3.connect(rig.store, isolation_level=None) as other:
        other.execute("BEGIN EXCLUSIVE")
        assert home.say(voice("bob")[:1600]) == Transcript(TEXT, context={"speaker": None})
    assert home.daemon.logs("transcript sent without a speaker")


def test_a_name_stays_text_in_the_tag_and_the_sensor(rig):
    name, broker = 'Zoë "] {{ 1 }} +/#', rig.broker()
    home = Home(rig, "tag = true", "--broker", broker.url)
    home.api.ask("DELETE", speaker_path("bob"))
    home.api.post(f"{speaker_path(name)}?group=household", wav_bytes(voice("bob", "enroll") / 32768))
    peer = rig.peer(broker)
    peer.client.subscribe([("streamer/households/#", 1), ("homeassistant/#", 1)])

    def heard(topic):
        return [payload for one, payload in list(peer.heard) if one.startswith(topic)]

    config = json.loads(wait_until(lambda: heard("homeassistant/sensor/"))[0])
    wait_until(lambda: heard(config["availability_topic"]) == [b"online"])
    assert home.say(voice("bob")).text == r'[speaker: "Zoë \"] {{ 1 }} +/#"] Play my music.'
    assert home.say(voice("carol")).text == "[speaker: unknown] Play my music."
    home.recognizer.script = on_stop(Transcript(" "))
    assert home.say(b"").text == " "
    home.recognizer.script = on_stop()
    with home.connect() as connection, connection.makefile("wb") as stream:
        for event in command(voice("bob")):
            write_event(event, stream)
        wait_until(lambda: b"".join(heard(config["state_topic"])).count(b"Zo") == 2, "a name ahead of its transcript")
    home.daemon.stop()
    wait_until(lambda: heard(config["availability_topic"])[-1] == b"offline")
    states = [state for state in map(json.loads, heard(config["state_topic"])) if state["call_id"]]
    assert [state["speaker"] for state in states] == [name, None, None, name]


def test_the_transcript_waits_for_the_broker_to_have_the_name(rig):
    broker = rig.broker()
    home, peer = Home(rig, "", "--broker", broker.url), rig.peer(broker)
    peer.client.subscribe("streamer/households/+/status")
    wait_until(lambda: any("households" in topic for topic, _ in list(peer.heard)))
    with home.connect() as connection, connection.makefile("rwb") as stream:
        psutil.Process(broker.process.pid).suspend()
        for event in command(b""):
            write_event(event, stream)
        wait_until(lambda: home.daemon.logs("call ended"))
        assert not select.select([connection], [], [], 0.3)[0]
        psutil.Process(broker.process.pid).resume()
        assert read_event(stream).type == "transcript"


def test_discovery_announces_where_it_listens(rig):
    home, names = Home(rig, "discovery = true"), []
    assert home.daemon.wait_for_log("announced")[0]["addresses"] == ["127.0.0.1"]
    with Zeroconf(interfaces=["127.0.0.1"]) as zeroconf:
        ServiceBrowser(zeroconf, "_wyoming._tcp.local.", handlers=[lambda name, **_: names.append(name)])
        name = wait_until(lambda: next((name for name in names if f"-{home.address[1]}." in name), None))
        found = wait_until(lambda: zeroconf.get_service_info("_wyoming._tcp.local.", name))
    assert (*found.parsed_addresses(), found.port) == home.address
    home.daemon.process.terminate()
    assert home.daemon.status() == 0
