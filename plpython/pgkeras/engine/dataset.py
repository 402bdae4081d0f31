"""Rows on their way to a worker: one nameless file of float32 values for each column."""

import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import IO

from pgkeras.model.specs import Layout


def scratch_file(folder: Path) -> IO[bytes]:
    """A file without a name, which the kernel frees however its holders end."""
    folder.mkdir(mode=0o700, exist_ok=True)
    return tempfile.TemporaryFile(dir=folder)


class DatasetFiles(ExitStack):
    def __init__(self, folder: Path, layout: Layout) -> None:
        super().__init__()
        self.layout = layout
        self.files = [
            self.enter_context(scratch_file(folder)) for _ in (*layout.inputs, *layout.answers)
        ]
