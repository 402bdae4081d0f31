"""The names and sizes of what an export writes."""

import os
from dataclasses import dataclass, field
from datetime import UTC, datetime

from pgkeras.errors import PgKerasError
from pgkeras.records.formats import Format, require_media
from pgkeras.records.places import Place

MAX_SHARDS = 100_000
MANIFESTS = ("sagemaker", "spark", "none")


@dataclass(frozen=True)
class ExportPlan:
    folder: Place
    shards: int
    manifest_kind: str
    format: Format
    encrypts: bool
    token: str = field(default_factory=lambda: os.urandom(16).hex())  # which marks its objects

    @property
    def manifest(self) -> Place | None:
        if self.manifest_kind == "spark":
            return self.folder._replace(path=f"{self.folder.path}.manifest.txt")
        return self.folder.child(".amazon.manifest") if self.manifest_kind == "sagemaker" else None

    def shard_name(self, number: int) -> str:
        ending = require_media(self.format).extension + ".gz" * (self.format.compression == "gzip")
        return f"matrix_{number:0{len(str(self.shards))}}.{ending}"


def new_folder_name(name: str) -> str:
    now = datetime.now(UTC)
    return f"{name}-{now:%Y-%m-%d-%H-%M-%S}-{now.microsecond // 1000:03}-{os.urandom(4).hex()}"


def shard_rows(rows: int, shards: int) -> int:
    """Of each shard but the last, which takes all that remain."""
    if rows < shards:
        raise PgKerasError(
            f"cannot share {rows} rows among {shards} shards", "Give more rows, or fewer shards."
        )
    return rows // shards
