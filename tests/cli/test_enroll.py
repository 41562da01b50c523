import shutil
import subprocess

import numpy as np
import pytest

from streamer.demo import clip_path
from tests.parts import CLIP_RATE, STREAMER, clip, wav_bytes
from tests.transports import alsa

ALICE, BOB = clip_path("alice", "enroll"), clip_path("bob", "enroll")


def listed(cli):
    return {speaker["name"]: speaker for speaker in cli("speakers", "list", "--json").objects}


def test_a_name_is_enrolled_once_then_added_to_or_replaced(cli):
    (first,) = cli("enroll", "alice", ALICE, "--consent", "form 7", "--json").objects
    cli("enroll", "alice", ALICE).assert_error("--replace")
    (refusal,) = cli("enroll", "alice", "--add", BOB, "--json").objects
    assert refusal["code"] == "different_voice"
    (added,) = cli("enroll", "alice", "--add", clip_path("alice", "call"), "--json").objects
    assert added["speech_seconds"] > first["speech_seconds"] + 5
    assert added["consent"] == "form 7"
    assert cli("enroll", "alice", "--replace", BOB).status == 0
    assert cli("verify", "alice", clip_path("bob", "call")).status == 0


def test_several_short_files_make_one_enrollment(cli, tmp_path):
    files = [tmp_path / f"{number}.wav" for number in range(5)]
    for file, part in zip(files, np.array_split(clip("alice", "enroll"), 5), strict=True):
        file.write_bytes(wav_bytes(part))
    cli("enroll", "alice", files[0]).assert_error("0.wav")
    cli("enroll", "alice", *files, tmp_path / "gone.wav").assert_error("gone.wav")
    assert listed(cli) == {}
    assert cli("enroll", "alice", *files).status == 0


def test_a_voice_that_is_enrolled_under_another_name_gets_a_warning(cli):
    assert "warning" not in cli("enroll", "alice", ALICE).err
    assert cli("enroll", "bob", BOB).err == ""
    outcome = cli("enroll", "robert", clip_path("bob", "call"))
    assert outcome.status == 0
    assert "robert sounds like bob," in outcome.err


def test_a_folder_goes_on_past_a_bad_file_and_can_be_resumed(cli, tmp_path):
    folder = tmp_path / "people"
    (folder / "bob").mkdir(parents=True)
    shutil.copy(BOB, folder / "bob")
    (folder / "alice.opus").write_bytes(b"")
    outcome = cli("enroll", "--from", folder, "--group", "staff")
    assert outcome.status == 2
    assert "alice.opus is empty" in outcome.err
    assert "Enrolling: 50%" in outcome.err
    assert list(listed(cli)) == ["bob"]
    shutil.copy(ALICE, folder / "alice.opus")
    assert cli("enroll", "--from", folder, "--group", "staff", "--skip-enrolled").status == 0
    assert [speaker["groups"] for speaker in listed(cli).values()] == [["staff"], ["staff"]]


@pytest.mark.parametrize("options", [[], ["--add"], ["--replace"]])
def test_skip_enrolled_is_advised_only_where_it_is_allowed(cli, tmp_path, options):
    (tmp_path / "alice.opus").write_bytes(b"")
    advice = cli("enroll", "--from", tmp_path, *options).err.splitlines()[-1]
    assert "run this again" in advice and ("--skip-enrolled" in advice) == (not options)


def test_a_manifest_picks_channels_and_excerpts(cli, tmp_path):
    sides = [clip(voice, "enroll")[: 10 * CLIP_RATE] for voice in ("alice", "bob")]
    (tmp_path / "call.wav").write_bytes(wav_bytes(np.stack(sides, axis=1)))
    (tmp_path / "people.csv").write_text(
        "Speaker;Path;Channel;End;Group;Consent\nZoë;call.wav;left;;home;form 7\nbob;call.wav;2;7,5;;\n", "utf-8"
    )
    assert cli("enroll", "--from", tmp_path / "people.csv").status == 0
    speakers = listed(cli)
    assert (speakers["Zoë"]["groups"], speakers["Zoë"]["consent"]) == (["home"], "form 7")
    assert speakers["bob"]["speech_seconds"] < 7.5
    assert cli("verify", "Zoë", clip_path("alice", "call")).status == 0


@pytest.mark.parametrize("speaks", [True, False])
def test_the_microphone_records_until_it_has_enough(cli, tmp_path, speaks):
    talk = np.concatenate([clip("bob", purpose, alsa.RATE) for purpose in ("enroll", "call", "enroll")])
    alsa.play(tmp_path, talk * speaks)
    finished = subprocess.run(
        [*STREAMER, "enroll", "bob", "--mic"], env=alsa.environment(tmp_path), capture_output=True
    )
    assert finished.returncode == (0 if speaks else 2)
    assert [5 < speaker["speech_seconds"] < 22 for speaker in listed(cli).values()] == [True] * speaks


def test_microphones_can_be_listed(tmp_path):
    alsa.play(tmp_path, np.zeros(1))
    printed = subprocess.check_output([*STREAMER, "verify", "--list-devices"], env=alsa.environment(tmp_path))
    assert printed.split() == b"0 default, 44100 Hz (default)".split()
