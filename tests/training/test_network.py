from importlib.util import find_spec

import numpy as np
import pytest

from streamer.embedding.backend import unit
from streamer.embedding.encoder import EncoderEmbedder
from streamer.embedding.network import NetworkEmbedder
from streamer.embedding.windows import Window
from streamer.engine.bundle import Bundle
from streamer.training.examples import render_pool
from streamer.training.progress import silently
from streamer.training.schedule import Schedule
from tests.parts import require
from tests.training.voices import corpus


@pytest.fixture(autouse=True)
def _torch():
    require(find_spec("torch"), "torch, of the train extra, is not installed")


def test_training_resumes_and_the_exports_compute_what_torch_does(tmp_path, small_batches, resemblyzer):
    import torch

    from streamer.training.network.export import export_head, export_trunk
    from streamer.training.network.export_encoder import export_encoder
    from streamer.training.network.fit import train_networks

    recordings, checkpoint, stages = corpus([1]), tmp_path / "checkpoint.safetensors", []
    before, _ = train_networks(recordings, [], Schedule(4, 4, None, resemblyzer), checkpoint, silently)
    longer = Schedule(8, 8, None, resemblyzer)
    network, encoder = train_networks(recordings, [], longer, checkpoint, lambda *stage: stages.append(stage))
    assert min(done for stage, done in stages if stage == "Training the network") == 5 / 8
    assert not np.allclose(export_head(before), export_head(network))

    rng = np.random.default_rng(0)
    pool = render_pool(recordings, [], rng, silently)
    inputs = pool.network_inputs(pool.draw(16, rng), 144, rng)
    trunk = NetworkEmbedder(export_trunk(network, inputs))
    states = [trunk.start() for _ in inputs]
    for block in np.split(inputs, 6, axis=1):
        trunk.add_inputs(states, block, np.ones((16, 25), np.float32))
    assert_alike(trunk.read(states) @ export_head(network), network(torch.from_numpy(inputs)))

    spectra, means = pool.encoder_inputs(pool.draw(16, rng), 125, rng)
    embedder, windows = EncoderEmbedder(export_encoder(encoder)), list(map(Window, spectra, means))
    together = embedder.embed(windows)
    assert_alike(together, torch.nn.functional.normalize(encoder(torch.from_numpy(spectra), torch.from_numpy(means))))
    assert np.concatenate([embedder.embed([window]) for window in windows]) == pytest.approx(together, abs=1e-5)


def test_a_bundles_network_comes_back_from_its_export():
    import torch

    from streamer.training.network.export import imported

    bundle, rng = Bundle.open(None), np.random.default_rng(0)
    pool = render_pool(corpus([1]), [], rng, silently)
    inputs = pool.network_inputs(pool.draw(16, rng), 24, rng)
    trunk = NetworkEmbedder(bundle["network.onnx"])
    states = [trunk.start() for _ in inputs]
    trunk.add_inputs(states, inputs, np.ones((16, 25), np.float32))
    network = imported(bundle["network.onnx"], bundle.backend("network").projection, inputs)
    assert_alike(trunk.read(states), network.statistics(torch.from_numpy(inputs)))


def assert_alike(exported, trained):
    trained = trained.detach().numpy()
    assert np.vecdot(unit(exported - exported.mean(0)), unit(trained - trained.mean(0))).min() > 0.98
