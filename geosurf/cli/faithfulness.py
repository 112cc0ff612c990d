"""``geosurf faithfulness``."""

from pathlib import Path
from typing import Annotated

from typer import Option

from geosurf.cli.options import CohortFolder, Device, Overwrite, RunFolder, Seed, Target, finish, protect

LEGEND = """\
unexplained: the share of the output's departure from the mean control that the map misses; 0 is best.
deletion: how much sooner the output falls in the map's order than in a random one; beats_random: in how many scans.
random_head, random_weights: likeness to the map after shuffling those weights; near 0 is best.
other_class: likeness to another class's map; 1 means that the method ignores the class."""


def command(
    run: RunFolder,
    cohort: CohortFolder,
    out: Annotated[Path, Option(help="A folder for the table and the deletion curves.")] = Path("faithfulness"),
    method: Annotated[list[str] | None, Option(help="A method to measure; repeatable. By default all.")] = None,
    target: Target = None,
    pattern: Annotated[
        str | None, Option(help="Maps of where the disease is known to be, such as '{hemi}.pattern.mgh'.")
    ] = None,
    scans: Annotated[int, Option(help="The most scans to measure on.")] = 16,
    device: Device = "auto",
    seed: Seed = 0,
    overwrite: Overwrite = False,
) -> None:
    """Measure how faithful each attribution method is to a trained model, on people it did not train on."""
    from geosurf.attribution.comparison import faithfulness
    from geosurf.attribution.patterns import read_pattern
    from geosurf.data.cohort import Cohort
    from geosurf.io import write_table
    from geosurf.models.hardware import choose_device
    from geosurf.models.run import Run
    from geosurf.storage import new_folder

    protect(out, run, cohort)
    with new_folder(out, overwrite=overwrite) as staging:
        people, opened = Cohort.open(cohort), Run.load(run)
        known = read_pattern(pattern, opened.model.net.surface) if pattern else None
        opened.model.net.to(choose_device(device))
        seen = opened.saw(people)
        chosen = people if seen.all() else people[~seen]
        result = faithfulness(
            opened.model, chosen, method, target, pattern=known, scans=scans, seed=seed, progress=True
        )
        flag = {"simulated": True} if opened.model.simulated or people.simulated else {}
        write_table(result.table.assign(**flag), staging / "faithfulness.csv")
        write_table(result.curves.assign(**flag), staging / "deletion.csv")
    trained_on = ", all of people whom the model trained on" if seen.all() else ""
    print(f"On {result.n_scans} {'simulated ' if flag else ''}scans{trained_on}:")
    print(result.table.to_string(float_format="{:.2f}".format), LEGEND, sep="\n")
    for name, reason in result.skipped.items():
        print(f"Left out {name}: {reason}")
    best = str(result.table["deletion"].fillna(0).idxmax())
    finish(
        f"the table and the deletion curves to {out}", "explain", run, cohort, "--method", best, "--out", "explanations"
    )
