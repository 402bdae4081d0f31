"""A decoder and an encoder for each format."""

import gzip
import io
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, NamedTuple

from pgkeras.records.batch import Outgoing, Records
from pgkeras.records.codecs import csv, json, libsvm, parquet, recordio
from pgkeras.records.formats import Format, Media, require_media

Write = Callable[[Outgoing], None]
_GZIP = b"\x1f\x8b"


class Codec(NamedTuple):
    decode: Callable[[Any, Format], Iterator[Records]]  # from a binary file
    writing: Callable[[Any, Format], AbstractContextManager[Write]]  # to one


CODECS = {
    Media.CSV: Codec(csv.decode, csv.writing),
    Media.LIBSVM: Codec(libsvm.decode, libsvm.writing),
    Media.RECORDIO: Codec(recordio.decode, recordio.writing),
    Media.JSON: Codec(json.decode_document, json.writing_document),
    Media.JSON_LINES: Codec(json.decode_lines, json.writing_lines),
    Media.PARQUET: Codec(parquet.decode, parquet.writing),
}


def unpacked(file: io.BufferedReader) -> Any:
    return gzip.GzipFile(fileobj=file) if file.peek(2).startswith(_GZIP) else file


def decode(file: io.BufferedReader, chosen: Format) -> Iterator[Records]:
    return CODECS[require_media(chosen)].decode(unpacked(file), chosen)


@contextmanager
def writing(file: Any, chosen: Format) -> Iterator[Write]:
    packs = chosen.compression == "gzip"
    with (
        gzip.GzipFile("", "wb", 1, file, 0) if packs else nullcontext(file) as sink,
        CODECS[require_media(chosen)].writing(sink, chosen) as write,
    ):
        yield write
