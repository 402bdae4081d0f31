"""Fills the template, which escapes every value."""

from collections import Counter
from importlib.resources import files

from jinja2 import Environment, StrictUndefined

from pgkeras.cli.report import charts
from pgkeras.cli.report.facts import Facts

_MOST_CLASSES = 20


def render(facts: Facts) -> str:
    totals = Counter[str]()
    for actual, predicted, count in facts.confusion:
        totals.update({predicted: 0})
        totals[actual] += count
    environment = Environment(autoescape=True, undefined=StrictUndefined)
    environment.filters["number"] = lambda value: "" if value is None else f"{value:.4g}"
    template = files(__package__).joinpath("page.html").read_text("utf-8")
    return environment.from_string(template).render(
        vars(facts),
        charts=charts,
        totals=totals,
        classes=sorted((name for name, _ in totals.most_common(_MOST_CLASSES)), key=str),
        counts={(actual, predicted): count for actual, predicted, count in facts.confusion},
    )
