import shutil

import msgspec
import numpy as np
import pytest

import streamer
from streamer.engine.bundle import Bundle
from tests.engine.voices import played, speech


@pytest.mark.parametrize(
    ("chunk", "cause"),
    [
        (np.array([0, np.nan]), "NaN"),
        (np.array([np.inf], np.float32), "infinite"),
        (np.array([20000.0]), r"\[-1, 1\]"),
        (np.zeros((80, 2)), "mono"),
        (np.zeros((2, 80)), "mono"),
        (np.zeros(80, np.int32), "int32"),
        (b"\0\0", "bytes"),
    ],
)
def test_a_bad_chunk_is_named_and_harms_no_call(engine, voiceprints, chunk, cause):
    good, bad = engine.verify(voiceprints["bob"]), engine.verify(voiceprints["bob"])
    with pytest.raises(streamer.AudioError, match=cause):
        engine.feed_many([(good, speech("alice")), (bad, chunk)])
    expected = played(engine.verify(voiceprints["bob"]), speech("bob"))[1]
    assert played(good, speech("bob"))[1] == played(bad, speech("bob"))[1] == expected


@pytest.mark.parametrize("shape", [(1, -1), (-1, 1)])
def test_one_row_or_one_column_is_mono(engine, voiceprints, shape):
    flat, shaped = engine.verify(voiceprints["bob"]), engine.verify(voiceprints["bob"])
    assert shaped.feed(speech("bob").reshape(shape)) == flat.feed(speech("bob")) != []


@pytest.mark.parametrize("rate", [0, 4000, 10**6, "8000", None])
def test_an_unusable_sample_rate_is_refused(engine, rate):
    with pytest.raises(streamer.AudioError, match="sample rate"):
        engine.listen(rate)
    with pytest.raises(streamer.AudioError, match="sample rate"):
        engine.enroll(speech("bob"), sample_rate=rate)


@pytest.mark.parametrize(("rate", "cause"), [(1e-7, "lowest"), (0.9, "most"), (0, "share"), (float("nan"), "share")])
def test_a_rate_that_cannot_be_kept_is_refused(rate, cause):
    with pytest.raises(streamer.StreamerError, match=cause):
        streamer.Engine(false_accept_rate=rate)


def test_a_call_cannot_loosen_the_rate(engine):
    with pytest.raises(streamer.StreamerError, match=r"above 0\.01"):
        engine.listen(false_accept_rate=0.05)


def test_a_finished_call_takes_no_more(engine):
    call = engine.listen()
    assert call.finish() is call.finish()
    with pytest.raises(streamer.StreamerError, match="finished"):
        call.feed(speech("bob"))


def test_an_empty_group_is_refused(engine):
    with pytest.raises(streamer.StreamerError, match="empty"):
        engine.identify({})


def test_a_voiceprint_is_scored_only_by_its_own_model(voiceprints):
    with pytest.raises(streamer.StreamerError, match="was made by model"):
        streamer.Engine(embedder=None).verify(voiceprints["bob"])


@pytest.mark.parametrize("settings", [{"hole_filling": "best"}, {"hole_filling": "pdg"}, {"compensation": "cms"}])
def test_settings_that_do_not_go_together_are_refused(settings):
    with pytest.raises(streamer.StreamerError, match=r"is one of|embedder=None"):
        streamer.Engine(**settings)


def test_a_damaged_bundle_is_named(tmp_path):
    Bundle.open(None).save(tmp_path / "bundle")
    assert streamer.Engine(tmp_path / "bundle").fingerprint == streamer.Engine().fingerprint
    (tmp_path / "bundle" / "network.onnx").write_bytes(b"cut")
    with pytest.raises(streamer.ModelError, match=r"network\.onnx is damaged"):
        streamer.Engine(tmp_path / "bundle")
    (tmp_path / "bundle" / "bundle.json").write_text('{"format": 99}')
    with pytest.raises(streamer.ModelError, match="format 99"):
        streamer.Engine(tmp_path / "bundle")
    shutil.rmtree(tmp_path / "bundle")
    with pytest.raises(streamer.ModelError, match="not a whole model bundle"):
        streamer.Engine(tmp_path / "bundle")


def test_a_damaged_voiceprint_is_refused(voiceprints):
    data = bytearray(voiceprints["bob"].to_bytes())
    data[500] ^= 1
    for damaged in (bytes(data), b"", data[:100], None, "text"):
        with pytest.raises(streamer.StreamerError, match="not a voiceprint"):
            streamer.Voiceprint.from_bytes(damaged)


def test_weights_for_other_views_are_no_calibration(tmp_path):
    bundle = Bundle.open(None)
    bundle.calibrations = [msgspec.structs.replace(c, view_weights={"cms": [1, 1]}) for c in bundle.calibrations]
    bundle.save(tmp_path)
    with pytest.raises(streamer.ModelError, match="streamer calibrate"):
        streamer.Engine(tmp_path).listen()
