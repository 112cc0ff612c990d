"""A surface that the reader can turn."""

from html import escape
from typing import Any

import numpy as np
import plotly.graph_objects as go
from matplotlib.colors import Colormap, to_hex

from geosurf.anatomy.cortex import Cortex, cortex
from geosurf.anatomy.hierarchy import readable
from geosurf.anatomy.region_surface import RegionSurface
from geosurf.anatomy.templates import template
from geosurf.mesh.atlas import Atlas
from geosurf.mesh.mesh import Mesh
from geosurf.report.canvas import NO_VALUE, TEMPLATE_ORDER, side_by_side
from geosurf.report.maps import DrawnMap, colour_scale, regions_of
from geosurf.report.style import GREY, INK, SIMULATED
from geosurf.report.views import View, choose_views, has_hemispheres

MOST_VERTICES = 100_000
"""A finer mesh is pooled, so that a page stays small."""
_BUTTONS_A_ROW = 4
_LOOK = {
    "hovertemplate": "%{text}<extra></extra>",
    "lighting": {"ambient": 0.7, "diffuse": 0.35, "specular": 0, "fresnel": 0},
    "lightposition": {"x": 0, "y": 0, "z": 1e5},
}


def plot_surface_3d(
    values: Any,
    surface: Mesh | None = None,
    *,
    units: str | None = None,
    signed: bool | None = None,
    limits: tuple[float, float] | None = None,
    cmap: str | Colormap | None = None,
    atlas: Atlas | None = None,
    simulated: bool = False,
) -> go.Figure:
    """Draw a map on a surface that can be turned, and that names the region under the pointer.

    Parameters
    ----------
    values, surface, units, signed, limits, cmap, atlas, simulated
        As in :func:`plot_surface`, for one map. The fsaverage cortex is drawn half inflated, at order 5.

    Returns
    -------
    plotly.graph_objects.Figure
        With a button for each usual view.

    Examples
    --------
    >>> import geosurf as gs
    >>> figure = gs.report.plot_surface_3d({"lh_insula": 1.0, "rh_insula": 2.0})
    >>> figure.layout.updatemenus[-1].buttons[-1].label
    'Below'
    """
    drawn = DrawnMap.of(values, surface, atlas)
    scale, mesh = colour_scale([drawn.values], signed=signed, limits=limits, cmap=cmap), drawn.canvas.mesh
    points, faces, kept = _shape(mesh, drawn.canvas.points)
    points = points / np.abs(points).max()
    if isinstance(table := drawn.canvas.surface, RegionSurface):
        regions = Atlas(table.places, table.regions)
    elif isinstance(mesh, Cortex):
        regions = (drawn.atlas or mesh.atlas).at_order(mesh.order)
    else:
        regions = regions_of(mesh, drawn.atlas)
    outside = "medial wall" if has_hemispheres(table) else "no region"
    # Plotly reads tags in its text.
    names = np.array([*(escape(readable(name), quote=False) for name in regions.names), outside], dtype=object)
    names, shown = names[regions.labels[kept]], drawn.values[kept]
    known, traces, owners = np.isfinite(shown)[faces].all(axis=1), [], []
    for piece, run in mesh.pieces.items():
        inside = (kept[faces[:, 0]] >= run.start) & (kept[faces[:, 0]] < run.stop)
        for own, coloured in ((faces[inside & known], True), (faces[inside & ~known], False)):
            used, corners = np.unique(own, return_inverse=True)
            colour = {"intensity": shown[used], "coloraxis": "coloraxis"} if coloured else {"color": f"rgb{NO_VALUE}"}
            arrays: dict[str, Any] = dict(zip("xyz", points[used].T, strict=True))
            arrays |= dict(zip("ijk", corners.reshape(-1, 3).astype(np.min_scalar_type(len(used))).T, strict=True))
            if len(used):
                traces.append(go.Mesh3d(text=names[used], **arrays, **colour, **_LOOK))
                owners.append(piece)

    views, spans = _views(mesh, drawn.canvas.points), np.abs(points).max(axis=0).clip(min=0.05).tolist()
    buttons = [
        {
            "label": name,
            "method": "update",
            "args": [{"visible": [view.piece in (None, owner) for owner in owners]}, {"scene.camera": _camera(view)}],
        }
        for name, view in views.items()
    ]
    # Rows of their own, since one long row would not fit a phone.
    rows = [buttons[start : start + _BUTTONS_A_ROW] for start in range(0, len(buttons), _BUTTONS_A_ROW)]
    menu = {
        "type": "buttons",
        "direction": "right",
        "showactive": False,
        "x": 0,
        "xanchor": "left",
        "yanchor": "bottom",
    }
    title = escape(drawn.units if units is None else units, quote=False)
    layout = {
        "template": "none",
        "height": 420,
        "margin": {"l": 0, "r": 0, "t": 38 * len(rows), "b": 0},
        "font": {"color": INK},
        "scene": {
            **{
                f"{axis}axis": {"visible": False, "showspikes": False, "range": [-span, span]}
                for axis, span in zip("xyz", spans, strict=True)
            },
            "aspectratio": dict(zip("xyz", spans, strict=True)),
            "camera": _camera(next(iter(views.values()))),
            "dragmode": "orbit",
        },
        "coloraxis": {
            "colorscale": [(share, to_hex(scale.cmap(share))) for share in np.linspace(0, 1, 21).tolist()],
            "cmin": scale.norm.vmin,
            "cmax": scale.norm.vmax,
            "colorbar": {"title": {"text": title, "side": "right"}, "thickness": 12, "len": 0.8},
        },
        "hoverlabel": {"bgcolor": "white", "bordercolor": GREY, "font": {"color": INK}},
        "updatemenus": [
            {**menu, "buttons": row, "y": 1, "pad": {"b": 36 * (len(rows) - 1 - place)}}
            for place, row in enumerate(rows)
        ],
    }
    if simulated or drawn.simulated:
        corner = {"x": 0, "y": 0, "xref": "paper", "yref": "paper", "showarrow": False}
        layout["annotations"] = [{"text": SIMULATED, "font": {"size": 10, "color": GREY}, **corner}]
    return go.Figure(traces, layout)


def can_be_turned(surface: Mesh) -> bool:
    """False for a table none of whose regions has a place on the cortex."""
    return not isinstance(surface, RegionSurface) or bool(surface.is_drawn.any())


def _shape(mesh: Mesh, points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The points and faces to show, and which of the mesh's vertices these are."""
    if isinstance(mesh, Cortex):
        coarse = cortex(TEMPLATE_ORDER)
        kept = np.concatenate([run.start + np.arange(coarse.n_vertices // 2) for run in mesh.pieces.values()])
        halfway = (template("inflated", TEMPLATE_ORDER) + template("pial", TEMPLATE_ORDER)) / 2
        return side_by_side(halfway, coarse), coarse.faces, kept
    kept = np.arange(mesh.n_vertices)
    while len(kept) > MOST_VERTICES and mesh.coarser:
        mesh, kept = mesh.coarser, kept[mesh.pooling.kept]
    return points[kept], mesh.faces, kept


def _views(mesh: Mesh, points: np.ndarray) -> dict[str, View]:
    if not has_hemispheres(mesh):
        return {view.name: view for view in choose_views(mesh.replace(pieces=None, structure="surface"), points, None)}
    if len(mesh.pieces) == 2:
        sides = {"Left": "left", "Left, medial": "lh medial", "Right, medial": "rh medial", "Right": "right"}
    else:
        sides = {"Lateral": "lateral", "Medial": "medial"}
    named = sides | {"Front": "anterior", "Above": "dorsal", "Below": "ventral"}
    return dict(zip(named, choose_views(mesh, points, list(named.values())), strict=True))


def _camera(view: View) -> dict[str, Any]:
    return {
        "eye": dict(zip("xyz", (1.75 * each for each in view.eye), strict=True)),
        "up": dict(zip("xyz", view.up, strict=True)),
        "center": {"x": 0, "y": 0, "z": 0},
    }
