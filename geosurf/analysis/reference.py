"""What an analysis keeps: the results on its reference cohort, and what it takes to place one more person."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from geosurf.analysis.chance import ChanceFindings
from geosurf.analysis.change import Retest
from geosurf.analysis.clusters import Clusters
from geosurf.analysis.confidence import Calibration, Calibrator, Classifier
from geosurf.analysis.features import Array, Features
from geosurf.analysis.subspace import Subspace
from geosurf.analysis.survival import Survival
from geosurf.analysis.trajectories import Trajectories
from geosurf.anatomy.hierarchy import readable
from geosurf.stats.design import Design
from geosurf.tables.regions import SUBTYPE, region_of

LEAST_KAPPA = 0.4
"""Below this, agreement between the folds' clusters is less than moderate (Landis and Koch 1977)."""


@dataclass(frozen=True, eq=False)
class Reference:
    """The results on the reference cohort. Its people have pseudonyms, and no id is anywhere in it.

    Attributes
    ----------
    people
        A row per person: pseudonym, diagnosis, cluster, fold, and age, sex, etiv and field_strength where known.
    w_scores
        Row for row, of every feature that has a norm.
    visits
        person (a row of ``people``), months since their scan, and the scores.
    diagnoses
        The control class comes first.
    cluster_names
        The first has the largest share of controls.
    selection
        feature, kind, region, information, selected.
    linkage
        Ward's tree over ``people``, in SciPy's form.
    kappa
        Fleiss' κ of the clusters across folds: 1 is full agreement.
    comparison
        space, metric, value, lower, upper, n_features, note: the paper's table 2, on held-out people.
    contrast
        The diagnoses that ``comparison`` separates.
    trajectories, survival, calibration
        The course of each score by name, the conversions, and the check of the probabilities, where they could be had.
    notes, simulated
        What was left out or changed, and whether the people are simulated.
    omitted
        For each part that could not be had, what it needs.

    Examples
    --------
    >>> import geosurf as gs
    >>> cohort = gs.simulate({"CN": 30, "AD": 20}, order=2).cohort
    >>> space = gs.analysis.ExplanationSpace(kinds=["volume"], bootstrap=0).fit(cohort)
    >>> space.reference_.cluster_table.shape
    (2, 2)
    """

    people: pd.DataFrame
    w_scores: pd.DataFrame
    visits: pd.DataFrame
    diagnoses: list[str]
    cluster_names: list[str]
    selection: pd.DataFrame
    linkage: Array
    kappa: float
    comparison: pd.DataFrame
    contrast: list[str]
    trajectories: dict[str, Trajectories]
    survival: Survival | None
    calibration: Calibration | None
    notes: list[str]
    omitted: dict[str, str]
    simulated: bool

    @property
    def control(self) -> str:
        return self.diagnoses[0]

    @property
    def selected(self) -> list[str]:
        """The features that span the space."""
        return self.selection.feature[self.selection.selected].tolist()

    @property
    def clusters_hold(self) -> bool:
        """Whether another sample of people would be clustered much alike."""
        return self.kappa >= LEAST_KAPPA

    @cached_property
    def chance(self) -> ChanceFindings:
        """The findings that the controls have by chance."""
        return ChanceFindings.fit(self.w_scores, (self.people.diagnosis == self.control).to_numpy())

    @property
    def cluster_table(self) -> pd.DataFrame:
        """Clusters × diagnoses, in people: the paper's table 3."""
        return pd.crosstab(self.people.cluster, self.people.diagnosis).loc[self.cluster_names, self.diagnoses]

    @property
    def subtype_table(self) -> pd.DataFrame | None:
        """Clusters × the model's subtypes, in patients, each under the one they are most like. None without any."""
        scores = self.w_scores.loc[self.people.diagnosis != self.control, self.w_scores.columns.str.startswith(SUBTYPE)]
        if (scores := scores.dropna()).empty:
            return None
        names = [readable(region_of(name)) for name in scores]
        table = pd.crosstab(self.people.cluster[scores.index], scores.set_axis(names, axis=1).idxmin(axis=1))
        return table.reindex(index=self.cluster_names, columns=names, fill_value=0)

    def summary(self) -> str:
        """The main results as plain text."""
        scores = self.comparison.pivot(index="space", columns="metric", values="value")
        scores = scores.loc[self.comparison.space.unique(), self.comparison.metric.unique()]
        parts = [
            f"{len(self.people):,} {'simulated ' * self.simulated}people; {len(self.selected):,} of "
            f"{self.w_scores.shape[1]:,} features selected; Fleiss' kappa {self.kappa:.2f}"
            + ("" if self.clusters_hold else ": the clusters change with the sample, so read nothing into them"),
            self.cluster_table.rename_axis(index=None, columns=None).to_string(),
            f"Spaces, on held-out people ({', '.join(self.contrast)}):\n"
            + scores.rename_axis(index=None, columns=None).to_string(float_format="%.2f", na_rep="-"),
        ]
        if (subtypes := self.subtype_table) is not None:
            parts.insert(2, f"Patients by subtype:\n{subtypes.rename_axis(index=None, columns=None).to_string()}")
        for score, fitted in self.trajectories.items():
            slopes = fitted.slopes.to_string(index=False, float_format="%.3f")
            parts.append(f"{score.upper()} points a year:\n{slopes}")
        if self.survival:
            lines = ["Conversions per person-year:", self.survival.rates.to_string(index=False, float_format="%.3f")]
            lines += [f"Log-rank p = {p:.2g}" for p in [self.survival.log_rank_p] if p is not None]
            lines += [
                f"Hazard ratio of {row.cluster}: {row.hazard_ratio:.2f} ({row.lower:.2f} to {row.upper:.2f})"
                for row in self.survival.hazard_ratios.itertuples()
            ]
            parts.append("\n".join(lines))
        parts.append("\n".join(f"Note: {note}" for note in [*self.notes, *self.omitted.values()]))
        return "\n\n".join(parts).strip()


@dataclass(frozen=True, eq=False)
class Scorer:
    """The fitted steps between a person's measures and their place in the space."""

    features: Features
    signs: Array
    """[features] −1 for relevance that came with the other orientation."""
    typical: Array
    """[features] the controls' medians, by which other units show."""
    design: Design
    subspaces: list[Subspace]
    """One for each fold, and last the whole cohort's."""
    classifiers: list[Classifier]
    """One for each subspace, or none."""
    calibrator: Calibrator | None
    clusters: Clusters
    points: Array
    """[people, selected] the reference in the space."""
    extremes: Array
    """[2, features] the lowest and highest w-score in the reference."""
    remote: float
    """99% of the reference are nearer than this, on average, to their neighbours."""
    retest: Retest

    @property
    def subspace(self) -> Subspace:
        return self.subspaces[-1]

    @property
    def scored(self) -> NDArray[np.bool_]:
        """[features] those that have a norm."""
        return self.subspace.norms.sd > 0
