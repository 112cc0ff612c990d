"""A linear model's result as a folder of maps, tables and a figure."""

from pathlib import Path
from typing import Any

from geosurf.data.cohort import Cohort
from geosurf.errors import InputError
from geosurf.io import write_maps, write_table
from geosurf.report.statistics import plot_group_map
from geosurf.stats.group_map import MAPS, GroupMap
from geosurf.stats.linear_model import glm
from geosurf.storage import PathLike, check_free, new_folder
from geosurf.tables.expressions import rows_where


def write_group_map(result: GroupMap, out: PathLike, *, overwrite: bool = False) -> None:
    """Write a new folder with ``summary.txt``, ``clusters.csv``, ``map.png``, and ``maps/`` or ``regions.csv``.

    It holds no id, and can be shared.

    Parameters
    ----------
    result
        From :func:`~geosurf.stats.glm`.
    out, overwrite
        The folder to write, and whether it may replace an earlier result.

    Examples
    --------
    >>> import geosurf as gs
    >>> cohort = gs.simulate({"CN": 15, "AD": 15}, order=3).cohort
    >>> gs.report.write_group_map(gs.stats.glm(cohort, "diagnosis + age", permutations=50), "group_map")
    """
    with new_folder(out, overwrite=overwrite) as staging:
        (staging / "summary.txt").write_text(result.summary() + "\n", encoding="utf-8")
        marks = {"simulated": True} if result.simulated else {}
        write_table(result.clusters.assign(**marks), staging / "clusters.csv")
        plot_group_map(result).savefig(staging / "map.png")
        if result.surface is None:
            write_table(result.table().assign(**marks), staging / "regions.csv")
            return
        maps = {name: getattr(result, name) for name in MAPS if result.permutations or name not in ("p_fwe", "p_tfce")}
        for name, values in (maps | {"clusters": result.cluster_labels}).items():
            write_maps(values, result.surface, staging / "maps" / name, names=[name])


def glm_on_folder(
    source: Path, formula: str, out: Path, *, where: str | None = None, overwrite: bool = False, **options: Any
) -> GroupMap:
    """:func:`~geosurf.stats.glm` with these ``options`` on a prepared cohort's rows ``where``, written to ``out``."""
    check_free(out, overwrite=overwrite)
    cohort = Cohort.open(source)
    if where and not len(cohort := cohort[rows_where(where, cohort.table).to_numpy()]):
        raise InputError(f"{where!r} holds for nobody in {source}.")
    result = glm(cohort, formula, **options)
    write_group_map(result, out, overwrite=overwrite)
    return result
