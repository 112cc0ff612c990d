"""A cohort's explanations as a folder, with a picture of the groups' mean maps."""

from dataclasses import dataclass
from typing import Any

from geosurf.anatomy.region_surface import RegionSurface
from geosurf.data.cohort import Cohort
from geosurf.estimators.explaining import explain_run
from geosurf.storage import PathLike

PICTURE = "groups.png"
_MOST_GROUPS_DRAWN = 12


@dataclass(frozen=True)
class ExplanationFolder:
    """What :func:`write_explanations` wrote."""

    title: str
    """The method, and the class that the maps speak for."""
    cautions: list[str]


def write_explanations(run: PathLike, cohort: Cohort, out: PathLike, **options: Any) -> ExplanationFolder:
    """Write each scan's map, the groups' mean maps with a picture of them, and tables by region.

    Parameters
    ----------
    run
        A run's folder, or its ``model/`` part.
    cohort
        The scans to explain.
    out
        A new folder.
    **options
        Those of :func:`~geosurf.estimators.explaining.explain_run`, such as ``method`` and ``cross_fit``.

    Returns
    -------
    ExplanationFolder
        The maps' title, and what a reader must know before using them.
    """
    with explain_run(run, cohort, out, **options) as written:
        from geosurf.report.surface import plot_surface

        # Signed evidence cancels in the mean of everyone, which is drawn only where there are no groups.
        drawn, last = dict(list(written.means.items())[len(written.means) > 1 :][:_MOST_GROUPS_DRAWN]), written.last
        units = f"relevance per {'region' if isinstance(last.surface, RegionSurface) else 'vertex'}"
        picture = plot_surface(drawn, last.surface, title=f"Mean {last.title}", units=units, simulated=last.simulated)
        picture.savefig(written.folder / PICTURE)
    cautions = []
    if seen := (~written.scans["held_out"]).sum():
        cautions.append(
            f"The model may have trained on {seen:,} of these scans. For statistics on relevance, use --cross-fit 5, "
            "which explains everyone by a model that has not."
        )
    if written.last.method == "evidence" and not options.get("cross_fit") and written.remainder_share >= 0.01:
        cautions.append(
            f"{written.remainder_share:.0%} of the differences between scans lies in terms that no map shows, such as "
            "the mean of the whole surface (the remainder in scans.csv)."
        )
    return ExplanationFolder(written.last.title, cautions)
