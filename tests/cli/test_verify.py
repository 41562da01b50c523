"""verify and identify."""

import json
import os
import pty
import signal
import subprocess
from contextlib import suppress

import numpy as np
import pytest

from streamer.cli import listening
from streamer.demo import clip_path
from streamer.store import open_store
from tests.parts import CLIP_RATE, STREAMER, clip, wav_bytes
from tests.transports import alsa

pytestmark = pytest.mark.usefixtures("household")
ALICE, BOB, CAROL = (clip_path(voice, "call") for voice in ("alice", "bob", "carol"))


def test_the_status_is_the_verdict_and_the_audit_log_has_it(cli, tmp_path):
    (tmp_path / "silence.wav").write_bytes(wav_bytes(np.zeros(CLIP_RATE)))
    outcomes = [cli("verify", "alice", file) for file in (ALICE, BOB, tmp_path / "silence.wav")]
    assert [(one.status, one.out.split(":")[0]) for one in outcomes] == [(0, "accept"), (1, "reject"), (3, "undecided")]
    logged = [entry["details"]["verdict"] for entry in cli("speakers", "audit", "alice", "--json").objects[1:]]
    assert logged == ["accept", "reject", "undecided"]


def test_json_is_the_updates_and_result_that_python_gives(cli, engine):
    *updates, result = cli("verify", "alice", "--json", ALICE).objects
    call = engine.verify(engine.enroll(clip("alice", "enroll", 48000), sample_rate=48000), sample_rate=48000)
    expected = call.feed(clip("alice", "call", 48000))
    assert [update["llr"] for update in updates] == pytest.approx([update.llr for update in expected], abs=0.01)
    assert {update["event"] for update in updates} == {"update"}
    assert (result["event"], result["speaker"], result["model"]) == ("result", "alice", engine.fingerprint)


def test_errors_name_their_cause(cli, tmp_path):
    cli("verify", "nobody", ALICE).assert_error("No speaker is named nobody")
    cli("verify", "alice", tmp_path / "gone\n.wav").assert_error("gone\\n.wav: No such file")
    cli("identify", ALICE, "--group", "work").assert_error("No group is named work")
    outcome = cli("verify", "alice", __file__, "--json")
    outcome.assert_error("not an audio file")
    assert [(error["event"], error["code"]) for error in outcome.objects] == [("error", "bad_audio")]


def test_two_voices_need_a_channel(cli, tmp_path):
    both = tmp_path / "both.wav"
    both.write_bytes(wav_bytes(np.stack([clip(voice, "call")[: 9 * CLIP_RATE] for voice in ("bob", "alice")], axis=1)))
    outcome = cli("verify", "alice", both)
    outcome.assert_error("--channel")
    assert outcome.out == ""
    assert [cli("verify", "alice", both, "--channel", side).status for side in ("1", "right")] == [1, 0]


def test_identify_names_a_member_and_never_a_stranger_or_a_watched_voice(cli):
    def identified(*arguments):
        outcome = cli("identify", "--json", *arguments)
        return outcome.status, outcome.objects[-1]["speaker"]

    assert identified(BOB, "--group", "home") == (0, "bob")
    assert identified(CAROL) == (1, None)
    cli("enroll", "mallory", clip_path("carol", "enroll"), "--watchlist", "fraud")
    assert identified(CAROL) == (1, None)
    cli("identify", CAROL, "--group", "fraud").assert_error("is a watch list")


def test_a_match_on_the_watch_list_bars_an_accept(cli):
    cli("enroll", "mallory", clip_path("alice", "enroll"), "--watchlist", "fraud")
    outcome = cli("verify", "alice", ALICE, "--watchlist", "fraud")
    assert outcome.status in (1, 3)
    assert "mallory" in outcome.out


def test_a_pipe_is_scored_as_it_comes_and_ctrl_c_withdraws_the_accept():
    command = [*STREAMER, "verify", "alice", "-", "--json"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdin.write(wav_bytes(clip("alice", "call", 8000), 8000)[:-1000])
        process.stdin.flush()
        assert any(json.loads(line)["verdict"] == "accept" for line in process.stdout)
        process.send_signal(signal.SIGINT)
        result = json.loads(process.stdout.readlines()[-1])
        assert (process.wait(), result["verdict"], result["reason"]) == (3, "undecided", "interrupted")


def test_the_microphone_drives_the_meter_and_stops_at_the_verdict(tmp_path):
    alsa.play(tmp_path, np.concatenate([clip("alice", "call", alsa.RATE), clip("bob", "call", alsa.RATE)]))
    screen, terminal = pty.openpty()
    environment = {**alsa.environment(tmp_path), "TERM": "xterm", "NO_COLOR": "1", "COLUMNS": "80"}
    with subprocess.Popen([*STREAMER, "verify", "alice", "--mic"], stdout=terminal, env=environment) as process:
        os.close(terminal)
        shown = b""
        with suppress(OSError):
            while data := os.read(screen, 4096):
                shown += data
    os.close(screen)
    *meters, verdict = shown.decode().strip().split("\r")
    assert process.returncode == 0
    assert "accept: this is alice" in shown.decode()
    assert "undecided" in meters[0]
    assert all("O" in meter and "s speech" in meter for meter in meters)
    assert float(verdict.split(", ")[-1].split()[0]) < 8


@pytest.mark.parametrize("command", [["verify", "alice"], ["identify"]])
def test_a_speaker_who_is_deleted_during_the_call_is_not_accepted(cli, household, monkeypatch, command):
    def watch_then_delete(*arguments, watch=listening.watch, **options):
        result = watch(*arguments, **options)
        with open_store() as store:
            store.speakers.delete(result.speaker, actor="test")
        return result

    monkeypatch.setattr(listening, "watch", watch_then_delete)
    cli(*command, clip_path("alice", "call")).assert_error("deleted or replaced")


def test_a_header_with_the_wrong_rate_is_named(cli, tmp_path):
    (tmp_path / "fast.wav").write_bytes(wav_bytes(clip("bob", "call", 8000), 16000))
    outcome = cli("verify", "bob", tmp_path / "fast.wav")
    assert (outcome.status, "16000 Hz: it is probably 8000 Hz" in outcome.out) == (3, True)
    cli("enroll", "dave", tmp_path / "fast.wav").assert_error("16000 Hz: it is probably 8000 Hz")


@pytest.mark.parametrize("command", [("verify", "alice"), ("identify",)])
def test_the_enrollment_is_refused_as_a_call_unless_replays_are_allowed(cli, command):
    refused = cli(*command, clip_path("alice", "enroll"))
    assert refused.status == 3
    assert "repeats the speech that was enrolled at 20" in refused.out and "--allow-replays" in refused.out
    assert cli(*command, clip_path("alice", "enroll"), "--allow-replays").status == 0
    assert [cli(*command, ALICE).status for _ in range(2)] == [0, 0]
