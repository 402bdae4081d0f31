"""A driver serves one statement. However it ends, Ray then ends all its remote work."""

import os
import signal
import socket
import sys

from pgkeras.engine import linux, serving

linux.become_worker(signal.SIGKILL, int(sys.argv[3]))
os.environ.update(RAY_AUTH_MODE="token", RAY_USAGE_STATS_ENABLED="0", RAY_ENABLE_AUTO_CONNECT="0")

from pgkeras.engine.cluster.stay import Stay, explain  # noqa: E402

for _, connection in serving.jobs(socket.socket(fileno=int(sys.argv[1])), 0):
    serving.answer(connection, Stay(), explain)
    os._exit(0)
