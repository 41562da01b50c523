"""The whole command, on synthetic voices."""

import csv
import json
import re
import sys
from itertools import product

import numpy as np
import pytest

from streamer import Engine
from streamer.cli import main
from streamer.demo import VOICES
from streamer.evaluation.scoring import cut_to_speech
from streamer.evaluation.trials import Clip
from streamer.training import bundle
from streamer.transports.files import read_audio
from tests.parts import CLIP_RATE, clip, wav_bytes

COMPENSATIONS = {"none", "cms", "transform", "transform+rejection", "default"}
FILLINGS = {"baseline", "cohort", "pdg", "srs", "default"}
HOSTILE_SPEAKER, HOSTILE_HANDSET = "=1+1", "<script>thin</script>"


def thin(samples):
    return np.diff(samples) / 2


@pytest.fixture(scope="module")
def trials(tmp_path_factory):
    """Three voices, a fourth made by slowing one down, and a fifth speaker who is silent throughout."""
    folder = tmp_path_factory.mktemp("trials")
    voices = {name: (name, CLIP_RATE, 1) for name in VOICES}
    voices |= {HOSTILE_SPEAKER: ("bob", 12000, 1), "mute": ("alice", CLIP_RATE, 0)}
    enroll, tests = ["path\tspeaker\tsex"], ["path\tspeaker\tsex\thandset\tsession"]
    for number, (name, (voice, rate, gain)) in enumerate(voices.items()):
        sex, call = "m" if voice == "bob" else "f", gain * clip(voice, "call")[: 11 * rate // 2]
        (folder / f"{number}.wav").write_bytes(wav_bytes(gain * clip(voice, "enroll"), rate))
        enroll.append(f"{number}.wav\t{name}\t{sex}")
        for suffix, handset, samples in (("m", "mic", call), ("t", HOSTILE_HANDSET, thin(call))):
            (folder / f"{number}{suffix}.wav").write_bytes(wav_bytes(samples, rate))
            tests.append(f"{number}{suffix}.wav\t{name}\t{sex}\t{handset}\tother")
    (folder / "enroll.tsv").write_text("\n".join(enroll))
    (folder / "tests.tsv").write_text("\n".join(tests))
    return folder


def evaluate(trials, out, *options):
    assert main(["evaluate", str(trials), "--out", str(out), *map(str, options)]) == 0
    with (out / "scores.tsv").open(encoding="utf-8-sig", newline="") as file:
        scores = {(row["enrollment"], row["call"]): row for row in csv.DictReader(file, delimiter="\t")}
    return json.loads((out / "report.json").read_bytes()), scores, (out / "report.html").read_text(encoding="utf-8")


@pytest.fixture(scope="module")
def report(trials, tmp_path_factory):
    return evaluate(trials, tmp_path_factory.mktemp("report"), "--microphone", "mic")


def where(rows, **labels):
    return [row for row in rows if labels.items() <= row.items()]


def test_both_papers_tables_are_filled(report):
    rows, _, page = report
    assert all(
        {"table", "method", "condition", "session", "handset", "seconds", "eer", "threshold"} <= row.keys()
        for row in rows
    )
    compensation, in_set = where(rows, table="compensation"), where(rows, table="in_set")
    assert {(row["method"], row["handset"]) for row in compensation} == {
        (method, handset) for method in COMPENSATIONS for handset in ("mic", HOSTILE_HANDSET)
    }
    assert [row["cms_share"] for method in ("none", "cms") for row in where(compensation, method=method)] == [
        0,
        0,
        1,
        1,
    ]
    assert {row["method"] for row in in_set} == FILLINGS - ({"srs"} if "srs is left out" in page else set())
    assert {(row["handset"], row["seconds"]) for row in in_set} == {("mic", 2), ("mic", 4)}
    assert "leaves out 8 s: most calls have less speech" in page


def test_the_microphone_stays_out_of_the_mean(report):
    rows, _, _ = report
    means = [row["eer"] for row in where(rows, table="compensation_mean")]
    assert means == [row["eer"] for row in where(rows, table="compensation", handset=HOSTILE_HANDSET)]
    assert where(rows, table="pooled")[0]["genuine_trials"] == 5


def test_a_refused_enrollment_is_a_miss(report):
    rows, scores, page = report
    assert scores["4.wav", "4m.wav"]["compensation:default:4s"] == "none"
    # One of five genuine trials is missed at every threshold, and the other four are far above the impostors.
    assert where(rows, table="compensation", method="default", handset="mic")[0]["eer"] == 20
    assert "1 of 5 enrollments were refused" in page
    assert "2 of 10 calls had no speech" in page


def test_decisions_are_the_engines_own_verdicts(report, trials, engine):
    def ends_accepted(number):
        samples, rate = read_audio(trials / f"{number}t.wav")
        call = engine.verify(engine.enroll(*read_audio(trials / f"{number}.wav")), rate)
        call.feed(samples)
        return call.finish().verdict == "accept"

    (row,) = where(report[0], table="decisions")
    # The fifth speaker's enrollment is refused: they are not accepted, and no impostor claims them.
    assert row["genuine_accepted"] == 100 * sum(map(ends_accepted, range(4))) / 5 > 0
    assert (row["genuine_trials"], row["impostor_trials"]) == (5, 6)
    assert row["impostors_accepted"] < row["impostors_accepted_high"]
    assert "Genuine accepted (%)" in report[2]


def test_scores_are_the_engines_own(report, trials):
    engine = Engine(embedder=None, hole_filling="pdg")
    enrollment = engine.enrollment()
    enrollment.feed(read_audio(trials / "1.wav")[0], sample_rate=CLIP_RATE)
    voiceprint, samples = engine.voiceprint(enrollment.finish().speech[:40000]), read_audio(trials / "2m.wav")[0]
    update = engine.verify(voiceprint, CLIP_RATE).feed(samples)[7]
    assert update.speech_seconds == 2
    assert float(report[1]["1.wav", "2m.wav"]["in_set:pdg:2s"]) == pytest.approx(update.llr, abs=0.05)
    assert report[1]["1.wav", "2t.wav"]["in_set:pdg:2s"] == ""


def test_lengths_count_speech_and_not_the_silence_before_it(engine):
    samples = np.concatenate([np.zeros(5 * CLIP_RATE, np.float32), clip("alice", "call")])
    cuts = cut_to_speech(engine, Clip("", lambda: (samples, CLIP_RATE), "alice"), {2, 60, None})
    assert engine.speech_seconds(*cuts[2]) == pytest.approx(2, abs=0.1)
    assert len(cuts[60][0]) == len(cuts[None][0]) == len(samples)


def test_labels_stay_text_and_the_page_stands_alone(report):
    _, scores, page = report
    assert scores["3.wav", "3t.wav"]["speaker"] == scores["3.wav", "3t.wav"]["claimed"] == "'=1+1"
    assert "&lt;script&gt;thin" in page
    assert not re.search(r"<script|<link|src=|url\(|https?:", page)


def test_srs_is_left_out_without_its_extra(trials, tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "pocketsphinx", None)
    rows, _, _ = evaluate(trials, tmp_path, "--table=in_set", "--method=srs", "--method=baseline", "--handset=mic")
    assert {row["method"] for row in rows} == {"baseline"}
    assert "srs is left out" in capsys.readouterr().err


def test_path_and_speaker_are_enough(trials, tmp_path):
    for name, suffix in (("enroll", ""), ("tests", "m")):
        lines = [f"{trials}/{number}{suffix}.wav,{voice}" for number, voice in enumerate(VOICES)]
        (tmp_path / f"{name}.csv").write_text("\n".join(["Path,Speaker", *lines]))
    rows, _, page = evaluate(tmp_path, tmp_path, "--method=default")
    assert [(row["table"], row["eer"]) for row in rows] == [
        ("compensation", 0),
        ("compensation_mean", 0),
        ("pooled", 0),
        ("decisions", 0),
    ]
    assert all(row["eer_high"] > 50 for row in rows), "three speakers prove little"
    assert "Too few errors to draw a curve for: default" in page
    assert "False accepts (%)" not in page
    assert "in-set table is left out: it needs 4 enrolled speakers" in page
    assert "Results by sex are left out" in page


def test_pairs_are_scored_whole_and_no_others(trials, tmp_path, engine):
    (tmp_path / "pairs.txt").write_text("1 0.wav 0m.wav\n0 0.wav 1t.wav\n0 2.wav 0m.wav\n1 1.wav 1t.wav\n")
    rows, scores, page = evaluate(trials, tmp_path, "--pairs", tmp_path / "pairs.txt")
    assert [(row["table"], row["eer"], row.get("min_dcf")) for row in rows] == [("pairs", 0, 0), ("decisions", 0, None)]
    call = engine.verify(engine.enroll(*read_audio(trials / "2.wav")), CLIP_RATE)
    call.feed(read_audio(trials / "0m.wav")[0])
    assert float(scores["2.wav", "0m.wav"]["pairs:default"]) == pytest.approx(call.finish().llr, abs=1e-3)
    assert len(scores) == 4
    assert "DET curves" in page


def test_a_handset_is_left_out_of_training(trials, tmp_path, monkeypatch):
    lines = ["path\tspeaker\thandset"]
    for number, (voice, rate) in enumerate(product(VOICES, (13000, 14500, 17500))):
        speech = np.concatenate([clip(voice, "enroll"), clip(voice, "call")])[: 14 * rate]
        (tmp_path / f"{number}.wav").write_bytes(wav_bytes(speech if number % 2 else thin(speech), rate))
        lines.append(f"{number}.wav\t{voice}-{rate}\t{'mic' if number % 2 else 'desk'}")
    (tmp_path / "train.tsv").write_text("\n".join([*lines, f"{trials}/0t.wav\tunheard\t{HOSTILE_HANDSET}"]))
    trained, train = [], bundle.train_compensation
    monkeypatch.setattr(bundle, "train_compensation", lambda seen, *a: (trained.append(seen), train(seen, *a)))

    options = ("--train", tmp_path / "train.tsv", "--microphone=mic", "--table=compensation", "--method=transform")
    rows, scores, page = evaluate(trials, tmp_path, *options)
    (seen,) = trained
    assert [recording.speaker for recording in seen] == [line.split("\t")[1] for line in lines[1:]]
    unseen = where(rows, table="unseen_handset", left_out=HOSTILE_HANDSET, method="transform")
    assert [row["handset"] for row in unseen] == ["mic", HOSTILE_HANDSET]
    trial = scores["0.wav", "0t.wav"]
    assert float(trial[f"unseen_handset:{HOSTILE_HANDSET}:transform:4s"]) != float(trial["compensation:transform:4s"])
    assert "Without &lt;script&gt;" in page


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--microphone", "desk"], "No call has the handset 'desk'"),
        (["--table", "in_set", "--method", "cms"], "nothing to measure"),
        (["--pairs", "list", "--table", "in_set"], "--table does not apply to --pairs"),
        (["--leave-out", "mic"], "needs a manifest"),
        (["--train", "{}/enroll.tsv"], "has no column named handset"),
        (["--train", "{}/tests.tsv", "--leave-out", "desk"], "'desk' cannot be left out"),
        (["--seconds", "0"], "no speech at all"),
    ],
)
def test_a_mistake_is_one_line(trials, tmp_path, capsys, options, message):
    assert main(["evaluate", str(trials), "--out", str(tmp_path), *(each.format(trials) for each in options)]) == 2
    assert message in capsys.readouterr().err.splitlines()[-1]
    assert not list(tmp_path.iterdir())


def test_a_file_that_is_not_audio_is_named_by_its_row(trials, tmp_path, capsys):
    (tmp_path / "enroll.tsv").write_text(f"path\tspeaker\n{trials}/0.wav\talice\n")
    (tmp_path / "tests.tsv").write_text(f"path\tspeaker\n{trials}/0m.wav\talice\nenroll.tsv\tbob\n")
    assert main(["evaluate", str(tmp_path), "--out", str(tmp_path), "--method=default"]) == 2
    assert "tests.tsv, line 3" in capsys.readouterr().err
