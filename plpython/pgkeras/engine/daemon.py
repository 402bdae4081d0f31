"""Detaches the engine from the backend that starts it: `python -m ... NAME SERVER_PID LIMITS`."""

import fcntl
import os
import signal
import socket
import sys
from contextlib import suppress
from pathlib import Path

from pgkeras.engine import linux
from pgkeras.engine.supervisor import Supervisor

_MAX_LOG_BYTES = 1 << 20


def main(name: str, server_pid: int, limits_file: Path) -> None:
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    for number in (signal.SIGCHLD, signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM):
        signal.signal(number, signal.SIG_DFL)

    with Path(f"{name}.lock").open("w") as lock, socket.socket(socket.AF_UNIX) as listener:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return
        if os.fstat(sys.stderr.fileno()).st_size > _MAX_LOG_BYTES:
            os.ftruncate(sys.stderr.fileno(), 0)
        address = Path(f"{name}.socket")
        address.unlink(missing_ok=True)
        listener.bind(str(address))
        listener.listen(socket.SOMAXCONN)

        if os.fork():
            return  # the backend is waiting for this process to end
        linux.adopt_orphans()
        if os.fork() == 0:
            try:
                Supervisor(listener, server_pid, limits_file).run()
            finally:
                address.unlink(missing_ok=True)
            return
    _outlive_children()


def _outlive_children() -> None:
    """Makes the only exit that a server running as process 1 sees a clean one.

    Such a server adopts orphans, and takes a killed one for a crashed backend.
    """
    with suppress(ChildProcessError):
        while True:
            os.wait()


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), Path(sys.argv[3]))
