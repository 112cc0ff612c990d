"""Vertices and faces to and from trimesh, torch-geometric, PyTorch3D and nilearn, always in the same order.

Each library is imported only when one of its objects is asked for.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from geosurf.errors import GeosurfError, InputError

Arrays = tuple[NDArray[Any], NDArray[Any]]


def to_trimesh(vertices: NDArray[Any], faces: NDArray[Any]) -> Any:
    from trimesh import Trimesh

    # Processing would merge vertices that coincide, and so renumber the rest.
    return Trimesh(vertices.copy(), faces.copy(), process=False)


def from_trimesh(source: Any) -> Arrays:
    _require(source, ("vertices", "faces"), "a trimesh.Trimesh; turn a Scene into one with its to_mesh()")
    return source.vertices, source.faces


def to_pyg(vertices: NDArray[Any], faces: NDArray[Any], edges: Arrays) -> Any:
    import torch
    from torch_geometric.data import Data

    return Data(
        pos=torch.tensor(vertices, dtype=torch.float32),
        face=torch.tensor(faces.T.copy()),
        edge_index=torch.tensor(np.stack(edges), dtype=torch.int64),
    )


def from_pyg(source: Any) -> Arrays:
    _require(source, ("pos", "face"), "a Data with pos and face; FaceToEdge keeps the faces with remove_faces=False")
    return source.pos.double().numpy(force=True), source.face.numpy(force=True).T


def to_pytorch3d(vertices: NDArray[Any], faces: NDArray[Any]) -> Any:
    import torch

    try:
        from pytorch3d.structures import Meshes
    except ImportError as error:
        raise GeosurfError(
            f"PyTorch3D does not come with geosurf, and can't be imported ({error}). Install it."
        ) from error
    return Meshes([torch.tensor(vertices, dtype=torch.float32)], [torch.tensor(faces)])


def from_pytorch3d(source: Any) -> Arrays:
    _require(source, ("verts_packed", "faces_packed"), "a pytorch3d.structures.Meshes")
    if len(source) != 1:
        raise InputError(f"These Meshes hold {len(source)} meshes. Choose one, as in meshes[0].")
    return source.verts_packed().double().numpy(force=True), source.faces_packed().numpy(force=True)


def to_nilearn(vertices: NDArray[Any], faces: NDArray[Any], n_parts: int) -> Any:
    """``faces`` are those of one part."""
    from nilearn.surface import InMemoryMesh, PolyMesh

    parts = [InMemoryMesh(points.copy(), faces.astype(np.int32)) for points in np.split(vertices, n_parts)]
    return PolyMesh(*parts) if n_parts == 2 else parts[0]


def from_nilearn(source: Any) -> Arrays:
    source = getattr(source, "mesh", source)
    if not hasattr(source, "parts"):
        _require(source, ("coordinates", "faces"), "a nilearn SurfaceMesh, PolyMesh or SurfaceImage")
        return source.coordinates, source.faces
    parts = [source.parts[side] for side in ("left", "right") if side in source.parts]
    faces = [part.faces.astype(np.int64) + index * parts[0].n_vertices for index, part in enumerate(parts)]
    return np.vstack([part.coordinates for part in parts]), np.vstack(faces)


def _require(source: Any, attributes: tuple[str, ...], expected: str) -> None:
    if missing := [name for name in attributes if getattr(source, name, None) is None]:
        raise InputError(f"This {type(source).__name__} has no {' or '.join(missing)}. Give {expected}.")
