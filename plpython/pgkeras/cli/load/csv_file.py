"""A CSV file as people save it. A first pass finds its types, and a second gives its rows."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import reduce
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
from tqdm import tqdm

from pgkeras.cli.load.column_types import MISSING, ColumnSurvey, agreed, as_plain_number
from pgkeras.errors import PgKerasError
from pgkeras.records import codecs, dialect
from pgkeras.records.codecs.csv import text_tables
from pgkeras.records.codecs.lines import chunks
from pgkeras.records.formats import Format, parse_format

_TOTAL = re.compile(r"(?i)(grand )?totals?:?|sum:?")
_NUMBERS = ("integer", "bigint", "numeric", "double precision")


@dataclass(frozen=True)
class CsvOptions:
    charset: str | None
    delimiter: str | None
    decimal: str | None
    dates: str | None
    header: bool | None
    skip_lines: int | None
    null: list[str] | None


class CsvFile:
    def __init__(self, path: Path, options: CsvOptions) -> None:
        self._path, self.notes, self.rows = path, list[str](), 0
        self._format, headers = self._layout(options)
        missing = options.null or MISSING
        columns = [
            ColumnSurvey(name or f"number {at}", missing) for at, name in enumerate(headers, 1)
        ]
        for table in self._texts("scanning"):
            self.rows += table.num_rows
            for column, texts in zip(columns, table.columns, strict=True):
                column.see(texts)
        is_dotted = self._format.delimiter != ";" and not any(
            "," in (column.example or "") for column in columns if column.decimals
        )
        decimal = options.decimal or agreed(
            columns, "decimals", "." if is_dotted else None, "Give --decimal . or --decimal ,"
        )
        order = options.dates or agreed(columns, "date_orders", None, "Give --dates DMY or MDY.")
        self._decimal, self.date_order = decimal or ".", order or "DMY"
        self._kept = [at for at, c in enumerate(columns) if headers[at] or c.example or c.markers]
        kept = [columns[at] for at in self._kept]
        self.names = [headers[at] for at in self._kept]
        self.types = [column.sql_type(self._decimal, self.date_order) for column in kept]
        # NA may be a word in a text column, unless the file also uses it among numbers.
        typed = [c for c, kind in zip(kept, self.types, strict=True) if kind != "text"]
        self._missing = sorted(
            options.null or {text for column in typed for text in column.markers}
        )
        self.notes += [column.note for column in kept if column.note]
        self.notes += [f"{', '.join(self._missing)} stood for NULL."] * bool(self._missing)

    def tables(self) -> Iterator[pa.Table]:
        missing = pa.array(self._missing, pa.string())
        for table in self._texts(None):
            columns = []
            for texts, kind in zip(table.select(self._kept).columns, self.types, strict=True):
                texts = (
                    pc.if_else(pc.is_in(texts, missing), None, texts) if self._missing else texts
                )
                columns.append(
                    as_plain_number(texts, self._decimal, kind != _NUMBERS[-1])
                    if kind in _NUMBERS
                    else texts
                )
            yield pa.Table.from_arrays(columns, self.names)

    def _layout(self, options: CsvOptions) -> tuple[Format, list[str]]:
        """Rows above the first full one are a title."""
        given = {name: getattr(options, name) for name in ("charset", "delimiter", "skip_lines")}
        chosen = parse_format("csv", given)
        with self._path.open("rb") as file:
            _, first = next(chunks(codecs.unpacked(file), chosen.charset, True), (0, b""))
        sample = dialect.sample_of(first).split("\n", chosen.skip_lines)[-1]
        delimiter = chosen.delimiter or dialect.guess_delimiter(sample, dialect.DELIMITERS[:-1])
        rows = [
            row for row in dialect.split_rows(sample, delimiter) if not dialect.is_blank(row[1])
        ]
        if not rows:
            raise PgKerasError(f"{self._path} is empty", "Give a file that has rows.")
        if options.skip_lines is None:
            filled = [sum(bool(cell.strip()) for cell in row) for _, row in rows]
            usual = Counter(filled[::-1]).most_common(1)[0][0]
            rows = rows[next(at for at, count in enumerate(filled) if 2 * count > usual) :]
        skipped, cells = chosen.skip_lines + rows[0][0], [cell.strip() for cell in rows[0][1]]
        if skipped and options.skip_lines is None:
            self.notes.append(f"the table starts in line {skipped + 1}.")
        numbers = sum(bool(cell) and dialect.looks_numeric(cell) for cell in cells)
        if options.header is None and numbers and 2 * numbers >= sum(map(bool, cells)):
            raise PgKerasError(
                f"line {skipped + 1} may be a header or a row", "Give --header or --no-header."
            )
        has_header = options.header is not False
        names = cells if has_header else [f"column_{at}" for at in range(1, len(cells) + 1)]
        return replace(chosen, delimiter=delimiter, skip_lines=skipped, header=has_header), names

    def _texts(self, activity: str | None) -> Iterator[pa.Table]:
        size, is_quiet = self._path.stat().st_size, None if activity else True
        with (
            self._path.open("rb") as file,
            tqdm(desc=activity, total=size, unit="B", unit_scale=True, disable=is_quiet) as bar,
        ):
            last = None
            for table in text_tables(codecs.unpacked(file), self._format):
                trimmed = map(pc.utf8_trim_whitespace, table.columns)
                columns = [pc.if_else(pc.equal(texts, ""), None, texts) for texts in trimmed]
                is_filled = reduce(pc.or_, map(pc.is_valid, columns))
                if (
                    table := pa.Table.from_arrays(columns, table.column_names).filter(is_filled)
                ).num_rows:
                    yield from [last] if last else []
                    last = table
                bar.update(file.tell() - bar.n)
        if last:
            first_cell, *others = last.slice(last.num_rows - 1).to_pylist()[0].values()
            is_total = _TOTAL.fullmatch(first_cell or "") and None in others
            yield last.slice(0, last.num_rows - bool(is_total))
            if is_total and activity:
                self.notes.append(f'the last row, "{first_cell}", was left out.')
