from importlib.util import find_spec

import pytest

from tests.parts import require


@pytest.fixture
def small_batches(monkeypatch):
    require(find_spec("torch"), "torch, of the train extra, is not installed")
    from streamer.training.network import fit, students

    monkeypatch.setattr(fit, "_EXAMPLES", 32)
    for student in (students.NetworkStudent, students.EncoderStudent):
        monkeypatch.setattr(student, "batch_frames", 8 * 144)


@pytest.fixture
def resemblyzer(tmp_path, small_batches):
    """A file in the form of that project's weights, with random ones."""
    import torch

    torch.manual_seed(0)
    layers = torch.nn.ModuleDict({"lstm": torch.nn.LSTM(40, 256, 3), "linear": torch.nn.Linear(256, 256)})
    weights = {name: 3 * tensor if "weight" in name else tensor for name, tensor in layers.state_dict().items()}
    torch.save({"model_state": weights}, path := tmp_path / "pretrained.pt")
    return path
