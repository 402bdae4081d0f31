"""The two tables that madlib_keras_fit writes, and what a warm start reads back from them."""

from dataclasses import dataclass, field

from pgkeras import __version__
from pgkeras.db import output, spi
from pgkeras.db.names import output_name
from pgkeras.db.output import Field
from pgkeras.db.tables import Table, open_table
from pgkeras.madlib.figures import Figures
from pgkeras.madlib.stored import FROM_FIT
from pgkeras.model.specs import Scores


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


class ModelTables:
    def __init__(self, typed: str | None, warm_start: bool) -> None:
        name = output_name(typed, "model")
        self.existing: list[Table] = []
        if warm_start:
            hint = f"A warm start goes on from an earlier fit. {FROM_FIT}"
            model = open_table(name, hint)
            model.require_columns(["model_weights"], FROM_FIT)
            self.existing = [model, model.companion("_summary", hint)]
            for table in self.existing:
                table.lock_out_writers()  # so that two warm starts take turns
        else:
            self._new = [output.claim(name), output.claim(name.companion("_summary"))]

    def stored_state(self) -> tuple[bytes, bytes | None]:
        """The weights and the optimizer's state, which MADlib's own tables lack."""
        model = self.existing[0]
        state = "optimizer_state" if "optimizer_state" in model.columns else "NULL"
        row = model.only_row(f"model_weights::pg_catalog.bytea, {state}::pg_catalog.bytea AS state")
        return row["model_weights"] or b"", row["state"]

    def write(self, architecture_json: str, outcome: Outcome, summary: list[Field]) -> None:
        state = outcome.optimizer_state
        if state and len(state) + len(outcome.weights) > output.MAX_ROW_BYTES:
            spi.info("the optimizer's state is too large to store; a warm start will begin it anew")
            state = None
        model = [
            Field("model_weights", "bytea", outcome.weights),
            Field("model_arch", "json", architecture_json),
            Field("optimizer_state", "bytea", state),
        ]
        for at, fields in enumerate([model, summary]):
            if self.existing:
                output.replace_with_row(self.existing[at], fields)
            else:
                output.create_with_row(self._new[at], fields)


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
    return [*fields, Field("metrics_iters", "int4[]", outcome.iterations)]


def further_metric_fields(outcome: Outcome, figures: Figures) -> list[Field]:
    return [
        Field(f"{side}_all_metrics", "jsonb", figures.history_as_json(history))
        for side, history in _sides(outcome)
        if figures.needs_column
    ]


def _sides(outcome: Outcome) -> list[tuple[str, list[Scores]]]:
    return [("training", outcome.training), ("validation", outcome.validation)]
