"""A manifest: the table that says who speaks in which part of which recording."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

from streamer.arrays import Floats
from streamer.datasets.tables import Row, parse_seconds, read_table
from streamer.errors import AudioError
from streamer.transports.channels import Listener, parse_channel
from streamer.transports.files import read_audio

_SEXES = {"f": "f", "female": "f", "m": "m", "male": "m"}


@dataclass(frozen=True, slots=True)
class Entry:
    """One row of a manifest. Its other columns are in `row`."""

    path: Path
    speaker: str
    session: str
    sex: str
    handset: str
    start: float
    end: float | None
    channel: int | None
    row: Row


def read_manifest(path: Path, *also_required: str) -> list[Entry]:
    rows = read_table(path, required=("path", "speaker", *also_required))
    spellings: dict[str, Row] = {}
    for row in rows:
        first = spellings.setdefault(row["speaker"].casefold(), row)
        if first["speaker"] != row["speaker"]:
            raise row.error(
                f"is {row['speaker']} the {first['speaker']} of line {first.line}? Spell them alike or apart."
            )
    return [_entry(row) for row in rows]


def read_entry(entry: Entry, *, engine: Listener | None = None, sample_rate: int | None = None) -> tuple[Floats, int]:
    """`read_audio` for a row of a manifest. An error names the row."""
    try:
        return read_audio(
            entry.path, engine=engine, channel=entry.channel, start=entry.start, end=entry.end, sample_rate=sample_rate
        )
    except AudioError as error:
        raise AudioError(f"{entry.row.where}: {error}", code=error.code) from None


def _entry(row: Row) -> Entry:
    # Spreadsheets separate with semicolons where the comma is the decimal mark.
    seconds = partial(parse_seconds, decimal_comma=row.separator == ";")
    start, end = row.parse("start", seconds) or 0.0, row.parse("end", seconds)
    if end is not None and end <= start:
        raise row.error(f"end ({end:g} s) is not after start ({start:g} s).")
    sex = _SEXES.get(row["sex"].lower(), row["sex"].lower())
    channel = row.parse("channel", parse_channel)
    return Entry(row.path(), row["speaker"], row["session"], sex, row["handset"], start, end, channel, row)
