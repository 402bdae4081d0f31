"""TensorBoard's event files, laid out as Keras's callback does."""

from collections.abc import Sequence
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.core.framework.summary_pb2 import HistogramProto, Summary

from pgkeras.errors import PgKerasError, SqlState
from pgkeras.model.specs import Scores
from pgkeras.model.trials import Logs

_SIDES = ("train", "validation")
_BUCKETS = 30


class TensorBoard(ExitStack):
    def __init__(self, logs: Logs, weights: Sequence[Any]) -> None:
        super().__init__()
        self._logs, self._weights = logs, weights
        self._writer = cache(self._open)
        self._writer(_SIDES[0])  # so that a bad folder shows before the first epoch

    def log_epoch(self, epoch: int, loss: float) -> None:
        values = [Summary.Value(tag="epoch_loss", simple_value=loss)]
        if self._logs.histogram_every and epoch % self._logs.histogram_every == 0:
            values += [
                Summary.Value(tag=weight.path, histo=_histogram(weight)) for weight in self._weights
            ]
        self._write(_SIDES[0], epoch, values)

    def log_scores(self, epoch: int, scores: Sequence[Scores]) -> None:
        for side, found in zip(_SIDES, scores, strict=False):
            figures = dict(zip(self._logs.metric_names, found.metrics, strict=True))
            figures |= {} if side == _SIDES[0] else {"loss": found.loss}
            values = [Summary.Value(tag=f"epoch_{k}", simple_value=v) for k, v in figures.items()]
            self._write(side, epoch, values)

    def _open(self, side: str) -> Any:
        folder = Path(self._logs.folder, side)
        try:
            folder.mkdir(parents=True, exist_ok=True)
            writer = tf.summary.create_file_writer(str(folder))
        except (OSError, tf.errors.OpError) as error:
            raise PgKerasError(
                f"cannot write TensorBoard's logs to {folder}",
                "Give a log_dir in which the server's account may write.",
                SqlState.IO_ERROR,
                f"{error}.",
            ) from None
        self.callback(writer.close)
        return writer

    def _write(self, side: str, epoch: int, values: list[Any]) -> None:
        with self._writer(side).as_default():
            tf.summary.experimental.write_raw_pb(
                Summary(value=values).SerializeToString(), epoch - 1
            )
        self._writer(side).flush()


def _histogram(weight: Any) -> Any:
    values = np.nan_to_num(weight.numpy().ravel()).astype(np.float64)
    counts, edges = np.histogram(values, _BUCKETS)
    return HistogramProto(
        min=edges[0],
        max=edges[-1],
        num=len(values),
        sum=values.sum(),
        sum_squares=values @ values,
        bucket_limit=edges[1:],
        bucket=counts,
    )
