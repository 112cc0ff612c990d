"""From files to a cohort: a FreeSurfer subjects directory, a table saved by a German Excel, and follow-up visits."""

from pathlib import Path

import geosurf as gs

# A simulated study stands in for yours.
gs.simulate({"CN": 6, "AD": 6}, order=5, seed=0).write("own_data")
people = gs.io.read_table("own_data/participants.csv")
Path("own_data/klinik.csv").write_text(
    "Gedächtnisambulanz\n\n" + people.to_csv(sep=";", decimal=",", index=False), encoding="cp1252"
)

cohort = gs.Cohort.from_files(
    "own_data/klinik.csv", subjects_dir="own_data/subjects", visits="own_data/visits.csv", fwhm=10, out="own_cohort"
)
print(cohort.summary())
print(cohort.regions.groupby(cohort.column("diagnosis"))[["volume:lh_hippocampus", "thickness:lh_entorhinal"]].mean())

# The operators that preparing uses work on any array.
left = cohort.read(0)[:10_242, 0]
coarse = gs.resample(left, gs.Icosphere(5), gs.Icosphere(3), method="area", mask=left != 0)
print(f"{len(left):,} vertices became {len(coarse):,}")
