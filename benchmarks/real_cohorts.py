"""Build the cohorts of suites/real.toml in build/cohorts, from the 180 real brains under GEOSURF_TEST_DATA.

``real`` is the maps as measured. The others put a simulated disease on half of the people, smoothed like the maps:
one pattern in ``planted-smoothed``; one of three patterns or a lesion in ``mixed-smoothed``; and a mix of three real
patterns of Alzheimer's atrophy in ``subtypes``. Each one's own thinning is kept beside them, as NAME.npy.
"""

import os
import sys
from pathlib import Path

import numpy as np

import geosurf as gs


def smoothed_like_the_maps(values: np.ndarray, cortex: gs.Cortex) -> np.ndarray:
    """[scans, V] smoothed by 20 mm as FreeSurfer does it. Heat diffusion would leave a trace that these maps lack."""
    return gs.smooth(values, cortex, 20, smoother="freesurfer")


def thinned(real: gs.Cohort, lost: np.ndarray) -> gs.Cohort:
    """The cohort with ``lost`` [scans, V] mm taken off its thickness."""
    maps = real.read() - lost.astype(np.float32)[..., None]
    return gs.Cohort(real.table, maps, real.features, real.surface, id="ID2", provenance=real.provenance)


def build(data: Path, out: Path) -> None:
    table = gs.io.read_table(data / "participants.csv", id="ID2")
    table = table.merge(gs.io.read_table(data / "planted.csv", id="ID2"), on="ID2", validate="one_to_one")
    real = gs.Cohort.from_files(table, id="ID2", maps={"thickness": f"{data}/maps/{{id}}_{{hemi}}2fsaverage5_20.mgh"})
    real.save(out / "real", overwrite=True)

    maps = real.read()[..., 0]
    pattern = np.concatenate([gs.io.read_map(data / f"{side}.pattern.mgh") for side in ("lh", "rh")])
    with np.load(data / "mixed.npz") as mixed:
        rows = [mixed["id"].astype(str).tolist().index(person) for person in real.ids]
        thinnings = {"planted": np.outer(real.table["severity"], pattern), "mixed": mixed["thinning"][rows]}
    lost = {f"{name}-smoothed": smoothed_like_the_maps(maps * each, real.surface) for name, each in thinnings.items()}
    with np.load(data / "subtypes.npz") as subtypes:
        lost["subtypes"] = subtypes["loadings"][rows] @ subtypes["factors"]
    for name, change in lost.items():
        thinned(real, change).save(out / name, overwrite=True)
        np.save(out / f"{name}.npy", change.astype(np.float32))


if __name__ == "__main__":
    if "GEOSURF_TEST_DATA" not in os.environ:
        sys.exit("Set GEOSURF_TEST_DATA to the folder of real test data.")
    folder = Path(__file__).resolve().parents[1] / "build" / "cohorts"
    build(Path(os.environ["GEOSURF_TEST_DATA"]).resolve() / "thickness", folder)
    print(f"Wrote {folder}. Next: geosurf benchmark benchmarks/suites/real.toml --out build/real")
