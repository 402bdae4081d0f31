"""A backend's side of a statement's stay on the cluster."""

import io
import socket
from collections.abc import Sequence
from multiprocessing.connection import Connection
from pathlib import Path
from typing import cast

from pgkeras.engine.channel import Channel
from pgkeras.engine.client import Job
from pgkeras.engine.protocol import Request
from pgkeras.model.segments import Segment


class Stay(Channel):
    """Each method has a namesake in `cluster.stay`."""

    def connect(self, address: str, token_file: Path) -> list[Segment]:
        return cast(list[Segment], self._call("connect", address, token_file))

    def choose(self, segments: Sequence[Segment], use_gpu: bool, searches: bool) -> int:
        """Returns how many trials they run at once."""
        return cast(int, self._call("choose", segments, use_gpu, searches))

    def gpus(self, request: Request, source: str) -> list[list[str]]:
        """Of each chosen segment."""
        return cast(list[list[str]], self._call("gpus", request, source))

    def start_job(self, request: Request) -> Job:
        def open_line() -> Connection:
            ours, theirs = socket.socketpair()
            with ours, io.FileIO(theirs.detach(), "r+") as file:
                self._call("start_job", request, file)
                return Connection(ours.detach())

        return Job(self._site, request, self._check_cancel, open_line)

    def account(self) -> str:
        return cast(str, self._call("account"))
