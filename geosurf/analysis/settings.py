"""The choices that an analysis is fitted with."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral

from geosurf.analysis.trajectories import HORIZON
from geosurf.errors import InputError


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The choices that an :class:`ExplanationSpace` is fitted with. The defaults are the paper's, but for ``curves``.

    Parameters
    ----------
    control
        The control diagnosis, unless it is 0 or a usual name such as CN.
    covariates
        What w-scores are adjusted for. By default, those of age, sex, etiv and field_strength that the data has.
    adjust
        Further covariates, such as site.
    curves
        Let mean and spread follow age and site as in :class:`~geosurf.stats.Norms`. False is the paper's line.
    kinds
        The kinds of feature to use. By default all but area.
    min_age
        Leave younger people out of the reference.
    threshold
        Of mutual information. 0 keeps every feature.
    n_clusters, neighbours
        The number of groups, and of a person's similar cases.
    contrast
        The diagnoses on which spaces are compared: by default the controls and AD, or all where none is called AD.
    bootstrap
        Resamples for the comparison's intervals. 0 gives none.
    horizon
        Months of follow-up.
    level
        Of the conformal sets.
    trust_relevance
        Accept relevance that is not marked as held out.
    random_state
        The seed of folds, ties and resamples.

    Examples
    --------
    >>> import geosurf as gs
    >>> gs.analysis.ExplanationSpace(n_clusters=3).settings == gs.analysis.Settings(n_clusters=3)
    True
    """

    control: str | int | None = None
    covariates: Sequence[str] | None = None
    adjust: Sequence[str] = ()
    curves: bool = True
    kinds: Sequence[str] | None = None
    min_age: float | None = None
    threshold: float = 0.1
    n_clusters: int = 2
    contrast: Sequence[str] | None = None
    bootstrap: int = 1000
    neighbours: int = 10
    horizon: float = HORIZON
    level: float = 0.9
    trust_relevance: bool = False
    random_state: int = 0

    def __post_init__(self) -> None:
        whole = {
            "n_clusters": (2, 20),
            "bootstrap": (0, 100_000),
            "neighbours": (1, 1000),
            "random_state": (0, 2**32 - 1),
        }
        problems = [
            f"{name} must be a whole number from {low} to {high:,}; got {value!r}."
            for name, (low, high) in whole.items()
            if not isinstance(value := getattr(self, name), Integral) or not low <= int(value) <= high
        ]
        problems += [
            f"{name} must be a list, such as [{value!r}]."
            for name in ("covariates", "adjust", "kinds", "contrast")
            if isinstance(value := getattr(self, name), str)
        ]
        if not self.threshold >= 0:
            problems.append(f"threshold must be 0 or more; got {self.threshold!r}.")
        if not self.horizon > 0:
            problems.append(f"horizon must be a positive number of months; got {self.horizon!r}.")
        if not 0 < self.level < 1:
            problems.append(f"level must lie between 0 and 1; got {self.level!r}.")
        if problems:
            raise InputError.listing(problems)
