"""Selection tables: the configurations that madlib_keras_fit_multiple_model trains."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import count, islice, product, takewhile
from typing import Any

from pgkeras.db import output, spi
from pgkeras.db.boundary import sql_function
from pgkeras.db.names import TableName, input_name, output_name
from pgkeras.db.output import Field
from pgkeras.db.tables import Table, find_table, open_table
from pgkeras.errors import PgKerasError, SqlState, excerpt
from pgkeras.madlib.configuration import parse_allowed_fit_params
from pgkeras.madlib.grids import Choice, Grids
from pgkeras.madlib.objects import open_functions
from pgkeras.madlib.params import Functions, fingerprint, parse_compile_params
from pgkeras.search.space import MAX_CONFIGURATIONS, Sampler, grid, too_many

_COLUMNS = ("mst_key", *Choice._fields)
_HINT = "Make it with load_model_selection_table or generate_model_configs."


@sql_function(needs="train")
def load_model_selection_table(
    model_arch_table: str | None,
    model_selection_table: str | None,
    model_id_list: list[Any] | None,
    compile_params_list: list[Any] | None,
    fit_params_list: list[Any] | None,
    object_table: str | None,
) -> None:
    ids, functions = model_ids(model_arch_table, model_id_list), open_functions(object_table)
    name, summary = claim_selection(model_selection_table)
    lists = [
        _distinct(compile_params_list, "compile", functions),
        _distinct(fit_params_list, "fit", functions),
    ]
    if len(ids) * len(lists[0]) * len(lists[1]) > MAX_CONFIGURATIONS:
        raise too_many()
    _create(name)
    _append(name, map(Choice._make, product(ids, *lists)))
    write_summary(summary, model_arch_table, functions)


@sql_function(needs="train")
def generate_model_configs(
    model_arch_table: str | None,
    model_selection_table: str | None,
    model_id_list: list[Any] | None,
    compile_params_grid: str | None,
    fit_params_grid: str | None,
    search_type: str | None,
    num_configs: int | None,
    random_state: int | None,
    object_table: str | None,
) -> None:
    ids = model_ids(model_arch_table, model_id_list)
    functions = open_functions(object_table, may_qualify=True)
    search = _search(search_type, num_configs, random_state)
    name = output.in_schema(output_name(model_selection_table, "model_selection_table"))
    table, summary = find_table(name), find_table(name.companion("_summary"))
    present: set[object] = set()
    if table:
        table.require_columns(_COLUMNS, _HINT)
        table.lock_out_writers()
        present = set(map(_identity, _rows(table).values()))
    if table and summary:
        _require_same_tables(summary, model_arch_table, functions)
    else:
        write_summary(output.claim(name.companion("_summary")), model_arch_table, functions)
    if not table:
        _create(output.claim(name))

    def is_new(choice: Choice) -> bool:
        check_choice(choice, functions)
        before = len(present)
        present.add(_identity(choice))
        return len(present) > before

    found = filter(is_new, search(Grids(ids, compile_params_grid, fit_params_grid)))
    _append(name, islice(found, num_configs))


def read_selection(typed: str | None) -> tuple[dict[int, Choice], str | None, Functions]:
    """The rows by their keys, the architecture table, and the functions."""
    table = open_table(input_name(typed, "model_selection_table"), _HINT)
    table.require_columns(_COLUMNS, _HINT)
    summary = table.companion("_summary", _HINT)
    summary.require_columns(["model_arch_table"], _HINT)
    recorded = summary.only_row()
    functions = open_functions(recorded.get("object_table"), may_qualify=True)
    return _rows(table), recorded["model_arch_table"], functions


def model_ids(model_arch_table: str | None, listed: list[Any] | None) -> list[int]:
    table = open_table(input_name(model_arch_table, "model_arch_table"))
    table.require_columns(["model_id"], "Name a table that load_keras_model wrote.")
    if not listed or not all(isinstance(item, int) for item in listed):
        raise PgKerasError("model_id_list is NULL or empty, or holds NULL", "Write ARRAY[1, 2].")
    stored = {row["model_id"] for row in spi.query(f"SELECT model_id FROM {table.sql}")}
    if missing := sorted(set(listed) - stored):
        raise PgKerasError(
            f"table {table} has no model_id {excerpt(', '.join(map(str, missing)))}",
            "Give ids that load_keras_model reported.",
            SqlState.NO_OBJECT,
        )
    return sorted(set(listed))


def claim_selection(typed: str | None) -> tuple[TableName, TableName]:
    name = output_name(typed, "model_selection_table")
    return output.claim(name), output.claim(name.companion("_summary"))


def check_choice(choice: Choice, functions: Functions) -> None:
    _check(choice.compile_params, "compile", functions)
    _check(choice.fit_params, "fit", functions)


def write_summary(name: TableName, model_arch_table: str | None, functions: Functions) -> None:
    fields = [
        Field("model_arch_table", "varchar", model_arch_table),
        Field("object_table", "varchar", functions.object_table),
    ]
    output.create_with_row(name, fields)


def _search(
    kind: str | None, wanted: int | None, seed: int | None
) -> Callable[[Grids], Iterable[Choice]]:
    kind = "grid" if kind is None else kind.strip().lower()
    if kind and "grid".startswith(kind):
        if wanted is not None or seed is not None:
            raise PgKerasError(
                "a grid search takes no num_configs and no random_state", "Leave them NULL."
            )
        return lambda grids: grid(grids.define)
    if not kind or not "random".startswith(kind):
        raise PgKerasError(f'unknown search_type "{excerpt(kind)}"', "Use 'grid' or 'random'.")
    if wanted is None or wanted < 1:
        raise PgKerasError("a random search needs a positive num_configs", "Say how many to draw.")
    if wanted > MAX_CONFIGURATIONS:
        raise too_many()

    def draws(grids: Grids) -> Iterable[Choice]:
        sampler = Sampler(grids.define, spi.random_seed() if seed is None else seed)
        return filter(None, takewhile(bool, map(partial(sampler.ask, may_repeat=False), count())))

    return draws


def _check(text: str, kind: str, functions: Functions) -> None:
    spi.check_cancel()
    try:
        if kind == "compile":
            parse_compile_params(text, functions)
        else:
            parse_allowed_fit_params(text)
    except PgKerasError as error:
        message = f"invalid {kind} params '{excerpt(text, 500)}': {error}"
        raise PgKerasError(message, error.hint, error.sqlstate, error.detail) from None


def _distinct(texts: list[Any] | None, kind: str, functions: Functions) -> list[str]:
    """Of strings that mean the same, the last stands in the place of the first."""
    if not texts or not all(isinstance(text, str) for text in texts):
        raise PgKerasError(
            f"{kind}_params_list is NULL or empty, or holds NULL", "Give an array of strings."
        )
    for text in texts:
        _check(text, kind, functions)
    return list({fingerprint(text): text for text in texts}.values())


def _identity(choice: Choice) -> object:
    return choice.model_id, fingerprint(choice.compile_params), fingerprint(choice.fit_params)


def _rows(table: Table) -> dict[int, Choice]:
    rows = spi.query(
        "SELECT mst_key::pg_catalog.int4, model_id::pg_catalog.int4, "
        "compile_params::pg_catalog.text, "
        f"fit_params::pg_catalog.text FROM {table.sql} ORDER BY 1 LIMIT {MAX_CONFIGURATIONS + 1}"
    )
    if len(rows) > MAX_CONFIGURATIONS:
        raise too_many()
    choices = {
        r["mst_key"]: Choice(r["model_id"], r["compile_params"] or "", r["fit_params"] or "")
        for r in rows
    }
    if None in choices or len(choices) < len(rows):
        raise PgKerasError(
            f"table {table} has an mst_key that is NULL or occurs twice",
            "Give each row a key of its own.",
            SqlState.BAD_DATA,
        )
    return choices


def _require_same_tables(
    summary: Table, model_arch_table: str | None, functions: Functions
) -> None:
    summary.require_columns(["model_arch_table", "object_table"], _HINT)
    recorded = summary.only_row()
    theirs, ours = (
        find_table(input_name(typed, "model_arch_table"))
        for typed in (recorded["model_arch_table"], model_arch_table)
    )
    if not theirs or not ours or theirs.oid != ours.oid:
        raise PgKerasError(
            f"table {summary} records architecture table '{recorded['model_arch_table']}'",
            "Append with that table, or choose another model_selection_table.",
        )
    if functions.object_table and recorded["object_table"] is None:
        spi.query(f"UPDATE {summary.sql} SET object_table = $1", (functions.object_table, "text"))
    elif functions.object_table not in (None, recorded["object_table"]):
        raise PgKerasError(
            f"table {summary} records object table '{recorded['object_table']}'",
            "Append with that table, or choose another model_selection_table.",
        )


def _create(name: TableName) -> None:
    spi.query(
        f"CREATE TABLE {name.sql} (mst_key serial, model_id integer, compile_params varchar, "
        "fit_params varchar, UNIQUE (model_id, compile_params, fit_params))"
    )


def _append(name: TableName, choices: Iterable[Choice]) -> None:
    columns: Sequence[Sequence[Any]] = list(zip(*choices, strict=True))
    if columns:
        kinds = zip(Choice._fields, ("int4", "varchar", "varchar"), columns, strict=True)
        output.insert_columns(
            name, [Field(column, kind, list(values)) for column, kind, values in kinds]
        )
