"""The result of a linear model at each vertex or region."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from geosurf.anatomy.clusters import cluster_table, find_clusters
from geosurf.mesh.atlas import Atlas
from geosurf.mesh.mesh import Mesh
from geosurf.stats.curves import Array

MAPS = ("effect", "effect_size", "t", "f", "p", "p_fdr", "p_fwe", "p_tfce")


@dataclass(frozen=True, eq=False, repr=False)
class GroupMap:
    """What :func:`~geosurf.stats.glm` found. Each map is [vertices] or [regions], and all tests are two-sided.

    On the medial wall, and wherever else nothing varies, effects and statistics are 0 and p-values are 1.

    Attributes
    ----------
    effect
        The tested coefficient, in the maps' units: a group minus the controls, or the change for one unit of a number.
        For a test of several coefficients it is the SD of what they explain.
    effect_size
        That over the residual SD: Cohen's d between two groups, or the change for one SD of a number.
    t, f
        The statistics. For a test of several coefficients, ``t`` is √F and has no sign.
    p, p_fdr
        Uncorrected, and with Benjamini and Hochberg's correction. They come from the permutations if people have
        several scans or relatives, and otherwise from the F distribution.
    p_fwe, p_tfce
        Corrected for the family-wise error, by the largest statistic and by the largest TFCE. Regions have no
        neighbours, so for them the two are equal. Without permutations they are NaN.
    contrast
        What each tested coefficient is, such as ``diagnosis: AD − CN``.
    formula, variable, feature
        The design, the tested column, and the measure that was mapped.
    degrees_of_freedom
        Of F: its numerator's and its denominator's.
    n_scans, permutations, alpha
        The scans and permutations that were used, and the level of :attr:`significant`.
    n_groups
        People or families.
    surface, atlas
        The mesh of the maps, and the regions by which clusters are named.
    regions
        The names of a table's columns.
    simulated, notes
        Whether the people are simulated; and what was left out or assumed.

    Examples
    --------
    >>> import geosurf as gs
    >>> cohort = gs.simulate({"CN": 15, "AD": 15}, order=2).cohort
    >>> result = gs.stats.glm(cohort, "diagnosis + age", permutations=0)
    >>> result.t.shape, result.contrast
    ((324,), ('diagnosis: AD − CN',))
    """

    effect: Array
    effect_size: Array
    t: Array
    f: Array
    p: Array
    p_fdr: Array
    p_fwe: Array
    p_tfce: Array
    formula: str
    contrast: tuple[str, ...]
    variable: str
    degrees_of_freedom: tuple[int, int]
    n_scans: int
    n_groups: int
    permutations: int
    alpha: float
    surface: Mesh | None = None
    atlas: Atlas | None = None
    regions: tuple[str, ...] = ()
    feature: str = ""
    simulated: bool = False
    notes: tuple[str, ...] = ()

    def __repr__(self) -> str:
        return f"GroupMap({'; '.join(self.contrast)} in {self.formula!r}, {self.n_scans:,} scans)"

    @property
    def corrected(self) -> Array:
        """The p-values by which :attr:`significant` goes: ``p_tfce``, or ``p_fdr`` without permutations."""
        return self.p_tfce if self.permutations else self.p_fdr

    @property
    def significant(self) -> NDArray[np.bool_]:
        """[vertices] where the corrected p-value is at most ``alpha``."""
        return self.corrected <= self.alpha

    @property
    def criterion(self) -> str:
        """:attr:`significant` in words."""
        if not self.permutations:
            return f"false discovery rate {self.alpha:g}"
        method = "TFCE" if self.surface else "the largest statistic"
        return f"family-wise p ≤ {self.alpha:g} by {method}, {self.permutations:,} permutations"

    @cached_property
    def cluster_labels(self) -> NDArray[np.int64]:
        """[vertices] each one's ``cluster`` in :attr:`clusters`, from 1 for the largest; 0 outside."""
        labels = np.zeros(len(self.t), np.int64)
        if self.surface is None:
            found = np.flatnonzero(self.significant)
            labels[found[np.argsort(-np.abs(self.t[found]))]] = 1 + np.arange(len(found))
            return labels
        for side in (self.t > 0, self.t < 0):
            numbers = find_clusters(self.significant & side, self.surface)
            labels += np.where(numbers < 0, 0, numbers + 1 + labels.max())
        areas = np.bincount(labels, self.surface.vertex_areas)[1:]
        return np.r_[0, 1 + np.argsort(np.argsort(-areas))][labels]

    @cached_property
    def clusters(self) -> pd.DataFrame:
        """A row for each significant cluster, the largest first; for a table, for each significant region.

        Its place and size are those of :func:`~geosurf.anatomy.clusters.cluster_table`, whose ``peak`` and ``mean``
        are of t. ``effect`` and ``effect_size`` are means over the cluster, and ``p`` is its smallest corrected one.
        """
        labels = self.cluster_labels
        found = pd.DataFrame({"effect": self.effect, "effect_size": self.effect_size, "p": self.corrected})[labels > 0]
        found = found.groupby(labels[labels > 0]).agg({"effect": "mean", "effect_size": "mean", "p": "min"})
        if self.surface is None:
            places = self.table()[["region", "t"]].assign(cluster=labels)[labels > 0].sort_values("cluster")
            places = places.rename(columns={"t": "peak"})[["cluster", "region", "peak"]]
        else:
            places = cluster_table(np.where(labels > 0, labels, -1), self.t, self.surface, self.atlas)
        return places.join(found, on="cluster").reset_index(drop=True)

    def table(self) -> pd.DataFrame:
        """All the maps, with a row for each region or vertex."""
        places = np.arange(len(self.t))
        key = {"vertex": places} if self.surface else {"region": list(self.regions) or places}
        return pd.DataFrame(key | {name: getattr(self, name) for name in MAPS})

    def summary(self, *, notes: bool = True) -> str:
        """What was tested, and the largest clusters."""
        people = f" of {self.n_groups:,} people or families" * (self.n_groups < self.n_scans)
        what = ("cluster" if self.surface else "region") + "s" * (len(self.clusters) != 1)
        lines = [
            f"{'; '.join(self.contrast)}, in the model {self.feature or 'values'} ~ {self.formula}",
            f"{self.n_scans:,} {'simulated ' * self.simulated}scans{people}. "
            f"{len(self.clusters):,} significant {what} ({self.criterion}).",
        ]
        if len(self.clusters):
            shown = self.clusters.filter(["cluster", "region", "area", "peak", "effect", "effect_size", "p"]).head(10)
            shown = shown.rename(columns={"peak": "peak t"})
            lines.append(
                shown.to_string(index=False, float_format="{:.3g}".format, formatters={"area": "{:,.0f}".format})
            )
        return "\n".join([*lines, *(f"Note: {note}" for note in self.notes if notes)])
