"""Seeded properties of the decoders, which need no server."""

import io

import numpy as np
import pytest

from pgkeras.errors import PgKerasError
from pgkeras.records import codecs
from pgkeras.records.batch import OutColumn, Outgoing
from pgkeras.records.codecs import lines
from pgkeras.records.formats import parse_format
from pgkeras.records.sets import Input, read_set

FORMATS = [
    "csv",
    "libsvm",
    "pbr",
    "pbr; sparse=true",
    "pbr; value_type=int32",
    "json",
    "jsonl",
    "parquet",
]
ROWS = np.random.default_rng(0).integers(4, size=(30, 5)).astype("f")


def encoded(content_type):
    label, features = OutColumn("y", slice(0, 1)), OutColumn("x", slice(1, 5), is_array=True)
    with codecs.writing(file := io.BytesIO(), parse_format(content_type)) as write:
        write(Outgoing(len(ROWS), [label], [features], ROWS, []))
    return file.getvalue()


def decoded(data, content_type, **options):
    chosen = parse_format(content_type, options)
    return list(read_set([Input("", lambda: io.BufferedReader(io.BytesIO(data)), chosen)]))


@pytest.mark.parametrize("content_type", FORMATS)
def test_damaged_bytes_give_records_or_a_clear_error(content_type):
    random, clean, refused = np.random.default_rng(0), encoded(content_type), 0
    for _ in range(400):
        data = bytearray(clean)
        for _ in range(random.integers(1, 4)):
            at, size = random.integers(len(data)), random.integers(3)
            pool = list(b' ,:;"\n#-e.\\\x80\xff\x00') + list(clean[:60])
            data[at : at + random.integers(3)] = bytes(random.choice(pool, size).tolist())
        try:
            decoded(bytes(data), content_type, sparse=True)
        except PgKerasError as error:
            assert error.hint
            refused += 1
    assert refused > 100


@pytest.mark.parametrize("size", [1, 7, 50])
@pytest.mark.parametrize("content_type", ["csv", "libsvm", "json", "jsonl"])
def test_the_size_of_a_chunk_does_not_matter(monkeypatch, content_type, size):
    monkeypatch.setattr(lines, "CHUNK_BYTES", size)
    batches = decoded(encoded(content_type), content_type)
    np.testing.assert_array_equal(np.vstack([np.c_[b.labels, b.features] for b in batches]), ROWS)


def test_a_line_end_in_quotes_never_ends_a_chunk(monkeypatch):
    monkeypatch.setattr(lines, "CHUNK_BYTES", 3)
    batches = decoded(b'"a\n\n""b""",1\n' * 5, "csv")
    assert [text for batch in batches for text in batch.label_texts] == ['a\n\n"b"'] * 5


def test_an_endless_line_is_refused(monkeypatch):
    monkeypatch.setattr(lines, "MAX_LINE_BYTES", 1 << 21)
    with pytest.raises(PgKerasError, match="line 1 has over"):
        decoded(b"1" * (1 << 22), "csv")
