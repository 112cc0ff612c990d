"""What a benchmark found, as the tables from which its page and its figure are made."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from geosurf.errors import GeosurfError
from geosurf.tasks.base import Task


@dataclass(frozen=True, eq=False, repr=False)
class Tables:
    """Every table has the columns ``task`` and ``model``. A *run* is one seed on all the folds of one repeat."""

    summary: pd.DataFrame
    """A row per task and model: each score's mean over the ``runs``, and its SD in ``<score>_sd``."""
    runs: pd.DataFrame
    """A row per finished run."""
    intervals: pd.DataFrame
    """95% intervals of a ``metric`` (``lower``, ``upper``) and of its paired ``difference`` from linear-vertices."""
    sites: pd.DataFrame
    """Test scores by ``site``, averaged over the runs."""
    tuning: pd.DataFrame
    """A row per trial: its ``settings``, its ``validation`` score, and whether it was ``chosen``."""
    failures: pd.DataFrame
    """A row per fit that failed, with the ``error``."""
    pending: int
    """How many fits have still to run."""
    plan: Mapping[str, Any]

    def raise_for_failures(self) -> None:
        """Raise if any fit failed."""
        if len(self.failures):
            raise GeosurfError(f"{len(self.failures):,} fits failed: see failures.csv. The others are kept.")


def reference_of(task: Mapping[str, Any]) -> str | None:
    """The baseline from which the differences in a task of the plan are taken."""
    return next(iter(Task.restore(task["task"]).baselines), None)
