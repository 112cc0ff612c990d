"""A real 102,072-vertex sphere to fsaverage6, beside Connectome Workbench. Both read and write the same GIFTI files.

GEOSURF_TEST_DATA=... python benchmarks/resampling.py
"""

import os
import subprocess
import tempfile
import timeit
from collections.abc import Callable
from pathlib import Path

import nibabel as nib
import numpy as np

import geosurf as gs


def write_surface(vertices: np.ndarray, faces: np.ndarray, path: Path) -> None:
    arrays = [(vertices.astype(np.float32), "pointset"), (faces.astype(np.int32), "triangle")]
    nib.GiftiImage(darrays=[nib.gifti.GiftiDataArray(*array) for array in arrays]).to_filename(path)


def best(step: Callable[[], object], repeat: int = 5) -> float:
    return min(timeit.repeat(step, number=1, repeat=repeat))


def main(folder: Path) -> None:
    surf = Path(os.environ["GEOSURF_TEST_DATA"], "subjects/native/surf")
    sphere, target = gs.io.read_surface(surf / "lh.sphere.SD.reg"), gs.Icosphere(6)
    values = np.c_[gs.io.read_map(surf / "lh.sulc"), gs.io.read_map(surf / "lh.curv")]
    names = "in.func.gii", "source.surf.gii", "target.surf.gii", "theirs.func.gii", "ours.func.gii"
    maps, source_file, target_file, theirs, ours = (folder / name for name in names)
    write_surface(sphere.vertices, sphere.faces, source_file)
    write_surface(100 * target.vertices, target.faces, target_file)
    gs.io.write_map(values, maps)

    def from_files() -> None:
        spheres = gs.io.read_surface(source_file), gs.io.read_surface(target_file)
        gs.io.write_map(gs.resample(gs.io.read_map(maps), *spheres), ours)

    def from_freesurfer() -> None:
        both = np.c_[gs.io.read_map(surf / "lh.sulc"), gs.io.read_map(surf / "lh.curv")]
        gs.io.write_map(gs.resample(both, gs.io.read_surface(surf / "lh.sphere.SD.reg"), target), ours)

    command = ["wb_command", "-metric-resample", maps, source_file, target_file, "BARYCENTRIC", theirs]
    operator = gs.Resampler(sphere, target)
    times = {
        "wb_command -metric-resample": best(lambda: subprocess.run(command, check=True)),
        "geosurf, from and to the same files": best(from_files),
        "geosurf, from FreeSurfer's files": best(from_freesurfer),
        "geosurf, in memory": best(lambda: gs.resample(values, sphere, target)),
        "geosurf, a kept Resampler": best(lambda: operator(values)),
    }
    for name, seconds in times.items():
        print(f"{name:38} {1000 * seconds:7.1f} ms  {max(times.values()) / seconds:6.1f}×")

    folded = sphere.faces[np.linalg.det(sphere.vertices[sphere.faces]) < 0]
    on_fold = operator.matrix @ np.isin(np.arange(sphere.n_vertices), folded) > 0
    difference = np.abs(gs.io.read_map(ours) - gs.io.read_map(theirs))[~on_fold].max()
    print(f"Largest difference: {difference:.1e}, but for {on_fold.sum()} vertices at {len(folded)} folded triangles")

    cortex = gs.Cortex(6)
    white = gs.Mesh(cortex.geometry("white").vertices, cortex.faces)  # without the wall's mask, as Workbench sees it
    noise = np.random.default_rng(0).normal(size=cortex.n_vertices).astype(np.float32)
    write_surface(white.vertices, white.faces, source_file)
    gs.io.write_map(noise, maps)
    command = ["wb_command", "-metric-smoothing", source_file, maps, "10", theirs, "-fwhm"]
    peer, own = best(lambda: subprocess.run(command, check=True), 1), best(lambda: gs.smooth(noise, white, 10), 2)
    agreement = np.corrcoef(gs.smooth(noise, white, 10), gs.io.read_map(theirs))[0, 1]
    print(f"Smoothing noise by 10 mm at order 6: wb_command {peer:.2f} s, geosurf {own:.2f} s, r = {agreement:.3f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
