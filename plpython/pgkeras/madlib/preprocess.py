"""training_preprocessor_dl and validation_preprocessor_dl: one row an example in, buffers out."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from pgkeras.db import engine, output, spi
from pgkeras.db.boundary import sql_function
from pgkeras.db.machines import settled_rules
from pgkeras.db.names import input_name, output_name
from pgkeras.db.output import Field
from pgkeras.db.source import ArrayReader, expressions, row_key, scan
from pgkeras.db.tables import empty_table, open_table
from pgkeras.errors import PgKerasError
from pgkeras.madlib.buffers import BufferWriter, PackedColumn, column_names
from pgkeras.madlib.encoding import read_encoding
from pgkeras.madlib.labels import MAX_CLASSES, ArrayLabel, label_encoder
from pgkeras.model.shuffle import RowSpool


@sql_function(needs="train")
def training_preprocessor_dl(
    source_table: str | None,
    output_table: str | None,
    dependent_varname: str | None,
    independent_varname: str | None,
    buffer_size: int | None,
    normalizing_const: float | None,
    num_classes: list[int | None] | None,
    distribution_rules: str | None,
) -> None:
    constant = checked_constant(normalizing_const)
    packer = _Packer(
        source_table,
        output_table,
        dependent_varname,
        independent_varname,
        buffer_size,
        constant,
        distribution_rules,
    )
    widths = num_classes or [None] * len(packer.labels)
    if len(widths) != len(packer.labels) or not all(
        width is None or (isinstance(width, int) and width <= MAX_CLASSES) for width in widths
    ):
        raise PgKerasError(
            f"num_classes must have an entry of at most {MAX_CLASSES} for each label",
            f"Give {len(packer.labels)} entries, or NULL.",
        )

    def settle_classes(rows: int) -> list[int]:
        for label, width in zip(packer.labels, widths, strict=True):
            label.learn(width, rows)
        if len(widths) == 1 and isinstance(packer.labels[0], ArrayLabel) and not num_classes:
            return []
        return [label.shape[-1] for label in packer.labels]

    packer.pack(np.random.default_rng(spi.random_seed()), settle_classes)


@sql_function(needs="predict")
def validation_preprocessor_dl(
    source_table: str | None,
    output_table: str | None,
    dependent_varname: str | None,
    independent_varname: str | None,
    training_preprocessor_table: str | None,
    buffer_size: int | None,
    distribution_rules: str | None,
) -> None:
    hint = "Name a table that training_preprocessor_dl wrote."
    name = input_name(training_preprocessor_table, "training_preprocessor_table")
    summary = open_table(name, hint).companion("_summary", hint)
    summary.require_columns(["normalizing_const", "num_classes"], hint)
    training = read_encoding(summary, hint)
    constant = training.normalizing_const
    packer = _Packer(
        source_table,
        output_table,
        dependent_varname,
        independent_varname,
        buffer_size,
        constant,
        distribution_rules,
    )
    for argument, ours, theirs in (
        ("dependent_varname", len(packer.labels), len(training.labels)),
        ("independent_varname", len(packer.features), len(training.features)),
    ):
        if ours != theirs:
            raise PgKerasError(
                f"{argument} has {ours} items, but {summary} records {theirs}",
                "List the same columns, in the same order, as for training.",
            )

    def settle_classes(_: int) -> list[int]:
        for position, label in enumerate(packer.labels):
            label.follow(training, position, packer.source)
        return list(summary.only_row("num_classes")["num_classes"] or ())

    packer.pack(None, settle_classes)


def checked_constant(normalizing_const: float | None) -> float:
    if normalizing_const is None or abs(normalizing_const - 1) <= 1e-6:
        return 1.0
    if not 1e-38 < normalizing_const < 1e38:
        raise PgKerasError(
            f"normalizing_const must be positive and finite, not {normalizing_const:g}",
            "Give the number to divide the features by, such as 255 for pixels.",
        )
    return normalizing_const


class _Packer:
    """Reads the source once, into a spool, since only its end settles the classes and sizes."""

    def __init__(
        self,
        source_table: str | None,
        output_table: str | None,
        dependent_varname: str | None,
        independent_varname: str | None,
        buffer_size: int | None,
        constant: float,
        distribution_rules: str | None,
    ) -> None:
        if buffer_size is not None and buffer_size < 1:
            raise PgKerasError(
                f"buffer_size must be positive, not {buffer_size}", "Leave it NULL for the default."
            )
        self._buffer_size = buffer_size
        self._constant = constant
        self.source = source = open_table(input_name(source_table, "source_table"))
        self._output = output.claim(output_name(output_table, "output_table"))
        self._summary = output.claim(self._output.companion("_summary"))
        self.features = [
            ArrayReader(expression, source, 1 / constant)
            for expression in expressions(source, independent_varname, "independent_varname")
        ]
        self.labels = [
            label_encoder(expression, source)
            for expression in expressions(source, dependent_varname, "dependent_varname")
        ]
        items = [x.name for x in self.features] + [y.expression.text for y in self.labels]
        output.require_distinct(
            column_names(items), "To use a column twice, write it once in parentheses, as (x)."
        )
        self._rules = settled_rules(distribution_rules)

    def pack(
        self, random: np.random.Generator | None, settle_classes: Callable[[int], list[int]]
    ) -> None:
        with engine.lease() as lease:
            spool = RowSpool(lease.new_store, random, spi.check_cancel)
            widths = self._read(spool)
            num_classes = settle_classes(spool.rows)
            buffer_size = self._write(spool, widths)
        output.create_with_row(self._summary, self._summary_fields(buffer_size, num_classes))

    def _read(self, spool: RowSpool) -> list[int]:
        readers = (*self.features, *self.labels)
        for chunk in scan(self.source, [reader.sql for reader in readers], row_key(self.source)):
            parts = [reader.read(chunk, position) for position, reader in enumerate(readers)]
            spool.append(parts)
        if not spool.rows:
            raise empty_table(self.source)
        return [part.shape[1] for part in parts]

    def _write(self, spool: RowSpool, widths: list[int]) -> int:
        columns = [PackedColumn(x.name, x.shape, 4) for x in self.features]
        columns += [PackedColumn(y.expression.text, y.shape, y.dtype.itemsize) for y in self.labels]
        writer = BufferWriter(self._output, columns, spool.rows, self._buffer_size)
        bounds = list(pairwise(np.cumsum([0, *widths])))
        for window in spool.windows(writer.window_rows):
            parts = [window[:, start:stop] for start, stop in bounds]
            inputs, labels = parts[: len(self.features)], parts[len(self.features) :]
            writer.write(inputs + [y.encode(v) for y, v in zip(self.labels, labels, strict=True)])
        return writer.size

    def _summary_fields(self, buffer_size: int, num_classes: list[int]) -> list[Field]:
        return [
            Field("source_table", "text", self.source.name.typed),
            Field("output_table", "text", self._output.typed),
            Field("dependent_varname", "text[]", [y.expression.text for y in self.labels]),
            Field("independent_varname", "text[]", [x.name for x in self.features]),
            Field("dependent_vartype", "text[]", [y.expression.type.shown for y in self.labels]),
            *(y.label.field for y in self.labels),
            Field("buffer_size", "int4", buffer_size),
            Field("normalizing_const", "float4", self._constant),
            Field("num_classes", "int4[]", num_classes),
            Field("distribution_rules", "text", self._rules),
            Field("__internal_gpu_config__", "text", self._rules),
        ]
