"""What a driver does for one statement. `engine.cluster_client.Stay` calls these methods."""

import io
import os
import socket
import threading
from collections.abc import Sequence
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import ray

from pgkeras.engine import serving
from pgkeras.engine.cluster import roster
from pgkeras.engine.cluster.crew import Crew, Node
from pgkeras.engine.cluster.relay import Relay
from pgkeras.engine.protocol import Request
from pgkeras.errors import PgKerasError, SqlState, excerpt
from pgkeras.model.segments import Segment

_SECONDS_TO_CONNECT = 3


class Stay:
    def connect(self, address: str, token_file: Path) -> list[Segment]:
        os.environ["RAY_AUTH_TOKEN_PATH"] = str(token_file)
        place = urlsplit(f"//{address}")
        try:  # Ray itself would try for minutes
            socket.create_connection((place.hostname, place.port or 0), _SECONDS_TO_CONNECT).close()
        except OSError as error:
            raise PgKerasError(
                f"cannot reach the cluster at {address}",
                "Start Ray there, or ask an administrator to change the setting cluster.",
                SqlState.NO_CONNECTION,
                f"{error}.",
            ) from None
        ray.init(address, log_to_driver=False, configure_logging=False)
        return roster.segments()

    def choose(self, segments: Sequence[Segment], use_gpu: bool, searches: bool) -> int:
        self._crew, self._searches = Crew(segments, use_gpu), searches
        return self._crew.places

    def gpus(self, request: Request, source: str) -> list[list[str]]:
        def describe(node: Node) -> Any:
            if source == "nvidia":
                return node.ask("nvidia_gpus")
            return node.run(request, ("gpus", ())).result if node.segment.gpus else []

        return self._crew.each(describe)

    def start_job(self, request: Request, file: io.FileIO) -> None:
        with file:
            connection = Connection(os.dup(file.fileno()))

        def serve() -> None:
            with connection:
                relay = Relay(self._crew, request, connection, self._searches)
                serving.answer(connection, relay, explain)

        threading.Thread(target=serve, daemon=True).start()

    def account(self) -> str:
        numbers = ", ".join(str(node.segment.number) for node in self._crew.nodes)
        sent = self._crew.sent
        return f"segments {numbers}: moved {sent['rows']} bytes of rows, {sent['models']} of models"


def explain(error: Exception, method: str) -> PgKerasError:
    if method == "connect":
        return PgKerasError(
            "cannot join the cluster",
            "This server must run a node of it, under the server's account and with its token.",
            SqlState.NO_CONNECTION,
            excerpt(error, 300),
        )
    return PgKerasError(
        "the cluster could not run the job",
        "Run the statement again, or check Ray's logs.",
        SqlState.ENGINE_FAILURE,
        excerpt(error, 1000),
    )
