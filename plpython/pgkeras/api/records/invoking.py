"""keras.invoke: from a request's records to a response."""

import json
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from pgkeras.api.arguments import flat_names
from pgkeras.api.records.encoding import one_value
from pgkeras.api.records.outputs import Answers
from pgkeras.db import engine
from pgkeras.db.boundary import sql_function
from pgkeras.errors import PgKerasError
from pgkeras.records.batch import Records
from pgkeras.records.formats import Format, Media, parse_format, require_media
from pgkeras.scoring.predictor import Predictor, open_model
from pgkeras.tabular.columns import Doubles, Form

_NUMBERS = (Form.NUMBER, Form.ARRAY)
_OF_OBJECTS = (Media.JSON, Media.JSON_LINES)


@sql_function(needs="predict")
def invoke(
    model: str | None,
    payload: bytes | None,
    content_type: str | None,
    accept: str | None,
    outputs: list[Any] | None,
    target: str | None,
) -> bytes | None:
    predictor, _ = open_model(model)
    chosen = _request_format(predictor, content_type)
    media = require_media(parse_format("json" if accept in (None, "", "*/*") else accept))
    answers = Answers(predictor, target, flat_names(outputs, "outputs"), media)
    if payload is None:
        return None

    def pieces() -> Iterator[bytes]:
        with engine.start_records_job() as job:
            for records in job.decode(payload, chosen, reads_ahead=False):
                for _, scores in predictor.in_parts(_raw(predictor, records)):
                    yield job.encode_answers(answers.of(scores), media)

    body = one_value(pieces())
    return b'{"predictions":[%b]}' % body[:-1] if media is Media.JSON else body


def _request_format(predictor: Predictor, content_type: str | None) -> Format:
    """The width and the index base are the model's."""
    chosen, reading = parse_format(content_type), predictor.row_input.reading
    names = [column.name for column in reading.columns]
    has_arrays = any(column.form is Form.ARRAY for column in reading.columns)
    has_media = any(column.form in (Form.PROSE, Form.IMAGE) for column in reading.columns)
    pairs = zip(reading.columns, reading.spans, strict=True)
    if require_media(chosen) in _OF_OBJECTS:
        by_name = len(names) > 1 and not {"features", "data"}.isdisjoint(names)
    else:
        by_name = not has_arrays and (chosen.header or chosen.media is Media.PARQUET)
    if has_media and not (by_name := chosen.header or chosen.media in _OF_OBJECTS):
        raise PgKerasError(
            "a model of texts or images takes its columns by name",
            "Send JSON objects, or CSV with header=true. An image is base64.",
        )
    return replace(
        chosen,
        label_size=0,
        weights=False,
        sparse=False,
        as_fields=by_name,
        index_base=predictor.recipe.index_base,
        width=reading.width,
        is_request=True,
        text_columns=tuple(span.start for column, span in pairs if column.form not in _NUMBERS),
    )


def _raw(predictor: Predictor, records: Records) -> Doubles:
    row_input = predictor.row_input
    if records.fields is None:
        assert isinstance(records.features, np.ndarray)
        return row_input.read_matrix(records.features, records.texts)
    raw = np.empty((records.count, row_input.reading.width))
    for at, document in enumerate(records.fields):
        try:
            row_input.read(document, None)
        except PgKerasError as error:
            detail = f"The record is {json.dumps(json.loads(document), ensure_ascii=False)[:300]}."
            raise PgKerasError(error.message, error.hint, error.sqlstate, detail) from None
        raw[at] = row_input.raw
    return raw
