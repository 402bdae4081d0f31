"""The locations that the caller may use."""

from pathlib import Path

from pgkeras.db import spi
from pgkeras.records.places import Grant, parse_place
from pgkeras.records.storage import Access

_S3_CONFIG = "pgkeras_s3.conf"  # in the data directory


def caller_access() -> Access:
    grants = [
        Grant(parse_place(row["location"]), row["access"] == "write", row["profile"])
        for row in spi.query("SELECT * FROM keras.locations")
    ]
    return Access(grants, Path.cwd() / _S3_CONFIG)
