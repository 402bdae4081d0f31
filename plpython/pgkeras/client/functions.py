"""The prediction functions as SQLAlchemy expressions."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import ARRAY, DOUBLE_PRECISION, REAL
from sqlalchemy.sql.selectable import NamedFromClause

# A table or subquery stands for its row. An ORM class gives that as its `__table__`.
Input: TypeAlias = NamedFromClause | sa.ColumnElement[Any] | Mapping[str, Any] | Sequence[float]


def predict_class(model: str, row: Input, target: str | None = None) -> sa.ColumnElement[str]:
    return _call("predict_class", sa.Text(), model, row, target)


def predict_proba(
    model: str, row: Input, label: object = None, target: str | None = None
) -> sa.ColumnElement[float]:
    return _call("predict_proba", DOUBLE_PRECISION(), model, row, label, target)


def predict_value(model: str, row: Input, target: str | None = None) -> sa.ColumnElement[float]:
    return _call("predict_value", DOUBLE_PRECISION(), model, row, target)


def predict_array(
    model: str, row: Input, layer: str | None = None
) -> sa.ColumnElement[list[float]]:
    return _call("predict_array", ARRAY(REAL), model, row, layer)


def _call(name: str, kind: Any, model: str, row: Input, *options: object) -> sa.ColumnElement[Any]:
    model_name, *texts = (_text(value) for value in (model, *options))
    return sa.Function(name, model_name, _input(row), *texts, packagenames=("keras",), type_=kind)


def _input(row: Input) -> sa.ColumnElement[Any]:
    if isinstance(row, NamedFromClause):
        return row.table_valued()
    if isinstance(row, sa.ColumnElement):
        return row
    if isinstance(row, Mapping):
        return _text(json.dumps(dict(row), default=str))
    return sa.cast([float(number) for number in row], ARRAY(DOUBLE_PRECISION))


def _text(value: object) -> sa.ColumnElement[str]:
    return sa.cast(None if value is None else str(value), sa.Text)
