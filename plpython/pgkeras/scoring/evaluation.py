"""Scores rows that have their targets beside them."""

from collections.abc import Iterable

from pgkeras.scoring.predictor import Predictor
from pgkeras.tabular.columns import Raw, Reading
from pgkeras.tabular.metrics import Tally


def tally_rows(predictor: Predictor, reading: Reading, blocks: Iterable[Raw]) -> list[Tally]:
    """`reading` is the recipe's, with targets."""
    recipe = predictor.recipe
    tallies = [Tally(target) for target in recipe.targets]
    for raw in blocks:
        answers = predictor.answers(raw)
        for at, (tally, span) in enumerate(
            zip(tallies, recipe.spans, strict=True), len(recipe.features)
        ):
            truth, tally.names = tally.target.truth(raw[:, reading.spans[at]], reading.texts(at))
            tally.add(truth, answers[:, span])
    return tallies
