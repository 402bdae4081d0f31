"""The two tables that madlib_keras_fit writes, and what a warm start reads back from them."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from pgkeras import __version__
from pgkeras.db import output, spi
from pgkeras.db.names import TableName, output_name
from pgkeras.db.output import Field
from pgkeras.db.tables import Table, open_table
from pgkeras.madlib.figures import Figures
from pgkeras.madlib.stored import FROM_FIT, row_of
from pgkeras.model.specs import Scores
from pgkeras.model.trials import Iteration


@dataclass
class Outcome:
    """What training gave. The empty one stands in when the writing is rehearsed."""

    weights: bytes = b""
    optimizer_state: bytes | None = None
    output_widths: list[int] = field(default_factory=list)
    started: str | None = None
    ended: str | None = None
    iterations: list[int] = field(default_factory=list)
    elapsed: list[float] = field(default_factory=list)
    training: list[Scores] = field(default_factory=list)
    validation: list[Scores] = field(default_factory=list)

    def record(self, iteration: Iteration, elapsed: float, earlier_iterations: int = 0) -> None:
        for history, scores in zip(
            (self.training, self.validation), iteration.scores, strict=False
        ):
            history.append(scores)
        if iteration.scores:
            self.iterations.append(earlier_iterations + iteration.number)
            self.elapsed.append(elapsed)


class ModelTables:
    """The model's table, its summary and, for several models, their _info table."""

    def __init__(self, typed: str | None, warm_start: bool, has_several: bool = False) -> None:
        name = output_name(typed, "model_output_table" if has_several else "model")
        self.info_name = name.companion("_info")
        suffixes = ["_summary", "_info"][: 1 + has_several]
        self.existing: list[Table] = []
        if warm_start:
            hint = f"A warm start goes on from an earlier fit. {FROM_FIT}"
            model = open_table(name, hint)
            model.require_columns(
                ["model_weights", *["mst_key", "model_arch"] * has_several], FROM_FIT
            )
            self.existing = [model, *(model.companion(suffix, hint) for suffix in suffixes)]
            for table in self.existing:
                table.lock_out_writers()  # so that two warm starts take turns
        else:
            self._new = [output.claim(each) for each in (name, *map(name.companion, suffixes))]

    def stored_state(self, mst_key: int | None = None) -> tuple[bytes, bytes | None]:
        """The weights and the optimizer's state, which MADlib's own tables lack."""
        model = self.existing[0]
        state = "optimizer_state" if "optimizer_state" in model.columns else "NULL"
        select = f"model_weights::pg_catalog.bytea, {state}::pg_catalog.bytea AS state"
        row = row_of(model, mst_key, select)
        return row["model_weights"] or b"", row["state"]

    def write(self, architecture_json: str, outcome: Outcome, summary: list[Field]) -> None:
        model = [
            Field("model_weights", "bytea", outcome.weights),
            Field("model_arch", "json", architecture_json),
            state_field(outcome.weights, outcome.optimizer_state),
        ]
        for at, fields in enumerate([model, summary]):
            output.insert_row(self.emptied(at, fields), fields)

    def emptied(
        self, at: int, fields: Sequence[Field], primary_key: str | None = None
    ) -> TableName:
        """One of the tables, ready for its rows."""
        if self.existing and output.empty_or_drop(self.existing[at], fields):
            return self.existing[at].name
        name = self.existing[at].name if self.existing else self._new[at]
        output.create(name, fields)
        if primary_key:
            spi.query(f"ALTER TABLE {name.sql} ADD PRIMARY KEY ({primary_key})")
        return name


def state_field(weights: bytes | None, state: bytes | None) -> Field:
    if state and weights and len(state) + len(weights) > output.MAX_ROW_BYTES:
        spi.info("the optimizer's state is too large to store; a warm start will begin it anew")
        state = None
    return Field("optimizer_state", "bytea", state)


def clock() -> str:
    return str(spi.scalar("SELECT pg_catalog.clock_timestamp()::pg_catalog.timestamp"))


def run_fields(outcome: Outcome) -> list[Field]:
    return [
        Field("model_type", "text", "madlib_keras"),
        Field("model_size", "float8", len(outcome.weights) / 1024),
        Field("start_training_time", "timestamp", outcome.started),
        Field("end_training_time", "timestamp", outcome.ended),
        Field("metrics_elapsed_time", "float8[]", outcome.elapsed),
        Field("madlib_version", "text", __version__),
        Field("num_classes", "int4[]", outcome.output_widths),
    ]


def history_fields(outcome: Outcome, figures: Figures) -> list[Field]:
    fields = []
    for side, history in _sides(outcome):
        losses = [scores.loss for scores in history]
        metrics = [figures.first(scores) for scores in history] if figures.metrics_type else []
        fields += [
            Field(f"{side}_metrics_final", "float8", metrics[-1] if metrics else None),
            Field(f"{side}_loss_final", "float8", losses[-1] if losses else None),
            Field(f"{side}_metrics", "float8[]", metrics or None),
            Field(f"{side}_loss", "float8[]", losses or None),
        ]
    return fields


def further_metric_fields(outcome: Outcome, figures: Figures) -> list[Field]:
    return [
        Field(f"{side}_all_metrics", "jsonb", figures.history_as_json(history))
        for side, history in _sides(outcome)
    ]


def _sides(outcome: Outcome) -> list[tuple[str, list[Scores]]]:
    return [("training", outcome.training), ("validation", outcome.validation)]
