"""How a dataset was encoded, as the summaries of packed tables and of models both record it."""

from dataclasses import dataclass

from pgkeras.db import spi
from pgkeras.db.names import column_name
from pgkeras.db.output import Field
from pgkeras.db.tables import Table
from pgkeras.db.types import SqlType
from pgkeras.errors import PgKerasError, SqlState

ClassValues = list[str | None]


@dataclass(frozen=True)
class Label:
    item: str
    class_values: ClassValues | None  # padded; None for an array label
    values_type: str  # of the column that holds them

    @property
    def classes(self) -> ClassValues | None:
        return without_padding(self.class_values)

    @property
    def field(self) -> Field:
        name = column_name(self.item, "_class_values")
        return Field(name, "text[]", self.class_values, cast_to=self.values_type)


@dataclass(frozen=True)
class Encoding:
    summary: Table
    features: list[str]
    labels: list[Label]
    label_types: list[str]
    normalizing_const: float

    def warn_if_unlike(self, other: "Encoding") -> None:
        """Scripts do mix tables that were packed apart, so this is no error."""
        differences = [
            f'the classes of "{ours.item}"'
            for ours, theirs in zip(self.labels, other.labels, strict=False)
            if ours.classes and theirs.classes and ours.classes != theirs.classes
        ]
        if self.normalizing_const != other.normalizing_const:
            differences.append("normalizing_const")
        if differences:
            spi.warning(
                f"{self.summary} and {other.summary} differ in {' and '.join(differences)}",
                "Pack further tables with validation_preprocessor_dl, to encode them alike.",
            )


def without_padding(values: ClassValues | None) -> ClassValues | None:
    """A NULL in first place is a class; the next one starts the padding."""
    if values is None or None not in values[1:]:
        return values
    return values[: values.index(None, 1)]


def read_encoding(summary: Table, hint: str, needs_features: bool = True) -> Encoding:
    lists = ["dependent_varname", *(["independent_varname"] if needs_features else [])]
    summary.require_columns(["normalizing_const", "dependent_vartype", *lists], hint)
    if any(summary.column_type(column).category != "A" for column in lists):
        raise PgKerasError(
            f"table {summary} comes from an older preprocessor",
            "Pack the data again with training_preprocessor_dl.",
            SqlState.WRONG_TYPE,
        )
    row = summary.only_row(
        ", ".join(f"{column}::pg_catalog.text[]" for column in lists)
        + ", dependent_vartype, normalizing_const::pg_catalog.float4"
    )
    constant = 1.0 if row["normalizing_const"] is None else row["normalizing_const"]
    names_ok = all(row[key] and all(isinstance(name, str) for name in row[key]) for key in lists)
    if not names_ok or not constant > 0:
        raise PgKerasError(
            f"table {summary} lacks column names or a positive normalizing_const",
            hint,
            SqlState.BAD_DATA,
        )
    labels = [_read_label(summary, item) for item in row["dependent_varname"]]
    features = row.get("independent_varname", [])
    return Encoding(summary, features, labels, row["dependent_vartype"], constant)


def class_values_type(summary: Table, item: str) -> SqlType | None:
    column = column_name(item, "_class_values")
    return summary.column_type(column) if column in summary.columns else None


def _read_label(summary: Table, item: str) -> Label:
    kind = class_values_type(summary, item)
    if kind is None or kind.category != "A":
        return Label(item, None, "pg_catalog.text[]")
    column = spi.quote(column_name(item, "_class_values"))
    values = summary.only_row(f"{column}::pg_catalog.text[] AS classes")["classes"]
    if values and kind.element in ("float4", "float8"):  # 4.0, as MADlib shows it, and not 4
        values = [f"{text}.0" if text and text.lstrip("-").isdigit() else text for text in values]
    return Label(item, values or None, kind.base)
