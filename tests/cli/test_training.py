"""What train and calibrate do before the work begins. The work itself is tested in tests/training."""

import sys
import wave

import numpy as np
import pytest

from streamer.cli import recordings
from streamer.demo import clip_path
from tests.parts import clip


@pytest.fixture
def manifest(tmp_path):
    (tmp_path / "calls.csv").write_text(
        "path,speaker,session,sex,start,end,population,weight\n"
        f"{clip_path('alice', 'call')},alice,may,Female,1,3,shop,0.5\n"
        f"{clip_path('bob', 'call')},bob\n"
    )
    return tmp_path / "calls.csv"


def test_a_manifest_becomes_recordings_at_8_khz(manifest):
    alice, bob = recordings.load(manifest, lambda stage, share: None)
    assert (alice.speaker, alice.session, alice.sex, alice.population, alice.weight) == (
        "alice",
        "may",
        "f",
        "shop",
        0.5,
    )
    assert np.allclose(alice.samples[200:-200], clip("alice", "call", 8000)[8200:23800], atol=1e-3)
    assert (bob.weight, len(bob.samples)) == (1, len(clip("bob", "call", 8000)))


@pytest.mark.parametrize("command", ["train", "calibrate"])
def test_too_few_speakers_and_a_bad_row_are_named(cli, manifest, tmp_path, command):
    outcome = cli(command, manifest, "--out", tmp_path / "bundle")
    assert outcome.status == 2
    assert "speakers" in outcome.err.splitlines()[-1]
    manifest.write_text(f"path,speaker\n{manifest},alice\n")
    cli(command, manifest, "--out", tmp_path / "bundle").assert_error("calls.csv, line 2: ")


def test_a_recording_without_speech_is_named_and_does_not_count(cli, manifest, tmp_path):
    with wave.open(str(tmp_path / "silent.wav"), "wb") as silent:
        silent.setparams((1, 2, 8000, 0, "NONE", ""))
        silent.writeframes(bytes(80_000))
    manifest.write_text(manifest.read_text() + "".join(f"silent.wav,caller {number}\n" for number in range(20)))
    outcome = cli("calibrate", manifest, "--out", tmp_path / "bundle")
    assert outcome.status == 2
    assert "calls.csv, line 4: silent.wav holds no speech" in outcome.err
    assert "too few: 2 speakers" in outcome.err


def test_what_would_fail_at_the_end_fails_at_the_start(cli, manifest, tmp_path, monkeypatch):
    cli("calibrate", manifest, "--out", manifest).assert_error("File exists")
    monkeypatch.setitem(sys.modules, "torch", None)
    cli("train", manifest, "--out", tmp_path / "bundle", "--network-steps", 10).assert_error('".[train]"')
