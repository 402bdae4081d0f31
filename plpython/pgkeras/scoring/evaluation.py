"""Scores rows that have their targets beside them."""

from collections.abc import Iterable

from pgkeras.scoring.predictor import Predictor
from pgkeras.tabular.columns import Raw, Reading
from pgkeras.tabular.metrics import Tally


def tally_rows(predictor: Predictor, reading: Reading, blocks: Iterable[Raw]) -> list[Tally]:
    """`reading` is the recipe's, with targets."""
    recipe = predictor.recipe
    tallies = [Tally(target) for target in recipe.targets]
    places = range(len(recipe.features), len(reading.columns))
    for raw in blocks:
        truths = []
        for tally, at in zip(tallies, places, strict=True):
            truth, tally.names = tally.target.truth(raw[:, reading.spans[at]], reading.texts(at))
            truths.append(truth)
        for rows, answers in predictor.in_parts(raw):
            for tally, truth, span in zip(tallies, truths, recipe.spans, strict=True):
                tally.add(truth[rows], answers[:, span])
    return tallies
