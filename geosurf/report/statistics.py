"""Figures of group maps and of norms."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from geosurf.anatomy.cortex import cortex
from geosurf.anatomy.hierarchy import readable
from geosurf.errors import InputError
from geosurf.mesh.atlas import Atlas
from geosurf.mesh.mesh import Mesh
from geosurf.report.style import BLUE, GREY, LOW_IS_RED, PAGE_WIDTH, PALE, VERMILION, Picture, styled
from geosurf.report.surface import plot_surface
from geosurf.stats.calibration import EXTREME, calibration_table, scored_features
from geosurf.stats.covariates import People
from geosurf.stats.group_map import GroupMap
from geosurf.tables.regions import kind_of, region_of

_MOST_BARS = 24
_SHOWN = {"t": "t", "effect": "Effect, in the maps' units", "effect_size": "Effect size (SD)"}


def plot_group_map(result: GroupMap, show: str = "t", **options: Any) -> Picture:
    """The map of a linear model, with its significant clusters outlined. Red is lower.

    Parameters
    ----------
    result
        From :func:`~geosurf.stats.glm`. Regions are drawn on the cortex if they are all on it and of one kind, and
        otherwise the largest as bars.
    show
        ``t``, ``effect`` or ``effect_size``.
    options
        Those of :func:`plot_surface`, for a figure of the surface.

    Examples
    --------
    >>> import geosurf as gs
    >>> cohort = gs.simulate({"CN": 15, "AD": 15}, order=3).cohort
    >>> gs.report.plot_group_map(gs.stats.glm(cohort, "diagnosis + age", permutations=50)).savefig("map.png")
    """
    if show not in _SHOWN:
        raise InputError(f"show is one of {', '.join(_SHOWN)}; got {show!r}.")
    signed, values = len(result.contrast) == 1, getattr(result, show)
    quantity = _SHOWN[show] if signed or show != "t" else "√F"
    title = "; ".join(result.contrast[:3]) + "; …" * (len(result.contrast) > 3)
    usual: dict[str, Any] = {"title": title, "signed": signed, "cmap": LOW_IS_RED if signed else None}
    usual["simulated"] = result.simulated
    if result.surface is None:
        by_region = pd.Series(values, result.table().region.map(str))
        return _plot_regions(by_region, result.significant, quantity, result.criterion, usual | options)
    usual |= {"outlines": result.significant, "units": f"{quantity}. Outlined: {result.criterion}"}
    return plot_surface(values, result.surface, **usual | options)


def plot_deviation(z: Any, surface: Mesh | None = None, *, title: str | None = None, **options: Any) -> Picture:
    """One person's z-scores, with what lies outside the controls' 2.5th to 97.5th centile outlined. Red is lower.

    Parameters
    ----------
    z
        A row of :meth:`Norms.transform`: [vertices], a dict of those by feature, or a series by region.
    surface
        The mesh, if it is not the fsaverage cortex.
    title, options
        Those of :func:`plot_surface`.

    Examples
    --------
    >>> import geosurf as gs
    >>> cohort = gs.simulate({"CN": 30, "AD": 1}, order=3).cohort
    >>> ill = (cohort.table["diagnosis"] == "AD").to_numpy()
    >>> z = gs.stats.Norms().fit(cohort[~ill], ["age"]).transform(cohort[ill])
    >>> gs.report.plot_deviation(z[0, :, 0], cohort.surface).savefig("deviation.png")
    """
    criterion = "outside the 2.5th to 97.5th centile, as 5% is in a control"
    usual: dict[str, Any] = {"title": title, "cmap": LOW_IS_RED, "limits": (-4, 4), "signed": True}
    if isinstance(z, pd.Series):
        return _plot_regions(z.rename(str), (z.abs() > EXTREME).to_numpy(), "z-score", criterion, usual | options)
    if isinstance(z, Mapping):
        outlines: Any = {name: np.abs(each) > EXTREME for name, each in z.items()}
    else:
        outlines = np.abs(z := np.squeeze(z)) > EXTREME
    usual |= {"outlines": outlines, "units": f"z-score. Outlined: {criterion}"}
    return plot_surface(z, surface, **usual | options)


@styled
def plot_norm_calibration(z: Any, covariates: People) -> Picture:
    """Whether held-out controls' z-scores are standard normal, in all and by age, sex and site. It shows no person.

    The arguments are those of :func:`~geosurf.stats.calibration_table`.

    Parameters
    ----------
    z
        [scans, ...] held-out controls' z-scores, as from ``Norms.cross_validate``.
    covariates
        Their cohort, or a table with a row for each.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> import geosurf as gs
    >>> controls = gs.simulate({"CN": 40}, order=2).cohort
    >>> z = gs.stats.Norms().cross_validate(controls, ["age"])
    >>> gs.report.plot_norm_calibration(z, controls).savefig("calibration.png")
    """
    table, values = calibration_table(z, covariates), scored_features(z)
    figure = Picture(figsize=(PAGE_WIDTH, max(3.0, 1.0 + 0.2 * len(table))), layout="constrained")
    means, spreads, centiles = figure.subplots(1, 3)
    rows = np.arange(len(table))
    means.errorbar(table["mean"], rows, xerr=1.96 * table["error"], fmt="o", color=BLUE, ms=4, lw=1)
    spreads.plot(table["sd"], rows, "o", color=BLUE, ms=4)
    for axes, name, right, reach in ((means, "mean", 0, 0.5), (spreads, "sd", 1, 0.3)):
        reach = max(reach, 1.15 * (table[name] - right).abs().max())
        axes.axvline(right, color=GREY, lw=1, zorder=0)
        axes.set(xlim=(right - reach, right + reach), ylim=(len(table) - 0.5, -0.5), yticks=[])
    means.set_yticks(rows, [f"{name} ({count:,})" for name, count in table["scans"].items()])
    means.set(title="Mean z", xlabel="With its 95% interval")
    spreads.set(title="SD of z")
    nominal = np.array([0.5, 2.5, 10, 25, 50, 75, 90, 97.5, 99.5])
    edges, found = special.ndtri(nominal / 100), np.nanpercentile(values, nominal)
    centiles.axline((0, 0), slope=1, color=GREY, lw=1)
    centiles.plot(edges, found, "o", color=BLUE, ms=4)
    centiles.set_xticks(edges[::2], [f"{each:g}" for each in nominal[::2]])
    centiles.set(title="Centiles", xlabel="Centile of the norms", ylabel="z of held-out controls at that centile")
    return figure.marked(getattr(covariates, "simulated", False))


def _plot_regions(values: pd.Series, marked: Any, quantity: str, criterion: str, options: dict[str, Any]) -> Picture:
    """The regions that are ``marked``, as they meet the ``criterion``, are outlined, or coloured if they are bars."""
    atlas = cortex(5).atlas
    regions = [region_of(name) or name for name in values.index]
    if set(regions) <= set(atlas.names) and len(set(regions)) == len(regions):
        outlined = np.isin(atlas.labels, [atlas.names.index(name) for name in np.array(regions)[marked]])
        options.setdefault("outlines", Atlas(np.where(outlined, atlas.labels, -1), atlas.names))
        options.setdefault("units", f"{quantity}. Outlined: {criterion}")
        return plot_surface(dict(zip(regions, values, strict=True)), **options)
    units = options.get("units", f"{quantity}. In colour: {criterion}")
    return _plot_bars(values, marked, options["title"], units).marked(options.get("simulated", False))


@styled
def _plot_bars(values: pd.Series, marked: Any, title: str | None, units: str) -> Picture:
    rows = np.argsort(-values.abs().fillna(0).to_numpy(), kind="stable")[:_MOST_BARS]
    shown = values.iloc[rows]
    figure = Picture(figsize=(PAGE_WIDTH, 1.2 + 0.2 * len(rows)), layout="constrained")
    axes = figure.subplots()
    names = [f"{readable(region_of(name))}, {kind_of(name)}" if region_of(name) else name for name in shown.index]
    colours = np.where(marked[rows], np.where(shown < 0, VERMILION, BLUE), PALE)
    axes.barh(np.arange(len(rows)), shown.fillna(0), color=colours, tick_label=names)
    axes.axvline(0, color=GREY, lw=1)
    largest = f"the {len(rows)} largest of {len(values):,}" * (len(rows) < len(values))
    axes.set(ylim=(len(rows) - 0.4, -0.6), xlabel=units, title=": ".join(filter(None, [title, largest])))
    return figure
