"""Fixtures for every test. The voices are synthetic: see streamer/demo."""

import os
from pathlib import Path

import pytest
from hypothesis import settings

import streamer
from streamer.demo import VOICES
from tests.parts import BESIDE_THE_CHECKOUT, CLIP_RATE, clip, running_postgres

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _away_from_the_users_store(tmp_path_factory):
    """No test, and no process that one starts, sees the store, the key or the settings of whoever runs the tests."""
    folder = tmp_path_factory.mktemp("user")
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("STREAMER_")]:
            patch.delenv(name)
        patch.setenv("STREAMER_STORE", str(folder / "speakers.db"))
        patch.setenv("STREAMER_MODELS", str(folder / "models"))
        patch.setenv("STREAMER_KEY_FILE", str(folder / "store.key"))
        yield


@pytest.fixture(scope="session")
def engine():
    return streamer.Engine()


@pytest.fixture(scope="session")
def replay_engine():
    """Allows replays, for tests that loop a clip or call with one twice."""
    return streamer.Engine(allow_replays=True)


@pytest.fixture(scope="session")
def voiceprints(engine):
    """alice, bob and carol, each enrolled from their `enroll` clip."""
    return {voice: engine.enroll(clip(voice, "enroll"), sample_rate=CLIP_RATE) for voice in VOICES}


@pytest.fixture(scope="session")
def postgres():
    """A running server; `postgres.new_database()` gives a URL. A test that stops it must start it again."""
    with running_postgres() as server:
        yield server


@pytest.fixture(scope="session")
def campplus():
    """An engine with the accurate model, which is too large to keep in the repository."""
    path = Path(os.environ.get("CAMPPLUS_ONNX", BESIDE_THE_CHECKOUT / "peer" / "campplus.onnx"))
    if not path.exists():
        pytest.skip("CAMPPLUS_ONNX does not name a copy of CAM++")
    return streamer.Engine(embedder=path, allow_replays=True)  # Long calls are made by looping a clip.
