"""A set of files that exists somewhere, and what a first look at it finds."""

from dataclasses import dataclass
from typing import NamedTuple

from pgkeras.records.batch import Records
from pgkeras.records.formats import Format

MANIFEST_ENDINGS = (".manifest", ".manifest.txt")


class StoredSet(NamedTuple):
    location: str
    is_manifest: bool | None  # None goes by its name
    format: Format


@dataclass
class Survey:
    label_kind: str | None = None  # None if it has no records
    width: int | None = None  # None for plain objects
    has_weights: bool = False
    is_libsvm: bool = False
    index_base: int | None = None

    def see(self, records: Records) -> None:
        self.label_kind, self.width = records.label_kind, records.width
        self.has_weights |= records.weights is not None
        self.is_libsvm |= records.lines is not None
