"""pgkeras load."""

import datetime as dt
import gzip
import subprocess
import sys
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

CLEAN = (
    "Name,Zip code,Amount,Count,Day,Paid\n"
    '"Ann, B",01234,1234.5,1,2024-01-31,true\n'
    "Bo,20000,,3000000000,2024-02-01,false\n"
)
COLUMNS = [
    *(("name", "text"), ("zip_code", "text"), ("amount", "double precision")),
    *(("count", "bigint"), ("day", "date"), ("paid", "boolean")),
]
ROWS = [
    ("Ann, B", "01234", 1234.5, 1, dt.date(2024, 1, 31), True),
    ("Bo", "20000", None, 3 * 10**9, dt.date(2024, 2, 1), False),
]


@pytest.fixture
def load(server, db, tmp_path):
    def run(content, *options, name="My sales.csv"):
        (path := tmp_path / name).write_bytes(
            content.encode() if isinstance(content, str) else content
        )
        schema = db.value("SELECT current_schema")
        dsn = f"{server.dsn(user='analyst')} options=-csearch_path={schema}"
        command = [Path(sys.executable).with_name("pgkeras"), "load", path, "--dsn", dsn, *options]
        done = subprocess.run(command, capture_output=True, text=True)
        assert "Traceback" not in done.stderr
        return done.returncode, done.stdout + done.stderr

    return run


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        gzip.compress(CLEAN.encode()),
        "\ufeffSales;;;;;\r\n\r\nNAME;Zip code;Amount;Count;Day;Paid;\r\n"
        "Ann, B;01234;1.234,5;1;31.01.2024;YES;\r\n;;;;;;\r\n"
        "Bo;20000;NA;3.000.000.000;1.2.2024;No;",
        "Name\tZip code\tAmount\tCount\tDay\tPaid\n"
        " Ann, B \t01234\t1,234.5\t1.0\t1/31/2024\tTrue\n\n"
        "Bo\t20000\t#N/A\t3000000000\tFeb 1, 2024\tFalse\n"
        "Total\t\t1,234.5\t\t\t\n",
    ],
    ids=["clean", "gzip", "european", "american"],
)
def test_csv_as_people_save_it(db, load, content):
    status, said = load(content)
    assert status == 0, said
    assert (db.columns("my_sales"), db.rows("TABLE my_sales")) == (COLUMNS, ROWS)


@pytest.mark.parametrize(
    ("content", "words", "options", "first"),
    [
        ("a\n01/02/2024", "--dates", ["--dates", "mdy"], dt.date(2024, 1, 2)),
        ("a;b\n1.234;x", "--decimal", ["--decimal", ","], 1234),
        ('a,b\n"1,234",x', "--decimal", ["--decimal", "."], 1234),
        ("1,2\n3,4", "--no-header", ["--no-header"], 1),
        ("a\né".encode("cp1252"), "line 2", ["--charset", "cp1252"], "é"),
    ],
)
def test_what_is_ambiguous_needs_an_option(db, load, content, words, options, first):
    status, said = load(content)
    assert (status, words in said, db.tables()) == (1, True, set()), said
    assert load(content, *options)[0] == 0
    assert db.value("TABLE my_sales") == first


def test_the_whole_file_decides_a_type(db, load):
    status, _ = load("a,b,c,a\n" + "1,2,NA,4\n" * 200_000 + "1.5,7x,NA,4\n", "--table", '"T"')
    assert [kind for _, kind in db.columns('"T"')] == [
        "double precision",
        "text",
        "text",
        "integer",
    ]
    assert (status, db.value('SELECT count(c) FROM "T"')) == (0, 200_001)
    assert "line 3" in load("a,b\n1,2\n3\n4,5")[1]


def test_an_existing_table(db, load):
    load(CLEAN)
    assert "--if-exists" in load(CLEAN)[1]
    load(CLEAN, "--if-exists", "append")
    assert load("day\n2023-02-29", "--if-exists", "replace")[0] == 1
    assert db.rows("TABLE my_sales") == ROWS * 2
    load("z\n1", "--if-exists", "replace")
    assert db.rows("TABLE my_sales") == [(1,)]


def test_parquet_keeps_its_types(db, load):
    moment = dt.datetime(2024, 1, 2, 3, 4, 5, 6, dt.UTC)
    row = (7, 0.1, "", Decimal("1.50"), moment, moment.date(), [1.5, 2], [1, None], b"\0", {"k": 1})
    table = pa.table({f"c{at}": [value, None] for at, value in enumerate(row)})
    pq.write_table(table, sink := pa.BufferOutputStream())
    status, said = load(sink.getvalue().to_pybytes(), name="t.bin")
    assert (status, db.rows("TABLE t")) == (0, [row, (None,) * len(row)]), said
