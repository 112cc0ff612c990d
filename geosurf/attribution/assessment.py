"""The faithfulness of each method to a stored run, measured on people whom it did not train on, and written down."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from geosurf.attribution.comparison import Faithfulness, faithfulness
from geosurf.attribution.patterns import read_pattern
from geosurf.data.cohort import Cohort
from geosurf.io import write_table
from geosurf.models.hardware import choose_device
from geosurf.models.run import Run
from geosurf.storage import PathLike, new_folder

_LEGEND = """\
unexplained: the share of the output's departure from the mean control that the map misses; 0 is best.
deletion: how much sooner the output falls in the map's order than in a random one; beats_random: in how many scans.
random_head, random_weights: likeness to the map after shuffling those weights; near 0 is best.
other_class: likeness to another class's map; 1 means that the method ignores the class."""


@dataclass(frozen=True)
class Assessment:
    """The measures, and the kind of scans on which they were taken."""

    measures: Faithfulness
    held_out: bool
    """False if the cohort has only people whom the model trained on."""
    simulated: bool

    @property
    def best_method(self) -> str:
        """The method in whose order deleting the map lowers the output soonest."""
        return str(self.measures.table["deletion"].fillna(0).idxmax())

    def summary(self) -> str:
        """The table with its legend, and the methods that were left out."""
        whose = "" if self.held_out else ", all of people whom the model trained on"
        return "\n".join(
            [
                f"On {self.measures.n_scans} {'simulated ' if self.simulated else ''}scans{whose}:",
                self.measures.table.to_string(float_format="{:.2f}".format),
                _LEGEND,
                *(f"Left out {name}: {reason}" for name, reason in self.measures.skipped.items()),
            ]
        )


def assess_run(
    run: PathLike,
    cohort: Cohort,
    out: PathLike,
    methods: Sequence[str] | None = None,
    *,
    pattern: str | None = None,
    device: str = "auto",
    overwrite: bool = False,
    **options: Any,
) -> Assessment:
    """Write ``faithfulness.csv`` and ``deletion.csv`` into the new folder ``out``.

    ``pattern`` names the maps of where the disease is known to be. ``options`` are those of :func:`faithfulness`.
    """
    with new_folder(out, overwrite=overwrite) as staging:
        opened = Run.load(run)
        known = read_pattern(pattern, opened.model.net.surface) if pattern else None
        opened.model.net.to(choose_device(device))
        new = ~opened.saw(cohort)
        measures = faithfulness(opened.model, cohort[new] if new.any() else cohort, methods, pattern=known, **options)
        simulated = opened.model.simulated or cohort.simulated
        flag = {"simulated": True} if simulated else {}
        write_table(measures.table.assign(**flag), staging / "faithfulness.csv")
        write_table(measures.curves.assign(**flag), staging / "deletion.csv")
    return Assessment(measures, bool(new.any()), simulated)
