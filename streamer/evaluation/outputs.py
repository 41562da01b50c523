"""The three files of a report."""

import csv
from dataclasses import asdict
from pathlib import Path

import msgspec
import numpy as np

from streamer.evaluation.experiment import Evaluation
from streamer.evaluation.figures import Figure
from streamer.evaluation.metrics import NO_SCORE
from streamer.evaluation.page import page
from streamer.evaluation.scoring import Run

_ALWAYS_PRESENT = ("seconds", "handset")
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def write_report(evaluation: Evaluation, folder: Path) -> None:
    _write_scores(evaluation, folder / "scores.tsv")
    rows = msgspec.json.encode([_as_row(figure) for figure in evaluation.figures])
    (folder / "report.json").write_bytes(msgspec.json.format(rows) + b"\n")
    (folder / "report.html").write_text(page(evaluation), encoding="utf-8")


def _as_row(figure: Figure) -> dict[str, object]:
    labels = {name: value for name, value in asdict(figure.key).items() if value is not None or name in _ALWAYS_PRESENT}
    numbers: dict[str, float | None] = {}
    for name, rate in (figure.rates | {"eer": figure.estimate}).items():
        numbers |= zip((name, f"{name}_low", f"{name}_high"), (rate.percent, *rate.interval), strict=True)
    numbers |= {"threshold": figure.threshold, **figure.measures}
    return labels | {name: value and round(value, 4) for name, value in numbers.items()}


def _write_scores(evaluation: Evaluation, path: Path) -> None:
    """A row for each trial and a column for each run, which keeps a large evaluation within a spreadsheet's rows."""
    trials = evaluation.trials
    enrolled = [_as_text(each[0].name, each[0].speaker, each[0].condition) for each in trials.enrollments]
    labels = ("enrollment", "claimed", "condition", "call", "speaker", "sex", "handset", "session", "genuine")
    # Without the byte order mark, Excel reads accented names in the system's code page.
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file, delimiter="\t", lineterminator="\n")
        writer.writerow([*labels, *map(_column_name, evaluation.runs)])
        for index, clip in enumerate(trials.calls):
            called, rows = (
                _as_text(clip.name, clip.speaker, clip.sex, clip.handset, clip.session),
                trials.of_call(index),
            )
            scores = np.column_stack([run.scores[rows] for run in evaluation.runs]).tolist()
            for claim, genuine, row in zip(trials.enrollment_index[rows], trials.genuine[rows], scores, strict=True):
                writer.writerow([*enrolled[claim], *called, int(genuine), *map(_score_cell, row)])


def _column_name(run: Run) -> str:
    setup = run.setup
    parts = (setup.table, setup.left_out, setup.method, run.seconds and f"{run.seconds:g}s")
    return ":".join(part for part in parts if isinstance(part, str))


def _score_cell(score: float) -> str:
    return "none" if score == NO_SCORE else f"{score:.6f}" if score > NO_SCORE else ""


def _as_text(*labels: str) -> list[str]:
    """An apostrophe stops a spreadsheet from running a label as a formula."""
    return [f"'{label}" if label.startswith(_FORMULA_STARTS) else label for label in labels]
