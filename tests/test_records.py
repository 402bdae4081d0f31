"""keras.decode_records and keras.encode_records."""

import gzip
import io
import re
import struct
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse
from sklearn.datasets import dump_svmlight_file, load_svmlight_file

from bench.scripts.sagemaker_sdk import read_dense, sdk
from support import peak_private_bytes

RECORDIO = "application/x-recordio-protobuf"
DENSE = bytes.fromhex(
    "0a23d7ce 30000000 0a1a0a06 76616c75 65731210 120e0a0c 0000803f 00000040 00004040"
    "12120a06 76616c75 65731208 12060a04 0000803f"
)
SPARSE = bytes.fromhex(
    "0a23d7ce 1f000000 0a1d0a06 76616c75 65731213 12110a08 0000e040 0000003f 12020204 1a010500"
    "0a23d7ce 11000000 0a0f0a06 76616c75 65731205 12031a01 05000000"
)
INTEGERS = bytes.fromhex(
    "0a23d7ce 1b000000 0a190a06 76616c75 6573120f 3a0d0a0b 01ffffff ffffffff ffff0100"
)
DMLC = bytes.fromhex(
    "0a23d7ce 14000020 0a160a06 76616c75 6573120c 120a0a08 0000803f 0a23d7ce 00000060"
)
CLEAN = [(1, [2.5, None]), (0, [-3, 4000])]


def decode(db, payload, content_type, **options):
    payload = payload.encode() if isinstance(payload, str) else payload
    rows = db.call("decode_records", payload, content_type, **options)
    assert [row["number"] for row in rows] == list(range(1, len(rows) + 1))
    return [(row["label"], row["features"]) for row in rows]


def encode(db, source, content_type, **options):
    return db.call("encode_records", source, content_type, **options)[0]["encode_records"]


def framed(build, flag=0):
    build(record := sdk.Record())
    payload = record.SerializeToString()
    return (
        DENSE[:4]
        + struct.pack("<I", flag << 29 | len(payload))
        + payload
        + bytes(-len(payload) % 4)
    )


def tensor(**parts):
    def build(record):
        for name, values in parts.items():
            getattr(record.features["values"].float32_tensor, name).extend(values)

    return framed(build)


def test_the_known_bytes_of_recordio(db):
    assert decode(db, DENSE * 2, RECORDIO) == [(1, [1, 2, 3])] * 2
    assert decode(db, DENSE, RECORDIO, label_size=0) == [(None, [1, 2, 3])]
    assert decode(db, SPARSE, "sagemaker") == [(None, [0, 0, 7, 0, 0.5]), (None, [0] * 5)]
    assert decode(db, INTEGERS + DMLC, RECORDIO) == [(None, [1, -1]), (None, [1, -1804698900])]
    assert encode(db, "SELECT 1 AS label, '{1,2,3}'::int[] AS features", RECORDIO) == DENSE
    rows = "VALUES ('{0,0,7,0,0.5}'::real[]), ('{0,0,0,0,0}')"
    assert encode(db, rows, RECORDIO, sparse=True) == SPARSE
    assert encode(db, "SELECT 1, -1 AS b", RECORDIO, value_type="int32") == INTEGERS
    mixed = tensor(values=range(4), shape=[2, 2]) + tensor(values=[5, 6], keys=[3, 1], shape=[4])
    assert decode(db, mixed, RECORDIO) == [(None, [0, 1, 2, 3]), (None, [0, 6, 0, 5])]


@pytest.mark.parametrize("dtype", ["float32", "float64", "int64"])
@pytest.mark.parametrize("is_sparse", [False, True])
def test_we_and_the_sagemaker_sdk_read_each_other(db, dtype, is_sparse):
    random = np.random.default_rng(0)
    x = (random.integers(-300, 300, (3000, 9)) * (random.random((3000, 9)) < 0.3)).astype(dtype)
    y, file = random.integers(0, 135, 3000).astype(dtype), io.BytesIO()
    if is_sparse:
        sdk.write_spmatrix_to_sparse_tensor(file, scipy.sparse.csr_matrix(x), y)
    else:
        sdk.write_numpy_to_dense_tensor(file, x, y)
    assert decode(db, file.getvalue(), RECORDIO) == list(zip(y, x.tolist(), strict=True))
    db.run(
        "CREATE TABLE t AS SELECT * FROM keras.decode_records(%s, %s)", file.getvalue(), RECORDIO
    )
    ours = encode(db, "t", RECORDIO, sparse=is_sparse, value_type=dtype.replace("int64", "int32"))
    assert sdk.read_records(io.BytesIO(ours)) == sdk.read_records(io.BytesIO(file.getvalue()))
    np.testing.assert_array_equal(read_dense(io.BytesIO(encode(db, "t", RECORDIO)))[0], x)


@pytest.mark.parametrize(
    ("payload", "words"),
    [
        (DENSE * 20 + b"junk" + DENSE, "record 21 at byte 1120: the frame does not start"),
        (DENSE + DENSE[:3], "record 2 at byte 56: 3 bytes are left over"),
        (DENSE * 9 + DENSE[:-20], "record 10 at byte 504: the payload of 48 bytes is cut short"),
        (DENSE[:4] + b"\xff\xff\xff\x1f", "536870911 bytes is cut short"),
        (DENSE[:7] + b"\x80" + DENSE[8:], "flag 4"),
        (DENSE[:7] + b"\x60" + DENSE[8:], "flag 3"),
        (DMLC[:28] + DENSE, "flag 0"),
        (DMLC[:28], "before its last part"),
        (DENSE[:8] + b"\xff" * 48, "no protobuf"),
        (DENSE + tensor(values=[1, 2, 3]), "no label, but earlier records have a label"),
        (tensor(values=[1]) + tensor(values=[1, 2]), "2 features, not 1"),
        (tensor(values=[1], keys=[0]), "no shape"),
        (tensor(values=[1, 2], keys=[0], shape=[3]), "1 keys, but 2 values"),
        (tensor(values=[1], keys=[3], shape=[3]), "outside"),
        (tensor(values=[1], shape=[3]), "a shape of 3"),
        (tensor(shape=[2**40, 2**40]), "over"),
        (framed(lambda r: r.features["other"].float32_tensor.values.append(1)), "no features"),
        (framed(lambda r: r.features["values"].bytes.value.append(b"a")), "bytes, not numbers"),
        (framed(lambda r: r.features["values"].float64_tensor.values.append(1e300)), "too large"),
        (gzip.compress(DENSE)[:-9], "gzip"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_record_is_named(db, payload, words):
    db.refuses_call("decode_records", [payload, RECORDIO], "22000", words)


@pytest.mark.parametrize(
    ("payload", "content_type"),
    [
        ("1,2.5,\n0,-3,4e3\n", "text/CSV"),
        ('\ufeff"1","2.5",""\r\n\r\n0, -3, 4000\r\n,,\r\n  \r\n', "csv;charset=utf8; other=1"),
        ("1;2,5;nan\r0;-3;4000", "csv"),
        ("1\t2.5\t\n0\t-3\t+4000", "csv"),
        ("1|2.5|NaN\n\n\n0|-3|4000", "csv"),
        (" 1  2.5 nan \n0 -3   4000\n", "csv"),
        ("1:2.5:\n0:-3:4000", 'csv; delimiter=":"'),
        ("Report\n\ny;a;b\n1;2,5;\n0;-3;4000", "csv; skip_lines=1; header=present"),
        ("1,2.5,\n0,-3,4000".encode("utf-16"), "csv; charset=UTF-16"),
        (gzip.compress(b"1,2.5,\n0,-3,4000"), "csv"),
        ("+1 1:2.5 2:nan # note\r\n\n# more\n0\t2:1  1:-3 2:4e3 ", "text/x-libsvm"),
        ("1 0:2.5 1:nan\n0 qid:7 0:-3 1:4000", "libsvm"),
        ('{"label": 1, "features": [2.5, null]}\n\n{"label": 0, "data": {"features": '
         '{"keys": [1, 0], "values": [4000, -3], "shape": [2]}}}', "application/JSONLINES"),
        ('{"rows": [{"label": 1, "data": {"features": {"values": [2.5, null]}}}, '
         '{"label": [0], "features": [-3, 4000], "configuration": {}}]}', "application/json"),
    ],
)  # fmt: skip
def test_every_spelling_gives_the_clean_result(db, payload, content_type):
    assert decode(db, payload, content_type) == CLEAN


@pytest.mark.parametrize(
    ("payload", "content_type", "words"),
    [
        ("y,a,b\n1,2,3\n4,5,6", "csv", ["line 1, column 1", "header => true"]),
        ("My data\n1,2,3\n4,5,6", "csv", ["line 1", "skip_lines"]),
        ("1,2,3\n\n4,5\n6,7,8", "csv", ["line 3", "2 columns"]),
        ("1,2,3\n" * 300_000 + "4,2020-01-01,6", "csv", ["line 300001, column 2", "2020-01-01"]),
        ("1,2\n1,2\n1O,2", "csv", ["line 3, column 1"]),
        ("1;1,234\n0;5,678", "csv", ["line 1", "thousands", "decimal"]),
        ("1;1,5\n0;2.5", "csv", ["line 2, column 2"]),
        ("1,1e40", "csv", ["too large"]),
        ("1\n2", "csv", ["label_size => 0"]),
        ("1,2".encode("utf-16"), "csv", ["line 1", "charset"]),
        ("1 1:1\n" * 300_000 + "1 a:1", "libsvm", ["line 300001", '"a" is no index']),
        ("# top\n1 1:1\n1 -2:1", "libsvm", ["line 3", "index"]),
        ("1 1.5:1", "libsvm", ["line 1", "index"]),
        ("1 1:x", "libsvm", ['"x" is no value']),
        ("1 1:1\n1 2: 3", "libsvm", ["line 2", "colon"]),
        ("1 1:2:3", "libsvm", ["line 1", "colon"]),
        ("1,2 1:1", "libsvm", ["multi_label"]),
        ("1 1:1\n\n1 0:1", "libsvm; index_base=1", ["line 3", "index 0"]),
        ("1 1:1\n1 3:1", "libsvm; width=2", ["line 2", "index 3 is not from 1 to 2"]),
        ('{"features": [1]}\n{"features": [1,]}', "jsonl", ["line 2, column"]),
        ('{"features": [1]}\n\n{"features": ["a"]}', "jsonl", ["line 3", "no array of numbers"]),
        ("7", "jsonl", ["line 1", "no object"]),
        ("[" * 100_000, "jsonl", ["line 1"]),
        ('{"a": [], "b": []}', "json", ["one list"]),
        ('{"a": "text"}', "json", ["one list"]),
        ('{"a": [[1], [1, 2]]}', "json", ["instance 2"]),
        ("PAR1 not really", "parquet", ["invalid Parquet"]),
    ],
    ids=lambda value: value[:24] if isinstance(value, str) else "",
)
def test_a_bad_line_is_named(db, payload, content_type, words):
    payload = payload.encode() if isinstance(payload, str) else payload
    db.refuses_call("decode_records", [payload, content_type], "22000", *words)


def test_bad_arguments(db):
    db.refuses_call(
        "decode_records", [b"", "application/x-recordio"], "0A000", "x-recordio", "text/csv"
    )
    db.refuses_call("decode_records", [b"", None], "22004", "content_type")
    db.refuses_call("decode_records", [b"", "csv; charset=zlib"], "22023", "charset")
    db.refuses_call("decode_records", [b"", "csv"], "22023", "label_size", label_size=-1)
    db.refuses_call("encode_records", ["SELECT 'a'::text x", "libsvm"], "42804", '"x"')
    db.refuses_call(
        "encode_records", ["SELECT 3e9 x", RECORDIO], "22000", "int32", value_type="int32"
    )
    db.refuses_call("encode_records", ["SELECT 1e300 x", RECORDIO], "22000", "float64")


@pytest.mark.parametrize("content_type", ["csv", "libsvm", RECORDIO, "json", "jsonl"])
def test_nothing_gives_no_rows(db, content_type):
    empty = encode(db, "SELECT 1 AS label, '{1}'::real[] AS features WHERE false", content_type)
    assert [decode(db, payload, content_type) for payload in (b"", None, empty)] == [[]] * 3


def test_csv_with_other_numbers_of_labels(db):
    assert decode(db, "1\n\n3\n", "csv", label_size=0) == [(None, [1]), (None, [None]), (None, [3])]
    (row,) = db.call("decode_records", b"1,2,0.5,4", "csv; label_size=2", weights=True)
    assert (row["label"], row["labels"], row["weight"], row["features"]) == (None, [1, 2], 0.5, [4])


def test_libsvm_variants(db):
    assert decode(db, "1\n2 1 3", "libsvm") == [(1, [0, 0, 0]), (2, [1, 0, 1])]
    assert decode(db, "1:0.2 2:1\n9 2:3", "libsvm", label_size=0) == [
        (None, [0.2, 1]),
        (None, [0, 3]),
    ]
    assert decode(db, "1 2:1", "libsvm", width=3) == [(1, [0, 1, 0])]
    assert decode(db, "1 2:1\n" * 200_000 + "1 0:1", "libsvm")[0] == (1, [0, 0, 1])


@pytest.mark.parametrize("base", [0, 1])
def test_we_and_scikit_learn_read_each_other(db, base):
    x = scipy.sparse.random(500, 40, 0.2, "csr", "f", 0)
    dump_svmlight_file(x, y := np.arange(500) % 3 - 1, file := io.BytesIO(), zero_based=not base)
    db.run("CREATE TABLE t AS SELECT * FROM keras.decode_records(%s, 'libsvm')", file.getvalue())
    written = io.BytesIO(encode(db, "t", "libsvm", index_base=base))
    found, labels = load_svmlight_file(written, zero_based=not base, dtype="f")
    assert ((found != x).nnz, labels.tolist()) == (0, y.tolist())


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "content_type",
    ["csv", "csv; delimiter=tab; header=true", "libsvm", "pbr", "pbr; sparse=true", "json",
     "jsonl; sparse=true", "jsonl; compression=gzip", "parquet"],
)  # fmt: skip
def test_any_numbers_come_back(db, content_type, seed):
    random = np.random.default_rng(seed)
    values = random.integers(2**32, size=(400, 1 + 7**seed), dtype=np.uint32).view("f")
    values[random.random(values.shape) < 0.3] = 0
    values[(random.random(values.shape) < 0.1) | ~np.isfinite(values)], values[3] = np.nan, np.nan
    cells = np.where(np.isnan(values), None, values.astype(object)).tolist()
    db.create("t", "label real, features real[]", [(row[0], row[1:]) for row in cells])
    same = """SELECT count(*), count(*) FILTER (WHERE (a.label::real, a.features)
            IS NOT DISTINCT FROM (b.label, b.features))
        FROM keras.decode_records(keras.encode_records('t', %s), %s, sparse => false) a
        JOIN (SELECT *, row_number() OVER () AS number FROM t) b USING (number)"""
    assert db.rows(same, content_type, content_type) == [(400, 400)]


def test_columns_of_a_table(db):
    db.run("""CREATE TABLE t (id int PRIMARY KEY,
            y text, a real, b float8, c boolean, d text, e int[]);
        INSERT INTO t VALUES (1, 'a,b', 0.1, 0.123456789012, true, 'x"', '{1,NULL}')""")
    assert encode(db, "t", "csv", target="y") == b'"a,b",0.1,0.123456789012,1,"x""",1,\n'
    assert encode(db, "t", "csv", features=["e", "a"], header=True).startswith(b'"e_1","e_2","a"\n')
    assert encode(db, "t", "libsvm", target="a, c", features=["e"]).endswith(b",1 1:1 2:nan\n")
    assert encode(db, "t", "jsonl", features=["a", "d"]) == b'{"a":0.1,"d":"x\\""}\n'
    for kind in ("csv", "json", "parquet"):
        (row,) = db.call("decode_records", encode(db, "t", kind, target="y", features=["a"]), kind)
        assert (row["label_text"], row["features"]) == ("a,b", [0.1])


def test_wide_sparse_rows_are_made_dense_a_few_at_a_time(db):
    payload = b"".join(b"1 %d:2\n" % (at * 500 + 1) for at in range(1001))
    total = "SELECT sum(cardinality(features)) FROM keras.decode_records(%s, 'libsvm')"
    assert peak_private_bytes(db.pid, lambda: db.run(total, payload)) < 100e6
    assert db.value(total, payload) == 1001 * 500_001
    db.refuses_call("decode_records", [b"1 2000000000:1", "libsvm"], "54000", "sparse => true")
    (row,) = db.call("decode_records", b"1 2000000000:3", "libsvm", sparse=True)
    assert (row["indices"], row["features"], row["width"]) == ([2 * 10**9], [3], 2 * 10**9)
    assert re.search(r"Threads:\s*1\n", Path(f"/proc/{db.pid}/status").read_text())


def test_rows_stream_and_a_limit_ends_the_work(db):
    payload = b"1,2\n" * 2_000_000 + b"bad"
    assert db.rows("SELECT label FROM keras.decode_records(%s, 'csv') LIMIT 1", payload) == [(1,)]
    db.run(
        "CREATE TABLE files AS SELECT convert_to(g || ',2', 'utf8') f FROM generate_series(1, 50) g"
    )
    assert db.value("SELECT sum(label) FROM files, keras.decode_records(f, 'csv')") == 1275
