"""RecordIO's frames: a magic number, a flag with a length, the payload, and padding."""

import struct
from typing import IO

import numpy as np

from pgkeras.errors import PgKerasError, SqlState
from pgkeras.records.batch import malformed

MAGIC = bytes.fromhex("0a23d7ce")
_HEADER = struct.Struct("<4sI")
_LENGTH_BITS = 29
_WHOLE, _FIRST, _MIDDLE, _LAST = range(4)
_READ_BYTES = 1 << 20


def frame(payload: bytes) -> bytes:
    if len(payload) >> _LENGTH_BITS:
        raise PgKerasError(
            f"a record has {len(payload)} bytes, and the limit is {2**_LENGTH_BITS - 1}",
            "Use narrower rows.",
            SqlState.OVER_LIMIT,
        )
    return _HEADER.pack(MAGIC, len(payload)) + payload + bytes(-len(payload) % 4)


class FrameReader:
    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._buffer, self._at = file, b"", 0
        self.offset = self._record = self._record_offset = 0

    def refuse(self, fault: object) -> PgKerasError:
        """The record that was read last."""
        return malformed(str(fault), f"record {self._record} at byte {self._record_offset}")

    def parts(self) -> list[bytes]:
        """Of the next record, or none at the end."""
        parts: list[bytes] = []
        self._record, self._record_offset = self._record + 1, self.offset
        while header := self._read(_HEADER.size):
            if len(header) < _HEADER.size:
                raise self.refuse(f"{len(header)} bytes are left over")
            magic, word = _HEADER.unpack(header)
            flag, size = divmod(word, 1 << _LENGTH_BITS)
            if magic != MAGIC:
                raise self.refuse("the frame does not start with RecordIO's magic number")
            if flag not in ((_MIDDLE, _LAST) if parts else (_WHOLE, _FIRST)):
                raise self.refuse(f"a frame with flag {flag} is out of place")
            parts.append(self._read(size))
            if len(parts[-1]) < size or len(self._read(-size % 4)) < -size % 4:
                raise self.refuse(f"the payload of {size} bytes is cut short")
            if flag in (_WHOLE, _LAST):
                return parts
            if (self.offset - self._record_offset) >> _LENGTH_BITS:
                raise self.refuse(f"its parts have over {2**_LENGTH_BITS} bytes")
        if parts:
            raise self.refuse("the input ends before its last part")
        return parts

    def ahead(self, size: int) -> np.ndarray:
        """The next bytes, as if they were frames of that size."""
        if len(self._buffer) - self._at < size:
            self._fill(size, size * (_READ_BYTES // size + 1))
        count = (len(self._buffer) - self._at) // size
        return np.frombuffer(self._buffer, np.uint8, count * size, self._at).reshape(count, size)

    def skip(self, frames: np.ndarray) -> None:
        self._at, self.offset = self._at + frames.size, self.offset + frames.size
        self._record += len(frames)

    def _read(self, size: int) -> bytes:
        if len(self._buffer) - self._at < size:
            self._fill(size, _READ_BYTES)
        data = self._buffer[self._at : self._at + size]
        self._at, self.offset = self._at + len(data), self.offset + len(data)
        return data

    def _fill(self, least: int, step: int) -> None:
        """In steps, so that a wrong length allocates no more than there is."""
        pieces = [rest] if (rest := self._buffer[self._at :]) else []
        missing = least - len(rest)
        while missing > 0 and (piece := self._file.read(step - len(rest) % step)):
            pieces.append(piece)
            missing -= len(piece)
        self._buffer, self._at = b"".join(pieces), 0
