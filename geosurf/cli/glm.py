"""``geosurf glm``."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from geosurf.cli.options import CohortFolder, Overwrite, Seed, Where, finish


def command(
    cohort: CohortFolder,
    formula: Annotated[str, Argument(help="Such as 'diagnosis + age + sex', 'diagnosis * age' or '(CDR > 0) + age'.")],
    out: Annotated[Path, Option(help="The folder to write.")] = Path("glm"),
    test: Annotated[str | None, Option(help="The term to test, or 'diagnosis[AD]'; by default the first.")] = None,
    control: Annotated[str | None, Option(help="The class to compare with, unless it is 0 or a name like CN.")] = None,
    where: Where = None,
    feature: Annotated[str | None, Option(help="The feature to test; by default the first.")] = None,
    regions: Annotated[bool, Option("--regions", help="Test regional measures, and not each vertex.")] = False,
    groups: Annotated[
        str | None, Option(help="A column of scans that belong together, beyond ids and families.")
    ] = None,
    permutations: Annotated[int, Option(help="For the family-wise error. 0 gives the FDR alone.")] = 1000,
    alpha: Annotated[float, Option(help="The corrected p-value up to which a vertex is in a cluster.")] = 0.05,
    seed: Seed = 0,
    overwrite: Overwrite = False,
) -> None:
    """Map a group difference or any other term of a linear model, with FDR, permutations and TFCE."""
    from geosurf.report.group_maps import glm_on_folder

    result = glm_on_folder(
        cohort,
        formula,
        out,
        where=where,
        overwrite=overwrite,
        test=test,
        control=control,
        feature=feature,
        regions=regions,
        groups=groups,
        permutations=permutations,
        alpha=alpha,
        random_state=seed,
    )
    print(result.summary(notes=False))
    wrote = f"{out}: map.png, clusters.csv and {'maps/' if result.surface else 'regions.csv'}"
    finish(wrote, "train", cohort, "--target", result.variable, "--out", "run")
