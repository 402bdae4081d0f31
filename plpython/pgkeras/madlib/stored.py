"""Models as tables hold them. Users can edit these, so they are read and checked at every call."""

from dataclasses import dataclass
from typing import ClassVar

from pgkeras.db import spi
from pgkeras.db.modules import installed_code
from pgkeras.db.names import input_name
from pgkeras.db.tables import Table, open_table
from pgkeras.engine.client import Job
from pgkeras.errors import PgKerasError, SqlState
from pgkeras.madlib.checks import require_fitting_weights
from pgkeras.madlib.encoding import read_encoding
from pgkeras.model.architecture import parse_architecture
from pgkeras.model.specs import Architecture, Signature

FROM_FIT = "Name a table that madlib_keras_fit wrote."
_SUMMARY_COLUMNS = (
    "dependent_varname",
    "dependent_vartype",
    "model_id",
    "model_arch_table",
    "normalizing_const",
    "compile_params",
    "metrics_type",
)


@dataclass(frozen=True)
class StoredModel:
    SELECT: ClassVar = "model_arch::pg_catalog.text, model_weights::pg_catalog.bytea"

    json: str
    architecture: Architecture
    weights: bytes | None
    table: Table  # that the weights came from

    @classmethod
    def from_row(cls, row: spi.Row, table: Table) -> "StoredModel":
        if not (text := row["model_arch"]):
            raise _incomplete(table)
        return cls(text, parse_architecture(text, installed_code()), row["model_weights"], table)

    def with_weights(self) -> "StoredModel":
        if not self.weights:
            raise _incomplete(self.table)
        return self

    def load(self, job: Job, use_gpus: bool | None, seed: int = 0) -> Signature:
        signature = job.build(self.architecture, seed, bool(use_gpus))
        if self.weights is not None:
            require_fitting_weights(signature, self.weights, self.table)
            job.set_weights(self.weights)
        return signature


class TrainedModel:
    """A model table with its summary. `mst_key` picks one model from a table of several."""

    def __init__(
        self, model_table: str | None, mst_key: int | None, needs_features: bool = False
    ) -> None:
        table = open_table(input_name(model_table, "model_table"), FROM_FIT)
        table.require_columns(["model_weights", "model_arch"], FROM_FIT)
        if ("mst_key" in table.columns) != (mst_key is not None):
            raise PgKerasError(
                f"mst_key is {'missing' if mst_key is None else 'superfluous'} for table {table}",
                "Give mst_key if, and only if, the model table has that column.",
            )
        summary = table.companion("_summary", FROM_FIT)
        info = summary if mst_key is None else table.companion("_info", FROM_FIT)
        summary.require_columns([c for c in _SUMMARY_COLUMNS if c not in info.columns], FROM_FIT)
        self.encoding = read_encoding(summary, FROM_FIT, needs_features)
        info.require_columns(["compile_params"], FROM_FIT)
        settings = row_of(info, mst_key, "compile_params::pg_catalog.text")
        self.compile_params: str | None = settings["compile_params"]
        self.object_table: str | None = None
        if "object_table" in summary.columns:
            self.object_table = summary.only_row("object_table::pg_catalog.text")["object_table"]
        row = row_of(table, mst_key, StoredModel.SELECT)
        self.stored = StoredModel.from_row(row, table).with_weights()


def row_of(table: Table, mst_key: int | None, select: str) -> spi.Row:
    if mst_key is None:
        return table.only_row(select)
    return table.row_with("mst_key", mst_key, select, "Give a key from the model's _info table.")


def _incomplete(table: Table) -> PgKerasError:
    return PgKerasError(
        f"the model in table {table} lacks its architecture or its weights",
        "Both are needed: store model_arch and model_weights.",
        SqlState.NULL_VALUE,
    )
