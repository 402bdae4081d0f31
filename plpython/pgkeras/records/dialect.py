"""Guesses how a CSV file separates its fields and writes its decimals, from its first lines."""

import csv
import io
import re
import sys
from collections import Counter
from collections.abc import Iterable, Sequence

from pgkeras.errors import excerpt
from pgkeras.records.batch import malformed

DELIMITERS = ",\t;| "  # in order of preference
ONE_COLUMN = "\x1f"
_SAMPLE_BYTES = 1 << 16

_NUMBER = re.compile(r"(?i)\s*([-+]?((\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|nan|inf(inity)?))?\s*")
_DECIMAL_COMMA = re.compile(r"(?i)\s*[-+]?\d*,\d+(e[-+]?\d+)?\s*")
_THOUSANDS = re.compile(r"\s*[-+]?[1-9]\d{0,2},\d{3}\s*")

csv.field_size_limit(sys.maxsize)


def sample_of(chunk: bytes) -> str:
    return chunk[: chunk.find(b"\n", _SAMPLE_BYTES) + 1 or None].decode()


def split_rows(text: str, delimiter: str) -> list[tuple[int, list[str]]]:
    """Each row with the number of lines before it."""
    reader, rows, before = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter), [], 0
    for row in reader:
        rows.append((before, row))
        before = reader.line_num
    return rows


def is_blank(row: Sequence[str]) -> bool:
    return not "".join(row).strip()


def looks_numeric(cell: str) -> bool:
    """An empty one does."""
    return bool(_NUMBER.fullmatch(cell))


def guess_delimiter(sample: str, candidates: str = DELIMITERS) -> str:
    """The one that gives the most even rows and the most numbers."""

    def merit(delimiter: str) -> float:
        text = without_runs_of_spaces(sample) if delimiter == " " else sample
        rows = [row for _, row in split_rows(text, delimiter) if not is_blank(row)]
        if not rows or 2 * sum(len(row) > 1 for row in rows) < len(rows):
            return 0
        cells = [cell for row in rows for cell in row][:2000]
        evenness = max(Counter(map(len, rows)).values()) / len(rows)
        return evenness + sum(map(looks_numeric, cells)) / len(cells)

    merits = {delimiter: merit(delimiter) for delimiter in candidates if delimiter in sample}
    return max(merits, key=merits.__getitem__) if any(merits.values()) else ONE_COLUMN


def guess_decimal(cells: Iterable[tuple[int, str]], hint: str) -> str:
    """Each cell comes with the number of its line."""
    commas = [(line, cell) for line, cell in cells if _DECIMAL_COMMA.fullmatch(cell)]
    if commas and all(_THOUSANDS.fullmatch(cell) for _, cell in commas):
        line, cell = commas[0]
        fault = f'the comma in "{excerpt(cell)}" may mark decimals or thousands'
        raise malformed(fault, f"line {line}", hint)
    return "," if commas else "."


def without_runs_of_spaces(text: str) -> str:
    return re.sub(r"(?m)^ +| +(?= |\r?$)", "", text)
