"""Runs the SQL of the guides in psql, on the private server."""

import re
import subprocess
from pathlib import Path

import psycopg

from examples.data import create_all
from pgkeras.cli.server import PrivateServer

GUIDES = ("images", "text", "embeddings", "forecasting")

server = PrivateServer()
server.start()
with psycopg.connect(server.dsn()) as connection:
    create_all(connection)
for guide in GUIDES:
    page = (Path(__file__).parents[1] / "docs" / f"{guide}.md").read_text()
    script = "".join(["SET search_path = examples;\n", *re.findall(r"(?s)```sql\n(.*?)```", page)])
    psql = [server.program("psql"), "-Xaq", "-vON_ERROR_STOP=1", server.dsn()]
    subprocess.run(psql, input=script, text=True, env=server.postgres.environment, check=True)
