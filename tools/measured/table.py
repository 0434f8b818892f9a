"""Tables of op times, as CSV."""

import csv
import io
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from ttc.hardware.errors import InputError

REQUIRED_COLUMNS = ("arch", "op", "input_shapes", "dtypes", "memory")
_DELIMITERS = ",;\t"
_GROUPED_OR_DECIMAL = re.compile(r"[1-9]\d{0,2}\.\d{3}")


@dataclass(frozen=True)
class Row:
    location: str
    position: int  # among the table's records
    cells: Mapping[str, str]
    decimal_commas: bool = False  # whether the file may come from a locale that groups digits with dots

    def __getitem__(self, column: str) -> str:
        return self.cells.get(column, "")

    def refuse(self, column: str, remedy: str) -> InputError:
        return InputError(f"cannot read {column} {self[column][:80]!r}", location=self.location, remedy=remedy)

    def number(self, column: str) -> float | None:
        text = self[column]
        if text.lower() in ("", "-", "na", "n/a", "#n/a", "nan", "null", "none"):
            return None
        try:
            value = math.nan if self.decimal_commas and _GROUPED_OR_DECIMAL.fullmatch(text) else float(text)
        except ValueError:
            value = math.nan
        if not 0 <= value < math.inf:
            raise self.refuse(
                column, "Write a plain number such as 12500, with no unit or separator, or leave it blank."
            )
        return value


@dataclass(frozen=True)
class Table:
    records: list[list[str]]  # every line as it was read: titles, the header and blank ones too
    header: int
    delimiter: str
    rows: list[Row]


def column_name(heading: str) -> str:
    return re.sub(r"[\W_]+", "_", heading.lower()).strip("_")


def _records(text: str, delimiter: str, path: Path) -> tuple[list[list[str]], list[int]]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, strict=True)
    records, lines = [], [1]
    try:
        for record in reader:
            records.append(record)
            lines.append(reader.line_num + 1)
    except csv.Error as error:
        raise InputError(
            f"not valid CSV: {error}", location=f"{path}:{lines[-1]}", remedy="Check its quotes."
        ) from None
    return records, lines


def _find_delimiter(text: str, path: Path) -> str:
    for line in text.splitlines():
        for delimiter in _DELIMITERS:
            if "op" in map(column_name, line.split(delimiter)):
                return delimiter
    raise InputError(f"{path} has no header", remedy=f"It needs at least the columns {', '.join(REQUIRED_COLUMNS)}.")


def read_table(path: Path) -> Table:
    try:
        text = path.read_bytes().decode("utf-8-sig")
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text", remedy="Save it as 'CSV UTF-8'.") from error
    delimiter = _find_delimiter(text, path)
    records, lines = _records(text, delimiter, path)
    header = next((index for index, record in enumerate(records) if "op" in map(column_name, record)), 0)
    names = [column_name(heading) for heading in records[header]]
    where = f"{path}:{lines[header]}"
    if missing := [name for name in REQUIRED_COLUMNS if name not in names]:
        raise InputError(
            f"the header lacks {', '.join(missing)}", location=where, remedy="docs/costs.md lists the columns."
        )
    if repeated := [name for name in names if name and names.count(name) > 1]:
        raise InputError(f"the header has {repeated[0]} twice", location=where, remedy="Rename or remove one.")
    rows = []
    for position in range(header + 1, len(records)):
        cells, where = [cell.strip() for cell in records[position]], f"{path}:{lines[position]}"
        if surplus := [cell for cell in cells[len(names) :] if cell]:
            remedy = f"Put quotes around a cell that holds {delimiter!r}."
            raise InputError(f"{surplus[0][:80]!r} lies beyond the last column", location=where, remedy=remedy)
        row = Row(where, position, dict(zip(names, cells)), delimiter == ";")
        if row["op"] and column_name(row["op"]) != "op":
            rows.append(row)
    return Table(records, header, delimiter, rows)
