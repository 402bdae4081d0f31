"""keras.export_records."""

import re
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from pgkeras.api.arguments import choice, in_range
from pgkeras.api.records.outgoing import OutgoingRows
from pgkeras.api.records.record_sets import Channel, described
from pgkeras.db import engine, spi
from pgkeras.db.boundary import sql_function
from pgkeras.db.locations import caller_access
from pgkeras.db.privileged import in_one_snapshot
from pgkeras.engine.records_client import RecordsJob
from pgkeras.errors import PgKerasError, SqlState, excerpt
from pgkeras.records.export_plan import (
    MANIFESTS,
    MAX_SHARDS,
    ExportPlan,
    new_folder_name,
    shard_rows,
)
from pgkeras.records.formats import parse_output_format
from pgkeras.records.places import Place, parse_place
from pgkeras.records.storage import Access

__all__ = ["Arguments", "Channel", "export_records"]

_SECONDS_TO_TIDY = 10  # that a failed statement waits; the worker goes on after them


@dataclass(frozen=True)
class Arguments:
    """In the order of the SQL function."""

    source: str | None
    location: str | None
    content_type: str | None
    target: str | None
    features: list[Any] | None
    shards: int | None
    manifest: str | None
    encrypt: bool | None
    name: str | None


@sql_function(needs="predict")
def export_records(given: Arguments, channel: Channel, options: list[object]) -> spi.Row:
    chosen = parse_output_format(given.content_type, options)
    in_range(given.shards, "shards", 1, MAX_SHARDS)
    manifest = choice(given.manifest, "manifest", MANIFESTS)
    folder, access = _folder(given, manifest), caller_access()
    channel.check(is_in_s3=bool(folder.bucket))
    if given.encrypt and not folder.bucket:
        raise PgKerasError("encrypt needs a location in S3", "Use an encrypted file system.")
    access.require(folder, writes=True)
    rows = OutgoingRows(given.source, given.target, given.features, chosen)
    plan = ExportPlan(folder, given.shards or 1, manifest, rows.format, bool(given.encrypt))
    access.require(plan.manifest or folder, writes=True)
    count = _export(rows, access, plan)
    location = str(plan.manifest or folder.as_folder)
    return described(
        location, bool(plan.manifest), rows.format, count, rows.width, channel, str(folder)
    )


def _folder(given: Arguments, manifest: str) -> Place:
    if not re.fullmatch(r"[A-Za-z0-9][\w.-]{0,62}", given.name or "", re.ASCII):
        raise PgKerasError(
            f'invalid name "{excerpt(given.name)}"', "Use letters, digits, . _ and -."
        )
    location = given.location
    if location is None:
        bucket, prefix = (spi.setting(f"default_{name}") for name in ("bucket", "prefix"))
        if not bucket:
            raise PgKerasError(
                "location is NULL, and there is no default bucket",
                "Give a location. A superuser can run keras.configure('default_bucket', ...).",
            )
        location = "/".join(filter(None, ("s3:/", bucket, prefix, "sagemaker-record-sets")))
    elif manifest != "sagemaker":
        if not (place := parse_place(location)).path:
            raise PgKerasError(f"{place} cannot itself be an export", "Name a new folder in it.")
        return place
    return parse_place(location).child(new_folder_name(given.name or ""))


def _export(rows: OutgoingRows, access: Access, plan: ExportPlan) -> int:
    is_claimed = False
    with engine.start_records_job() as job:
        try:
            job.begin_export(access, plan)
            is_claimed = True
            count = in_one_snapshot(partial(_write, job, rows, plan.shards))
            job.finish_export()
        except Exception as error:
            job.abandon(_SECONDS_TO_TIDY)
            if is_claimed and getattr(error, "sqlstate", None) == SqlState.ENGINE_FAILURE:
                with suppress(PgKerasError), engine.start_records_job() as another:
                    another.discard_export(access, plan)
            raise
    return count


def _write(job: RecordsJob, rows: OutgoingRows, shards: int) -> int:
    size = 1
    if shards > 1:
        size = shard_rows(spi.scalar(f"SELECT pg_catalog.count(*) FROM {rows.source.sql}"), shards)
    count = 0
    for batch in rows.batches():
        start = 0
        while start < batch.count:
            shard = min(count // size, shards - 1)
            stop = (
                batch.count
                if shard == shards - 1
                else min(batch.count, start + size - count % size)
            )
            job.write_shard(shard, batch.part(start, stop))
            count, start = count + stop - start, stop
    if count <= size * (shards - 1):
        raise PgKerasError(
            f"{rows.source.title} "
            + ("gave fewer rows than it had counted" if count else "is empty"),
            "Export a table that has rows.",
            SqlState.BAD_DATA,
        )
    return count
