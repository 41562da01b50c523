"""A store of synthetic voices, and one daemon that the tests which leave it standing share."""

import asyncio
from types import SimpleNamespace

import pytest

from streamer.server.calls.hub import Hub
from streamer.server.settings import HttpSettings, Settings
from streamer.store import Draft, open_store
from streamer.store.roster import Roster
from tests.parts import CLIP_RATE, clip, free_port
from tests.server.rig import PATIENCE, Rig

SHARED_SETTINGS = """
[calls]
max_attempts = 0
allow_enrollment = true

[[topics]]
audio = "pbx/{claim}/{call}/audio"
end = "pbx/+/{call}/end"
encoding = "s16le"

[hermes]
group = "household"
sites = ["kitchen", "hall"]
"""


@pytest.fixture(scope="session")
def fill_store(engine):
    """Puts alice and bob in the group household, and carol on the watch list fraudsters."""
    enrolled = {}
    for voice in ("alice", "bob", "carol"):
        enrollment = engine.enrollment()
        enrollment.feed(clip(voice, "enroll"), sample_rate=CLIP_RATE)
        enrolled[voice] = enrollment.finish()

    def fill(location):
        with open_store(location) as store:
            for name, one in enrolled.items():
                lists = {"watchlists": ["fraudsters"]} if name == "carol" else {"groups": ["household"]}
                voiceprints = {engine.fingerprint: one.voiceprint.to_bytes()}
                store.speakers.save(Draft(name, one.speech.tobytes(), **lists), voiceprints=voiceprints, actor="test")
        return location

    return fill


@pytest.fixture
def rig(tmp_path, fill_store):
    rig = Rig(tmp_path, fill_store(tmp_path / "speakers.db"))
    yield rig
    rig.stop()


@pytest.fixture(scope="session")
def shared(tmp_path_factory, fill_store):
    folder = tmp_path_factory.mktemp("daemon")
    rig, metrics = Rig(folder, fill_store(folder / "speakers.db")), free_port()
    try:
        broker = rig.broker()
        daemon = rig.daemon(broker, "--worker", "shared", "--metrics", metrics, settings=SHARED_SETTINGS)
        yield SimpleNamespace(rig=rig, broker=broker, daemon=daemon, store=rig.store, metrics=metrics)
    finally:
        rig.stop()


@pytest.fixture
def peer(shared):
    peer = shared.rig.peer(shared.broker)
    yield peer
    peer.stop()


@pytest.fixture
def with_hub(engine, replay_engine, fill_store, tmp_path):
    async def run(store, scenario, allow_replays=True, **settings):
        hub = Hub(Roster(store, replay_engine if allow_replays else engine), Settings(http=HttpSettings(), **settings))
        async with asyncio.timeout(PATIENCE), asyncio.TaskGroup() as tasks:
            running = tasks.create_task(hub.run())
            await scenario(hub)
            running.cancel()

    with open_store(fill_store(tmp_path / "speakers.db")) as store:
        yield lambda scenario, **settings: asyncio.run(run(store, scenario, **settings))
