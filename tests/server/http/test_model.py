"""A worker and the store's model. `none`, the mixtures alone, is a model that needs no download."""

from streamer.cli import main
from streamer.store import open_store
from streamer.store.model_choice import ModelChoice, record_model
from tests.server.http.api import Api


def test_a_worker_says_when_the_stores_model_is_another_and_takes_it_at_its_next_start(rig, engine):
    first = Api(rig)
    state = {"name": "builtin", "model": engine.fingerprint, "store_model": None}
    assert first.get("/model").json == state | {"upgrade": "streamer model use campplus"}
    assert main(["model", "use", "none", "--store", str(rig.store)]) == 0
    (warning,) = first.daemon.wait_for_log("not the store's model")
    assert (warning["worker_model"], warning["store_model"]) == ("builtin", "none")
    assert first.get("/model").json == state | {"store_model": "none", "upgrade": None}
    assert "streamer_model_differs 1" in first.get("/metrics").body.decode()

    second = Api(rig).get("/model").json
    assert (second["name"], second["store_model"]) == ("none", None)
    assert second["model"] != engine.fingerprint


def test_a_worker_that_lacks_the_stores_model_does_not_start(rig):
    with open_store(rig.store) as store:
        record_model(store, ModelChoice("campplus"), actor="test")
    worker = rig.run("serve", "--store", rig.store, "--http", "0")
    assert worker.status() == 2
    assert "`streamer model use campplus`" in worker.err
