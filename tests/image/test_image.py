"""Builds the image with CONTAINER_TOOL, and runs the main job in it.

The container shares the host's network, which works without a bridge, and listens on loopback.
"""

import os
import secrets
import shlex
import socket
import subprocess

import psycopg
import pytest

from pgkeras.cli.demo import CUSTOMERS
from support import ROOT, wait_until

os.environ["TESTCONTAINERS_RYUK_DISABLED"] = "true"  # which would pull an image

from testcontainers.core.container import DockerContainer

IMAGE = "localhost/pgkeras-test"


@pytest.fixture(scope="module")
def container():
    tool, options = (
        shlex.split(os.environ.get(name, default))
        for name, default in (("CONTAINER_TOOL", "docker"), ("BUILD_OPTIONS", ""))
    )
    build = [*tool, "build", *options, "--tag", IMAGE, "--file", "docker/Dockerfile", "."]
    subprocess.run(build, cwd=ROOT, check=True)
    return lambda: DockerContainer(IMAGE, network_mode="host", shm_size="1g")


def test_there_is_no_default_password(container):
    with container() as started:
        assert started.get_wrapped_container().wait()["StatusCode"] == 1
        assert b"no default" in b"".join(started.get_logs())


def test_it_trains_and_predicts(container):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port, password = probe.getsockname()[1], secrets.token_hex(8)
    server = container().with_envs(POSTGRES_PASSWORD=password, PGPORT=str(port))
    with server.with_command("postgres -c listen_addresses=127.0.0.1"):
        wait_until(lambda: server.exec("pg_isready --host=127.0.0.1").exit_code == 0, 120)
        assert server.exec("cat /proc/1/comm").output == b"tini\n"
        dsn = f"host=127.0.0.1 port={port} user=postgres dbname=pgkeras"
        with pytest.raises(psycopg.OperationalError, match="password"):
            psycopg.connect(dsn, password="wrong")
        with psycopg.connect(dsn, password=password) as db:
            db.execute("CREATE ROLE analyst; CREATE SCHEMA AUTHORIZATION analyst")
            db.execute("SELECT keras.grant_access('analyst', 'train'); SET ROLE analyst")
            db.execute(CUSTOMERS)
            db.execute("SELECT keras.train('churn', 'customers', 'churned')")
            right = "(keras.predict_class('churn', c) = churned::text)::int"
            assert db.execute(f"SELECT avg({right}) FROM customers c").fetchone()[0] > 0.8
