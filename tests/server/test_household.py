"""Enrolling through the satellites, over HTTP and from the command line."""

import asyncio
import json
import signal

import numpy as np
import pytest

from streamer.errors import StreamerError
from streamer.server.household import enrollment
from streamer.server.household.recording import Recording
from streamer.server.household.unnamed import MAX_KEPT, UnnamedCommands
from streamer.store.enrolling import PendingEnrollment
from tests.parts import free_port, wav_bytes
from tests.server.home import TEXT, Home, command, voice
from tests.server.http.api import TOKEN, Api
from tests.server.rig import wait_until


@pytest.fixture(autouse=True)
def token(monkeypatch):
    monkeypatch.setenv("STREAMER_TOKEN", TOKEN)


def household(api):
    return api.get("/household").json


def commands_of(name):
    """Enough of them to enroll, with a satellite's silence after each."""
    pieces = np.array_split(np.concatenate([voice(name, "enroll")] * 2), 6)
    return [np.concatenate([piece, np.zeros(8000, np.int16)]) for piece in pieces]


def cli(rig, home, *arguments):
    return rig.run("household", *arguments, "--url", f"http://{home.api.address}")


def enroll_from(api, say, commands):
    for count, audio in enumerate(commands, 1):
        say(audio)
        wait_until(lambda count=count: household(api)["enrollment"]["commands"] == count)
        if household(api)["enrollment"]["progress"] == 1:
            return


def test_the_first_member_enrolls_from_the_command_line(rig):
    home = Home(rig, 'group = "flat"')
    home.api.ask("DELETE", "/speakers/alice")
    enrolling = cli(rig, home, "enroll", "Zoë", "--consent", "asked")
    wait_until(lambda: household(home.api)["enrollment"])
    assert home.api.post("/household/enrollment", {"name": "dave"}).error == (409, "enrolling")
    home.exchange([*command(voice("bob"))[:-1], *command(b"")])  # one that broke off is not used
    enroll_from(home.api, home.say, commands_of("alice"))
    assert enrolling.status() == 0
    assert enrolling.out.startswith("Enrolled Zoë") and "[-----" in enrolling.err
    stored = home.api.get("/speakers/Zo%C3%AB").json
    assert (stored["groups"], stored["consent"]) == (["flat"], "asked")
    assert [home.speaker(voice(name)) for name in ("alice", "bob")] == ["Zoë", None]
    assert household(home.api)["unnamed"] == []
    again = cli(rig, home, "enroll", "Zoë")
    assert again.status() == 2 and "--add" in again.err


def test_another_members_command_is_left_out_and_ctrl_c_stores_nothing(rig):
    home = Home(rig)
    enrolling = cli(rig, home, "enroll", "dave", "--json")
    wait_until(lambda: enrolling.out)
    assert home.speaker(voice("bob", "enroll")) == "bob"
    wait_until(lambda: "sounded like bob" in enrolling.out)
    enrolling.process.send_signal(signal.SIGINT)
    assert enrolling.status() == 2
    state = household(home.api)["enrollment"]
    assert (state["status"], state["speech_seconds"]) == ("cancelled", 0)
    assert home.api.get("/speakers/dave").status == 404


def test_a_member_enrolls_through_hermes(rig):
    broker = rig.broker()
    api, peer = Api(rig, '[hermes]\ngroup = "flat"', "--broker", broker.url), rig.peer(broker)
    api.daemon.wait_for_log("online")

    def say(audio):
        errors = len(peer.events(None, "error"))
        peer.publish("hermes/asr/startListening", {"siteId": "hall"})
        if household(api)["enrollment"]["status"] == "listening":  # with no group yet, the call fails before the audio
            wait_until(lambda: len(peer.events(None, "error")) > errors)
        peer.publish("hermes/audioServer/hall/audioFrame", wav_bytes(audio / 32768))
        peer.publish("hermes/asr/stopListening", {"siteId": "hall"})

    assert api.post("/household/enrollment", {"name": "dave"}).status == 202
    enroll_from(api, say, commands_of("bob"))
    wait_until(lambda: household(api)["enrollment"]["status"] == "enrolled")
    say(voice("bob"))
    result = peer.wait(None, "result")
    assert (result["speaker"], result["false_accept_rate"]) == ("dave", 0.05)


def test_a_command_that_named_no_one_can_be_assigned(rig):
    home = Home(rig, "[household]\nkeep_unnamed_seconds = 600")
    home.api.ask("DELETE", "/groups/household/members/alice")
    before = home.api.get("/speakers/alice").json["speech_seconds"]
    said = [voice("carol"), voice("bob"), np.zeros(16000, np.int16), voice("alice")[:32000]]
    assert [home.speaker(audio) for audio in said] == [None, "bob", None, None]
    listing = cli(rig, home, "unnamed", "--json")
    assert listing.status() == 0
    alices, carols = map(json.loads, listing.out.splitlines())
    assert alices["text"] == TEXT.strip()

    assert cli(rig, home, "assign", "alice", alices["call_id"]).status() == 0
    assert home.api.get("/speakers/alice").json["speech_seconds"] > before
    assert home.speaker(voice("alice")) == "alice"
    wrong = home.api.post("/household/assignments", {"name": "alice", "call_ids": [carols["call_id"]]})
    assert wrong.error == (422, "different_voice")
    assert cli(rig, home, "forget", carols["call_id"]).status() == 0
    assert household(home.api)["unnamed"] == []


def test_kept_commands_expire_and_so_does_a_forgotten_enrollment(with_hub, monkeypatch):
    monkeypatch.setattr(enrollment, "PATIENCE_SECONDS", 0.01)

    async def scenario(hub):
        unnamed = UnnamedCommands(0.01)
        for number in range(MAX_KEPT + 1):
            unnamed.keep(str(number), Recording(), 1.0)
        assert [one.call_id for one in unnamed.newest_first()] == [str(n) for n in range(MAX_KEPT, 0, -1)]
        await asyncio.sleep(0.05)
        with pytest.raises(StreamerError, match="no command 1"):
            unnamed.recordings(["1"])
        enroller = enrollment.Enroller(PendingEnrollment(hub.roster, "dave"), hub.threads, "test")
        await enroller.task
        assert (enroller.state.status, enroller.state.error.code) == ("failed", "timeout")
        with pytest.raises(StreamerError, match="no satellites"):
            await hub.household.enroll("dave", mode="new", consent=None, actor="test")

    with_hub(scenario)


def test_the_command_says_when_no_daemon_answers(rig):
    process = rig.run("household", "unnamed", "--url", f"http://127.0.0.1:{free_port()}")
    assert process.status() == 2 and "No streamer answers" in process.err
