"""Scores rows that have their targets beside them."""

from collections.abc import Callable, Iterable
from functools import lru_cache

from pgkeras.scoring.predictor import Predictor
from pgkeras.tabular.columns import Doubles, Raw, Reading
from pgkeras.tabular.metrics import Tally


def tally_rows(predictor: Predictor, reading: Reading, blocks: Iterable[Raw]) -> list[Tally]:
    """`reading` is the recipe's, with targets."""
    recipe = predictor.recipe
    tallies = [Tally(target) for target in recipe.targets]
    places = range(len(recipe.features), len(reading.columns))

    @lru_cache(len(tallies))
    def reader(tally: Tally, at: int, known_texts: int) -> Callable[[Raw], Doubles]:
        truth, tally.names = tally.target.truth_reader(reading.texts(at))
        return truth

    for raw in blocks:
        truths = [
            reader(tally, at, len(reading.texts(at)))(raw[:, reading.spans[at]])
            for tally, at in zip(tallies, places, strict=True)
        ]
        for rows, answers in predictor.in_parts(raw):
            for tally, truth, span in zip(tallies, truths, recipe.spans, strict=True):
                tally.add(truth[rows], answers[:, span])
    return tallies
