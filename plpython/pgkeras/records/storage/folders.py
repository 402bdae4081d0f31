"""Files below one allowed folder of the server. No link may lead out of it."""

import io
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pgkeras.errors import PgKerasError, SqlState
from pgkeras.records.export_plan import ExportPlan
from pgkeras.records.places import Place, not_allowed
from pgkeras.records.sink import Sink
from pgkeras.records.storage.faults import exists_already, missing

_FILE_MODE, _FOLDER_MODE = 0o644, 0o755  # as COPY TO leaves them; the allowed folder guards them


class Folders:
    def __init__(self, root: Place) -> None:
        self._root = Path(os.path.realpath(str(root)))

    def is_file(self, place: Place) -> bool:
        with _explained(place):
            return self._inside(place).is_file()

    def names(self, folder: Place) -> Iterator[str]:
        def fail(error: OSError) -> None:
            if not isinstance(error, FileNotFoundError | NotADirectoryError):
                raise error

        top = self._inside(folder)
        with _explained(folder):
            for path, folders, files in os.walk(top, onerror=fail):
                links = [name for name in folders if Path(path, name).is_symlink()]
                yield from (str(Path(path, name).relative_to(top)) for name in files + links)

    def open(self, place: Place) -> io.BufferedReader:
        with _explained(place), self._descriptor(place, os.O_RDONLY | os.O_NONBLOCK) as descriptor:
            if not stat.S_ISREG(os.fstat(descriptor).st_mode):
                raise PgKerasError(f"{place} is no plain file", "Move it away.", SqlState.IO_ERROR)
            return io.BufferedReader(io.FileIO(os.dup(descriptor)))

    def claim(self, plan: ExportPlan) -> None:
        if plan.manifest and os.path.lexists(str(plan.manifest)):
            raise exists_already(plan.manifest)
        self._make_folder(plan.folder)

    def create(self, place: Place, plan: ExportPlan) -> "_File":
        with _explained(place), self._parent(place) as (folder, name):
            file = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, _FILE_MODE, dir_fd=folder)
            os.fchmod(file, _FILE_MODE)
            os.fsync(folder)
        return _File(file, place)

    def discard(self, plan: ExportPlan) -> None:
        """A manifest beside the folder lists it, so nobody else can have written one since."""
        shards = [plan.folder.child(plan.shard_name(number)) for number in range(plan.shards)]
        for place in filter(None, (plan.manifest, *shards, plan.folder)):
            with suppress(OSError), self._parent(place) as (folder, name):
                (os.rmdir if place is plan.folder else os.unlink)(name, dir_fd=folder)

    def _make_folder(self, place: Place) -> None:
        above = place._replace(path=place.path.rpartition("/")[0])
        if not os.path.lexists(self._inside(place).parent) and self._inside(place) != self._root:
            with suppress(PgKerasError):  # another export may be making it too
                self._make_folder(above)
        if os.path.lexists(str(place)):
            raise exists_already(place)
        with _explained(place), self._parent(place) as (folder, name):
            os.mkdir(name, _FOLDER_MODE, dir_fd=folder)
        with _explained(place), self._descriptor(place, os.O_DIRECTORY) as made:
            os.fchmod(made, _FOLDER_MODE)

    def _inside(self, place: Place, path: str | None = None) -> Path:
        real = Path(os.path.realpath(path or str(place)))
        if not real.is_relative_to(self._root):
            raise not_allowed(place)
        return real

    @contextmanager
    def _parent(self, place: Place) -> Iterator[tuple[int, str]]:
        above, _, name = place.path.rpartition("/")
        with self._descriptor(place._replace(path=above), os.O_DIRECTORY) as folder:
            yield folder, name

    @contextmanager
    def _descriptor(self, place: Place, flags: int) -> Iterator[int]:
        """Checks again what was opened, since a link can change meanwhile."""
        descriptor = os.open(self._inside(place), flags)
        try:
            self._inside(place, f"/proc/self/fd/{descriptor}")
            yield descriptor
        finally:
            os.close(descriptor)


class _File(Sink):
    def __init__(self, descriptor: int, place: Place) -> None:
        self._file, self._place = io.FileIO(descriptor, "w"), place

    def write(self, data: object) -> int:
        left = whole = memoryview(data).cast("B")  # type: ignore[arg-type]
        with _explained(self._place):
            while left:
                left = left[os.write(self._file.fileno(), left) :]
        return len(whole)

    def finish(self) -> None:
        with _explained(self._place), self._file:
            os.fsync(self._file.fileno())


@contextmanager
def _explained(place: Place) -> Iterator[None]:
    try:
        yield
    except FileExistsError:
        raise exists_already(place) from None
    except FileNotFoundError:
        raise missing(place) from None
    except OSError as error:
        raise PgKerasError(
            f"cannot use {place}: {error.strerror}",
            "Check the free space, and that the server's account may use the folder.",
            SqlState.of_os_error(error),
        ) from None
