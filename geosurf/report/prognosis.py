"""Figures of what happened to people after their scan."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator, MultipleLocator, PercentFormatter

from geosurf.analysis.trajectories import ALL
from geosurf.errors import InputError
from geosurf.report.style import GREY, INK, PAGE_WIDTH, PALE, Picture, colours, styled

if TYPE_CHECKING:
    from geosurf.analysis.result import PersonResult
    from geosurf.analysis.survival import Survival
    from geosurf.analysis.trajectories import Trajectories

SCORE_NAMES = {"mmse": "MMSE", "cdr": "Global CDR"}
DASHES = ("-", "--", ":", "-.")


@styled
def plot_trajectories(trajectories: "Trajectories") -> Picture:
    """The mixed model's score over time with 95% bands, by cluster and diagnosis (explanation space, figure 4).

    Parameters
    ----------
    trajectories
        From ``analysis.fit_trajectories``, or one of a fitted ``ExplanationSpace``'s ``reference_.trajectories``.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> import geosurf as gs
    >>> study = gs.simulate({"CN": 30, "AD": 30}, order=2)
    >>> people = study.cohort.table.assign(cluster=study.truth["group"]).set_index("participant_id")
    >>> visits = study.follow_up.rename(columns={"participant_id": "person"})
    >>> figure = gs.report.plot_trajectories(gs.analysis.fit_trajectories(people, visits, "mmse"))
    """
    curves, slopes = trajectories.curves, trajectories.slopes.set_index(["cluster", "diagnosis"]).slope
    looks = _cluster_looks(curves.cluster[curves.cluster != ALL])
    means = curves[curves.cluster == ALL].groupby("diagnosis").expected.mean().drop(ALL)
    # The least impaired come first.
    diagnoses = means.sort_values(ascending=trajectories.score != "mmse").index
    figure = Picture(figsize=(PAGE_WIDTH, 3.3), layout="constrained")
    panels = figure.subplots(1, len(diagnoses), sharey=True, squeeze=False)[0]
    for axes, diagnosis in zip(panels, diagnoses, strict=True):
        lines, labels = [], []
        for cluster, look in looks.items():
            curve = curves[(curves.cluster == cluster) & (curves.diagnosis == diagnosis)]
            if len(curve):
                axes.fill_between(curve.months, curve.lower, curve.upper, color=look["color"], alpha=0.2, linewidth=0)
                lines += axes.plot(curve.months, curve.expected, **look)
                labels.append(f"{cluster}: {slopes[cluster, diagnosis]:+.2f} a year")
        axes.legend(lines, labels, loc="upper center", bbox_to_anchor=(0.5, -0.22), fontsize=8.5)
        axes.set_title(f"{diagnosis} at baseline")
        _time_axis(axes, 24)
    panels[0].set_ylabel(SCORE_NAMES.get(trajectories.score, trajectories.score))
    return figure


@styled
def plot_survival(survival: "Survival") -> Picture:
    """Kaplan-Meier curves with 95% bands and the numbers at risk (explanation space, figure 5).

    Parameters
    ----------
    survival
        From ``analysis.fit_survival``, or a fitted ``ExplanationSpace``'s ``reference_.survival``.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> import geosurf as gs
    >>> study = gs.simulate({"CN": 30, "AD": 30}, order=2)
    >>> people = study.cohort.table.assign(cluster=study.truth["group"]).set_index("participant_id")
    >>> visits = study.follow_up.rename(columns={"participant_id": "person"})
    >>> figure = gs.report.plot_survival(gs.analysis.fit_survival(people, visits))
    """
    looks = _cluster_looks(survival.curves.cluster)
    figure = Picture(figsize=(PAGE_WIDTH, 3.4 + 0.22 * len(looks)), layout="constrained")
    axes, numbers = figure.subplots(2, 1, height_ratios=[2.6, 0.24 * len(looks)])
    numbers.sharex(axes)
    lines = []
    for row, (cluster, look) in enumerate(looks.items()):
        curve = survival.curves[survival.curves.cluster == cluster]
        axes.fill_between(curve.months, curve.lower, curve.upper, step="post", color=look["color"], alpha=0.18, lw=0)
        lines += axes.step(curve.months, curve.survival, where="post", **look)
        for _, month, count in survival.at_risk[survival.at_risk.cluster == cluster].itertuples(index=False):
            numbers.text(month, row, f"{count:,}", ha="center", va="center")
    axes.legend(lines, looks, loc="lower left")
    axes.set(ylim=(0, 1.02), ylabel="Not converted")
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    _time_axis(axes, 12)
    numbers.set_yticks(range(len(looks)), list(looks))
    numbers.set(ylim=(len(looks) - 0.5, -0.5), title="Number at risk")
    numbers.spines[:].set_visible(False)
    numbers.tick_params(length=0, labelbottom=False)
    return figure


@styled
def plot_neighbours(person: "PersonResult") -> Picture:
    """The scores of the most similar people over time (explanation space, figure 6), with this person's projection.

    Parameters
    ----------
    person
        The result of a fitted ``ExplanationSpace``'s ``explain``.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> import geosurf as gs
    >>> cohort = gs.simulate({"CN": 30, "AD": 20}, order=2).cohort
    >>> space = gs.analysis.ExplanationSpace(kinds=["volume"], bootstrap=0).fit(cohort)
    >>> figure = gs.report.plot_neighbours(space.explain(cohort, "sim-0001"))
    """
    visits = person.neighbour_visits
    scores = [score for score in SCORE_NAMES if score in visits and visits[score].notna().any()]
    if not scores:
        raise InputError("The similar people have no MMSE or CDR. Fit the analysis with follow-up visits.")
    of_diagnosis = colours(sorted(visits.diagnosis.fillna("unknown")))
    figure = Picture(figsize=(PAGE_WIDTH, 3.5), layout="constrained")
    key: dict[str, Line2D | Patch] = {f"Similar, {name}": Line2D([], [], color=c) for name, c in of_diagnosis.items()}
    for axes, score in zip(figure.subplots(1, len(scores), squeeze=False)[0], scores, strict=True):
        if len(band := person.projection[person.projection.score == score]):
            axes.fill_between(band.months, band.lower, band.upper, color=PALE, alpha=0.6, linewidth=0)
            (key["Projection"],) = axes.plot(band.months, band.expected, "--", color=INK, zorder=3)
            key["95% range"] = Patch(color=PALE)
        cases = visits.dropna(subset=score).sort_values("months").groupby("pseudonym")
        for place, (_, case) in enumerate(cases):
            # Scores move in steps, so equal ones would hide each other.
            nudge = 0.012 * (place - len(cases) / 2)
            colour = of_diagnosis[case.diagnosis.fillna("unknown").iloc[0]]
            axes.plot(case.months, case[score] + nudge, ".-", color=colour, alpha=0.75, linewidth=1, markersize=4)
        if score in person.visits and len(own := person.visits.dropna(subset=score)):
            (key["This person"],) = axes.plot(own.months, own[score], "o-", color=INK, linewidth=2.2, zorder=4)
        axes.yaxis.set_major_locator(MaxNLocator(7, steps=[1, 2, 5, 10], integer=score == "mmse"))
        axes.set_title(SCORE_NAMES[score] + (" (higher is better)" if score == "mmse" else " (lower is better)"))
        _time_axis(axes, 12)
    figure.legend(
        key.values(), key, loc="outside lower center", ncols=min(len(key), 7), fontsize=8.5, columnspacing=1.2
    )
    return figure.marked(person.simulated)


def _cluster_looks(clusters: pd.Series) -> Mapping[str, dict]:
    """Colour and dashes, so that clusters differ in a grey print too."""
    names = sorted(set(clusters), key=lambda name: (name != "stable", name))
    return {
        name: {"color": colour, "linestyle": DASHES[place % len(DASHES)], "linewidth": 1.8}
        for place, (name, colour) in enumerate(colours(names).items())
    }


def _time_axis(axes: Axes, step: int) -> None:
    axes.set_xlabel("Months after the scan")
    axes.xaxis.set_major_locator(MultipleLocator(step))
    axes.grid(axis="y", color=GREY, alpha=0.15)
