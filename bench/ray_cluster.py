"""A real Ray cluster on this host, for tests and benchmarks. It needs scripts/loopback-only.sh."""

import os
import secrets
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

ADDRESS = "127.0.0.1:6379"
_START_SECONDS = 120


class RayCluster(ExitStack):
    def __init__(self, server):
        super().__init__()
        if [name for _, name in socket.if_nameindex()] != ["lo"]:
            raise RuntimeError("Ray may run only where there is no interface but loopback")
        self._server, self._nodes = server, {}
        self._folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="r", dir="/tmp")))
        self.token_file = server.data / "pgkeras_ray.token"
        self.token_file.write_text(secrets.token_hex(32))
        for path in (self._folder, self.token_file):
            server.make_private(path)
        self.callback(lambda: [self.kill(number) for number in list(self._nodes)])

    def start(self, number, *options, core=None):
        """The first node is the head. Each has one CPU, and is bound to `core` if that is given."""
        head = ["--head", "--include-dashboard=false", f"--temp-dir={self._folder}"]
        command = [
            *([] if core is None else ["taskset", "--cpu-list", str(core)]),
            *(Path(sys.executable).with_name("ray"), "start", "--block", "--disable-usage-stats"),
            *([f"--address={ADDRESS}"] if self._nodes else head),
            *("--node-ip-address=127.0.0.1", "--num-cpus=1", f"--labels=dbid={number}"),
            *("--object-store-memory=200000000", *options),
        ]
        account = self._server.as_server
        environment = account["env"] | {
            "HOME": str(self._folder),
            "PYTHONPATH": "",
            "PYTHONUNBUFFERED": "1",
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN_PATH": str(self.token_file),
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_health_check_period_ms": "1000",
            "RAY_health_check_failure_threshold": "3",
        }
        log = self._folder / f"node{number}.log"
        with log.open("w") as file:
            self._nodes[number] = node = subprocess.Popen(
                command,
                stdout=file,
                stderr=file,
                start_new_session=True,
                **account | {"env": environment},
            )
        deadline = time.monotonic() + _START_SECONDS
        while "Ray runtime started" not in log.read_text():
            if node.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(log.read_text())
            time.sleep(0.1)

    def kill(self, number):
        node = self._nodes.pop(number)
        with suppress(ProcessLookupError):
            os.killpg(node.pid, signal.SIGKILL)
        node.wait()

    def processes(self, module):
        """Of the nodes' engines and agents, known by their working folders."""
        found = []
        for process in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                is_ours = (process / "cwd").readlink().parent == self._folder
                if is_ours and module in (process / "cmdline").read_text():
                    found.append(int(process.name))
        return found
