"""The shipped bundle's recipe, from end to end, on a tiny corpus of the synthetic voices."""

import runpy
import sys
from pathlib import Path

import numpy as np

import streamer
from streamer.audio.features import WIDE_RATE
from streamer.engine.system import System
from streamer.training.augment import at_speed
from tests.embedding.tiny_model import write_tiny_model
from tests.engine.voices import RATE, played, speech
from tests.parts import clip, wav_bytes

MODELS = Path(__file__).parents[2] / "models"


def write_split(corpus, name, speeds):
    rows = ["path\tspeaker\tsession"]
    (corpus / name).mkdir(parents=True)
    for voice in ("alice", "bob", "carol"):
        for speed in speeds:
            for session in ("enroll", "call"):
                path = f"{name}/{voice}-{speed}-{session}.wav"
                (corpus / path).write_bytes(wav_bytes(at_speed(clip(voice, session), speed)[: 9 * WIDE_RATE] / 2))
                rows.append(f"{path}\t{voice} at {speed}\t{session}")
    (corpus / f"{name}.tsv").write_text("\n".join(rows))


def test_one_command_builds_a_bundle_that_tells_speakers_apart(tmp_path, monkeypatch, resemblyzer):
    corpus, out, embedder = tmp_path / "corpus", tmp_path / "bundle", write_tiny_model(tmp_path / "tiny.onnx")
    write_split(corpus, "train", [0.8, 1.12, 1.25])
    write_split(corpus, "dev", [0.9, 1.06])
    # The papers' systems have a test of their own, and the phone recognizer is slow.
    monkeypatch.setattr("streamer.training.bundle.built_in_systems", lambda: [System()])
    arguments = corpus, MODELS / "bundle", resemblyzer, embedder, "--steps", 2, "--out", out
    monkeypatch.setattr(sys, "argv", ["recipe.py", *map(str, arguments)])
    runpy.run_path(str(MODELS / "recipe.py"), run_name="__main__")

    for part in ("network.onnx", "encoder.onnx"):
        assert (out / part).read_bytes() != (MODELS / "bundle" / part).read_bytes()
    for engine in (streamer.Engine(out), streamer.Engine(out, embedder=embedder)):
        group = {voice: engine.enroll(speech(voice, "enroll"), RATE) for voice in ("alice", "bob")}
        results = [played(engine.identify(group), speech(voice))[1] for voice in group]
        assert [result.best_match for result in results] == list(group)
        assert np.isfinite([result.llr for result in results]).all()
