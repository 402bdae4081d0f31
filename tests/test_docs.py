"""The demo, and every SQL example of the manual, in the order of each page."""

import io
import re
from contextlib import redirect_stdout

import psycopg
import pytest

from examples.data import create_all
from pgkeras.cli.demo import demo
from support import ROOT

PAGES = {
    page.name: blocks
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
    if (blocks := re.findall(r"```sql( superuser)?\n(.*?)```", page.read_text(), re.DOTALL))
}


@pytest.fixture(scope="module")
def demo_output(server):
    """The examples read the demo's tables."""
    with redirect_stdout(io.StringIO()) as printed:
        demo(server.dsn())
    with psycopg.connect(server.dsn()) as connection:
        connection.execute("GRANT USAGE ON SCHEMA pgkeras_demo TO analyst")
        connection.execute("GRANT SELECT ON ALL TABLES IN SCHEMA pgkeras_demo TO analyst")
        create_all(connection)
    return printed.getvalue()


def test_the_demo_learns_churn_and_digits(demo_output):
    assert float(re.search(r"roc_auc: ([\d.]+)", demo_output)[1]) > 0.85
    assert "iteration 5 of 5" in demo_output
    assert float(re.search(r"test_accuracy: ([\d.]+)", demo_output)[1]) > 0.95


@pytest.mark.parametrize("page", PAGES)
def test_examples_run(demo_output, db, admin, folder, page):
    for needs_superuser, sql in PAGES[page]:
        result = (admin if needs_superuser else db).run(sql.replace("/srv/sets", str(folder)))
        while result.nextset():
            pass
        assert not result.description or result.fetchall(), sql
