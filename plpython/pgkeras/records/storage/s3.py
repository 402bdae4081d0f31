"""S3, with the endpoint and credentials of a profile in the administrator's file."""

import io
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

from pgkeras.errors import PgKerasError, SqlState, needs_extra
from pgkeras.records.export_plan import ExportPlan
from pgkeras.records.places import Place
from pgkeras.records.sink import Sink
from pgkeras.records.storage.faults import exists_already, missing

with needs_extra("s3", "S3"):
    import boto3
    import botocore.config
    import botocore.exceptions

_READ_BYTES = 8 << 20
_PART_BYTES = 16 << 20
_PARTS_PER_DOUBLING = 2000  # an object has at most 10,000
_MARK = "pgkeras-export"


class S3:
    def __init__(self, config: Path, profile: str) -> None:
        if not config.exists():
            raise PgKerasError(
                "this server has no S3 credentials",
                f"An administrator can put them in {config.name} in the data directory.",
                SqlState.NOT_READY,
            )
        self._client_key = config, config.stat().st_mtime_ns, profile

    def call(self, operation: str, place: Place, **arguments: Any) -> Any:
        with _explained(place):
            return getattr(_client(*self._client_key), operation)(Bucket=place.bucket, **arguments)

    def is_file(self, place: Place) -> bool:
        return bool(place.path) and self._head(place) is not None

    def names(self, folder: Place) -> Iterator[str]:
        prefix = _prefix(folder)
        return (
            item["Key"][len(prefix) :]
            for item in self._listed("list_objects_v2", folder, "Contents")
        )

    def open(self, place: Place) -> io.BufferedReader:
        head = self.call("head_object", place, Key=place.path)
        return io.BufferedReader(_Object(self, place, head), _READ_BYTES)

    def claim(self, plan: ExportPlan) -> None:
        if next(self.names(plan.folder), None) is not None or self.is_file(plan.folder):
            raise exists_already(plan.folder)
        if plan.manifest and self.is_file(plan.manifest):
            raise exists_already(plan.manifest)

    def create(self, place: Place, plan: ExportPlan) -> "_Upload":
        settings: dict[str, Any] = {"Metadata": {_MARK: plan.token}}
        return _Upload(
            self, place, settings | ({"ServerSideEncryption": "AES256"} if plan.encrypts else {})
        )

    def discard(self, plan: ExportPlan) -> None:
        """Another export may have won a race for the folder, and its objects stay."""
        names = {plan.shard_name(number) for number in range(plan.shards)}
        shards = [plan.folder.child(name) for name in self.names(plan.folder) if name in names]
        for place in filter(None, (plan.manifest, *shards)):
            head = self._head(place) or {}
            if plan.token in head.get("Metadata", {}).values():
                self.call("delete_object", place, Key=place.path)
        for upload in list(self._listed("list_multipart_uploads", plan.folder, "Uploads")):
            if upload["Key"].removeprefix(_prefix(plan.folder)) in names:
                self.call(
                    "abort_multipart_upload",
                    plan.folder,
                    Key=upload["Key"],
                    UploadId=upload["UploadId"],
                )

    def _head(self, place: Place) -> Any:
        try:
            return self.call("head_object", place, Key=place.path)
        except PgKerasError as error:  # who may not list a bucket is refused a key that it lacks
            if error.sqlstate not in (SqlState.NO_FILE, SqlState.NO_PRIVILEGE):
                raise
        return None

    def _listed(self, operation: str, folder: Place, key: str) -> Iterator[dict[str, Any]]:
        with _explained(folder):
            pages = _client(*self._client_key).get_paginator(operation)
            for page in pages.paginate(Bucket=folder.bucket, Prefix=_prefix(folder)):
                yield from page.get(key, ())


class _Object(io.RawIOBase):
    """Read by ranges, all from one version."""

    def __init__(self, s3: S3, place: Place, head: dict[str, Any]) -> None:
        self._s3, self._place, self._at = s3, place, 0
        self._size, self._version = int(head["ContentLength"]), head["ETag"]

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._at = offset + (0, self._at, self._size)[whence]
        return self._at

    def readinto(self, buffer: Any) -> int:
        if (stop := min(self._size, self._at + len(buffer))) <= self._at:
            return 0
        span = {"Range": f"bytes={self._at}-{stop - 1}", "IfMatch": self._version}
        with _explained(self._place):
            data = self._s3.call("get_object", self._place, Key=self._place.path, **span)[
                "Body"
            ].read()
        buffer[: len(data)], self._at = data, self._at + len(data)
        return len(data)


class _Upload(Sink):
    def __init__(self, s3: S3, place: Place, settings: dict[str, Any]) -> None:
        self._s3, self._place, self._settings = s3, place, settings
        self._pending, self._parts = bytearray(), list[dict[str, Any]]()

    def write(self, data: Any) -> int:
        before = len(self._pending)
        self._pending += data
        size = len(self._pending) - before
        if len(self._pending) >= _PART_BYTES << len(self._parts) // _PARTS_PER_DOUBLING:
            self._send_part()
        return size

    def finish(self) -> None:
        if not self._parts:
            self._call("put_object", Body=self._pending, IfNoneMatch="*", **self._settings)
            return
        if self._pending:
            self._send_part()
        parts = {"Parts": self._parts}
        self._call(
            "complete_multipart_upload", UploadId=self._id, MultipartUpload=parts, IfNoneMatch="*"
        )

    def _send_part(self) -> None:
        if not self._parts:
            self._id = self._call("create_multipart_upload", **self._settings)["UploadId"]
        number = len(self._parts) + 1
        sent = self._call("upload_part", UploadId=self._id, PartNumber=number, Body=self._pending)
        self._parts.append({"PartNumber": number, "ETag": sent["ETag"]})
        self._pending = bytearray()

    def _call(self, operation: str, **arguments: Any) -> Any:
        try:
            return self._s3.call(operation, self._place, Key=self._place.path, **arguments)
        except PgKerasError as error:
            raise (
                exists_already(self._place) if error.sqlstate == SqlState.NOT_READY else error
            ) from None


@lru_cache(8)
def _client(config: Path, modified: int, profile: str) -> Any:
    os.environ.update(
        AWS_CONFIG_FILE=str(config),
        AWS_SHARED_CREDENTIALS_FILE=os.devnull,
        BOTO_CONFIG=os.devnull,
        AWS_EC2_METADATA_DISABLED="true",
    )
    settings = botocore.config.Config(
        connect_timeout=10,
        retries={"mode": "standard", "total_max_attempts": 4},
        request_checksum_calculation="when_required",  # which other makers' servers also take
        response_checksum_validation="when_required",
    )
    return boto3.Session(profile_name=profile).client("s3", config=settings)


def _prefix(folder: Place) -> str:
    return f"{folder.path}/" if folder.path else ""


@contextmanager
def _explained(place: Place) -> Iterator[None]:
    """The library's own words can hold the endpoint or a key, so only a code gets out."""
    hint = "Try again, or ask an administrator to check the location's profile."
    try:
        yield
    except botocore.exceptions.ClientError as error:
        status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode")
        if status == 404:
            raise missing(place) from None
        if status == 412:
            raise PgKerasError(f"{place} changed while in use", hint, SqlState.NOT_READY) from None
        code = re.match(r"\w{0,60}", str(error.response.get("Error", {}).get("Code", "")))
        state = SqlState.NO_PRIVILEGE if status == 403 else SqlState.IO_ERROR
        raise PgKerasError(f"S3 refused {place}: {code and code[0]}", hint, state) from None
    except PgKerasError:
        raise
    except Exception as error:
        message = f"cannot reach S3 for {place}: {type(error).__name__}"
        raise PgKerasError(message, hint, SqlState.IO_ERROR) from None
