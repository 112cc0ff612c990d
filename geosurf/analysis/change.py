"""Change between a person's own scans, against the change that health and measurement bring."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from geosurf.analysis.features import Array
from geosurf.anatomy.hierarchy import readable
from geosurf.stats.fitting import SPARE_CONTROLS
from geosurf.tables.regions import kind_of, region_of

COLUMNS = ["kind", "region", "name", "first", "latest", "change", "per_year", "z", "notable"]


@dataclass(frozen=True, eq=False)
class Retest:
    """How w-scores move between the first and last scan of controls."""

    mean: Array
    sd: Array
    """[features] NaN with too few controls who were scanned again."""
    limit: float
    """The |z| that about 5% of controls exceed in any feature at all."""

    @classmethod
    def fit(cls, changes: Array) -> "Retest":
        """From ``changes`` [controls, features]."""
        from scipy.stats import t

        table = pd.DataFrame(changes)
        mean, sd = table.mean(), table.std().where((table.count() > SPARE_CONTROLS) & (table.std() > 0))
        if sd.isna().all():
            return cls(mean.to_numpy(), sd.to_numpy(), 0.0)
        # Bonferroni's bound fails on heavy tails, and the controls' own extremes fail where controls are few.
        bound = t.isf(0.025 / sd.count(), len(table) - 1) * np.sqrt(1 + 1 / len(table))
        extremes = ((table - mean) / sd).abs().max(axis=1).quantile(0.95)
        return cls(mean.to_numpy(), sd.to_numpy(), float(max(bound, extremes)))

    def compare(self, names: Sequence[str], first: Array, latest: Array, years: float) -> pd.DataFrame:
        """A row for each feature that both scans have, the largest change first."""
        change = latest - first
        z = (change - self.mean) / self.sd
        order = np.lexsort([-np.abs(change), -np.abs(z)])
        order = order[~np.isnan(change[order])]
        regions = [region_of(names[index]) for index in order]
        words = [[kind_of(names[index]) for index in order], regions, list(map(readable, regions))]
        numbers = [each[order] for each in (first, latest, change, change / years, z, np.abs(z) > self.limit)]
        return pd.DataFrame(dict(zip(COLUMNS, [*words, *numbers], strict=True)))
