"""Cuts a text file into chunks of whole lines, in UTF-8."""

import codecs
import io
from collections.abc import Iterator
from typing import IO

from pgkeras.errors import PgKerasError, SqlState
from pgkeras.records.batch import malformed

CHUNK_BYTES = 1 << 20
MAX_LINE_BYTES = 256 << 20


def chunks(file: IO[bytes], charset: str, has_quotes: bool = False) -> Iterator[tuple[int, bytes]]:
    """Each with the number of its first line. With quotes, a line end between two is no end."""
    text = io.TextIOWrapper(file, charset, "surrogateescape")  # which also evens out line ends
    line, pieces, size, is_quoted = 1, list[bytes](), 0, False
    try:
        piece = text.read(CHUNK_BYTES).removeprefix(codecs.BOM_UTF8.decode())
        while piece:
            pieces.append(_encoded(piece, charset, line + sum(p.count(b"\n") for p in pieces[-1:])))
            is_quoted ^= has_quotes and '"' in piece and piece.count('"') % 2 == 1
            if (size := size + len(pieces[-1])) > MAX_LINE_BYTES:
                raise PgKerasError(
                    f"line {line} has over {MAX_LINE_BYTES} bytes, or a quote that is never closed",
                    "Check the content type.",
                    SqlState.OVER_LIMIT,
                )
            if is_quoted or not piece.endswith("\n"):
                piece = text.readline(CHUNK_BYTES)
            else:
                yield line, (chunk := b"".join(pieces))
                line, pieces, size = line + chunk.count(b"\n"), [], 0
                piece = text.read(CHUNK_BYTES)
    except UnicodeError:  # of a charset whose bytes cannot be escaped
        raise _not_text(charset, f"after line {line}") from None
    if pieces:
        yield line, b"".join(pieces)


def _encoded(piece: str, charset: str, line: int) -> bytes:
    try:
        data, end = piece.encode(), piece.find("\0")
    except UnicodeEncodeError as error:
        end = error.start
    if end >= 0:
        raise _not_text(charset, f"line {line + piece.count(chr(10), 0, end)}")
    return data


def _not_text(charset: str, place: str) -> PgKerasError:
    return malformed(
        f"the bytes are not text in {charset}",
        place,
        "Name their encoding, such as charset=windows-1252 or charset=utf-16.",
    )
