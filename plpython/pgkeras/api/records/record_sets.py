"""keras.record_set: the description of stored records, with its channel's JSON."""

import json
import re
from dataclasses import dataclass, replace
from typing import Any

from pgkeras.api.arguments import in_range
from pgkeras.db import spi
from pgkeras.db.boundary import sql_function
from pgkeras.errors import PgKerasError, excerpt
from pgkeras.records.formats import MAX_WIDTH, READ_OPTIONS, Format, Media, parse_format
from pgkeras.records.places import parse_place
from pgkeras.records.stored import MANIFEST_ENDINGS, StoredSet

_MANIFEST = "ManifestFile"


@dataclass(frozen=True)
class Channel:
    """In the order of the SQL functions."""

    channel: str | None
    distribution: str | None
    file_system_id: str | None
    file_system_type: str | None
    file_system_access_mode: str | None
    directory_path: str | None

    def check(self, is_in_s3: bool) -> None:
        if not re.fullmatch(r"[A-Za-z0-9._-]{1,64}", self.channel or ""):
            raise PgKerasError(
                f'invalid channel "{excerpt(self.channel)}"', "Use train, validation or test."
            )
        _exactly(self.distribution, "distribution", "ShardedByS3Key", "FullyReplicated")
        _exactly(self.file_system_access_mode, "file_system_access_mode", "ro", "rw")
        if self.file_system_id or self.file_system_type or self.directory_path:
            _exactly(self.file_system_type, "file_system_type", "EFS", "FSxLustre")
            if is_in_s3 or not self.file_system_id:
                raise PgKerasError(
                    "a file system needs file_system_id, and a folder as location",
                    "For S3, leave the file system's arguments out.",
                )


@sql_function(needs="predict")
def record_set(
    location: str | None,
    content_type: str | None,
    rows: int | None,
    width: int | None,
    manifest: bool | None,
    channel: Channel,
) -> spi.Row:
    in_range(rows, "rows", 0, 2**63)
    in_range(width, "width", 1, MAX_WIDTH)
    is_in_s3 = (location or "").lower().startswith("s3")
    channel.check(is_in_s3)
    if not (channel.file_system_id and location):  # whose path passes through unchecked
        place = parse_place(location)
        location = place.as_folder if (location or "").endswith("/") else str(place)
    is_manifest = location.endswith(MANIFEST_ENDINGS) if manifest is None else manifest
    return described(location, is_manifest, parse_format(content_type), rows, width, channel)


def described(
    location: str,
    is_manifest: bool,
    chosen: Format,
    rows: int | None,
    width: int | None,
    channel: Channel,
    folder: str | None = None,
) -> spi.Row:
    """A keras.record_set."""
    is_in_s3 = location.startswith("s3://")
    kind = _MANIFEST if is_manifest else "S3Prefix" if is_in_s3 else "Directory"
    source: dict[str, Any] = {}
    if is_in_s3:
        source["S3DataSource"] = {
            "S3DataType": kind,
            "S3Uri": location,
            "S3DataDistributionType": channel.distribution,
        }
    elif channel.file_system_id:
        source["FileSystemDataSource"] = {
            "FileSystemId": channel.file_system_id,
            "FileSystemType": channel.file_system_type,
            "DirectoryPath": channel.directory_path or folder or location,
            "FileSystemAccessMode": channel.file_system_access_mode,
        }
    entry: dict[str, Any] = {"DataSource": source}
    if chosen.media not in (None, Media.RECORDIO):  # which is SageMaker's default
        entry["ContentType"] = chosen.content_type(*["label_size"] * (chosen.media is Media.CSV))
    if chosen.compression == "gzip":
        entry["CompressionType"] = "Gzip"
    return {
        "location": location,
        "location_type": kind,
        "rows": rows,
        "width": width,
        "channel": channel.channel,
        "content_type": chosen.content_type(*READ_OPTIONS) or None,
        "channel_json": json.dumps(entry, ensure_ascii=False) if source else None,
    }


def stored_set(row: spi.Row) -> StoredSet:
    """Users can make such a row by hand."""
    parse_place(row["location"])
    chosen = parse_format(row["content_type"], {"width": row["width"]})
    is_manifest = row["location_type"] and row["location_type"] == _MANIFEST
    return StoredSet(row["location"], is_manifest, replace(chosen, sparse=False))


def _exactly(given: str | None, argument: str, *allowed: str) -> None:
    if given not in allowed:
        raise PgKerasError(f'invalid {argument} "{excerpt(given)}"', f"Use {' or '.join(allowed)}.")
