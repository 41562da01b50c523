"""A fixed list of trials, as in VoxCeleb's protocol: a label, a file to enroll and a file to test."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from streamer.datasets.manifests import Entry
from streamer.datasets.tables import Row, TableError, read_table, read_text
from streamer.errors import StreamerError
from streamer.evaluation.folder import as_clip
from streamer.evaluation.trials import MOST_TRIALS, Clip, TrialList
from streamer.transports.channels import Listener

_COLUMNS = ("label", "enroll", "test")
_LABELS = dict.fromkeys(("1", "1.0", "target", "true"), True) | dict.fromkeys(("0", "0.0", "nontarget", "false"), False)


def read_pairs(path: Path, folder: Path, engine: Listener) -> TrialList:
    """The files are named from `folder`."""
    rows = _rows(path)
    if len(rows) > MOST_TRIALS:
        raise StreamerError(f"{path} has more than {MOST_TRIALS:,} trials. Split it.")
    genuine = np.array([row.parse("label", _parse_label) for row in rows])
    if genuine.all() or not genuine.any():
        raise StreamerError(f"{path} needs both genuine pairs (label 1) and impostor pairs (label 0).")
    speakers = link_speakers((row.cells["enroll"], row.cells["test"]) for row in np.array(rows)[genuine])

    def distinct(column: str) -> tuple[list[Clip], list[int]]:
        clips: list[Clip] = []
        indices: dict[str, int] = {}
        for row in rows:
            if (name := row.cells[column]) not in indices:
                indices[name] = len(clips)
                file = Row(path, row.line, {"path": str(folder.absolute() / name.replace("\\", "/"))}).path()
                named = Row(path, row.line, {"path": name})
                clips.append(as_clip(Entry(file, speakers.get(name, name), "", "", "", 0, None, None, named), engine))
        return clips, [indices[row.cells[column]] for row in rows]

    (enrolled, enrollment_index), (calls, call_index) = distinct("enroll"), distinct("test")
    order = np.argsort(call_index, kind="stable")
    enrollments = [[clip] for clip in enrolled]
    return TrialList(enrollments, calls, np.array(enrollment_index)[order], np.array(call_index)[order], genuine[order])


def link_speakers(genuine_pairs: Iterable[tuple[str, str]]) -> dict[str, str]:
    """A list names no speakers, so files joined by genuine pairs are one speaker, named after one of the files."""
    same: dict[str, list[str]] = {}
    for pair in genuine_pairs:
        smaller, larger = sorted((same.setdefault(name, [name]) for name in pair), key=len)
        if smaller is not larger:
            larger += smaller
            same.update(dict.fromkeys(smaller, larger))
    return {name: files[0] for name, files in same.items()}


def _rows(path: Path) -> list[Row]:
    lines = [(number, line.split()) for number, line in enumerate(read_text(path).split("\n"), 1) if line.strip()]
    if not lines or lines[0][1][0].lower() not in _LABELS:
        try:
            return read_table(path, required=_COLUMNS)
        except TableError as error:
            raise TableError(f"{error} A list with no header has lines like: 1 enroll.wav test.wav") from None
    for number, cells in lines:
        if len(cells) != len(_COLUMNS):
            raise Row(path, number, {}).error(
                "a line is a label, a file to enroll and a file to test. "
                "For names with spaces, use a table with the header label, enroll, test."
            )
    return [Row(path, number, dict(zip(_COLUMNS, cells, strict=True))) for number, cells in lines]


def _parse_label(text: str) -> bool:
    if text.lower() not in _LABELS:
        raise ValueError("is not 1 (the same speaker) or 0 (two speakers)")
    return _LABELS[text.lower()]
