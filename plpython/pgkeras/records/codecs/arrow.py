"""Between our batches and Arrow's tables."""

import numpy as np
import pyarrow as pa

from pgkeras.records.batch import Outgoing


def flat_table(batch: Outgoing) -> pa.Table:
    """With a column for each element of an array."""
    names, arrays = list[str](), list[pa.Array]()
    for column in (*batch.labels, *batch.features):
        values = batch.values(column)
        if isinstance(values, list):
            names.append(column.name)
            arrays.append(pa.array(values, pa.string()))
            continue
        numbered = (f"{column.name}_{at}" for at in range(1, values.shape[1] + 1))
        names += numbered if column.is_array else [column.name]
        gaps = np.isnan(values)
        masks = np.ascontiguousarray(gaps.T) if gaps.any() else [None] * values.shape[1]
        rows = np.ascontiguousarray(values.T)
        arrays += (pa.array(row, mask=mask) for row, mask in zip(rows, masks, strict=True))
    return pa.Table.from_arrays(arrays, names)


def matrix_of(table: pa.Table) -> np.ndarray:
    """Of floating-point columns, with NaN for NULL."""
    if not table.num_columns:
        return np.empty((table.num_rows, 0))
    (batch,) = table.combine_chunks().to_batches()
    matrix: np.ndarray = batch.to_tensor(null_to_nan=True).to_numpy()
    return matrix
