import numpy as np
import pytest
import soxr

import streamer
from streamer.audio.features import mel_filters
from streamer.embedding.external import ExternalModel
from tests.embedding.tiny_model import write_tiny_model
from tests.engine.voices import RATE, played, speech
from tests.parts import clip


def test_an_unknown_model_embeds_but_gives_no_verdicts(tmp_path):
    engine = streamer.Engine(embedder=write_tiny_model(tmp_path / "tiny.onnx"))
    assert engine.embed(speech("bob"), RATE).shape == (32,)
    voiceprint = engine.enroll(speech("bob"), RATE)
    with pytest.raises(streamer.ModelError, match="streamer calibrate MANIFEST --embedder"):
        engine.verify(voiceprint)


def test_a_model_is_known_by_its_output_and_not_by_its_name(tmp_path):
    paths = [write_tiny_model(tmp_path / f"{name}.onnx", seed) for name, seed in (("a", 0), ("b", 0), ("c", 1))]
    first, renamed, other = (streamer.Engine(embedder=path).fingerprint for path in paths)
    assert first == renamed != other


def test_a_model_that_cannot_be_loaded_is_an_error(tmp_path):
    (tmp_path / "text.onnx").write_text("not a model")
    for embedder, cause in (
        (tmp_path / "missing.onnx", "not a file"),
        (tmp_path / "text.onnx", "cannot be loaded"),
        (write_tiny_model(tmp_path / "bare.onnx", metadata={}), "metadata"),
        ("hf:owner", "hf:owner/repo/file"),
    ):
        with pytest.raises(streamer.ModelError, match=cause):
            streamer.Engine(embedder=embedder)


def test_an_hf_name_is_asked_of_the_hub(tmp_path, monkeypatch):
    files = {("owner/repo", "folder/tiny.onnx"): write_tiny_model(tmp_path / "tiny.onnx")}
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda *name, **_: files[name])
    assert ExternalModel("hf:owner/repo/folder/tiny.onnx").dimensions == 32
    with pytest.raises(streamer.ModelError, match="cannot be downloaded"):
        ExternalModel("hf:owner/repo/other.onnx")


def test_the_large_model_hears_the_opening_and_then_a_small_share(campplus, monkeypatch):
    alice, lengths = campplus.enroll(speech("alice", "enroll"), RATE), []
    embed = ExternalModel.embed
    monkeypatch.setattr(ExternalModel, "embed", lambda *args: lengths.append(len(args[1]) / RATE) or embed(*args))
    result = played(campplus.verify(alice), np.tile(speech("alice"), 8))[1]
    assert result.verdict == "accept"
    assert lengths[:4] == [1.25, 2, 4, 4]
    assert 2 < len(lengths[4:]) < 10
    assert sum(lengths[4:]) < result.speech_seconds / 3


def test_campplus_is_calibrated(campplus):
    alice = campplus.enroll(speech("alice", "enroll"), RATE)
    whole, cut = (played(campplus.verify(alice), speech("alice"), cuts)[1] for cuts in ((), range(0, 80000, 333)))
    assert whole.verdict == "accept"
    assert whole.llr == pytest.approx(cut.llr, abs=1e-3)
    assert played(campplus.verify(alice), speech("carol"))[1].verdict == "reject"


def test_a_hand_over_in_the_last_seconds_does_not_end_accepted(campplus):
    alice = campplus.enroll(speech("alice", "enroll"), RATE)
    result = played(campplus.verify(alice), np.r_[np.tile(speech("alice"), 3), speech("carol")[: 4 * RATE]])[1]
    assert (result.verdict, result.reason) == ("undecided", "speaker_changed")


def test_the_wide_band_counts_only_where_both_sides_have_it(campplus):
    def upsampled(purpose):
        return soxr.resample(speech("bob", purpose), RATE, 16000)

    def llr(voiceprint, samples, rate):
        return played(campplus.verify(voiceprint, rate), samples)[1].llr

    enrollment = campplus.enrollment()
    enrollment.feed(clip("bob", "enroll"), sample_rate=16000)
    enrolled = enrollment.finish()
    wide, narrow = enrolled.voiceprint, campplus.voiceprint(enrolled.speech)
    assert len(enrolled.wideband) == 2 * len(enrolled.speech)
    assert campplus.voiceprint(enrolled.speech, enrolled.wideband).to_bytes() == wide.to_bytes()
    assert llr(wide, clip("bob", "call"), 16000) != pytest.approx(llr(narrow, clip("bob", "call"), 16000), abs=0.05)
    for samples, rate in ((speech("bob"), RATE), (upsampled("call"), 16000)):
        assert llr(wide, samples, rate) == pytest.approx(llr(narrow, samples, rate), abs=1e-3)
    enrollment = campplus.enrollment()
    enrollment.feed(upsampled("enroll"), sample_rate=16000)
    assert enrollment.finish().wideband is None


def test_wespeaker_models_get_a_hamming_window_and_no_mean(tmp_path):
    metadata = {"framework": "wespeaker", "sample_rate": "16000", "normalize_samples": "0"}
    model, samples = (
        ExternalModel(write_tiny_model(tmp_path / "tiny.onnx", metadata=metadata)),
        np.random.default_rng(0).normal(size=32000).astype("f4"),
    )
    frames = np.lib.stride_tricks.sliding_window_view(samples.astype(float), 400)[::160]
    frames = frames - frames.mean(axis=1, keepdims=True)
    frames = (frames - 0.97 * np.c_[frames[:, :1], frames[:, :-1]]) * np.hamming(400)
    banks = np.log(abs(np.fft.rfft(frames, 512)) ** 2 @ mel_filters(80, 512, 16000, 20, 8000))
    assert model.filter_banks(samples, 16000) == pytest.approx(banks - banks.mean(axis=0), abs=0.05)
