import os
import tempfile
from itertools import count
from pathlib import Path

import psycopg
import pytest

from pgkeras.cli.demo import CUSTOMERS
from pgkeras.cli.server import PrivateServer
from support import Session, iris_rows, net

os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
os.environ.setdefault("KERAS_BACKEND", "tensorflow")
os.environ.setdefault("NO_GCE_CHECK", "true")
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")

_numbers = count()


@pytest.fixture(scope="session")
def server():
    with PrivateServer.temporary() as server:
        with psycopg.connect(server.dsn()) as connection:
            connection.execute("CREATE ROLE analyst LOGIN")
            connection.execute("SELECT keras.grant_access('analyst', 'train')")
        yield server


@pytest.fixture
def connect(server):
    """Opens connections that share a schema of this test's own."""
    schema, sessions = f"test{next(_numbers)}", []

    def open_session(user="analyst"):
        sessions.append(Session(server.dsn(user=user), f"{schema}, madlib"))
        return sessions[-1]

    owner = open_session("postgres")
    owner.run(f"CREATE SCHEMA {schema} AUTHORIZATION analyst")
    owner.run(f"GRANT ALL ON SCHEMA {schema} TO PUBLIC")
    yield open_session
    for session in sessions:
        session.connection.close()


@pytest.fixture
def db(connect):
    """An ordinary role that may train."""
    return connect()


@pytest.fixture
def admin(connect):
    return connect("postgres")


@pytest.fixture
def guest(connect, admin):
    """A new role that may only predict."""
    name = f"guest{next(_numbers)}"
    admin.run(f"CREATE ROLE {name} LOGIN; SELECT keras.grant_access('{name}', 'predict')")
    return connect(name)


@pytest.fixture
def configure(admin):
    """Changes settings until the test ends, and starts it with an empty cache."""
    changed = set()

    def change(**values):
        changed.update(values)
        for name, value in values.items():
            admin.run("SELECT keras.configure(%s, %s)", name, value and str(value))

    admin.run("SELECT keras.cache_drop()")
    yield change
    change(**dict.fromkeys(changed))


@pytest.fixture(scope="session")
def s3_server(server):
    from s3_server import S3Server  # which is slow to import

    with S3Server(server.data / "pgkeras_s3.conf") as running:
        yield running


@pytest.fixture
def bucket(s3_server, admin):
    """A new one, in which the analyst may write."""
    s3_server.reset(f"bucket{next(_numbers)}")
    admin.run("SELECT keras.allow_location('analyst', %s, 'write')", s3_server.uri)
    yield s3_server
    admin.run("SELECT keras.disallow_location('analyst', %s)", s3_server.uri)


@pytest.fixture
def folder(admin):
    """The same on the server."""
    with tempfile.TemporaryDirectory() as parent:
        Path(parent).chmod(0o755)
        (path := Path(parent, "allowed")).mkdir()
        path.chmod(0o777)
        admin.run("SELECT keras.allow_location('analyst', %s, 'write')", str(path))
        yield path
        admin.run("SELECT keras.disallow_location('analyst', %s)", str(path))


@pytest.fixture
def shop(db):
    """Table customers, of the demo."""
    db.run(CUSTOMERS)
    return db


@pytest.fixture
def churn(shop):
    """The same, with a small model called churn."""
    shop.train("churn", "customers", "churned")
    return shop


@pytest.fixture
def iris(db):
    """Tables iris (id, x, y), packed, and arch with a small network as model 1."""
    db.create("iris", "id integer PRIMARY KEY, x real[], y text", iris_rows())
    db.run("SELECT setseed(0.1)")
    db.run("SELECT training_preprocessor_dl('iris', 'packed', 'y', 'x', 40, 8)")
    db.load(net([4], 3))
    return db


@pytest.fixture
def trained(iris):
    """The same, with table model."""
    iris.fit(fit="epochs=10, batch_size=16")
    return iris
