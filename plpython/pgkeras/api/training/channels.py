"""Turns the record sets of `channels` into sources."""

from dataclasses import replace

from pgkeras.api.records.record_sets import stored_set
from pgkeras.api.training.options import Arguments
from pgkeras.db import engine, spi
from pgkeras.db.anchors import claim_model
from pgkeras.db.locations import caller_access
from pgkeras.db.models import open_version
from pgkeras.db.parts import read_recipe
from pgkeras.errors import PgKerasError, SqlState, excerpt
from pgkeras.records.formats import READ_OPTIONS
from pgkeras.records.stored import StoredSet, Survey

_ARGUMENTS = {"train": "source", "validation": "validation_source", "test": "test_source"}
_LABELS = {
    "no labels": None,
    "labels of size 1": "label",
    "text labels": "label_text",
    "label sets": "labels::pg_catalog.text[]",
}


def with_channels(given: Arguments, needs_labels: bool) -> Arguments:
    channels = _by_name(given)
    name, sets = claim_model(given.model), list(map(stored_set, channels.values()))
    if given.warm_start:
        recipe = read_recipe(open_version(name))
        known = {"index_base": recipe.index_base, "width": recipe.reading().width}
        sets = [s._replace(format=replace(s.format, **known)) for s in sets]  # type: ignore[arg-type]
    with engine.start_records_job() as job:
        surveys = job.survey(caller_access(), sets)
    sources = {}
    for channel, stored, survey in zip(channels, sets, surveys, strict=True):
        _check(channel, survey, surveys[0], needs_labels)
        is_weighted = any(other.has_weights for other in surveys) and needs_labels
        sources[_ARGUMENTS[channel]] = _query(stored, survey, needs_labels, is_weighted)
    return replace(
        given,
        **sources,  # type: ignore[arg-type]
        target=given.target or ("label" if needs_labels else None),
        weight_column=given.weight_column or ("weight" if is_weighted else None),
        index_base=next((s.index_base for s in surveys if s.index_base is not None), None),
    )


def _by_name(given: Arguments) -> dict[str, spi.Row]:
    """With train first."""
    listed = given.channels or []
    names = [entry.get("channel") if isinstance(entry, dict) else None for entry in listed]
    for name in names:
        if name not in _ARGUMENTS or names.count(name) > 1:
            raise PgKerasError(
                f'channel "{excerpt(name)}" is {"repeated" if name in _ARGUMENTS else "unknown"}',
                f"Give at most one record set for each of {', '.join(_ARGUMENTS)}.",
            )
        if getattr(given, _ARGUMENTS[name]) is not None:
            raise PgKerasError(
                f"channel {name} and {_ARGUMENTS[name]} cannot be given together", "Leave one out."
            )
    if "train" not in names:
        raise PgKerasError("must provide train channel", "Add a record set with channel 'train'.")
    return {name: listed[names.index(name)] for name in _ARGUMENTS if name in names}


def _check(channel: str, survey: Survey, train: Survey, needs_labels: bool) -> None:
    hint, fault = "Check its files and its content_type.", None
    if survey.label_kind is None:
        fault = "is empty"
    elif survey.width is None:
        fault = "holds plain objects"
        hint = "Make columns of their fields in a query on keras.read_records(), and train on that."
    elif survey.width != train.width:
        fault = f"has {survey.width} features, but channel train has {train.width}"
    elif needs_labels and (
        survey.label_kind == "no labels" or survey.label_kind != train.label_kind
    ):
        fault = f"has {survey.label_kind}" + ", unlike channel train" * (survey is not train)
    if fault:
        raise PgKerasError(f"channel {channel} {fault}", hint, SqlState.BAD_DATA)


def _query(stored: StoredSet, survey: Survey, needs_labels: bool, is_weighted: bool) -> str:
    chosen = replace(stored.format, width=survey.width, index_base=survey.index_base)
    columns = [f"{_LABELS.get(survey.label_kind or '', 'labels')} AS label"] * needs_labels
    columns += ["COALESCE(weight, 1) AS weight"] * is_weighted
    content_type = spi.literal(chosen.content_type(*READ_OPTIONS))
    manifest = "NULL" if stored.is_manifest is None else stored.is_manifest
    return (
        f"SELECT {', '.join([*columns, 'features'])} FROM keras.read_records("
        f"{spi.literal(stored.location)}, {content_type}, manifest => {manifest})"
    )
