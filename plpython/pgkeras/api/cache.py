"""keras.cache_load, keras.cache_stats and keras.cache_drop."""

from typing import Any

from pgkeras.api.packed import PackedSource, open_examples
from pgkeras.api.training.options import Arguments, Options
from pgkeras.api.training.selection import Selection
from pgkeras.db import engine, spi
from pgkeras.db.boundary import sql_function
from pgkeras.db.cache import Listed, Purpose, cached_tables, cannot_cache
from pgkeras.db.names import input_name
from pgkeras.db.raw_rows import RawRows
from pgkeras.db.tables import Table, find_table
from pgkeras.errors import PgKerasError, SqlState

_SHOWN = ("phase", "rows", "rows_in_memory", "rows_on_disk", "bytes_in_memory", "bytes_on_disk")


@sql_function(needs="predict")
def cache_stats() -> list[spi.Row]:
    if not engine.is_running():
        return []
    with engine.lease() as lease:
        return [_row(entry) for entry in cached_tables(lease) if entry.may_see]


@sql_function(needs="train")
def cache_load(
    source: str | None,
    target: str | None,
    features: list[Any] | None,
    exclude: list[Any] | None,
    pin: bool | None,
) -> list[spi.Row]:
    rows, purpose = open_examples(source), Purpose.PIN if pin else Purpose.WARM
    table = rows.packed.table if isinstance(rows, PackedSource) else rows.table
    if table is None:
        raise cannot_cache(rows.title, "only a table's rows can be shown to be unchanged")
    with engine.lease() as lease:
        if isinstance(rows, PackedSource):
            rows.packed.load(lease, purpose)
        else:
            options = Options(Arguments(None, source, target, features, exclude))
            reading = Selection(rows, options, None, needs_target=False).reading()
            RawRows(lease, rows, [reading], purpose=purpose)
        found = [_row(entry) for entry in cached_tables(lease) if _is_of(entry, table)]
    if not found and table.has_rows():
        raise PgKerasError(
            f"the cache has no room for {table.title}",
            "Free some with keras.cache_drop(), or ask an administrator to change keras.settings.",
            SqlState.OVER_LIMIT,
        )
    return found


@sql_function(needs="train")
def cache_drop(source: str | None) -> int:
    table = None if source is None else find_table(input_name(source, "source"))
    if source is not None and table is None:
        raise PgKerasError(
            f"table '{source}' does not exist", "See keras.cache_stats().", SqlState.NO_TABLE
        )
    if not engine.is_running():
        return 0
    with engine.lease() as lease:
        named = [entry for entry in cached_tables(lease) if not table or _is_of(entry, table)]
        if table and any(entry.may_see and not entry.may_drop for entry in named):
            raise PgKerasError(
                f"must be owner of {table.title}, or have loaded or pinned it",
                "Ask its owner, or leave it: rows that nobody uses are freed in time.",
                SqlState.NO_PRIVILEGE,
            )
        return lease.drop([entry.key for entry in named if entry.may_drop])


def _is_of(entry: Listed, table: Table) -> bool:
    return entry.source is not None and entry.key.relation == table.oid


def _row(entry: Listed) -> spi.Row:
    figures = entry.statistics
    return {"database": entry.database, "source": entry.source} | {
        name: getattr(figures, name) for name in ("columns", *_SHOWN, "hits", "pinned")
    }
