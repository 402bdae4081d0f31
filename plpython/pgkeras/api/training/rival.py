"""The current version, which `promote => 'if_better'` judges on the new one's held-out rows."""

from collections.abc import Sequence

from pgkeras.api.training.examples import Examples
from pgkeras.api.training.selection import Selection
from pgkeras.db.models import Version
from pgkeras.db.relations import Source
from pgkeras.errors import PgKerasError
from pgkeras.scoring.evaluation import tally_rows
from pgkeras.scoring.predictor import predictor_of
from pgkeras.tabular.metrics import Tally
from pgkeras.tabular.targets import Task


class Rival:
    def __init__(self, version: Version, selection: Selection, source: Source) -> None:
        self._predictor = predictor_of(version)
        self.recipe = self._predictor.recipe
        self.reading = self.recipe.reading(with_targets=True)
        names = [target.name for target in self.recipe.targets]
        if [name.lower() for name in names] != [c.name.lower() for c in selection.targets]:
            raise _incomparable(f"it predicts {', '.join(names)}")
        for feature in self.recipe.features:
            if not source.has(feature.column.name):
                raise _incomparable(f'it needs column "{feature.column.name}"')

    def losses(self, examples: Examples) -> list[float]:
        if not examples.held_rows:
            raise _incomparable("no rows are held out")
        for old, new in zip(self.recipe.targets, examples.targets, strict=True):
            same_labels = old.task is not Task.MULTILABEL or old.classes == new.classes
            if not (old.has_one_class and new.has_one_class) and (
                old.task != new.task or not same_labels
            ):
                raise _incomparable(f'it has another task, or other labels, for "{old.name}"')
        tallies = tally_rows(self._predictor, self.reading, examples.rival_blocks())
        return [tally.loss() for tally in tallies]

    @staticmethod
    def is_beaten(losses: Sequence[float], tallies: Sequence[Tally]) -> bool:
        """Each target counts by its relative change, since their units differ."""
        pairs = zip((tally.loss() for tally in tallies), losses, strict=True)
        return sum((new - old) / (new + old or 1) for new, old in pairs) < 0


def _incomparable(reason: str) -> PgKerasError:
    return PgKerasError(
        f"cannot compare the new version with the current one: {reason}",
        "Give promote => 'always', or 'never' and promote it later.",
    )
