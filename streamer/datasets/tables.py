"""Tables as people save them: manifests and trial lists."""

import csv
import io
import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TypeVar

from streamer.errors import StreamerError

SEPARATORS = "\t,;|"
MAX_TITLE_ROWS = 20
MAX_BYTES = 256 * 2**20

T = TypeVar("T")
_Records = Iterator[tuple[int, list[str]]]  # A line number and its cells.


class TableError(StreamerError):
    """A table cannot be read. The message names the line."""

    code = "bad_table"


@dataclass(frozen=True, slots=True)
class Row:
    """One row, by lower-case column name. A cell that is absent reads as an empty one."""

    table: Path
    line: int
    cells: dict[str, str]
    separator: str = "\t"

    def __getitem__(self, column: str) -> str:
        return unicodedata.normalize("NFC", " ".join(self.cells.get(column, "").split()))

    @property
    def where(self) -> str:
        return f"{self.table}, line {self.line}"

    def error(self, message: str) -> TableError:
        return TableError(f"{self.where}: {message}")

    def parse(self, column: str, parser: Callable[[str], T]) -> T | None:
        """The cell's value, or None if it is empty. The parser's ValueError says what the cell "is not"."""
        try:
            return parser(self[column]) if self[column] else None
        except ValueError as error:
            raise self.error(f"{column} {self[column]!r} {error}.") from None

    def path(self, column: str = "path") -> Path:
        """The file that the cell names, absolutely or from the table's folder. It must exist."""
        path = self.table.parent / self.cells[column].replace("\\", "/")
        try:
            if path.is_file():
                return path
        except OSError as error:
            raise self.error(f"{path}: {error.strerror}.") from None
        raise self.error(f"there is no file {path}.")


def parse_seconds(text: str, *, decimal_comma: bool = False) -> float:
    if not decimal_comma and re.fullmatch(r"[1-9]\d{0,2},\d{3}", text):
        raise ValueError("could have a decimal or a thousands comma. Write it as 1.25 or 1250")
    if not re.fullmatch(r"(\d{1,9}([.,]\d*)?|[.,]\d+)([eE][+-]?\d\d?)?", text):
        raise ValueError("is not a number of seconds, such as 12.5")
    return float(text.replace(",", "."))


def read_text(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise TableError(f"{path} is larger than the {MAX_BYTES >> 20} MB that a table may be.")
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise TableError(f"{path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise TableError(f'{path} is not UTF-8 text. In a spreadsheet, save it as "CSV UTF-8".') from None


def read_table(path: Path, required: Sequence[str]) -> list[Row]:
    """The rows below the first one that names every required column, each of which must then be filled."""
    header, separator, records = _find_header(path, read_text(path), required)
    rows = []
    for line, cells in records:
        if not any(cells) or _column_names(cells) == header:  # Tables joined with `cat` repeat the header.
            continue
        row = Row(path, line, dict(zip(header, cells, strict=False)), separator)
        if any(cells[len(header) :]):
            raise row.error("there are more cells than columns. Put quotes around a cell that holds the separator.")
        for column in required:
            if not row[column]:
                raise row.error(f"the {column} is empty.")
        rows.append(row)
    if not rows:
        raise TableError(f"{path} has no rows below its header.")
    return rows


def _find_header(path: Path, text: str, required: Sequence[str]) -> tuple[list[str], str, _Records]:
    lines = io.StringIO(text)
    nearest = list(required)
    for number, line in islice(((n, line) for n, line in enumerate(lines, 1) if line.strip()), MAX_TITLE_ROWS + 1):
        for separator in SEPARATORS:
            header = _column_names(next(csv.reader([line[:10_000]], delimiter=separator, skipinitialspace=True)))
            missing = [column for column in required if column not in header]
            if not missing:
                if twice := [name for name in header if name and header.count(name) > 1]:
                    raise TableError(f"{path}, line {number}: two columns are named {twice[0]}.")
                return header, separator, _records(path, lines, separator, number)
            nearest = min(nearest, missing, key=len)
    raise TableError(
        f"{path} has no column named {' or '.join(nearest)}. It needs a header row with {' and '.join(required)}, "
        "separated by tabs, commas or semicolons."
    )


def _records(path: Path, lines: Iterator[str], separator: str, header_line: int) -> _Records:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    line = header_line + 1
    try:
        for cells in reader:
            # An unclosed quote swallows the rows after it, and no column here has a use for a line break.
            if any(separator in cell.partition("\n")[2] for cell in cells):
                raise csv.Error("a quote is not closed")
            yield line, [cell.strip() for cell in cells]
            line = header_line + reader.line_num + 1
    except csv.Error as error:
        raise TableError(f"{path}, line {line}: {error}.") from None


def _column_names(cells: list[str]) -> list[str]:
    return [cell.strip().lower() for cell in cells]
