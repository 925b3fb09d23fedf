"""Reads samples from CSV, as loggers, pandas and spreadsheets save it."""

from __future__ import annotations

import csv
import io
import math
import re
from collections import Counter
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..errors import RowcastError
from ..files import read_start, text_of

SPREADSHEET_SUFFIXES = (".csv", ".tsv")
MAX_SPREADSHEET_BYTES = 32 << 20
_LINES_TRIED = 200
_LABEL = re.compile(r"(?i)(label|class|target|category|activity|gesture)([ _]?(id|name|s))?")
_ORDINAL = re.compile(
    r"(?i)((time ?stamp|datetime|date|time|millis|index|id|sample)([ _(\[].*)?|#|unnamed: \d+)"
)
_SUMMARY = re.compile(r"(?i)((grand |sub)?totals?|sum|average|mean):?")
_DATE = re.compile(r"\d+([-/.]\d+[-/.]|:)\d")
_NUMBER = re.compile(r"[-+]?(?=[.,]?\d)[\d.,]+([eE][-+]?\d+)?")
_LOOKS_NUMERIC = re.compile(r"[-+($€£]*[.,]?\d")
_TIDY = str.maketrans({"\u2212": "-", "\u00a0": "", "\u202f": "", "\u2019": "", "'": "", " ": ""})
_GROUPED = {mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}(\{mark}\d{{3}})+") for mark in ".,"}
_OTHER_MARK = {".": ",", ",": "."}


class Sheet(NamedTuple):
    samples: NDArray[np.float64]  # one for each of `lines`, in the shape that was asked for
    lines: list[int]  # where each starts
    labels: list[str] | None  # from a column of labels


class _Row(NamedTuple):
    line: int
    cells: list[str]


def read_spreadsheet(path: Path, shape: Sequence[int]) -> Sheet:
    """A sample is one row, or as many rows in succession as fill the shape."""
    data = read_start(path, MAX_SPREADSHEET_BYTES, "Check the path.")
    try:
        if len(data) > MAX_SPREADSHEET_BYTES:
            raise RowcastError(
                f"it is over the limit of {MAX_SPREADSHEET_BYTES >> 20} MB. Split it into several."
            )
        return _Table(_rows(text_of(data))).sheet(shape)
    except csv.Error as error:
        raise RowcastError(f"{path} is not CSV: {error}. Save it as CSV again.") from None
    except RowcastError as error:
        raise RowcastError(f"{path}: {error}") from None


def _rows(text: str) -> list[_Row]:
    """The rows that are not empty."""
    lines = [line for line in text.split("\n", _LINES_TRIED)[:_LINES_TRIED] if line.strip()]
    # A comma may be a decimal mark, so it parts the cells only if nothing else does.
    shares = {mark: sum(mark in line for line in lines) / max(1, len(lines)) for mark in "\t;|, "}
    delimiter = next((mark for mark, share in shares.items() if share >= 0.5), ",")
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    rows = (_Row(reader.line_num, list(map(str.strip, cells))) for cells in reader)
    return [row for row in rows if any(row.cells)]


def _is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell.translate(_TIDY))) and not _DATE.match(cell)


def _width(row: _Row) -> int:
    return next(at for at in range(len(row.cells), 0, -1) if row.cells[at - 1])


def _is_header(row: _Row) -> bool:
    """pandas numbers the columns that have no names."""
    numbers = list(filter(_is_number, row.cells))
    return not numbers or (len(numbers) > 3 and numbers == list(map(str, range(len(numbers)))))


class _Table:
    def __init__(self, rows: list[_Row]) -> None:
        if not rows:
            raise RowcastError("it is empty. Give a table with a row for each sample.")
        usual = Counter(map(_width, rows[-_LINES_TRIED:])).most_common(1)[0][0]
        # Titles, notes and a board's messages have a cell or two, or start with a #.
        rows = [
            row
            for row in rows
            if _is_number(row.cells[0])
            or sum(map(bool, row.cells)) >= min(usual, 3) - (not row.cells[0])
            if not (row.cells[0].startswith("#") and _width(row) != usual)
        ]
        start = next((at for at, row in enumerate(rows) if not _is_header(row)), None)
        if start is None:
            raise RowcastError("it has no row of numbers. Give a table with a row for each sample.")
        # A second row of headings holds units.
        header = max((row.cells for row in rows[:start]), key=_headings, default=[])
        self._rows = [row for row in rows[start:] if row.cells != header]
        # A spreadsheet's last rows may sum the others up. A class of such a name has more rows.
        words = Counter(row.cells[0] for row in self._rows)
        while _SUMMARY.fullmatch(last := self._rows[-1].cells[0]) and words[last] == 1 < len(
            self._rows
        ):
            self._rows.pop()
        self._has_header = bool(header)
        width = max(usual, _width(_Row(0, header)) if header else 0)
        for row in self._rows:
            if _width(row) > width:
                raise RowcastError(
                    f"line {row.line} has {_width(row)} cells, and the others have {width}. "
                    "Mend that line. A number with a decimal comma needs quotes, or semicolons."
                )
            row.cells.extend([""] * (width - len(row.cells)))
        self._names = [*header, *[""] * width][:width]

    def sheet(self, shape: Sequence[int]) -> Sheet:
        columns, label = self._columns(shape)
        values = self._numbers(columns)
        length = math.prod(shape) // len(columns)
        labels = ["" if label is None else row.cells[label] for row in self._rows]
        starts: list[int] = []
        for _, run in groupby(range(len(labels)), labels.__getitem__):
            places = list(run)
            starts += places[: max(0, len(places) - length + 1) : length]
        if not starts:
            raise RowcastError(
                f"its rows have {len(columns)} numbers, so the model's input of {tuple(shape)} "
                f"takes {length} of them in succession, and it has fewer. Record for longer."
            )
        samples = values[np.add.outer(starts, np.arange(length))]
        if not _fills_rows(len(columns), shape):
            samples = samples.swapaxes(1, 2)
        return Sheet(
            samples.reshape(-1, *shape),
            [self._rows[at].line for at in starts],
            None if label is None else [labels[at] for at in starts],
        )

    def _columns(self, shape: Sequence[int]) -> tuple[list[int], int | None]:
        """The columns of the model's values, and that of the labels."""
        named, numeric, words, ordinals = [], [], [], set()
        for at, name in enumerate(self._names):
            cells = [row.cells[at] for row in self._rows[:_LINES_TRIED] if row.cells[at]]
            if _ORDINAL.fullmatch(name) or (self._has_header and not at and not name):
                ordinals.add(at)
            if _LABEL.fullmatch(name):
                named.append(at)
            elif not cells or 2 * sum(bool(_DATE.match(cell)) for cell in cells) > len(cells):
                continue
            elif 2 * sum(bool(_LOOKS_NUMERIC.match(cell)) for cell in cells) >= len(cells):
                numeric.append(at)
            elif at not in ordinals:
                words.append(at)
        if len(named) > 1:
            raise RowcastError(
                f"the labels may be in {self._shown(named)}. Delete all of those columns but one."
            )
        label = named[0] if named else words[0] if len(words) == 1 else None
        plain, size = [at for at in numeric if at not in ordinals], math.prod(shape)
        # A column named t may be a time or a temperature.
        timeless = [at for at in plain if self._names[at].lower() != "t"]
        for columns in (numeric, plain, timeless):
            if len(columns) == size:
                return columns, label
        sides = [side for side in shape if side > 1]
        for columns in filter(None, (timeless, plain)):
            if _fills_rows(len(columns), shape) or sides[:-1] == [len(columns)]:
                return columns, label
        raise RowcastError(
            f"it has {len(plain)} columns of values ({self._shown(plain)}), which do not fill the "
            f"model's input of {tuple(shape)}. In a row of headings, name the answers' column "
            "`label` and any clock `timestamp`, and delete the other columns that are no input."
        )

    def _shown(self, columns: Sequence[int]) -> str:
        names = (ascii(self._names[at][:20] or at + 1) for at in columns[:12])
        return ", ".join(names) + ", ..." * (len(columns) > 12)

    def _numbers(self, columns: Sequence[int]) -> NDArray[np.float64]:
        cells = [row.cells[at] for row in self._rows for at in columns]
        tidy = {cell: cell.translate(_TIDY) for cell in set(cells)}
        mark = _decimal_mark(list(tidy.values()))
        known = {cell: _value(text, mark) for cell, text in tidy.items()}
        values = np.fromiter(map(known.__getitem__, cells), np.float64).reshape(-1, len(columns))
        for row, at in np.argwhere(~(np.abs(values) <= np.finfo(np.float32).max))[:1].tolist():
            line, cell = self._rows[row].line, self._rows[row].cells[columns[at]]
            advice = "which is not a number. Mend that cell, or delete the row."
            if mark is None and _GROUPED[","].fullmatch(cell):
                advice = "whose comma may mark decimals or thousands. Save it with decimal points."
            raise RowcastError(
                f"line {line} has {cell[:20]!a} in column {self._shown([columns[at]])}, {advice}"
            )
        return values


def _headings(cells: Sequence[str]) -> int:
    return sum(map(bool, cells))


def _fills_rows(count: int, shape: Sequence[int]) -> bool:
    """Whether rows of this many values, laid end to end, make the shape."""
    if sum(side > 1 for side in shape) <= 1:
        return math.prod(shape) % count == 0
    return any(math.prod(shape[at:]) == count for at in range(len(shape)))


def _decimal_mark(cells: Sequence[str]) -> str | None:
    """What the file's own numbers show. A number such as 1,234 shows nothing."""
    votes: Counter[str] = Counter()
    for cell in cells:
        mark = "," if cell.rfind(",") > cell.rfind(".") else "."
        if mark in cell and not _GROUPED[mark].fullmatch(cell):
            votes[mark] += 1
    return votes.most_common(1)[0][0] if votes else None


def _value(cell: str, mark: str | None) -> float:
    """NaN stands for what is not a number."""
    if mark and _GROUPED[_OTHER_MARK[mark]].fullmatch(cell.partition(mark)[0]):
        cell = cell.replace(_OTHER_MARK[mark], "")
    if not _NUMBER.fullmatch(cell) or (mark == "," and "." in cell):
        return math.nan
    try:
        return float(cell.replace(mark or ".", "."))
    except ValueError:
        return math.nan
