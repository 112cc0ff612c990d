"""Simulated shapes whose vertices correspond, some with a dent, as mesh files in random poses."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse.csgraph import dijkstra
from scipy.spatial.transform import Rotation

from geosurf.errors import InputError
from geosurf.io import write_map, write_surface, write_table
from geosurf.mesh.alignment import outward_faces
from geosurf.mesh.geodesics import edge_lengths
from geosurf.mesh.icosphere import icosphere
from geosurf.mesh.mesh import Mesh
from geosurf.storage import PathLike, new_folder


def simulate_shapes(
    out: PathLike, controls: int = 30, patients: int = 30, *, depth: float = 1.5, seed: int = 0
) -> Path:
    """Write a simulated study of bean-like shapes, 40 mm long, in which the patients have a dent in one place.

    Parameters
    ----------
    out
        A new folder. It gets ``participants.csv``, ``shapes/{id}.ply`` and the dent's pattern, ``dent.mgh``.
    controls, patients
        How many people.
    depth
        Of the mean dent, in millimetres. People's shapes otherwise differ by about 0.7 mm.
    seed
        The same seed gives the same files.

    Returns
    -------
    Path
        Of the table.

    Examples
    --------
    >>> import geosurf as gs
    >>> from geosurf.simulation.shapes import simulate_shapes
    >>> gs.Cohort.from_files(simulate_shapes("beans", 3, 3), meshes="shapes/{id}.ply").shape
    (6, 642, 1)
    """
    if min(controls, patients) < 0 or not 0 < controls + patients <= 100_000:
        raise InputError(f"Simulate from 1 to 100,000 people; got {controls} controls and {patients} patients.")
    random, sphere, count = np.random.default_rng(seed), icosphere(3), controls + patients
    x, y, z = sphere.vertices.T
    bean = Mesh(np.c_[(9 + 2 * y) * x + 8 * y**2, 20 * y, (6 + y) * z + 3 * x * y], sphere.faces)
    pattern = dent_pattern(bean, int(np.argmax(z + 0.5 * y)), 0.1)
    # People differ in size, in how they bend, and in bumps of two widths.
    bumps = sum(
        size * random.normal(size=(count, 162)) @ np.exp(sharpness * (icosphere(2).vertices @ sphere.vertices.T - 1))
        for size, sharpness in ((0.12, 5), (0.2, 30))
    )
    is_patient = random.permutation(count) < patients
    outward = bumps - (depth * is_patient * random.uniform(0.5, 1.5, count))[:, None] * pattern
    shapes = displaced(bean, outward) + random.normal(0, 1, (count, 1, 3)) * y[:, None] ** 2
    table = pd.DataFrame(
        {
            "id": [f"sub-{number + 1:03}" for number in range(count)],
            "group": np.where(is_patient, "patient", "control"),
            "age": random.integers(20, 70, count),
            "simulated": True,
        }
    )
    with new_folder(out) as staging:
        write_table(table, staging / "participants.csv")
        write_map(pattern, staging / "dent.mgh")
        write_posed(shapes * random.normal(1, 0.04, (count, 1, 1)), bean.faces, table.id, staging / "shapes", seed)
    return Path(out, "participants.csv")


def dent_pattern(mesh: Mesh, centre: int, width: float) -> NDArray[np.float64]:
    """[V] a Gaussian of the distance along ``mesh`` from a vertex. Its SD is ``width`` times the root of the area."""
    distances = dijkstra(edge_lengths(mesh), directed=False, indices=centre)
    return np.exp(-(distances**2) / (2 * width**2 * mesh.vertex_areas.sum()))


def displaced(mesh: Mesh, outward: NDArray[np.float64]) -> NDArray[np.float64]:
    """[..., V, 3] the vertices, moved along their normals by ``outward`` [..., V]."""
    return mesh.vertices + outward[..., None] * mesh.replace(faces=outward_faces(mesh)).normals


def write_posed(shapes: NDArray[Any], faces: NDArray[Any], ids: Sequence[str], folder: Path, seed: int) -> None:
    """Write each of ``shapes`` [S, V, 3] as ``{id}.ply``, turned at random and moved by about its own length."""
    folder.mkdir(parents=True, exist_ok=True)
    random = np.random.default_rng(seed)
    for name, points in zip(ids, shapes, strict=True):
        turn = Rotation.from_quat(random.normal(size=4)).as_matrix()
        posed = points @ turn + np.ptp(points) * random.normal(size=3)
        write_surface(Mesh(posed, faces), folder / f"{name}.ply")
