"""Charts as inline SVG, in which labels stay text."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import groupby, islice
from operator import itemgetter
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from pgkeras.cli.report.facts import Rows

MOST_CURVES = 10
_STYLE: Any = {
    **{"svg.fonttype": "none", "text.parse_math": False, "legend.frameon": False},
    **{"axes.spines.top": False, "axes.spines.right": False, "font.size": 9},
}


def learning_curves(epochs: Rows, kept: int) -> str:
    numbers, losses, held_out = zip(*epochs, strict=True)
    with _chart(svg := io.StringIO(), "epoch", "loss") as axes:
        axes.plot(numbers, losses, ".-", label="training")
        if None not in held_out:
            axes.plot(numbers, held_out, ".-", label="held out")
        axes.axvline(kept, linestyle=":", color="grey", label="kept")
        axes.xaxis.get_major_locator().set_params(integer=True)
        axes.legend()
    return _inline(svg)


def roc_curves(points: Rows) -> str:
    with _chart(svg := io.StringIO(), "false positive rate", "true positive rate") as axes:
        lines, labels = [], []
        for label, curve in islice(groupby(points, itemgetter(0)), MOST_CURVES):
            lines += axes.plot(*zip(*(point[2:] for point in curve), strict=True))
            labels.append(str(label)[:40])
        axes.plot([0, 1], [0, 1], ":", color="grey")
        axes.legend(lines, labels, loc="lower right")
    return _inline(svg)


def residuals(pairs: Rows) -> str:
    with _chart(svg := io.StringIO(), "predicted", "actual minus predicted") as axes:
        axes.scatter([p for p, _ in pairs], [actual - p for p, actual in pairs], s=5, alpha=0.4)
        axes.axhline(0, linestyle=":", color="grey")
    return _inline(svg)


@contextmanager
def _chart(svg: io.StringIO, across: str, up: str) -> Iterator[Any]:
    with matplotlib.rc_context(_STYLE):
        figure = Figure((4.6, 2.9), layout="constrained")
        yield figure.add_subplot(xlabel=across, ylabel=up)
        figure.savefig(
            svg, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type"))
        )


def _inline(svg: io.StringIO) -> str:
    return "<svg" + svg.getvalue().partition("<svg")[2]
