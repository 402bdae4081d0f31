"""Reads all that a report shows, in one read-only snapshot."""

from dataclasses import dataclass, field
from typing import Any

import psycopg
from psycopg import sql

from pgkeras.errors import PgKerasError
from pgkeras.model.source_text import as_subquery

Rows = list[tuple[Any, ...]]

_MOST_RESIDUALS = 2000


@dataclass
class Facts:
    summary: dict[str, str]
    source: str | None
    metrics: Rows
    epochs: Rows
    trials: Rows
    importance: Rows = field(default_factory=list)
    confusion: Rows = field(default_factory=list)
    roc: Rows = field(default_factory=list)
    residuals: Rows = field(default_factory=list)
    omissions: list[str] = field(default_factory=list)


def read_facts(dsn: str, model: str, source: str | None) -> Facts:
    """The version's own source is never run unasked, since it is its owner's SQL."""
    try:
        with psycopg.connect(dsn) as connection:
            connection.read_only = True
            connection.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
            return _read(connection, model, source)
    except psycopg.Error as error:
        hint = error.diag.message_hint or "Check the connection string and the names."
        raise PgKerasError(error.diag.message_primary or str(error), hint) from None


def _read(connection: psycopg.Connection[Any], model: str, source: str | None) -> Facts:
    summary = dict(connection.execute("SELECT * FROM keras.summary(%s)", [model]).fetchall())
    source = None if summary["task"] == "pca" else source
    omissions: list[str] = []

    def stored(columns: str, view: str) -> Rows:
        query = f"SELECT {columns} FROM keras.{view} WHERE model = %s AND version = %s ORDER BY 1"
        return connection.execute(query, [summary["model"], summary["version"]]).fetchall()

    def if_it_suits(query: str | sql.Composed, *values: object) -> Rows:
        try:
            with connection.transaction():
                return connection.execute(query, values or None).fetchall()
        except (psycopg.errors.InvalidParameterValue, psycopg.errors.FeatureNotSupported) as error:
            omissions.append(error.diag.message_primary or "")
            return []

    def on_source(function: str) -> Rows:
        return if_it_suits(f"SELECT * FROM keras.{function}(%s, %s)", model, source)

    epochs = stored("epoch, loss, validation_loss", "history")
    trials = stored("trial, is_best, status, validation_loss, epochs_run, parameters", "trials")
    facts = Facts(summary, source, on_source("evaluate"), epochs, trials, omissions=omissions)
    if source is None or summary["task"] in ("forecast", "autoencoder"):
        return facts
    facts.importance = on_source("feature_importance")
    if summary["task"] == "regression" and "," not in summary["target"]:
        rows = sql.SQL(as_subquery(source) or source)
        query = sql.SQL(
            "SELECT keras.predict_value({}, s), s.{target}::float8 FROM (SELECT * FROM {} s "
            "WHERE s.{target} IS NOT NULL ORDER BY random() LIMIT {}) s"
        ).format(model, rows, _MOST_RESIDUALS, target=sql.Identifier(summary["target"]))
        facts.residuals = if_it_suits(query)
    elif summary["task"] != "regression":
        facts.confusion, facts.roc = on_source("confusion_matrix"), on_source("roc_curve")
    return facts
