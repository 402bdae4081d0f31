"""LIBSVM: a label, and then `index:value` for each feature that is not zero."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pgkeras.errors import excerpt
from pgkeras.records.batch import NO_QID, Outgoing, Ragged, Records, malformed
from pgkeras.records.codecs.lines import chunks, side_by_side
from pgkeras.records.formats import MAX_WIDTH, Format

_COLON, _SPACE, _NEWLINE = b": \n"
_STRAY_COLON = re.compile(rb"(?<![^\s:]):|:(?![^\s:])|:[^\s:]+:")


def decode(file: IO[bytes], chosen: Format) -> Iterator[Records]:
    """Indices are as written, and there is no width, until `placed` has seen the whole set."""
    parsed = side_by_side(
        lambda *chunk: _Chunk(*chunk).records(chosen), chunks(file, chosen.charset)
    )
    return (records for records in parsed if records.count)


def placed(records: Records, base: int, width: int) -> Records:
    features = records.features
    assert isinstance(features, Ragged) and features.indices is not None
    assert records.lines is not None
    indices = features.indices - base
    if len(outside := np.flatnonzero((indices < 0) | (indices >= width))):
        raise malformed(
            f"index {features.indices[outside[0]]} is not from {base} to {base + width - 1}",
            f"line {records.lines[features.row_numbers[outside[0]]]}",
            "Check index_base and width. A request takes both from the model.",
        )
    return replace(records, features=features._replace(indices=indices), width=width)


@contextmanager
def writing(file: IO[bytes], chosen: Format) -> Iterator[Callable[[Outgoing], None]]:
    base = 1 if chosen.index_base is None else chosen.index_base

    def joined(bounds: np.ndarray, items: pa.Array, separator: str) -> pa.Array:
        return pc.binary_join(pa.ListArray.from_arrays(bounds.astype(np.int32), items), separator)

    def write(batch: Outgoing) -> None:
        rows, labels = (
            Ragged.without_zeros(batch.matrix(batch.features)),
            batch.matrix(batch.labels),
        )
        assert rows.indices is not None
        pairs = pc.binary_join_element_wise(_texts(rows.indices + base), _texts(rows.values), ":")
        lines = joined(rows.bounds, pairs, " ")
        if batch.labels:
            bounds = np.arange(batch.count + 1) * labels.shape[1]
            lines = pc.binary_join_element_wise(
                joined(bounds, _texts(labels.ravel()), ","), lines, " "
            )
            lines = pc.ascii_rtrim(lines, " ")
        else:  # a blank line would be no row
            lines = pc.if_else(pc.equal(lines, ""), f"{base}:0", lines)
        file.write(
            joined(np.array([0, batch.count]), lines, "\n")[0].as_buffer().to_pybytes() + b"\n"
        )

    yield write


def _texts(numbers: np.ndarray) -> pa.Array:
    return pa.array(numbers).cast(pa.string())


class _Chunk:
    """Pieces lie between spaces and colons. A token is one piece, or two around a colon."""

    def __init__(self, line: int, chunk: bytes) -> None:
        self._line = line
        self._text = b"\n%b\n" % (re.sub(rb"#[^\n]*", b"", chunk) if b"#" in chunk else chunk)
        self._data = data = np.frombuffer(self._text, np.uint8)
        is_gap = (data <= _SPACE) | (data == _COLON)
        edges = np.flatnonzero(is_gap[1:] != is_gap[:-1]).astype(np.int32) + 1
        self._starts, self._ends = edges[::2], edges[1::2]
        buffers = [None, pa.py_buffer(np.r_[edges, len(data)].astype(np.int32)), pa.py_buffer(data)]
        self._pieces_and_gaps = pa.Array.from_buffers(pa.string(), len(edges), buffers)
        self._newlines = np.flatnonzero(data == _NEWLINE)
        is_value, self._is_key = data[self._starts - 1] == _COLON, data[self._ends] == _COLON
        colons = np.count_nonzero(data == _COLON)
        if not is_value.sum() == (self._is_key & ~is_value).sum() == colons:
            stray = _STRAY_COLON.search(self._text)
            raise malformed(
                "a colon lacks its index or value", self._place(stray.start() if stray else 0)
            )
        self._tokens = np.flatnonzero(~is_value)  # by their first pieces

    def records(self, chosen: Format) -> Records:
        tokens, starts = self._tokens, self._starts[self._tokens]
        firsts = np.unique(np.searchsorted(starts, self._newlines))[:-1]
        is_pair, is_feature = self._is_key[tokens], np.ones(len(tokens), bool)
        records = Records(
            len(firsts), lines=self._line - 1 + np.searchsorted(self._newlines, starts[firsts])
        )
        if chosen.label_size == 1 and not chosen.multi_label:
            is_feature[firsts] = False
            records.labels = self._numbers(tokens[firsts], "label", np.float64)[:, None]
            if (weighted := is_pair[firsts]).any():
                records.weights = np.ones(len(firsts))
                records.weights[weighted] = self._numbers(
                    tokens[firsts[weighted]] + 1, "weight", np.float64
                )
        else:
            is_feature[firsts] = is_pair[firsts]
            if chosen.label_size:
                records.labels = self._label_sets(tokens[firsts], chosen)
        if b"qid:" in self._text:
            named = np.flatnonzero(is_feature & is_pair & (self._data[starts] == ord("q")))
            named = named[pc.equal(self._pieces(tokens[named]), "qid").to_numpy(False)]
            is_feature[named], records.qids = False, np.full(len(firsts), NO_QID)
            rows = np.searchsorted(firsts, named, "right") - 1
            records.qids[rows] = self._numbers(tokens[named] + 1, "qid", np.int64)
        records.features = self._features(firsts, is_feature, chosen)
        return records

    def _features(self, firsts: np.ndarray, is_feature: np.ndarray, chosen: Format) -> Ragged:
        keys = self._tokens[is_feature]
        indices = self._numbers(keys, "index", np.int64)
        if len(wrong := keys[(indices < 0) | (indices > MAX_WIDTH)]):
            raise self._unreadable(wrong[0], "index")
        values, has_value = np.ones(len(keys)), self._is_key[keys]  # a bare index stands for 1
        values[has_value] = self._numbers(keys[has_value] + 1, "value", np.float64)
        if not chosen.is_request:
            with np.errstate(over="ignore"):
                values, exact = values.astype(np.float32), values
            if len(wrong := keys[np.isinf(values) & np.isfinite(exact)]):
                raise self._unreadable(wrong[0] + 1, "value of type real")
        bounds = np.r_[0, np.cumsum(is_feature)][np.r_[firsts, len(is_feature)]]
        return Ragged(bounds, values, indices).ordered()

    def _label_sets(self, heads: np.ndarray, chosen: Format) -> Ragged | np.ndarray:
        sets = []
        for piece, text in zip(heads.tolist(), self._pieces(heads).to_pylist(), strict=True):
            try:
                sets.append([] if self._is_key[piece] else list(map(float, text.split(","))))
            except ValueError:
                raise self._unreadable(piece, "list of labels") from None
            if not chosen.multi_label and len(sets[-1]) != chosen.label_size:
                raise self._unreadable(piece, f"list of {chosen.label_size} labels")
        sets = [sorted(set(labels)) for labels in sets] if chosen.multi_label else sets
        values = np.array([label for labels in sets for label in labels], np.float64)
        if chosen.multi_label:
            return Ragged.of_lengths(list(map(len, sets)), values)
        return values.reshape(-1, chosen.label_size)

    def _pieces(self, pieces: np.ndarray) -> pa.Array:
        return self._pieces_and_gaps.take(2 * pieces)

    def _numbers(self, pieces: np.ndarray, role: str, dtype: type) -> np.ndarray:
        try:
            numbers: np.ndarray = self._pieces(pieces).cast(pa.from_numpy_dtype(dtype)).to_numpy()
            return numbers
        except pa.ArrowInvalid:
            if len(pieces) == 1:
                raise self._unreadable(pieces[0], role) from None
        halves = np.array_split(pieces, 2)  # of which one fails, and so on down to the piece
        return np.concatenate([self._numbers(half, role, dtype) for half in halves])

    def _unreadable(self, piece: int, role: str) -> Exception:
        text = self._text[self._starts[piece] : self._ends[piece]].decode()
        hint = "Write each row as: label index:value index:value."
        hint += " For several labels, give multi_label => true." * (role == "label" and "," in text)
        return malformed(f'"{excerpt(text)}" is no {role}', self._place(self._starts[piece]), hint)

    def _place(self, offset: int) -> str:
        return f"line {self._line - 1 + np.searchsorted(self._newlines, offset)}"
