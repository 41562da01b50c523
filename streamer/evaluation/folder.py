"""A folder of trials: every call in tests.tsv is tried against every enrollment in enroll.tsv."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

from streamer.datasets.manifests import Entry, read_entry, read_manifest
from streamer.errors import StreamerError
from streamer.evaluation.trials import MOST_TRIALS, Clip, TrialList, all_against_all
from streamer.transports.channels import Listener


def read_folder(folder: Path, engine: Listener, only: Mapping[str, Sequence[str]]) -> TrialList:
    """`only` keeps the rows with some values of condition, session or handset."""
    enrolled, called = _read(folder, "enroll"), _read(folder, "tests")
    _check_spelling([*enrolled, *called])
    enrolled = _chosen(enrolled, "condition", only)
    called = _chosen(_chosen(called, "session", only), "handset", only)
    enrollments = defaultdict(list)
    for entry in enrolled:
        enrollments[entry.speaker, entry.row["condition"]].append(as_clip(entry, engine))
    if len(enrollments) * len(called) > MOST_TRIALS:
        raise StreamerError(
            f"{len(called):,} calls against {len(enrollments):,} enrollments are more than {MOST_TRIALS:,} trials. "
            "Take fewer, or list the trials that you want with --pairs."
        )
    trials = all_against_all(list(enrollments.values()), [as_clip(entry, engine) for entry in called])
    if not trials.genuine.any():
        raise StreamerError(f"No speaker in {called[0].row.table} is enrolled in {enrolled[0].row.table}.")
    if trials.genuine.all():
        raise StreamerError(f"{folder} has only one speaker, so there are no impostors to measure.")
    return trials


def as_clip(entry: Entry, engine: Listener) -> Clip:
    name = entry.row["path"]
    if entry.start or entry.end:
        name += f" {entry.start:g}-{entry.end or ''} s"
    if entry.channel:
        name += f" channel {entry.channel}"
    labels = (entry.speaker, entry.sex, entry.handset, entry.session, entry.row["condition"])
    return Clip(name, partial(read_entry, entry, engine=engine), *labels)


def _read(folder: Path, name: str) -> list[Entry]:
    found = [path for path in (folder / f"{name}.tsv", folder / f"{name}.csv") if path.is_file()]
    if not found:
        raise StreamerError(f"There is no {folder / name}.tsv. A folder of trials holds enroll.tsv and tests.tsv.")
    if len(found) > 1:
        raise StreamerError(f"{folder} holds both {name}.tsv and {name}.csv. Remove the one that is not meant.")
    return read_manifest(found[0])


def _check_spelling(entries: Sequence[Entry]) -> None:
    """Alice's calls would count as an impostor's against alice's enrollment."""
    for column in ("speaker", "condition", "session", "handset"):
        spellings: dict[str, str] = {}
        for row in (entry.row for entry in entries):
            if (first := spellings.setdefault(row[column].casefold(), row[column])) != row[column]:
                raise row.error(f"the {column} {row[column]!r} is {first!r} elsewhere. Spell it one way.")


def _chosen(entries: list[Entry], column: str, only: Mapping[str, Sequence[str]]) -> list[Entry]:
    wanted, present = only.get(column), {entry.row[column] for entry in entries}
    if not wanted:
        return entries
    if missing := sorted(set(wanted) - present):
        others = ", ".join(sorted(filter(None, present))) or "none"
        raise StreamerError(f"No row of {entries[0].row.table} has the {column} {missing[0]!r}. There are: {others}.")
    return [entry for entry in entries if entry.row[column] in wanted]
