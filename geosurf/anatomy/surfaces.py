"""Surfaces as wholes: joining several into one, telling two apart, and a form that can be stored."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from geosurf.anatomy.cortex import Cortex, cortex
from geosurf.anatomy.region_surface import RegionSurface
from geosurf.errors import InputError
from geosurf.mesh.atlas import Atlas
from geosurf.mesh.icosphere import Icosphere, icosphere
from geosurf.mesh.mesh import Mesh


def join_surfaces(pieces: Mapping[str, Mesh], *, name: str = "", structure: str = "surface") -> Mesh:
    """Join several meshes, such as two hemispheres or several structures, into one surface.

    Parameters
    ----------
    pieces
        The meshes by name, in the order that their vertices are to have. They may differ in size.
    name, structure
        As in :class:`Mesh`.

    Returns
    -------
    Mesh
        It has the pieces' masks and atlases, and the geometries that all of them have. A region's name that stands
        in several pieces gets its piece's name in front, as in ``lh_CA1``.

    Examples
    --------
    >>> import geosurf as gs
    >>> gs.join_surfaces({"hippocampus": gs.Icosphere(2), "amygdala": gs.Icosphere(1)}).pieces["amygdala"]
    slice(162, 204, None)
    """
    meshes = list(pieces.values())
    if not meshes:
        raise InputError("There are no meshes to join.")
    starts = np.cumsum([0, *(mesh.n_vertices for mesh in meshes)])
    shared = [kind for kind in meshes[0].geometries if all(kind in mesh.geometries for mesh in meshes)]
    return Mesh(
        np.vstack([mesh.vertices for mesh in meshes]),
        np.vstack([mesh.faces + start for mesh, start in zip(meshes, starts, strict=False)]),
        mask=np.concatenate([mesh.mask for mesh in meshes]),
        atlas=_joined_atlas(pieces),
        pieces={piece: mesh.n_vertices for piece, mesh in pieces.items()},
        geometries={kind: np.vstack([mesh.geometries[kind] for mesh in meshes]) for kind in shared},
        name=name,
        structure=structure,
    )


def _joined_atlas(pieces: Mapping[str, Mesh]) -> Atlas | None:
    every = [region for mesh in pieces.values() if mesh.atlas for region in mesh.atlas.names]
    names: list[str] = []
    labels = []
    for piece, mesh in pieces.items():
        own = mesh.atlas or Atlas(np.full(mesh.n_vertices, -1), ())
        labels.append(np.where(own.labels < 0, -1, own.labels + len(names)))
        names += [f"{piece}_{region}" if every.count(region) > 1 else region for region in own.names]
    return Atlas(np.concatenate(labels), tuple(names)) if names else None


def same_triangles(one: Mesh, other: Mesh) -> bool:
    """Whether two meshes have the same vertex count and triangles, however these are listed or wound."""
    if isinstance(one, RegionSurface) or isinstance(other, RegionSurface):
        return getattr(one, "measures", None) == getattr(other, "measures", None)
    if one.n_vertices != other.n_vertices or one.faces.shape != other.faces.shape:
        return False
    if np.array_equal(one.faces, other.faces):
        return True
    first, second = (np.sort(mesh.faces, axis=1) for mesh in (one, other))
    return np.array_equal(first[np.lexsort(first.T)], second[np.lexsort(second.T)])


def describe_surface(surface: Mesh) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
    """A description for a manifest, and by name the arrays of a mesh that no rule generates."""
    if isinstance(surface, Cortex):
        return {"kind": "cortex", "order": surface.order}, {}
    if isinstance(surface, Icosphere):
        return {"kind": "icosphere", "order": surface.order}, {}
    if isinstance(surface, RegionSurface):
        return {"kind": "regions", "measures": list(surface.measures)}, {"places": surface.places}
    arrays: dict[str, NDArray[Any]] = {"vertices": surface.vertices, "faces": surface.faces}
    arrays |= {f"geometry_{index}": points for index, points in enumerate(surface.geometries.values())}
    if not surface.mask.all():
        arrays["mask"] = surface.mask
    if surface.atlas:
        arrays["labels"] = surface.atlas.labels
    description = {
        "kind": "mesh",
        "name": surface.name,
        "structure": surface.structure,
        # Lists, since the order matters and JSON may be written with sorted keys.
        "pieces": [[piece, run.stop - run.start] for piece, run in surface.pieces.items()],
        "geometries": list(surface.geometries),
        "masked": "mask" in arrays,
        "atlas": surface.atlas and list(surface.atlas.names),
    }
    return description, arrays


def restore_surface(description: Mapping[str, Any], array: Callable[[str], ArrayLike]) -> Mesh:
    """The inverse of :func:`describe_surface`, given a function that fetches an ``array`` by its name."""
    if description["kind"] == "regions":
        return RegionSurface(description["measures"], np.array(array("places")))
    if description["kind"] != "mesh":
        return {"cortex": cortex, "icosphere": icosphere}[description["kind"]](description["order"])
    regions = description.get("atlas")
    return Mesh(
        array("vertices"),
        array("faces"),
        mask=array("mask") if description.get("masked") else None,
        atlas=Atlas(np.array(array("labels")), tuple(regions)) if regions else None,
        pieces=dict(description.get("pieces", ())),
        geometries={kind: array(f"geometry_{index}") for index, kind in enumerate(description.get("geometries", ()))},
        name=description.get("name", ""),
        structure=description.get("structure", "surface"),
    )
