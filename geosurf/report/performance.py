"""Figures of how a model trained, and how far its outputs can be trusted."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike
from scipy.stats import beta

from geosurf.report.style import BLUE, GREY, PAGE_WIDTH, VERMILION, Picture, colours, styled

BINS = 5
VALIDATION_SCORES = {"validation_balanced_accuracy": "Validation balanced accuracy", "validation_mae": "Validation MAE"}


@styled
def plot_training(history: pd.DataFrame) -> Picture:
    """Loss and validation score by epoch, from an estimator's ``history_``. The kept epoch is marked.

    Parameters
    ----------
    history
        A row per epoch. A model that is solved in closed form has none.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> import geosurf as gs
    >>> cohort = gs.simulate({"CN": 20, "AD": 20}, order=2).cohort
    >>> clf = gs.SurfaceClassifier("gcn", options={"channels": [4]}, max_epochs=2).fit(cohort, "diagnosis")
    >>> figure = gs.report.plot_training(clf.history_)
    """
    scores = [name for name in VALIDATION_SCORES if name in history]
    figure = Picture(figsize=(PAGE_WIDTH, 2.7), layout="constrained")
    panels = figure.subplots(1, 1 + len(scores), squeeze=False)[0]
    panels[0].plot(history.epoch, history.loss, color=BLUE, label="training")
    panels[0].set_title("Loss")
    for axes, name in zip(panels[1:], scores, strict=True):
        scored = history.dropna(subset=name)
        panels[0].plot(scored.epoch, scored.validation_loss, ".--", color=VERMILION, label="validation")
        axes.plot(scored.epoch, scored[name], ".--", color=VERMILION)
        axes.set_title(VALIDATION_SCORES[name])
    for axes in panels:
        axes.axvline(history.epoch[history.kept].item(), color=GREY, linestyle=":", label="kept epoch")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.set_xlabel("Epoch")
    panels[0].legend()
    return figure


@styled
def plot_calibration(probabilities: pd.DataFrame, observed: ArrayLike) -> Picture:
    """How often each class is right when it is given a probability, with exact 95% intervals.

    Parameters
    ----------
    probabilities
        [people, classes] of held-out people, with the classes as columns. Of two, the second is drawn.
    observed
        [people] their true classes.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> import pandas as pd
    >>> import geosurf as gs
    >>> probabilities = pd.DataFrame({"CN": [0.9, 0.6, 0.2], "AD": [0.1, 0.4, 0.8]})
    >>> figure = gs.report.plot_calibration(probabilities, ["CN", "AD", "AD"])
    """
    shown = colours(probabilities.columns[1:] if probabilities.shape[1] == 2 else probabilities.columns)
    across = min(len(shown), 4)
    down = -(-len(shown) // across)
    figure = Picture(figsize=(min(PAGE_WIDTH, 3.4 * across), 2.9 * down), layout="constrained")
    for place, (label, colour) in enumerate(shown.items()):
        axes = figure.add_subplot(down, across, place + 1)
        people = pd.DataFrame({"given": probabilities[label].to_numpy(), "is": np.asarray(observed) == label})
        bins = people.groupby(np.minimum(people.given * BINS, BINS - 1).astype(int))
        given, hits, count = bins.given.mean(), bins["is"].sum(), bins.size()
        lower = np.nan_to_num(beta.ppf(0.025, hits, count - hits + 1), nan=0)
        upper = np.nan_to_num(beta.ppf(0.975, hits + 1, count - hits), nan=1)
        axes.plot([0, 1], [0, 1], ":", color=GREY)
        axes.vlines(given, lower, upper, color=colour, alpha=0.4, linewidth=2)
        axes.plot(given, hits / count, "o-", color=colour, markersize=5)
        axes.set(xlim=(-0.03, 1.03), ylim=(-0.03, 1.03), aspect="equal", title=str(label), xlabel="Probability given")
        axes.set_ylabel("" if place % across else "Share who had it")
    return figure


@styled
def plot_predictions(predicted: Mapping[str, ArrayLike], observed: ArrayLike, name: str) -> Picture:
    """Predicted against observed values, with a panel for each model.

    Parameters
    ----------
    predicted
        [people] for each model's name.
    observed
        [people] in the same units.
    name
        The quantity, for the axes.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> import geosurf as gs
    >>> figure = gs.report.plot_predictions({"mine": [61, 72, 78]}, [60, 70, 80], "age")
    """
    figure = Picture(figsize=(min(PAGE_WIDTH, 3.6 * len(predicted)), 3.3), layout="constrained")
    panels = figure.subplots(1, len(predicted), sharex=True, sharey=True, squeeze=False)[0]
    for axes, (model, values) in zip(panels, predicted.items(), strict=True):
        axes.scatter(observed, values, s=10, color=BLUE, alpha=0.6, linewidths=0)
        axes.axline((np.asarray(observed).mean(),) * 2, slope=1, color=GREY, linestyle=":")
        axes.set(title=model, xlabel=f"Observed {name}")
    panels[0].set_ylabel(f"Predicted {name}")
    return figure
