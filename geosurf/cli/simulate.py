"""``geosurf simulate``."""

from pathlib import Path
from typing import Annotated

from typer import Option

from geosurf.cli.options import Overwrite, Seed, finish


def command(
    out: Annotated[Path, Option(help="The study's folder.")] = Path("study"),
    cn: Annotated[int, Option(help="Controls.")] = 120,
    mci: Annotated[int, Option(help="People with mild cognitive impairment.")] = 80,
    ad: Annotated[int, Option(help="People with Alzheimer's disease.")] = 80,
    ftd: Annotated[int, Option(help="People with frontotemporal dementia, whose effect sizes are assumed.")] = 40,
    order: Annotated[int, Option(help="The icosphere's order, 2 to 7; 5 is fsaverage5.")] = 5,
    feature: Annotated[list[str] | None, Option(help="thickness (the default), curv or sulc; repeatable.")] = None,
    scans: Annotated[int, Option(help="Scans of each person, a year apart.")] = 1,
    effect: Annotated[float, Option(help="Multiplies all atrophy: 0 plants nothing, 2 makes an easy task.")] = 1.0,
    site_effect: Annotated[float, Option(help="How much sites differ, as a share of thickness.")] = 0.015,
    confounding: Annotated[float, Option(help="The share of people whose site follows from their diagnosis.")] = 0.0,
    seed: Seed = 0,
    overwrite: Overwrite = False,
) -> None:
    """Write a simulated dementia study with a known truth, as the files that a real one has."""
    from geosurf.simulation.study import simulate
    from geosurf.storage import check_free

    check_free(out, overwrite=overwrite)
    study = simulate(
        {"CN": cn, "MCI": mci, "AD": ad, "FTD": ftd},
        order=order,
        features=feature or ["thickness"],
        seed=seed,
        scans=scans,
        effect=effect,
        site_effect=site_effect,
        confounding=confounding,
    )
    arguments = study.write(out, overwrite=overwrite, progress=True)
    finish(f"{len(study.cohort):,} simulated scans to {out}", "prepare", *arguments, "--out", "cohort")
