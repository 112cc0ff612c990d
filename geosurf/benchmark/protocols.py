"""Who is trained on, who chooses, and who is scored. A person is only ever one of the three."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from geosurf.benchmark.config import Protocol
from geosurf.data.cohort import Cohort
from geosurf.data.splits import PersonSplit, Rows, holdout, people_of
from geosurf.errors import InputError
from geosurf.tasks.targets import Targets

_PARTS = {"train": 0, "training": 0, "val": 1, "valid": 1, "validation": 1, "test": 2}
_NONE = np.empty(0, dtype=np.int64)


class Split(NamedTuple):
    repeat: int
    fold: int
    train: Rows
    validation: Rows
    """These choose the hyper-parameters."""
    test: Rows
    reserved: bool
    """Whether the validation rows also stay out of the final fit's training, and choose its epoch."""
    values: NDArray[np.float64]
    """[scans, ...] the targets, which a shuffled task draws anew for each repeat."""


def draw_splits(protocol: Protocol, cohort: Cohort, targets: Targets, shuffle: bool = False) -> list[Split]:
    """The folds of every repeat. They depend on the protocol's seed alone, so all models and seeds share them."""
    known, splits = targets.known, []
    people = cohort[known]
    for repeat in range(protocol.repeats):
        seed = int(np.random.SeedSequence([protocol.seed, repeat]).generate_state(1)[0])
        values = targets.values.copy()
        if shuffle:
            within = _column(people, protocol.column) if protocol.kind == "column" else np.zeros(len(known))
            values[known] = _shuffled(values[known], people_of(people), within, np.random.default_rng(seed))
        strata = targets.task.strata(values[known])
        for fold, (name, train, validation, test) in enumerate(_folds(protocol, people, strata, seed)):
            if not (reserved := len(validation) > 0):
                inner = holdout(people[train], strata[train], [protocol.validation], seed)
                train, validation = (train[rows] for rows in inner)
            try:
                targets.task.check(values[known[train]], people.identity().persons[train])
            except InputError as error:
                raise InputError(f"Without {name}, too few are left; try another protocol. {error}") from None
            splits.append(Split(repeat, fold, known[train], known[validation], known[test], reserved, values))
    return splits


def _folds(
    protocol: Protocol, cohort: Cohort, values: NDArray[np.float64], seed: int
) -> Iterator[tuple[str, Rows, Rows, Rows]]:
    """What is held out, in words, and the training, validation (if the protocol fixes them) and test rows."""
    if protocol.kind == "holdout":
        train, validation, test = holdout(cohort, values, [protocol.validation, protocol.test], seed)
        yield "the held-out people", train, validation, test
    elif protocol.kind == "cross-validation":
        for train, test in PersonSplit(protocol.folds, seed).split(cohort, values):
            yield "a fold", train, _NONE, test
    else:
        name = protocol.column or "site"
        column, person = _column(cohort, name), people_of(cohort)
        if protocol.kind == "column" and (spread := pd.Series(column).groupby(person).transform("nunique")).max() > 1:
            raise InputError(
                f"{cohort.ids[spread.argmax()]} has scans, or relatives, with different values of {name}. Keep a "
                "person in one fold with their family."
            )
        if len(levels := np.unique(column)) < 2:
            raise InputError(f"{name} is {levels[0]} for everyone, so there is nothing to hold out.")
        part = np.array([_PARTS.get(each.casefold(), -1) for each in column])
        if (part >= 0).any():
            if (part < 0).any() or not {0, 2} <= set(part):
                raise InputError(f"{name} has {', '.join(levels)}. Use train, test and, if you like, validation.")
            yield "the held-out people", np.flatnonzero(part == 0), np.flatnonzero(part == 1), np.flatnonzero(part == 2)
            return
        for level in levels:
            # Someone who was scanned at two sites must not train the model that their other scan tests.
            test = np.flatnonzero(column == level)
            yield f"{name} {level}", np.flatnonzero(~np.isin(person, person[test])), _NONE, test


def _column(cohort: Cohort, name: str | None) -> NDArray[np.str_]:
    values = cohort.column(str(name))
    if (empty := values.isna().to_numpy()).any():
        raise InputError(f"{values.name} is empty for {cohort.ids[empty][0]} ({empty.sum():,} such scans). Fill it in.")
    return values.to_numpy(dtype=str)


def _shuffled(
    values: NDArray[np.float64], person: Rows, within: NDArray[np.generic], random: np.random.Generator
) -> NDArray[np.float64]:
    """Each person's scans get the first target of a random person. Fixed folds keep their share of each class."""
    first = np.unique(person, return_index=True)[1]
    drawn = pd.Series(first).groupby(within[first]).transform(lambda group: random.permutation(group))
    return values[drawn.to_numpy()[person]]
