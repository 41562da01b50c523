import os

import numpy as np
import pytest
from huggingface_hub import get_hf_file_metadata, hf_hub_url

import streamer
from streamer.embedding.download import PUBLISHED, Published
from tests.embedding.stand_in_hub import PIN, stand_in_hub
from tests.embedding.tiny_model import write_tiny_model


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with stand_in_hub(tmp_path, monkeypatch) as hub:
        yield hub


def test_campplus_is_downloaded_once_and_again_if_it_is_damaged(hub):
    first = streamer.Engine(embedder="campplus")
    assert [file.read_bytes() for file in hub.models.iterdir()] == [hub.body]
    hub.requests.clear()
    assert streamer.Engine(embedder="campplus").fingerprint == first.fingerprint
    assert not hub.requests
    PUBLISHED["campplus"].path.write_bytes(hub.body[:100])
    assert streamer.Engine(embedder="campplus").fingerprint == first.fingerprint


@pytest.mark.parametrize(
    ("fault", "cause"),
    [({"body": b"<html>Sign in</html>"}, "checksum"), ({"status": 404}, "404"), ({"status": 403}, "403")],
)
def test_a_failed_download_says_why_and_leaves_nothing(hub, fault, cause):
    vars(hub).update(fault)
    with pytest.raises(streamer.ModelError, match=cause) as refusal:
        streamer.Engine(embedder="campplus")
    assert refusal.value.code == "download_failed"
    assert not list(hub.models.iterdir())


def test_a_hub_that_is_down_is_asked_once(hub):
    hub.status = 503
    with pytest.raises(streamer.ModelError, match="503"):
        streamer.Engine(embedder="campplus")
    assert len(hub.requests) == 1


def test_a_folder_that_cannot_be_made_is_named(hub):
    hub.models.write_text("in the way")
    with pytest.raises(streamer.ModelError, match="STREAMER_MODELS"):
        streamer.Engine(embedder="campplus")


def test_the_published_file_is_known_by_its_checksum_under_any_name(hub, tmp_path):
    """The stand-in's output is nothing like CAM++'s, so only its checksum can have matched."""
    streamer.Engine(embedder=hub.file).listen()
    with pytest.raises(streamer.ModelError, match="not calibrated"):
        streamer.Engine(embedder=write_tiny_model(tmp_path / "campplus.onnx", seed=1)).listen()
    assert not hub.requests


def test_checksum_and_probe_give_one_fingerprint(hub, campplus):
    assert np.dot(campplus._model.probe, PIN.probe) > 0.9999
    assert streamer.Engine(embedder="campplus").fingerprint == campplus.fingerprint


@pytest.mark.skipif(not (os.environ.get("CI") or os.environ.get("TEST_HUB")), reason="set TEST_HUB to use the network")
def test_a_pinned_file_comes_from_the_real_hub(tmp_path, monkeypatch):
    monkeypatch.setenv("STREAMER_MODELS", str(tmp_path))
    repository, file = "Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx"
    try:
        listed = get_hf_file_metadata(hf_hub_url(repository, file), timeout=20)
    except Exception as error:
        pytest.skip(f"The hub does not answer: {error}")
    model = Published("other", repository, file, listed.commit_hash, listed.etag, ())  # A large file's is its SHA-256.
    assert model.fetch().stat().st_size == listed.size
    assert list(tmp_path.iterdir()) == [model.path]
