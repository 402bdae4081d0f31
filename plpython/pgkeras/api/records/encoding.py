"""keras.encode_records."""

from collections.abc import Iterable
from typing import Any

from pgkeras.api.records.outgoing import OutgoingRows
from pgkeras.db import engine
from pgkeras.db.boundary import sql_function
from pgkeras.errors import PgKerasError, SqlState
from pgkeras.records.formats import parse_output_format

_MAX_BYTES = 10**9


@sql_function(needs="predict")
def encode_records(
    source: str | None,
    content_type: str | None,
    target: str | None,
    features: list[Any] | None,
    options: list[object],
) -> bytes:
    chosen = parse_output_format(content_type, options)
    rows = OutgoingRows(source, target, features, chosen)
    with engine.start_records_job() as job:
        return one_value(job.encode(rows.batches(), rows.format))


def one_value(pieces: Iterable[bytes]) -> bytes:
    kept, size = [], 0
    for piece in pieces:
        kept.append(piece)
        if (size := size + len(piece)) > _MAX_BYTES:
            raise PgKerasError(
                f"the result has over {_MAX_BYTES} bytes, which no bytea holds",
                "Use fewer rows, or keras.export_records().",
                SqlState.OVER_LIMIT,
            )
    return b"".join(kept)
