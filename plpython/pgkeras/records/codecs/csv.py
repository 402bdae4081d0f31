"""CSV: labels first, perhaps a weight, and then the features."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain
from typing import IO, Any

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.csv

from pgkeras.errors import excerpt
from pgkeras.records import dialect
from pgkeras.records.batch import MEND, Outgoing, Records, malformed
from pgkeras.records.codecs.arrow import flat_table, matrix_of
from pgkeras.records.codecs.lines import chunks, side_by_side
from pgkeras.records.formats import Format

_JSON_NUMBER = re.compile(r"-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d{1,3})?", re.ASCII)
_ABOVE = "For a header, give header => true. For a title above the rows, give skip_lines."
_DECIMAL = "Give decimal => ',' for a decimal comma. Remove separators of thousands."


def decode(file: IO[bytes], chosen: Format) -> Iterator[Records]:
    return filter(None, side_by_side(_Layout.read, _laid_out(file, chosen)))


def text_tables(file: IO[bytes], chosen: Format) -> Iterator[pa.Table]:
    """Whose columns are all texts."""
    parts = _laid_out(file, replace(chosen, as_fields=True, decimal="."))
    return side_by_side(_Layout.table, parts)


def _laid_out(file: IO[bytes], chosen: Format) -> Iterator[tuple["_Layout", int, bytes]]:
    stream = _after(chunks(file, chosen.charset, has_quotes=True), chosen.skip_lines)
    if first := next(stream, None):
        layout = _Layout(chosen, *first)
        for line, chunk in _after(chain([first], stream), layout.lines_above):
            yield layout, line, chunk


@contextmanager
def writing(file: IO[bytes], chosen: Format) -> Iterator[Callable[[Outgoing], None]]:
    delimiter, header = chosen.delimiter or ",", chosen.header

    def write(batch: Outgoing) -> None:
        nonlocal header
        options = pyarrow.csv.WriteOptions(include_header=header, delimiter=delimiter)
        pyarrow.csv.write_csv(table := flat_table(batch), sink := pa.BufferOutputStream(), options)
        data, header = sink.getvalue().to_pybytes(), False
        if table.num_columns > 1 and all(column.null_count for column in table.columns):
            data = re.sub(rf"(?m)^(?={re.escape(delimiter)}+$)".encode(), b"nan", data)  # no blank
        file.write(data)

    yield write


class _Layout:
    """What the first lines of a file say about all of them."""

    def __init__(self, chosen: Format, line: int, chunk: bytes) -> None:
        self._chosen = chosen
        sample = dialect.sample_of(chunk)
        self._delimiter = chosen.delimiter or dialect.guess_delimiter(sample)
        rows = [row for row in self._rows(line, sample) if not dialect.is_blank(row[1])] or [
            (line, [""])
        ]
        self._width, self._first_line, self.lines_above = len(rows[0][1]), rows[0][0], 0
        self._names = [f"column_{at}" for at in range(1, self._width + 1)]
        if chosen.header:
            self._names = [name.strip() for name in rows.pop(0)[1]]
            self.lines_above = self._first_line - line + 1 + "".join(self._names).count("\n")
        self._labels = 0 if chosen.as_fields else chosen.label_size
        self._start = 0 if chosen.as_fields else self._labels + chosen.weights
        self._texts = {self._start + at for at in chosen.text_columns}
        self._texts = set(range(self._width)) if chosen.as_fields else self._texts
        labels = [row[0] for _, row in rows if row[0].strip()]
        words = sum(not dialect.looks_numeric(label) for label in labels)
        self._has_text_labels = self._labels == 1 and 2 * words > len(labels)
        self._texts |= {0} if self._has_text_labels else set()
        cells = ((number, cell) for number, row in rows for cell in row)
        may_guess = chosen.decimal is None and self._delimiter != ","
        self._decimal = (
            dialect.guess_decimal(cells, _DECIMAL) if may_guess else chosen.decimal or "."
        )
        self._options = self._arrow_options()
        if self._width <= self._start and sample.strip():
            self._diagnose(line, sample)
            raise malformed(
                f"its {self._width} columns leave none for features",
                f"line {self._first_line}",
                "For rows without labels, give label_size => 0.",
            )

    def read(self, line: int, chunk: bytes) -> Records | None:
        table = self.table(line, chunk)
        if not table.num_rows:
            return None
        if self._chosen.as_fields:
            rows = zip(*(column.to_pylist() for column in table.columns), strict=True)
            return Records(table.num_rows, fields=list(map(self._object, rows)))
        texts = {at: table.column(at).to_pylist() for at in self._texts if at < self._width}
        for at in texts:
            table = table.set_column(at, str(at), pa.nulls(table.num_rows, pa.float32()))
        leading = matrix_of(table.select(range(self._start))).astype(np.float64)
        features = matrix_of(table.select(range(self._start, self._width)))
        if np.isinf(features).any() or np.isinf(leading).any():
            self._diagnose(line, chunk.decode())
        return Records(
            table.num_rows,
            features.shape[1],
            features,
            leading[:, : self._labels] if self._labels and not self._has_text_labels else None,
            texts.pop(0) if self._has_text_labels else None,
            leading[:, -1] if self._chosen.weights else None,
            texts={at - self._start: column for at, column in texts.items()},
        )

    def _arrow_options(self) -> tuple[Any, Any]:
        number = pa.type_for_alias("float64" if self._chosen.is_request else "float32")
        types = {
            str(at): pa.string()
            if at in self._texts
            else pa.float64()
            if at < self._start
            else number
            for at in range(self._width)
        }
        return pyarrow.csv.ParseOptions(
            delimiter=self._delimiter, newlines_in_values=True, ignore_empty_lines=self._width > 1
        ), pyarrow.csv.ConvertOptions(
            column_types=types,
            null_values=["", " "],
            strings_can_be_null=True,
            quoted_strings_can_be_null=not self._texts,
            decimal_point=self._decimal,
        )

    def table(self, line: int, chunk: bytes) -> pa.Table:
        if self._delimiter == " ":
            chunk = dialect.without_runs_of_spaces(chunk.decode()).encode()
        chunk = self._without_blanks(chunk)
        names = list(map(str, range(self._width)))
        reading = pyarrow.csv.ReadOptions(
            use_threads=False, block_size=len(chunk) + 2, column_names=names
        )
        try:
            return pyarrow.csv.read_csv(pa.py_buffer(chunk), reading, *self._options)
        except pa.ArrowInvalid as error:
            self._diagnose(line, chunk.decode())
            raise malformed(excerpt(error), f"after line {line}") from None

    def _without_blanks(self, chunk: bytes) -> bytes:
        """A spreadsheet saves an empty row as bare delimiters, which without labels is a record."""
        is_labelled = self._labels or (self._chosen.as_fields and not self._chosen.is_request)
        blank = " \t".replace(self._delimiter, "") + self._delimiter * bool(is_labelled)
        data = np.frombuffer(chunk, np.uint8)
        firsts = data[np.r_[0, np.flatnonzero(data[:-1] == ord("\n")) + 1]]
        if not np.isin(firsts, list(blank.encode())).any():
            return chunk
        return re.sub(rf'(?m)("[^"]*")|^[{re.escape(blank)}]+$'.encode(), rb"\1", chunk) or b"\n"

    def _rows(self, line: int, text: str) -> list[tuple[int, list[str]]]:
        text = dialect.without_runs_of_spaces(text) if self._delimiter == " " else text
        return [(line + before, row) for before, row in dialect.split_rows(text, self._delimiter)]

    def _diagnose(self, line: int, text: str) -> None:
        """Arrow names no line, so this finds the first fault again."""
        for number, row in self._rows(line, text):
            is_first = number == self._first_line
            if row and len(row) != self._width and not (len(row) == 1 and dialect.is_blank(row)):
                raise malformed(
                    f"it has {len(row)} columns, but line {self._first_line} has {self._width}",
                    f"line {number}",
                    "Give every row the same columns." + f" {_ABOVE}" * (not self._chosen.header),
                )
            for at, cell in enumerate(row):
                if at not in self._texts and (fault := self._fault(cell, at)):
                    if is_first and self._chosen.header:
                        break
                    hint = _DECIMAL if re.fullmatch(r"[\d\s.,+-]+", cell) else MEND
                    place = f"line {number}, column {at + 1}"
                    raise malformed(fault, place, _ABOVE if is_first and hint is MEND else hint)

    def _fault(self, cell: str, at: int) -> str | None:
        other = "." if self._decimal == "," else ","
        if not (cell.isascii() and dialect.looks_numeric(cell)) or other in cell:
            return f'"{excerpt(cell)}" is no number'
        is_double = at < self._start or self._chosen.is_request
        most = np.finfo(np.float64 if is_double else np.float32).max
        is_large = abs(float(cell.replace(",", ".").strip() or 0)) > float(most)
        return f"{excerpt(cell)} is too large" if is_large and "inf" not in cell.lower() else None

    def _object(self, row: tuple[str | None, ...]) -> str:
        return orjson.dumps(dict(zip(self._names, map(self._json, row), strict=True))).decode()

    def _json(self, cell: str | None) -> object:
        number = (cell or "").strip().replace(self._decimal, ".")
        if not _JSON_NUMBER.fullmatch(number):
            return cell
        return (
            number if self._chosen.is_request else orjson.Fragment(number)
        )  # it may be a category


def _after(stream: Iterator[tuple[int, bytes]], count: int) -> Iterator[tuple[int, bytes]]:
    """Without its first lines."""
    for line, chunk in stream:
        *skipped, rest = chunk.split(b"\n", count) if count else [chunk]
        rest, count = rest if len(skipped) == count else b"", count - len(skipped)
        if rest:
            yield line + len(skipped), rest
