"""A backend's side of a job on a records worker. Each method has a namesake there."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any, cast

import numpy as np

from pgkeras.engine import linux
from pgkeras.engine.channel import Channel
from pgkeras.model.shapes import Shape
from pgkeras.model.specs import PictureFacts
from pgkeras.records.batch import Outgoing, Records
from pgkeras.records.export_plan import ExportPlan
from pgkeras.records.formats import Format, Media
from pgkeras.records.storage import Access
from pgkeras.records.stored import StoredSet, Survey


class RecordsJob(Channel):
    def decode(self, payload: bytes, chosen: Format, reads_ahead: bool = True) -> Iterator[Records]:
        """While it reads ahead, the job takes no other call."""
        with linux.memory_file() as file:
            left = memoryview(payload)
            while left:
                left = left[file.write(left) :]
            self._call("open_payload", file, chosen)
        return self._batches(reads_ahead)

    def read(self, access: Access, stored: StoredSet) -> Iterator[Records]:
        self._call("open_set", access, stored)
        return self._batches()

    def survey(self, access: Access, sets: Sequence[StoredSet]) -> list[Survey]:
        return cast(list[Survey], self._call("survey", access, sets))

    def encode(self, batches: Iterable[Outgoing], chosen: Format) -> Iterator[bytes]:
        self._call("begin_encoding", chosen)
        calls = ((None, batch) for batch in chain(batches, [None]))
        return (data for _, data in self._one_ahead("encode", calls))

    def encode_answers(self, outputs: dict[str, Any], media: Media) -> bytes:
        return cast(bytes, self._call("encode_answers", outputs, media))

    def decode_pictures(
        self, files: Sequence[bytes | None], shape: Shape
    ) -> tuple[np.ndarray, dict[int, str]]:
        return cast(tuple[np.ndarray, dict[int, str]], self._call("decode_pictures", files, shape))

    def picture_facts(self, files: Sequence[bytes]) -> list[PictureFacts | None]:
        return cast(list[PictureFacts | None], self._call("picture_facts", files))

    def begin_export(self, access: Access, plan: ExportPlan) -> None:
        """Unless the job goes on to `finish_export` and closes, the worker removes it all."""
        self._call("begin_export", access, plan)

    def write_shard(self, shard: int, batch: Outgoing) -> None:
        self._send("write_shard", shard, batch)

    def finish_export(self) -> None:
        self._call("finish_export")

    def discard_export(self, access: Access, plan: ExportPlan) -> None:
        self._call("discard_export", access, plan)

    def _batches(self, reads_ahead: bool = True) -> Iterator[Records]:
        self._send("next_batch")
        while records := cast(Records | None, self._answer()):
            if reads_ahead:
                self._send("next_batch")
            yield records
            if not reads_ahead:
                self._send("next_batch")
