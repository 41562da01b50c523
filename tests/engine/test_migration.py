"""Bundles of format 1, as release 0.1.0 wrote them: see released/make.py."""

import hashlib
import io
import json
import subprocess
import tarfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

import streamer
from streamer.embedding.backend import unit
from streamer.engine.bundle import Bundle
from tests.embedding.tiny_model import write_tiny_model
from tests.engine.voices import RATE, played, speech
from tests.parts import clip

RELEASED = Path(__file__).parent / "released"
SYSTEMS = [
    {},
    {"hole_filling": None},
    {"embedder": None},
    {"embedder": None, "hole_filling": None},
    {"embedder": None, "compensation": "transform+rejection"},
    {"embedder": None, "hole_filling": "pdg"},
]


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    """The whole bundle that the release shipped."""
    command = ["git", "-C", RELEASED.parents[2], "archive", "79881f0:models/bundle"]
    try:
        archive = subprocess.run(command, capture_output=True, check=True).stdout
    except (OSError, subprocess.CalledProcessError):
        pytest.skip("this copy of the project has no history")
    folder = tmp_path_factory.mktemp("released")
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        for file in files:
            (folder / file.name).write_bytes(files.extractfile(file).read())
    return folder


def old_bundle(folder, index_name, **changed):
    """A released index, with today's parts standing in for those that are too large to keep."""
    index, parts = json.loads((RELEASED / index_name).read_text()), Bundle.open(None)
    parts["backend-external.safetensors"] = (RELEASED / "backend-external.safetensors").read_bytes()
    for view, backend in changed.items():
        parts.put(f"backend-{view}", backend)
    for name in index["sha256"]:
        (folder / name).write_bytes(parts[name])
        index["sha256"][name] = hashlib.sha256(parts[name]).hexdigest()
    (folder / "bundle.json").write_text(json.dumps(index))
    return folder


def results(engine):
    """Of alice and of bob, who both claim to be alice."""
    alice = engine.enroll(speech("alice", "enroll"), RATE)
    return [played(engine.verify(alice), speech(voice))[1] for voice in ("alice", "bob")]


def test_the_old_parts_and_systems_are_kept_and_the_folder_is_untouched(released, tmp_path):
    before = {path.name: path.read_bytes() for path in released.iterdir()}
    bundle, index = Bundle.open(released), json.loads(before["bundle.json"])
    assert all(bundle[name] == before[name] for name in index["sha256"])
    assert [c.system for c in bundle.calibrations] == [c["system"] for c in index["calibrations"]]
    assert {path.name: path.read_bytes() for path in released.iterdir()} == before
    bundle.save(tmp_path)
    assert streamer.Engine(tmp_path).fingerprint == streamer.Engine(released).fingerprint


@pytest.mark.parametrize("settings", SYSTEMS, ids=str)
def test_the_released_bundle_tells_voices_apart(released, settings):
    # Aligned on the strict side, and with no cohort, a synthetic voice is borderline at 1%.
    genuine, impostor = results(streamer.Engine(released, **settings, false_accept_rate=0.05))
    assert genuine.llr > impostor.llr
    assert impostor.verdict == "reject"
    assert genuine.verdict == "accept" or "embedder" in settings


def test_the_papers_systems_keep_their_own_ratios_and_boundaries(tmp_path):
    old = json.loads((RELEASED / "shipped.json").read_text())["calibrations"]
    pairs = zip(old, Bundle.open(old_bundle(tmp_path, "shipped.json")).calibrations, strict=True)
    exact = [(before, after) for before, after in pairs if before["system"].startswith("exact")]
    assert len(exact) == 8
    score, short, route = 0.7, 0.4, 1
    features = {"score": score, "score_when_short": score * short, "score_when_transformed": score * route}
    for before, after in exact:
        llr = after.score(features | {"call_shortness": short, "transformed": route})
        assert llr == pytest.approx(np.array([score, 1]) @ before["weights"] @ [1, short, route])
        assert after.accept(0.01) == pytest.approx(before["accept_at_one_percent"])
        assert after.thresholds.reject == before["reject_below"]


def test_a_bundle_for_ones_own_model_gives_verdicts_with_that_model_alone(tmp_path):
    folder = old_bundle(tmp_path, "own-model.json")
    engine = streamer.Engine(folder, embedder=write_tiny_model(tmp_path / "tiny.onnx"))
    assert [result.verdict for result in results(engine)] == ["accept", "reject"]
    with pytest.raises(streamer.ModelError, match="only that embedder is missing"):
        streamer.Engine(folder).listen()
    with pytest.raises(streamer.ModelError, match="not calibrated"):
        streamer.Engine(folder, embedder=write_tiny_model(tmp_path / "other.onnx", seed=1)).listen()


def test_views_in_which_all_voices_are_alike_let_no_impostor_in(tmp_path):
    def blurred(backend):
        common = np.ones_like(backend.center)
        cohort = unit(backend.cohort.T + 10 * unit(common)).T
        return replace(backend, center=backend.center - 1000 * common, cohort=cohort)

    backends = {view: blurred(Bundle.open(None).backend(view)) for view in ("transform", "cms")}
    bundle = Bundle.open(old_bundle(tmp_path, "shipped.json", **backends))
    assert results(streamer.Engine(bundle, embedder=None))[1].verdict != "accept"
    for calibration in bundle.calibrations:
        calibration.alignments.clear()
    assert results(streamer.Engine(bundle, embedder=None))[1].verdict == "accept"


def test_the_shipped_rate_check_guards_an_old_bundle(tmp_path):
    engine = streamer.Engine(old_bundle(tmp_path, "shipped.json"))
    alice = engine.enroll(speech("alice", "enroll"), RATE)
    assert played(engine.verify(alice, RATE), clip("alice", "call", 2 * RATE))[1].reason == "wrong_sample_rate"


def test_damage_to_an_old_bundle_is_named(tmp_path):
    folder = old_bundle(tmp_path, "shipped.json")
    (folder / "backend-cms.safetensors").write_bytes(safetensors.numpy.save({}))
    with pytest.raises(streamer.ModelError, match=r"backend-cms\.safetensors is damaged"):
        streamer.Engine(folder)
    index = json.loads((folder / "bundle.json").read_text())
    index["calibrations"][4]["weights"] = [[1]]
    (folder / "bundle.json").write_text(json.dumps(index))
    with pytest.raises(streamer.ModelError, match=r"bundle\.json is damaged"):
        streamer.Engine(folder)
