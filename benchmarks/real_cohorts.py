"""Build the cohorts of suites/real.toml in build/cohorts, from the 180 real brains under GEOSURF_TEST_DATA.

``real`` is the maps as measured. ``planted`` and ``mixed`` put a known thinning on half of the people. The maps were
smoothed by 20 mm before that, so this thinning is sharper than a real one would be; in ``planted-smoothed`` and
``mixed-smoothed`` it is smoothed like the maps.
"""

import os
import sys
from pathlib import Path

import numpy as np

import geosurf as gs


def smoothed_like_the_maps(values: np.ndarray, cortex: gs.Cortex) -> np.ndarray:
    """[scans, V] smoothed by 20 mm as FreeSurfer does it. Heat diffusion would leave a trace that these maps lack."""
    return gs.smooth(values, cortex, 20, smoother="freesurfer")


def build(data: Path, out: Path) -> None:
    table = gs.io.read_table(data / "participants.csv", id="ID2")
    table = table.merge(gs.io.read_table(data / "planted.csv", id="ID2"), on="ID2", validate="one_to_one")
    real = gs.Cohort.from_files(table, id="ID2", maps={"thickness": f"{data}/maps/{{id}}_{{hemi}}2fsaverage5_20.mgh"})
    real.save(out / "real", overwrite=True)

    pattern = np.concatenate([gs.io.read_map(data / f"{side}.pattern.mgh") for side in ("lh", "rh")])
    with np.load(data / "mixed.npz") as mixed:
        rows = [mixed["id"].astype(str).tolist().index(person) for person in real.ids]
        thinnings = {"planted": np.outer(real.table["severity"], pattern), "mixed": mixed["thinning"][rows]}
    for name, thinning in thinnings.items():
        lost = real.read()[..., 0] * thinning
        for suffix, change in {"": lost, "-smoothed": smoothed_like_the_maps(lost, real.surface)}.items():
            maps = real.read() - change.astype(np.float32)[..., None]
            cohort = gs.Cohort(real.table, maps, real.features, real.surface, id="ID2", provenance=real.provenance)
            cohort.save(out / (name + suffix), overwrite=True)


if __name__ == "__main__":
    if "GEOSURF_TEST_DATA" not in os.environ:
        sys.exit("Set GEOSURF_TEST_DATA to the folder of real test data.")
    folder = Path(__file__).resolve().parents[1] / "build" / "cohorts"
    build(Path(os.environ["GEOSURF_TEST_DATA"]).resolve() / "thickness", folder)
    print(f"Wrote {folder}. Next: geosurf benchmark benchmarks/suites/real.toml --out build/real")
