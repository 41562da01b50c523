"""The hub is a stand-in, and its campplus a tiny model: these show which model is used, not how well it judges."""

import io
import shutil
import sys

import pytest

import streamer
from streamer.demo import clip_path
from streamer.engine.bundle import Bundle
from streamer.store import open_store
from streamer.store.roster import Roster
from tests.embedding.stand_in_hub import stand_in_hub
from tests.embedding.tiny_model import write_tiny_model

ALICE, CALL = clip_path("alice", "enroll"), clip_path("alice", "call")


@pytest.fixture(autouse=True)
def hub(tmp_path, monkeypatch):
    with stand_in_hub(tmp_path, monkeypatch) as hub:
        yield hub


@pytest.fixture
def site(tmp_path):
    """A bundle as `calibrate --embedder campplus` leaves it: calibrated for that embedder alone."""
    bundle = Bundle.open(None)
    bundle.calibrations = [one for one in bundle.calibrations if one.system == "external"]
    bundle.save(tmp_path / "my site")
    return tmp_path / "my site"


@pytest.fixture
def typing(cli, monkeypatch):
    def type_in(text):
        monkeypatch.setattr(sys, "stdin", io.StringIO(text))
        for stream in (sys.stdin, sys.stderr):
            monkeypatch.setattr(stream, "isatty", lambda: True)

    return type_in


def chosen(cli):
    return cli("model", "--json").objects[0]["model"]


def judged_by(cli, *options):
    return cli("verify", "alice", CALL, "--json", *options).objects[-1]["model"]


def test_one_command_changes_the_model_of_every_other(cli, household, hub, engine):
    assert "This store uses builtin." in cli("model").out
    assert not hub.requests
    (used,) = cli("model", "use", "campplus", "--json").objects
    assert (used["model"], used["voiceprints"]) == ("campplus", 2)
    hub.requests.clear()
    accurate = streamer.Engine(embedder="campplus")
    with open_store() as store:
        assert Roster(store, accurate).stale() == []
    assert judged_by(cli) == used["fingerprint"] == accurate.fingerprint != engine.fingerprint
    assert judged_by(cli, "--embedder", "builtin") == engine.fingerprint
    assert cli("model", "use", "builtin").status == 0
    assert judged_by(cli) == engine.fingerprint
    assert not hub.requests


def test_a_machine_that_lacks_the_model_is_told_the_command_and_downloads_nothing(cli, hub):
    cli("model", "use", "campplus")
    shutil.rmtree(hub.models)
    hub.requests.clear()
    for command in (("verify", "alice", CALL), ("enroll", "alice", ALICE), ("speakers", "rebuild")):
        cli(*command).assert_error("`streamer model use campplus`")
    assert "is missing" in cli("model").err
    assert not hub.requests


def test_a_model_that_cannot_be_used_changes_nothing(cli, hub, tmp_path):
    hub.body = b"cut short"
    assert "checksum" in cli("model", "use", "campplus").err
    cli("model", "use", "camplus").assert_error("Give campplus, builtin")
    cli("model", "use", "").assert_error("Give campplus, builtin")
    cli("model", "use", tmp_path).assert_error("not a whole model bundle")
    cli("model", "use", write_tiny_model(tmp_path / "other.onnx", seed=1)).assert_error("streamer calibrate")
    cli("model", "use", "builtin", "--embedder", "campplus").assert_error("goes with a bundle")
    assert chosen(cli) == "builtin"


def test_a_file_is_found_from_any_folder_and_must_stay_the_same(cli, hub, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert cli("model", "use", hub.file.name).status == 0
    monkeypatch.chdir(tmp_path.parent)
    assert cli("speakers", "rebuild").status == 0
    write_tiny_model(hub.file, seed=1)
    cli("speakers", "rebuild").assert_error("has changed")
    hub.file.unlink()
    cli("speakers", "rebuild").assert_error("streamer model use")


def test_a_bundle_for_campplus_lacks_only_its_embedder(cli, site):
    cli("enroll", "alice", ALICE)
    for command in (("verify", "alice", CALL, "--model", site), ("model", "use", site)):
        outcome = cli(*command)
        outcome.assert_error("only that embedder is missing")
        assert "streamer calibrate" not in outcome.err
    assert cli("model", "use", site, "--embedder", "campplus").status == 0
    assert judged_by(cli) == streamer.Engine(site, embedder="campplus").fingerprint


def test_a_bundle_keeps_the_stores_embedder_and_is_not_dropped_in_silence(cli, site):
    cli("model", "use", "campplus")
    assert cli("model", "use", site).status == 0
    assert chosen(cli) == f"{site} with campplus"
    assert f"`streamer model use '{site}' --embedder campplus` goes back" in cli("model", "use", "campplus").err


def test_a_damaged_choice_is_mended_by_choosing_again(cli):
    with open_store() as store:
        store.settings.set("model", "{", actor="test")
    cli("speakers", "rebuild").assert_error("streamer model use")
    assert cli("model", "use", "builtin").status == cli("speakers", "rebuild").status == 0


def test_away_from_a_terminal_the_first_enrollment_gets_a_hint(cli, hub):
    (hint,) = cli("enroll", "alice", ALICE).err.splitlines()
    assert "`streamer model use campplus`" in hint
    assert cli("enroll", "alice", ALICE, "--replace").err == ""
    assert not hub.requests


@pytest.mark.parametrize(("typed", "model"), [("\n", "campplus"), ("what\n No\n", "builtin"), ("", "builtin")])
def test_in_a_terminal_the_first_enrollment_asks_once(cli, hub, typing, typed, model):
    typing(typed)
    assert "[Y/n]" in cli("enroll", "alice", "missing.wav").err
    assert (chosen(cli), bool(hub.requests)) == (model, model == "campplus")
    again = cli("enroll", "alice", ALICE)
    assert (again.status, "[Y/n]" in again.err, "hint" in again.err) == (0, False, False)


def test_the_first_enrollment_goes_on_after_a_failed_download(cli, hub, typing):
    hub.status = 404
    typing("y\n")
    outcome = cli("enroll", "alice", ALICE)
    assert (outcome.status, "cannot be downloaded" in outcome.err, chosen(cli)) == (0, True, "builtin")


def test_an_unknown_model_is_taken_once_the_store_has_enough_people(cli, tmp_path, monkeypatch):
    for module in ("unknown_model", "model"):
        monkeypatch.setattr(f"streamer.engine.{module}.FEWEST_VOICES", 3)
    other = write_tiny_model(tmp_path / "other.onnx", seed=1)
    for voice in ("alice", "bob"):
        cli("enroll", voice, clip_path(voice, "enroll"))
    assert "there are 2" in cli("model", "use", other).err
    assert chosen(cli) == "builtin"
    cli("enroll", "carol", clip_path("carol", "enroll"))
    assert cli("model", "use", other).status == 0
    assert judged_by(cli) == streamer.Engine(embedder=other).fingerprint
