"""pgkeras report."""

import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path

import pytest

LABEL = "</text><script>$x^$ & _a"


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.texts, self.links = [], [], []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [v for k, v in attributes if k.endswith(("src", "href")) and v[0] != "#"]

    def handle_data(self, data):
        self.texts.append(data.strip())


@pytest.fixture
def report(shop, server, tmp_path):
    dsn = (
        f"{server.dsn(user='analyst')} options=-csearch_path={shop.value('SELECT current_schema')}"
    )

    def run(*arguments):
        program, page = Path(sys.executable).with_name("pgkeras"), tmp_path / "page.html"
        command = [program, "report", *arguments, "--dsn", dsn, "--output", page]
        done = subprocess.run(command, capture_output=True, text=True)
        return done.stderr if done.returncode else Page(page.read_text())

    return run


def test_a_search_for_classes_whose_labels_stay_text(shop, report):
    shop.run("UPDATE customers SET region = %s WHERE region = 'west'", LABEL)
    shop.train("m", "customers", "region", "tune", trials=2, epochs=2)
    page = report("m", "--source", "customers")
    titles = {"Learning curves", "ROC", "Confusion matrix", "Feature importance", "Trials"}
    assert titles <= set(page.texts)
    assert (page.texts.count(LABEL), "script" in page.tags, page.links) == (3, False, [])


def test_a_regression_with_and_without_a_source(shop, report):
    shop.train("m", "customers", "monthly_fee", epochs=2)
    page = report("m@1", "--source", "SELECT * FROM customers WHERE region LIKE 'w%';")
    assert ("Residuals" in page.texts, page.tags.count("svg")) == (True, 2)
    assert {"rmse", "Learning curves"} <= set(report("m").texts)
    assert "does not exist" in report("none")
