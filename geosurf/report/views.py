"""The directions from which a surface is seen: anatomical ones, or the sides of a shape in an unknown pose."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from geosurf.anatomy.hierarchy import readable
from geosurf.errors import InputError
from geosurf.mesh.mesh import Mesh
from geosurf.report.style import capitalised

ViewName = str | tuple[float, float]
SIDES = {"lh": "left", "rh": "right"}

# Where the eye is and which way is up, in FreeSurfer's axes: right, front, top.
_ANATOMICAL = {
    "left": ((-1, 0, 0), (0, 0, 1)),
    "right": ((1, 0, 0), (0, 0, 1)),
    "dorsal": ((0, 0, 1), (0, 1, 0)),
    "ventral": ((0, 0, -1), (0, 1, 0)),
    "anterior": ((0, 1, 0), (0, 0, 1)),
    "posterior": ((0, -1, 0), (0, 0, 1)),
}
_SHAPE_SIDES = ("side a", "opposite a", "side b", "opposite b")
_FLAT = 0.02


@dataclass(frozen=True)
class View:
    name: str
    piece: str | None
    """The one piece that is shown, or None for all."""
    eye: tuple[float, ...]
    up: tuple[float, ...]

    @property
    def axes(self) -> NDArray[np.float32]:
        """[3, 3] the picture's right, its up, and the direction towards the eye."""
        return np.array([np.cross(self.up, self.eye), self.up, self.eye], dtype=np.float32)


def view_along(eye: ArrayLike, up: ArrayLike, name: str = "", piece: str | None = None) -> View:
    """The view from the direction ``eye``, turned so that ``up`` points as nearly upwards as it can."""
    towards = np.divide(eye, np.linalg.norm(eye))
    upwards = np.subtract(up, towards * np.dot(towards, up))
    return View(name, piece, tuple(towards.tolist()), tuple((upwards / np.linalg.norm(upwards)).tolist()))


def has_hemispheres(surface: Mesh) -> bool:
    return surface.structure == "cortex" and set(surface.pieces) <= set(SIDES)


def choose_views(surface: Mesh, points: NDArray[np.float32], names: ViewName | Sequence[ViewName] | None) -> list[View]:
    """The views of these ``names``; by default those that together show all of a surface drawn at ``points``."""
    if names is not None:
        alone = isinstance(names, str) or (len(names) == 2 and all(isinstance(each, int | float) for each in names))
        listed: Sequence = [names] if alone else names
        if not listed:
            raise InputError("views is empty. Name some, such as ['lateral', 'ventral'], or leave it out.")
        return [view for name in listed for view in _named(surface, points, name)]
    if has_hemispheres(surface):
        usual = [("lh", "lateral"), ("lh", "medial"), ("rh", "medial"), ("rh", "lateral")]
        return [_anatomical(surface, piece, name) for piece, name in usual if piece in surface.pieces]
    if len(surface.pieces) == 1:
        return _sides(points, None)
    return [view for piece, run in surface.pieces.items() for view in _sides(points[run], piece)[:2]]


def _named(surface: Mesh, points: NDArray[np.float32], name: ViewName) -> list[View]:
    if not isinstance(name, str):
        azimuth, elevation = np.radians(name)
        eye, up = (
            [np.cos(azimuth) * np.cos(angle), np.sin(azimuth) * np.cos(angle), np.sin(angle)]
            for angle in (elevation, elevation + np.pi / 2)
        )
        return [view_along(eye, up, f"{name[0]:g}°, {name[1]:g}°")]
    words, pieces = _plain(name), {_plain(piece): piece for piece in surface.pieces if piece}
    pieces |= {SIDES[piece]: piece for piece in surface.pieces if piece in SIDES}
    prefix = max((each for each in pieces if words.startswith(f"{each} ")), key=len, default="")
    piece, words = pieces.get(prefix), words.removeprefix(prefix).strip()
    if words in _ANATOMICAL:
        return [_anatomical(surface, piece, words)]
    sides = [each for each in surface.pieces if each in SIDES and piece in (None, each)]
    if words in ("lateral", "medial") and sides:
        return [_anatomical(surface, each, words) for each in sides]
    own = _sides(points if piece is None else points[surface.pieces[piece]], piece)
    if words in _SHAPE_SIDES[: len(own)]:
        return [own[_SHAPE_SIDES.index(words)]]
    known = [*(("lateral", "medial") if sides else ()), *_ANATOMICAL, *_SHAPE_SIDES[: len(own)]]
    after = f", alone or after a piece ({', '.join(surface.pieces)})" if any(surface.pieces) else ""
    raise InputError(f"There is no view {name!r}. Choose from {', '.join(known)}{after}, or give (azimuth, elevation).")


def _anatomical(surface: Mesh, piece: str | None, name: str) -> View:
    outer, inner = ("left", "right") if piece == "lh" else ("right", "left")
    view = view_along(*_ANATOMICAL[{"lateral": outer, "medial": inner}.get(name, name)])
    label = _label(piece, name)
    if piece is None and set(surface.pieces) == set(SIDES) and (rightwards := view.axes[0, 0]):
        label += " (left | right)" if rightwards > 0 else " (right | left)"
    return View(label, piece, view.eye, view.up)


def _sides(points: NDArray[np.float32], piece: str | None) -> list[View]:
    """Along the shape's two shorter principal axes, with the longest across the picture. A flat sheet has one side."""
    centred = points - points.mean(axis=0, dtype=float)
    variances, axes = np.linalg.eigh(centred.T @ centred)
    thin, middle, _ = (axis * np.sign(axis[np.abs(axis).argmax()]) for axis in axes.T)
    looks = [(thin, middle), (-thin, -middle), (middle, -thin), (-middle, thin)]
    names = (f"{name[:-1]}{name[-1].upper()}" for name in _SHAPE_SIDES)
    views = [view_along(*look, _label(piece, name), piece) for look, name in zip(looks, names, strict=True)]
    return views[:1] if variances[0] < _FLAT**2 * variances[1] else views


def _label(piece: str | None, name: str) -> str:
    return capitalised(f"{SIDES.get(piece) or readable(piece)}, {name}" if piece else name)


def _plain(name: str) -> str:
    return re.sub(r"[\W_]+", " ", name.lower()).strip()
