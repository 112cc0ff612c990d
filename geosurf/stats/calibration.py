"""Whether norms hold for controls that they were not fitted to."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from geosurf.data.cohort import Cohort
from geosurf.data.folds import assign_folds
from geosurf.privacy import FEWEST_PEOPLE
from geosurf.stats.covariates import USUAL, Covariate, People
from geosurf.stats.design import Design
from geosurf.stats.fitting import fit_curves, fit_line
from geosurf.stats.inputs import Measured, as_numbers
from geosurf.stats.model import NormativeModel
from geosurf.stats.sample import Rows

FOLDS = 5
EXTREME = 1.96
"""Beyond this z lie 2.5% of controls on each side."""
_MOST_FEATURES = 2000


def fold_models(design: Design, data: Measured, curves: bool) -> Iterator[tuple[Rows, NormativeModel]]:
    """Each fold's rows, and the norms of all the other controls."""
    terms = design.terms(data.people)
    strata = pd.DataFrame({each.name: each.values(data.people).to_numpy() for each in design.covariates if each.role})
    strata = strata[[name for name in strata if name in design.categories]].reindex(range(len(terms)))
    groups = data.people.identity().groups if isinstance(data.people, Cohort) else data.sample.persons
    fold = assign_folds(strata.assign(everyone="").astype(object), groups, FOLDS, 0)
    for number in np.unique(fold):
        others = fold != number
        model = (fit_curves if curves else fit_line)(design, terms[others], data.sample[others], spare=3)
        yield np.flatnonzero(~others), model


def scored_features(z: Any) -> NDArray[Any]:
    """[rows, at most 2,000] evenly spaced features of z-scores [rows, …], without the medial wall."""
    values = z if isinstance(z, np.memmap) else as_numbers(z)
    values = values.reshape(len(values), -1)
    values = np.array(values[:, :: -(-values.shape[1] // _MOST_FEATURES)], float)
    return values[:, np.nan_to_num(values).any(axis=0)]


def calibration_table(z: Any, covariates: People) -> pd.DataFrame:
    """How held-out controls' z-scores are spread, in all and in each third by age, each sex and each site.

    Parameters
    ----------
    z
        [controls, …] from :meth:`Norms.cross_validate`, or from :meth:`Norms.transform` of other controls.
    covariates
        Their cohort or table.

    Returns
    -------
    pandas.DataFrame
        A row for each ``group`` of at least five scans: their number, the ``mean`` of z with its standard ``error``,
        its ``sd``, and the shares ``below`` −1.96 and ``above`` 1.96. Right norms give 0, 1, 0.025 and 0.025.

    Examples
    --------
    >>> import geosurf as gs
    >>> controls = gs.simulate({"CN": 40}, order=2).cohort
    >>> z = gs.stats.Norms().cross_validate(controls, ["age"])
    >>> float(gs.stats.calibration_table(z, controls).loc["all", "sd"].round())
    1.0
    """
    values = scored_features(z)
    scored = ~np.isnan(values).all(axis=1)
    groups = {"all": scored}
    for role in USUAL:
        if Covariate(role).column(covariates).notna().any():
            covariate = Covariate.learn(covariates, str(Covariate(role).column(covariates).name))
            column = covariate.values(covariates).reset_index(drop=True)
            if not covariate.levels:
                thirds = column.groupby(pd.qcut(column, 3, duplicates="drop"), observed=True)
                spans = zip(thirds.transform("min"), thirds.transform("max"), strict=True)
                names = pd.Series([f"{low:.0f} to {high:.0f}" for low, high in spans]).where(column.notna())
                column = names[column.sort_values().index]
            for name in covariate.levels or column.dropna().unique():
                groups[f"{role} {name}"] = (column == name).sort_index().to_numpy() & scored
    rows = {}
    for name, members in groups.items():
        if members.sum() >= FEWEST_PEOPLE:
            own = values[members][~np.isnan(values[members])]
            error = np.nanmean(values[members], axis=1).std(ddof=1) / np.sqrt(members.sum())
            rows[name] = members.sum(), own.mean(), error, own.std(), (own < -EXTREME).mean(), (own > EXTREME).mean()
    columns = ["scans", "mean", "error", "sd", "below", "above"]
    return pd.DataFrame(list(rows.values()), pd.Index(rows, name="group"), columns)
