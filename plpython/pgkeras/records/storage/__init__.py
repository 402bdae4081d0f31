"""S3 and the server's folders, behind one interface, and only where a grant allows."""

import io
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Protocol

from pgkeras.records.export_plan import ExportPlan
from pgkeras.records.places import Grant, Place, find_grant
from pgkeras.records.sink import Sink


class Storage(Protocol):
    def is_file(self, place: Place) -> bool: ...

    def names(self, folder: Place) -> Iterator[str]:
        """Of everything below it, relative to it."""

    def open(self, place: Place) -> io.BufferedReader: ...

    def claim(self, plan: ExportPlan) -> None:
        """Fails if the export's folder or manifest exists."""

    def create(self, place: Place, plan: ExportPlan) -> Sink:
        """Never replaces a file."""

    def discard(self, plan: ExportPlan) -> None:
        """Removes what a claimed export has written, whichever process wrote it."""


class Access:
    """What one caller may reach."""

    def __init__(self, grants: Sequence[Grant], s3_config: Path) -> None:
        self._grants, self._s3_config = grants, s3_config

    def require(self, place: Place, writes: bool = False) -> Grant:
        return find_grant(self._grants, place, writes)

    def storage(self, place: Place, writes: bool = False) -> Storage:
        grant = self.require(place, writes)
        if place.bucket:
            from pgkeras.records.storage.s3 import S3  # which is slow to import

            return S3(self._s3_config, grant.profile)
        from pgkeras.records.storage.folders import Folders

        return Folders(grant.place)
