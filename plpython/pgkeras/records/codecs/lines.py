"""Cuts a text file into chunks of whole lines, in UTF-8 and with plain line ends."""

import codecs
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import IO, Any, TypeVar

import numpy as np

from pgkeras.errors import PgKerasError, SqlState
from pgkeras.records.batch import malformed

T = TypeVar("T")

CHUNK_BYTES = 1 << 21
MAX_LINE_BYTES = 256 << 20
_THREADS = min(4, len(os.sched_getaffinity(0)))
# A generator must not own a pool: the garbage collector may end it where a join never returns.
_POOL = ThreadPoolExecutor(_THREADS)
_LEAST_LINES, _MOST_CHUNKS_JOINED = 1000, 4  # since each column of a chunk has a fixed cost


def chunks(file: IO[bytes], charset: str, has_quotes: bool = False) -> Iterator[tuple[int, bytes]]:
    """Each with the number of its first line. With quotes, a line end between two is no end."""
    line, held, held_lines, size, is_quoted = 1, list[bytes | memoryview](), 0, 0, False
    for piece, is_text in _pieces(file, charset):
        count = int(np.count_nonzero(np.frombuffer(piece, np.uint8) == ord("\n")))
        if not is_text:
            raise malformed(
                f"the bytes are not text in {charset}",
                f"line {line + held_lines + count}",
                "Name their encoding, such as charset=windows-1252 or charset=utf-16.",
            )
        end, size = piece.rfind(b"\n") + 1, size + len(piece)
        if has_quotes and (is_quoted or b'"' in piece):
            is_quoted ^= piece.count(b'"') % 2 == 1
            end = _last_end(piece, is_quoted)
        is_enough = held_lines + count >= _LEAST_LINES or len(held) >= _MOST_CHUNKS_JOINED
        if end and is_enough:
            yield line, b"".join([*held, memoryview(piece)[:end]])
            piece, after = piece[end:], piece.count(b"\n", end)
            line, held, held_lines, count, size = (
                line + held_lines + count - after,
                [],
                0,
                after,
                len(piece),
            )
        held.append(piece)
        held_lines += count
        if size > MAX_LINE_BYTES:
            raise PgKerasError(
                f"line {line} has over {MAX_LINE_BYTES} bytes, or a quote that is never closed",
                "Check the content type.",
                SqlState.OVER_LIMIT,
            )
    if size:
        yield line, b"".join(held)


def side_by_side(parse: Callable[..., T], calls: Iterable[tuple[Any, ...]]) -> Iterator[T]:
    """The results in order, from a thread for each core."""
    running = deque[Future[T]]()
    for arguments in calls:
        running.append(_POOL.submit(parse, *arguments))
        if len(running) > _THREADS:
            yield running.popleft().result()
    while running:
        yield running.popleft().result()


def _pieces(file: IO[bytes], charset: str) -> Iterator[tuple[bytes, bool]]:
    """The last may be what came before bytes that are no text."""
    decoder = codecs.getincrementaldecoder(charset)("surrogateescape")
    is_utf8, is_first, was_return = codecs.lookup(charset).name == "utf-8", True, False
    while (piece := file.read(CHUNK_BYTES)) or decoder.getstate()[0]:
        is_text = True
        if not (is_utf8 and piece.isascii() and not decoder.getstate()[0]):
            try:
                text = decoder.decode(piece, final=not piece)
                piece = (text.removeprefix("\ufeff") if is_first else text).encode()
            except UnicodeEncodeError as error:
                piece, is_text = error.object[: error.start].encode(), False
            except UnicodeError:
                piece, is_text = b"", False
        if (zero := piece.find(b"\0")) >= 0:
            piece, is_text = piece[:zero], False
        piece = piece.removeprefix(b"\n") if was_return else piece
        is_first, was_return = False, piece.endswith(b"\r")
        if b"\r" in piece:
            piece = piece.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        yield piece, is_text


def _last_end(piece: bytes, ends_quoted: bool) -> int:
    """Of a line outside quotes, or else 0."""
    stop = len(piece)
    while (at := piece.rfind(b"\n", 0, stop)) >= 0:
        ends_quoted, stop = ends_quoted ^ (piece.count(b'"', at, stop) % 2 == 1), at
        if not ends_quoted:
            return at + 1
    return 0
