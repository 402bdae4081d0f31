"""Has the engine decode images, since no backend should run a decoder on a user's bytes."""

from collections.abc import Callable, Sequence

import numpy as np

from pgkeras.db import engine
from pgkeras.errors import PgKerasError, SqlState
from pgkeras.model.shapes import Floats
from pgkeras.model.specs import PictureFacts
from pgkeras.tabular.columns import CORRUPT, Column


def pixels(files: Sequence[bytes | None], column: Column, name_row: Callable[[int], str]) -> Floats:
    """NaN stands for NULL."""
    with engine.start_records_job() as job:
        decoded, faults = job.decode_pictures(files, column.shape)
    if faults and not column.may_be_corrupt:
        raise PgKerasError(
            f'column "{column.name}" of {name_row(min(faults))} {faults[min(faults)]}',
            "Find such rows with keras.image_info(), or train with skip_corrupt => true.",
            SqlState.BAD_DATA,
        )
    values = decoded.astype(np.float32)
    values[[at for at, data in enumerate(files) if data is None]] = np.nan
    values[list(faults)] = CORRUPT
    return values


def facts_of(files: Sequence[bytes]) -> list[PictureFacts | None]:
    with engine.start_records_job() as job:
        return job.picture_facts(files)
