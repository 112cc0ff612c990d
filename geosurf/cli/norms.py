"""``geosurf norms``."""

from pathlib import Path
from typing import Annotated

from typer import Option

from geosurf.cli.options import CohortFolder, Overwrite, finish, names


def command(
    cohort: CohortFolder,
    out: Annotated[Path, Option(help="The folder to write.")] = Path("norms"),
    target: Annotated[str | None, Option(help="The column of diagnoses. Without one, everyone is a control.")] = None,
    control: Annotated[str | None, Option(help="The control class, unless it is 0 or a usual name such as CN.")] = None,
    controls: Annotated[
        str | None, Option(metavar="CONDITION", help="Who the controls are, as in 'CDR == 0 or Age < 60'.")
    ] = None,
    covariates: Annotated[str | None, Option(help="In place of age,sex,site.")] = None,
    regions: Annotated[bool, Option("--regions", help="Score regional measures, and not each vertex.")] = False,
    reference: Annotated[Path | None, Option(help="Saved norms: score the cohort with them.")] = None,
    adapt: Annotated[bool, Option("--adapt", help="First add the cohort's sites to them, from its controls.")] = False,
    person: Annotated[
        list[str] | None, Option(help="An id to draw; repeatable. By default the person who deviates most.")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Learn what is normal for age, sex and site from controls, and give everyone's z-scores and centiles."""
    from geosurf.data.cohort import Cohort
    from geosurf.report.deviations import Controls, write_deviations

    print(
        write_deviations(
            Cohort.open(cohort),
            out,
            controls=Controls(target, control, controls),
            covariates=names(covariates) or None,
            reference=reference,
            adapt=adapt,
            regions=regions,
            people=person or (),
            overwrite=overwrite,
        )
    )
    saved = out if adapt or reference is None else reference
    shared = f" {out / 'norms'} can be shared; the rest names participants." if saved is out else ""
    following = ("norms", "NEW_COHORT", "--reference", saved, "--out", "deviations")
    finish(f"{out}: the z-scores, scans.csv, and figures in people/.{shared}", *following)
