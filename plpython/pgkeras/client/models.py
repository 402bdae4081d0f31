"""Trains, sends and fetches named models."""

import json
import tempfile
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from psycopg import ClientCursor, sql
from tqdm.auto import tqdm

_POLL_SECONDS = 0.2
_PROGRESS = sa.text("SELECT * FROM keras.progress WHERE pid = :pid")


@dataclass(frozen=True)
class Trained:
    model: str
    version: int
    promoted: bool
    task: str
    training_rows: int | None
    epochs_run: int | None
    metrics: dict[str, float] | None
    seconds: float | None


class Client:
    """Each call is a transaction. Options are the named arguments of the SQL function."""

    def __init__(self, engine: sa.Engine) -> None:
        self._engine = engine

    def train(
        self,
        model: str,
        source: str | sa.Table | sa.Select[Any],
        target: str | None = None,
        *,
        progress: bool = True,
        **options: object,
    ) -> Trained:
        return self._run("train", model, source, progress, target=target, **options)

    def tune(
        self,
        model: str,
        source: str | sa.Table | sa.Select[Any],
        target: str | None = None,
        *,
        progress: bool = True,
        **options: object,
    ) -> Trained:
        return self._run("tune", model, source, progress, target=target, **options)

    def send(self, model: str, network: Any, **options: object) -> Trained:
        """Stores a Keras model as a new version."""
        with tempfile.TemporaryDirectory() as folder, self._engine.begin() as connection:
            network.save(path := Path(folder, "model.keras"))
            return _store(
                connection, "import_model", model=model, data=path.read_bytes(), **options
            )

    def fetch(self, model: str) -> Any:
        """The Keras model, without the encoders of its columns."""
        import keras  # which the other calls can do without

        with tempfile.TemporaryDirectory() as folder, self._engine.connect() as connection:
            data = connection.execute(sa.select(sa.func.keras.export_model(model))).scalar_one()
            (path := Path(folder, "model.keras")).write_bytes(data)
            return keras.saving.load_model(path)

    def _run(
        self,
        function: str,
        model: str,
        source: str | sa.Table | sa.Select[Any],
        shows_progress: bool,
        **options: object,
    ) -> Trained:
        with self._engine.begin() as connection:
            pid = connection.execute(sa.select(sa.func.pg_backend_pid())).scalar_one()
            text = _source_text(connection, source)
            with self._progress_bar(model, pid) if shows_progress else nullcontext():
                return _store(connection, function, model=model, source=text, **options)

    @contextmanager
    def _progress_bar(self, model: str, pid: int) -> Iterator[None]:
        """Polls on another connection and thread, so that Ctrl-C still cancels the training."""
        is_done = threading.Event()

        def watch() -> None:
            with self._engine.connect() as connection, tqdm(desc=model, unit="epoch") as bar:
                while not is_done.wait(_POLL_SECONDS):
                    for job in connection.execute(_PROGRESS, {"pid": pid}).mappings():
                        bar.n, bar.total = job["epoch"] or 0, job["epochs"]
                        shown = ("phase", "trials_done", "validation_loss")
                        bar.set_postfix({key: job[key] for key in shown if job[key] is not None})
                    connection.rollback()

        (watcher := threading.Thread(target=watch, daemon=True)).start()
        try:
            yield
        finally:
            is_done.set()
            watcher.join()


def _store(connection: sa.Connection, function: str, **arguments: object) -> Trained:
    names = (sql.Identifier(name).as_string().replace("%", "%%") for name in arguments)
    call = f"SELECT * FROM keras.{function}({', '.join(f'{name} => %s' for name in names)})"
    values = tuple(map(_bound, arguments.values()))
    return Trained(*connection.exec_driver_sql(call, values).one())


def _bound(value: object) -> object:
    """Text takes the type of its argument, whatever that is."""
    if isinstance(value, Mapping):
        return json.dumps(dict(value))
    if isinstance(value, list | tuple):
        return list(map(str, value))
    return value if value is None or isinstance(value, bytes) else str(value)


def _source_text(connection: sa.Connection, source: str | sa.Table | sa.Select[Any]) -> str:
    if isinstance(source, str):
        return source
    if isinstance(source, sa.Table):
        return sql.Identifier(*filter(None, (source.schema, source.name))).as_string()
    # psycopg writes the values of more types than SQLAlchemy can.
    compiled = source.compile(connection, compile_kwargs={"render_postcompile": True})
    driver: Any = connection.connection.driver_connection
    return ClientCursor(driver).mogrify(str(compiled), compiled.params)
