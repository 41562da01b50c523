"""An ONNX model that no calibration knows, among synthetic voices at several speeds."""

import numpy as np
import pytest

import streamer
from streamer.audio.inlet import as_pcm
from streamer.decision.alignment import alignment, between_others, impostors_of
from streamer.decision.calibration import Impostors
from streamer.embedding.backend import unit
from streamer.embedding.external import ExternalModel
from streamer.training.augment import at_speed
from tests.embedding.tiny_model import write_tiny_model
from tests.engine.test_migration import old_bundle
from tests.engine.voices import RATE, played, speech

SPEEDS = (0.6, 0.7, 0.84, 1.2, 1.42, 1.65)
ENOUGH = 12


@pytest.fixture(scope="module", autouse=True)
def _a_small_site_is_enough():
    """Three voices do not make twenty different people."""
    with pytest.MonkeyPatch.context() as patch:
        for module in ("streamer.engine.unknown_model", "streamer.engine.model"):
            patch.setattr(f"{module}.FEWEST_VOICES", ENOUGH)
        yield


def enrolled(engine):
    """alice, and the site's other voices."""
    voices = {
        f"{voice} at {speed}": engine.voiceprint(as_pcm(at_speed(speech(voice, "enroll"), speed)[: 4 * RATE]))
        for voice in ("alice", "bob", "carol")
        for speed in SPEEDS
    }
    return engine.enroll(speech("alice", "enroll"), RATE), voices


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return write_tiny_model(tmp_path_factory.mktemp("model") / "tiny.onnx")


@pytest.fixture(scope="module")
def site(tiny):
    engine = streamer.Engine(embedder=tiny)
    return engine, *enrolled(engine)


@pytest.mark.parametrize("voices", [20, 200])
@pytest.mark.parametrize(("offset", "dimensions"), [(0, 192), (1, 16), (30, 64)])
def test_aligned_impostors_keep_to_the_rate_at_any_scale(voices, offset, dimensions):
    rng, target, passed = np.random.default_rng(0), Impostors(0.25, 0.1), []
    for _ in range(20):
        cohort, callers, claimed = (unit(rng.normal(offset, 1, (n, dimensions))) for n in (voices, 500, 500))
        found = alignment(impostors_of(between_others(cohort @ cohort.T)), voices, target)
        passed.append(found.scale * np.vecdot(callers, claimed) + found.shift > target.mean + 1.645 * target.spread)
    assert 0.005 < np.mean(passed) < 0.05


def test_too_few_people_are_an_error_that_counts_them(site):
    engine, alice, voices = site
    few = dict(list(voices.items())[::6])
    takes = {str(start): engine.voiceprint(as_pcm(speech("bob", "enroll")[start:])) for start in range(0, 7000, 500)}
    for cohort, count in ((None, 0), (few, 3), (takes, 1)):
        with pytest.raises(streamer.ModelError, match=rf"{ENOUGH} different people .* there are {count}\.") as info:
            engine.verify(alice, cohort=cohort)
        assert info.value.code == "not_calibrated"


def test_with_enough_people_a_poor_model_gives_verdicts_and_lets_no_impostor_in(site):
    engine, alice, voices = site
    genuine = played(engine.verify(alice, cohort=voices), speech("alice"))[1]
    for voice in ("bob", "carol"):
        updates, result = played(engine.verify(alice, cohort=voices), speech(voice))
        assert not any(update.verdict == "accept" for update in (*updates, result))
        assert result.llr < genuine.llr


def test_the_change_detector_does_not_weigh_the_unknown_model(site):
    engine, _, voices = site
    assert "checked_likeness" not in engine.listen(cohort=voices).model.calibration.change.check.weights


def test_calls_at_different_sites_keep_their_own_scales_in_one_batch(site):
    engine, alice, voices = site
    cohorts, samples = [engine.group(voices), engine.group(dict(list(voices.items())[1:]))], speech("alice")[: 3 * RATE]
    alone = [engine.verify(alice, cohort=cohort).feed(samples)[-1].llr for cohort in cohorts]
    together = engine.feed_many((engine.verify(alice, cohort=cohort), samples) for cohort in [*cohorts, *cohorts])
    assert alone[0] != pytest.approx(alone[1], abs=0.01)
    assert [updates[-1].llr for updates in together] == pytest.approx(alone * 2, abs=0.01)


def test_a_good_model_at_another_scale_accepts_the_speaker_alone(campplus, monkeypatch):
    embed, source = ExternalModel.embed, campplus.listen().model.system.embedder
    monkeypatch.setattr(ExternalModel, "embed", lambda *args: unit(embed(*args) + 0.3))
    engine = streamer.Engine(embedder=source, hole_filling=None)
    alice, voices = enrolled(engine)
    calls = [engine.verify(alice, cohort=voices) for _ in range(2)]
    assert not calls[0].model.calibrated
    assert played(calls[0], speech("alice"))[1].verdict == "accept"
    assert played(calls[1], speech("bob"))[1].verdict == "reject"


def test_an_old_bundles_own_model_has_a_say_once_the_site_is_large_enough(tiny, tmp_path):
    folder = old_bundle(tmp_path, "own-model.json")
    llrs = []
    for engine in (streamer.Engine(folder, embedder=tiny), streamer.Engine()):
        alice, voices = enrolled(engine)
        cohorts = None, dict(list(voices.items())[::3]), voices
        llrs.append([engine.verify(alice, cohort=c).feed(speech("alice")[: 3 * RATE])[-1].llr for c in cohorts])
    own, built_in = llrs
    assert own[:2] == pytest.approx(built_in[:2], abs=0.01)
    assert own[2] != pytest.approx(built_in[2], abs=0.1)
