"""Time to conversion in each cluster: the paper's figure 5."""

import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd

from geosurf.analysis.trajectories import HORIZON, rows_of
from geosurf.errors import InputError

SAME_VISIT = 3.0
"""A score within this many months of a scan is the score at that scan."""
AT_RISK = 0.5
"""The highest global CDR from which a rise counts as conversion."""


@dataclass(frozen=True, eq=False)
class Survival:
    """When each group converted: the first rise of global CDR from a baseline of 0 or 0.5. Intervals are 95%.

    Attributes
    ----------
    curves
        cluster, months, survival, lower, upper: Kaplan-Meier steps, each holding until the next.
    at_risk
        cluster, months, at_risk.
    rates
        cluster, people, conversions, years, rate, lower, upper: conversions per person-year.
    log_rank_p
        The p-value of a difference between the groups' curves.
    hazard_ratios
        cluster, hazard_ratio, lower, upper, p: from Cox's model, against the first cluster.
    note
        Why there is no test or no hazard ratio, if so.

    Examples
    --------
    >>> import geosurf as gs
    >>> study = gs.simulate({"CN": 30, "AD": 30}, order=2)
    >>> people = study.cohort.table.assign(cluster=study.truth["group"]).set_index("participant_id")
    >>> visits = study.follow_up.rename(columns={"participant_id": "person"})
    >>> gs.analysis.fit_survival(people, visits).hazard_ratios.shape
    (1, 5)
    """

    curves: pd.DataFrame
    at_risk: pd.DataFrame
    rates: pd.DataFrame
    log_rank_p: float | None
    hazard_ratios: pd.DataFrame
    note: str


def conversions(visits: pd.DataFrame, horizon: float = HORIZON) -> pd.DataFrame:
    """person, months, converted: one row for each person at risk, censored at their last visit or at ``horizon``.

    Someone whose CDR improves stays in, and someone who rises twice counts once.
    """
    rated = visits[visits.cdr.notna()]
    near = rated[rated.months.abs() <= SAME_VISIT].sort_values("months", key=np.abs, kind="stable")
    baseline = near.drop_duplicates("person").set_index("person")
    start, stage = rated.person.map(baseline.months).clip(lower=0), rated.person.map(baseline.cdr)
    later = rated[(rated.months > start) & (stage <= AT_RISK)]
    last = later.groupby("person").months.max()
    rise = later[later.cdr > later.person.map(baseline.cdr)].groupby("person").months.min().reindex(last.index)
    return pd.DataFrame({"months": rise.fillna(last).clip(upper=horizon), "converted": rise <= horizon}).reset_index()


def fit_survival(people: pd.DataFrame, visits: pd.DataFrame, horizon: float = HORIZON) -> Survival:
    """Compare how soon groups of people convert, by Kaplan-Meier curves, a log-rank test and a Cox model.

    Parameters
    ----------
    people
        A row per person, with the column ``cluster``.
    visits
        A row per visit, with ``person`` (a label of the index of ``people``), ``months`` and global ``cdr``.
    horizon
        The months of follow-up that count.

    Returns
    -------
    Survival
        The curves, the rates per person-year and the hazard ratios.

    Examples
    --------
    >>> import geosurf as gs
    >>> study = gs.simulate({"CN": 30, "AD": 30}, order=2)
    >>> people = study.cohort.table.assign(cluster=study.truth["group"]).set_index("participant_id")
    >>> visits = study.follow_up.rename(columns={"participant_id": "person"})
    >>> sorted(gs.analysis.fit_survival(people, visits).rates["cluster"])
    ['converter', 'stable']
    """
    times = conversions(visits, horizon)
    if times.empty:
        raise InputError(
            "Conversion needs people with a global CDR of 0 or 0.5 at baseline and a CDR at a later visit."
        )

    from lifelines import KaplanMeierFitter
    from lifelines.statistics import multivariate_logrank_test
    from scipy.stats import chi2

    times["cluster"] = people.cluster.to_numpy()[rows_of(people, times)]
    names = sorted(times.cluster.unique(), key=lambda name: (name != "stable", name))
    curves, at_risk, rates = [], [], []
    for name in names:
        own = times[times.cluster == name]
        fitted = KaplanMeierFitter().fit(own.months, own.converted)
        steps = np.column_stack([fitted.timeline, fitted.survival_function_, fitted.confidence_interval_])
        curves += [(name, *step) for step in steps]
        at_risk += [(name, month, (own.months >= month).sum()) for month in range(0, int(times.months.max()) + 1, 12)]
        events, years = own.converted.sum(), own.months.sum() / 12
        poisson = np.array(
            [events, chi2.ppf(0.025, 2 * events) / 2 if events else 0, chi2.ppf(0.975, 2 * events + 2) / 2]
        )
        rates.append((name, len(own), events, years, *poisson / years))

    p, ratios, note = None, [], "The clusters can't be compared: that needs two with follow-up, and a conversion."
    if len(names) > 1 and times.converted.any():
        p = float(multivariate_logrank_test(times.months, times.cluster, times.converted).p_value)
        ratios = _hazard_ratios(times, names)
        note = "" if ratios else "There is no finite hazard ratio: a cluster has too few conversions."
    return Survival(
        pd.DataFrame(curves, columns=["cluster", "months", "survival", "lower", "upper"]),
        pd.DataFrame(at_risk, columns=["cluster", "months", "at_risk"]),
        pd.DataFrame(rates, columns=["cluster", "people", "conversions", "years", "rate", "lower", "upper"]),
        p,
        pd.DataFrame(ratios, columns=["cluster", "hazard_ratio", "lower", "upper", "p"]),
        note,
    )


def _hazard_ratios(times: pd.DataFrame, names: list[str]) -> list[tuple]:
    from lifelines import CoxPHFitter
    from lifelines.exceptions import ConvergenceError, ConvergenceWarning

    if not times.groupby("cluster").converted.any().all():
        return []
    indicators = {f"x{index}": times.cluster == name for index, name in enumerate(names[1:])}
    try:
        with warnings.catch_warnings(action="error", category=ConvergenceWarning):
            cox = CoxPHFitter().fit(times[["months", "converted"]].assign(**indicators), "months", "converted")
    except (ConvergenceError, ConvergenceWarning):
        return []
    summary = cox.summary[["exp(coef)", "exp(coef) lower 95%", "exp(coef) upper 95%", "p"]].to_numpy()
    return [(name, *row) for name, row in zip(names[1:], summary, strict=True)]
