"""train_test_split: random training and test sets that never share a source row."""

from decimal import Decimal

from pgkeras.db import output, spi
from pgkeras.db.boundary import sql_function
from pgkeras.db.names import identifier, input_name, output_name
from pgkeras.db.tables import Table, open_table
from pgkeras.errors import PgKerasError
from pgkeras.model.sql_list import split_list

_EQUALS = "OPERATOR(pg_catalog.=)"


@sql_function(needs="predict")
def train_test_split(
    source_table: str | None,
    output_table: str | None,
    train_proportion: float | None,
    test_proportion: float | None,
    grouping_cols: str | None,
    target_cols: str | None,
    with_replacement: bool | None,
    separate_output_tables: bool | None,
) -> None:
    train, test = _proportions(train_proportion, test_proportion)
    source = open_table(input_name(source_table, "source_table"))
    name = output_name(output_table, "output_table")
    names = (
        [name.companion("_train"), name.companion("_test")] if separate_output_tables else [name]
    )
    tables = [output.claim(name).sql for name in names]
    groups = _columns(source, grouping_cols, "grouping_cols")
    targets = (
        [] if (target_cols or "").strip() == "*" else _columns(source, target_cols, "target_cols")
    )
    columns = list(dict.fromkeys(groups + (targets or list(source.columns))))

    listed = ", ".join(map(spi.quote, columns))
    picked = ", ".join(f"c{at}" for at in range(len(columns)))
    if separate_output_tables:
        write = (
            f", train AS (INSERT INTO {tables[0]} SELECT {picked} FROM sample WHERE in_training) "
            f"INSERT INTO {tables[1]} SELECT {picked} FROM sample WHERE NOT in_training"
        )
    else:
        output.require_distinct([*columns, "split"], "Leave it out, or use separate_output_tables.")
        listed += ", 0 AS split"
        write = f"INSERT INTO {tables[0]} SELECT {picked}, in_training::pg_catalog.int4 FROM sample"
    for table in tables:
        spi.query(f"CREATE TABLE {table} AS SELECT {listed} FROM {source.sql} WITH NO DATA")
    spi.query(
        f"{_sample(source, columns, groups)} {write}",
        (train, "numeric"),
        (test, "numeric"),
        (bool(groups), "bool"),
        (bool(with_replacement), "bool"),
    )


def _sample(source: Table, columns: list[str], groups: list[str]) -> str:
    """Numbers each group's rows at random, and joins them to the places that are picked."""
    keys = ", ".join(f"s.{spi.quote(column)}" for column in groups) or "NULL::pg_catalog.int4"
    return f"""
        WITH numbered AS MATERIALIZED (
            SELECT {", ".join(f"s.{spi.quote(name)} AS c{at}" for at, name in enumerate(columns))},
                pg_catalog.dense_rank() OVER (ORDER BY {keys}) AS stratum,
                pg_catalog.row_number() OVER (
                    PARTITION BY {keys} ORDER BY pg_catalog.random()) AS place
            FROM {source.sql} s
        ), picks AS MATERIALIZED (  -- or a plan may draw them again for each row
            SELECT stratum, pick.*
            FROM (SELECT stratum, pg_catalog.count(*) AS size FROM numbered GROUP BY 1 ORDER BY 1) g
            CROSS JOIN keras._split_picks(g.size, $1, $2, $3, $4) pick
        ), sample AS (
            SELECT n.*, p.in_training FROM picks p
            JOIN numbered n ON n.stratum {_EQUALS} p.stratum AND n.place {_EQUALS} p.place
        )"""


def _proportions(train: float | None, test: float | None) -> tuple[Decimal, Decimal]:
    for argument, value in (("train_proportion", train or 0), ("test_proportion", test)):
        if value is not None and not 0 < value < 1:
            raise PgKerasError(
                f"{argument} must be strictly between 0 and 1", "Give a fraction such as 0.8."
            )
    # As decimals, so that 1 - 0.7 is 0.3 and rounding up adds no row.
    training = Decimal(f"{train:.15g}")
    testing = 1 - training if test is None else Decimal(f"{test:.15g}")
    if training + testing > 1:
        raise PgKerasError(
            "train_proportion and test_proportion add up to more than 1",
            "Leave test_proportion NULL to test on all other rows.",
        )
    return training, testing


def _columns(source: Table, text: str | None, argument: str) -> list[str]:
    items = split_list(text, argument) if text and text.strip() else []
    columns = [identifier(item) or item for item in items]
    source.require_columns(columns, f"List columns of the source in {argument}.")
    return columns
