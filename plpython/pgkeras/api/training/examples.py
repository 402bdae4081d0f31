"""Reads the rows once, splits them, and learns the encoders and targets from what it has read."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace

import numpy as np

from pgkeras.api.classes import class_weights
from pgkeras.api.training.options import Options
from pgkeras.api.training.selection import IDENTIFIES, Selection
from pgkeras.db import spi
from pgkeras.db.job_files import FOLDER
from pgkeras.db.progress import JobProgress
from pgkeras.db.relations import Source
from pgkeras.engine.dataset import scratch_file
from pgkeras.errors import PgKerasError, SqlState, excerpt
from pgkeras.model.shapes import Floats
from pgkeras.tabular import splitting
from pgkeras.tabular.columns import Column, Doubles, Form, Mask, Raw, Reading, growing
from pgkeras.tabular.features import Encoder, Feature
from pgkeras.tabular.leaks import LeakFinder
from pgkeras.tabular.learning import TextCounts, learn_categories, learn_numbers, only_identifies
from pgkeras.tabular.networks import fixed_weights
from pgkeras.tabular.raw_file import RawFile
from pgkeras.tabular.recipe import LeftOut, Recipe
from pgkeras.tabular.targets import Target, Task, learn_target, present, two_values

MAX_INPUT_VALUES = 10_000_000  # in one row
_HELD_OUT = 0.1
_LEAST_HELD_OUT = 25  # rows, while that is at most a fifth
_SAMPLE_ROWS, _SAMPLE_VALUES = 50_000, 2_000_000


class Examples(ExitStack):
    """Per-row facts are arrays over all rows read, in which `trained` and `held` pick."""

    def __init__(self, selection: Selection, options: Options, rival: Reading | None) -> None:
        """`rival` is another version's reading of the same rows."""
        super().__init__()
        self._selection, self._options = selection, options
        parts = [growing(candidate.column) for candidate in selection.candidates]
        parts += [growing(column, is_target=True) for column in selection.targets]
        self._content = range(len(parts))
        self._target_places = range(len(selection.candidates), len(parts))
        helpers = [c for c in (selection.weight, selection.group, selection.time) if c]
        helpers += selection.keys
        self._helpers = {column: at for at, column in enumerate(helpers, len(parts))}
        self._reading = Reading(parts + [(column, None) for column in helpers])
        if self._reading.width > MAX_INPUT_VALUES:
            raise PgKerasError(
                f"a row has {self._reading.width} values, and the limit is {MAX_INPUT_VALUES}",
                "Use smaller arrays.",
                SqlState.OVER_LIMIT,
            )
        self._readings = [self._reading, *([rival] if rival else [])]
        self._files = [
            RawFile(self.enter_context(scratch_file(FOLDER)), r.width, spi.check_cancel)
            for r in self._readings
        ]

    def read(self, source: Source, validation: Source | None, progress: JobProgress) -> None:
        self._source, counts = source, []
        streams = [source.blocks(self._readings)]
        if validation:  # which need not have the key
            keyless = self._without_keys()
            streams.append(validation.blocks([keyless, *self._readings[1:]]))
        for stream in streams:
            for block in stream:
                if padding := self._reading.width - block.raws[0].shape[1]:
                    block.raws[0] = np.pad(block.raws[0], ((0, 0), (0, padding)))
                for file, raw in zip(self._files, block.raws, strict=True):
                    file.append(raw)
                progress.update(rows_read=self._files[0].rows)
            counts.append(self._files[0].rows)
        self._own_rows = counts[0]
        if not counts[0] or (counts[-1] == counts[0] and validation):
            empty = validation if validation and counts[0] else source
            raise PgKerasError(f"{empty.title} is empty", "Give some rows.", SqlState.BAD_DATA)

    def prepare(self, earlier: Recipe | None, salt: int) -> None:
        self._gather_small_columns()
        self._learn_targets(earlier)
        self.held = self._hold_out(salt) & self._usable
        self.trained = self._usable & ~self.held
        self.skipped_rows = int((~self._usable).sum())
        if not self.trained.any():
            raise self._no_rows()
        self.weights = self._weights()
        self._learn_features()
        self.encoder = Encoder(self.features)
        self._bin_weights: dict[int, dict[str, list[Floats]]] = {}

    def blocks(self) -> Iterator[tuple[slice, Raw]]:
        """Raw rows as the learned features read them."""
        return ((rows, self._recoded(raw)) for rows, raw in self._files[0].blocks())

    def rival_blocks(self) -> Iterator[Raw]:
        return (
            raw[self.held[rows]] for rows, raw in self._files[1].blocks() if self.held[rows].any()
        )

    def warn_of_leaks(self) -> None:
        for target, truth in zip(self.targets, self.truths, strict=True):
            if truth.shape[1] > 1:
                continue
            finder = LeakFinder(truth[self.sampled, 0], target.has_one_class)
            slot = 0
            for feature in self.features:
                column = feature.column
                if not column.shape and finder.gives_away(
                    self.sample[:, slot], column.form is Form.TEXT
                ):
                    spi.warning(
                        f'column "{column.name}" gives target "{target.name}" away',
                        "If it is not known at the time of a prediction, name it in exclude.",
                    )
                slot += column.width

    def bin_weights(self, bins: int) -> dict[str, list[Floats]]:
        if bins not in self._bin_weights:
            numbers = self.encoder(self.sample)[:, : self.encoder.smooth_count]
            truths = [truth[self.sampled] for truth in self.truths]
            self._bin_weights[bins] = fixed_weights(bins, numbers, self.targets, truths)
        return self._bin_weights[bins]

    def _without_keys(self) -> Reading:
        count = len(self._reading.columns) - len(self._selection.keys)
        return Reading(
            list(zip(self._reading.columns, self._reading.vocabularies, strict=True))[:count]
        )

    def _gather_small_columns(self) -> None:
        start = self._reading.spans[self._target_places[0]].start
        self._small = self._files[0].columns(range(start, self._reading.width))
        self._small_start = start

    def _column(self, place: int) -> Raw:
        span = self._reading.spans[place]
        return self._small[:, span.start - self._small_start : span.stop - self._small_start]

    def _helper(self, column: Column) -> Doubles:
        return self._column(self._helpers[column])[:, 0].astype(np.float64)

    def _learn_targets(self, earlier: Recipe | None) -> None:
        read = [self._read_target(at, earlier is None) for at in self._target_places]
        self._usable: Mask = np.logical_and.reduce([present(*parts) for parts in read])
        if not self._usable[: self._own_rows].any():
            raise self._no_rows()
        self.targets: list[Target] = list(earlier.targets) if earlier else []
        self.truths: list[Doubles] = []
        for at, (column, raw, texts) in enumerate(read):
            if not earlier:
                oid = self._selection.target_columns[at].type_oid
                order = spi.scalar("SELECT keras._enum_values($1)", (oid, "oid"))
                self.targets.append(
                    learn_target(column, raw[self._usable], texts, self._options.task, order)
                )
            truth, names = self.targets[at].truth(raw, texts)
            known = len(self.targets[at].classes)
            if self.targets[at].has_one_class and truth[self._usable].max() >= known:
                raise PgKerasError(
                    f'target "{column.name}" has a class that the model lacks: '
                    f'"{excerpt(names[int(truth[self._usable].max())])}"',
                    "Leave warm_start out, to train a model with other classes.",
                    SqlState.BAD_DATA,
                )
            self.truths.append(truth)

    def _read_target(self, place: int, may_guess: bool) -> tuple[Column, Raw, Sequence[str | None]]:
        column, raw = self._reading.columns[place], self._column(place)
        guesses = may_guess and self._options.task is None and column.form is Form.NUMBER
        if guesses and (values := two_values(raw)):
            shown = [
                np.format_float_positional(np.float32(v) if column.type == "real" else v)
                for v in values
            ]
            codes = np.select([raw == values[0], raw == values[1]], [1.0, 2.0], 3.0)
            return replace(column, form=Form.TEXT), codes, [*map(column.canonical, shown), None]
        return column, raw, self._reading.texts(place)

    def _hold_out(self, salt: int) -> Mask:
        rows, selection = self._files[0].rows, self._selection
        if rows > self._own_rows:
            return np.arange(rows) >= self._own_rows
        usable, held = self._usable, np.zeros(rows, bool)
        fraction = self._options.given.validation_fraction
        if fraction is None:
            fraction = float(np.clip(_LEAST_HELD_OUT / usable.sum(), _HELD_OUT, 2 * _HELD_OUT))
        if fraction == 0:
            return held
        if selection.time:
            held[usable] = splitting.by_time(self._helper(selection.time)[usable], fraction)
        elif selection.group:
            groups = splitting.hash_rows(self._helper(selection.group)[usable, None])
            held[usable] = splitting.by_group(groups, fraction, salt)
        else:
            first = self.truths[0][usable, 0]
            is_number = self.targets[0].task is Task.REGRESSION
            strata = (
                splitting.number_strata(first, fraction) if is_number else first.astype(np.intp)
            )
            held[usable] = splitting.stratified(self._row_hashes()[usable], strata, fraction, salt)
        if (column := selection.time or selection.group) and not held.any():
            raise PgKerasError(
                f'cannot split by column "{column.name}", which has only one value',
                "Choose another column.",
                SqlState.BAD_DATA,
            )
        return held

    def _row_hashes(self) -> splitting.Hashes:
        if keys := self._selection.keys:
            return splitting.hash_rows(np.column_stack([self._helper(key) for key in keys]))
        reading, hashes = self._reading, []
        tables = {
            reading.spans[at].start: splitting.text_hashes(reading.texts(at))
            for at in self._content
            if reading.columns[at].form is Form.TEXT
        }
        for _, raw in self._files[0].blocks():
            content = raw[:, : reading.spans[self._content[-1]].stop].astype(np.float64)
            for slot, table in tables.items():
                content[:, slot] = table[content[:, slot].astype(np.intp)]
            hashes.append(splitting.hash_rows(content))
        return splitting.tell_apart(np.concatenate(hashes))

    def _weights(self) -> Doubles | None:
        column, by_class = self._selection.weight, self._options.class_weight
        if column is None and by_class is None:
            return None
        weights = self._helper(column) if column else np.ones(len(self.trained))
        if not (np.isfinite(weights) & (weights >= 0))[self._usable].all():
            raise PgKerasError(
                "weight_column holds NULL, or a negative or infinite number",
                "Mend such rows, or leave them out with a query.",
                SqlState.BAD_DATA,
            )
        if by_class is not None:
            classes = np.where(self._usable, self.truths[0][:, 0], 0).astype(np.intp)
            weights *= class_weights(self.targets, by_class, classes[self.trained])[classes]
        if not (mean := weights[self.trained].mean()) > 0:
            raise PgKerasError(
                "every row has the weight 0", "Give some a weight.", SqlState.BAD_DATA
            )
        return weights / float(mean)

    def _learn_features(self) -> None:
        selection, reading = self._selection, self._reading
        sample, counts = self._survey()
        self.features: list[Feature] = []
        self._slots: list[int] = []
        self._recodings: list[tuple[int, Raw]] = []
        for at, candidate in enumerate(selection.candidates):
            column, span = candidate.column, reading.spans[at]
            seen = TextCounts(reading.texts(at), counts[at]) if at in counts else sample[:, span]
            if not candidate.is_asked_for and only_identifies(column, seen, len(self.trained)):
                selection.left_out.append(LeftOut(column.name, column.type, IDENTIFIES))
                continue
            if isinstance(seen, TextCounts):
                can_embed = self._options.can_embed
                feature = candidate.ready or learn_categories(
                    column, seen, candidate.kind, can_embed
                )
                codes = {text: code for code, text in enumerate(feature.categories, 1)}
                table = np.array([0, *(codes.get(text, 0) for text in seen.texts)], np.float32)
                self._recodings.append((len(self._slots), table))
            else:
                feature = candidate.ready or learn_numbers(column, seen, candidate.kind)
            self.features.append(feature)
            self._slots += range(span.start, span.stop)
        selection.require_features(len(self.features))
        self.sample = self._recoded(sample)

    def _survey(self) -> tuple[Raw, dict[int, np.ndarray]]:
        """A sample of the training rows, and how often each text occurs among all of them."""
        reading, candidates = self._reading, np.flatnonzero(self.trained)
        size = min(_SAMPLE_ROWS, max(64, _SAMPLE_VALUES // reading.width), len(candidates))
        self.sampled = np.zeros_like(self.trained)
        self.sampled[np.random.default_rng(0).choice(candidates, size, replace=False)] = True
        counts = {
            at: np.zeros(len(reading.texts(at)) + 1, np.int64)
            for at, candidate in enumerate(self._selection.candidates)
            if candidate.column.form is Form.TEXT
        }
        parts = []
        for rows, raw in self._files[0].blocks():
            parts.append(raw[self.sampled[rows]])
            for at, tally in counts.items():
                np.add.at(
                    tally, raw[self.trained[rows], reading.spans[at].start].astype(np.intp), 1
                )
        return np.concatenate(parts), counts

    def _recoded(self, raw: Raw) -> Raw:
        in_place = self._slots[-1] == len(self._slots) - 1
        raw = raw[:, : len(self._slots)] if in_place else raw.take(self._slots, axis=1)
        for slot, table in self._recodings:
            raw[:, slot] = table[raw[:, slot].astype(np.intp)]
        return raw

    def _no_rows(self) -> PgKerasError:
        return PgKerasError(
            f"{self._source.title} has no row to train on",
            "Give rows whose target is not NULL.",
            SqlState.BAD_DATA,
        )
