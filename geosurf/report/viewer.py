"""A cortex that the reader can turn."""

from html import escape
from typing import Any

import numpy as np
import plotly.graph_objects as go
from matplotlib.colors import to_hex
from numpy.typing import ArrayLike

from geosurf.anatomy.atlas import desikan_killiany
from geosurf.anatomy.hierarchy import readable
from geosurf.anatomy.templates import template
from geosurf.mesh.icosphere import icosphere
from geosurf.report.style import GREY, INK
from geosurf.report.surface import NO_VALUE, TEMPLATE_ORDER, colour_scale, on_cortex

# The eye's place in FreeSurfer's axes (right, front, up), and the hemispheres that are shown.
CAMERAS = {
    "Left": ((-1.45, 0, 0), (True, True)),
    "Left, medial": ((1.45, 0, 0), (True, False)),
    "Right, medial": ((-1.45, 0, 0), (False, True)),
    "Right": ((1.45, 0, 0), (True, True)),
    "Above": ((0, -0.25, 1.7), (True, True)),
    "Front": ((0, 1.55, 0), (True, True)),
}
_LOOK = {
    "hovertemplate": "%{text}<extra></extra>",
    "lighting": {"ambient": 0.7, "diffuse": 0.35, "specular": 0, "fresnel": 0},
    "lightposition": {"x": 0, "y": 0, "z": 1e5},
}


def plot_surface_3d(
    values: ArrayLike, *, units: str = "", signed: bool | None = None, limits: tuple[float, float] | None = None
) -> go.Figure:
    """``values`` [V] on a rotatable, half-inflated fsaverage5 cortex that names the region under the pointer.

    The colours are those of :func:`plot_surface`.
    """
    full = on_cortex(values)
    scale = colour_scale([full], signed=signed, limits=limits)
    sphere, atlas = icosphere(TEMPLATE_ORDER), desikan_killiany(TEMPLATE_ORDER)
    names = np.array([*map(readable, atlas.names), "medial wall"], dtype=object)[atlas.labels]
    points = (template("inflated", TEMPLATE_ORDER) + template("pial", TEMPLATE_ORDER)) / 2
    traces = []
    for side, shift, shape, regions, own in zip(
        ("Left", "Right"), (-22, 22), *(np.split(each, 2) for each in (points, names, full)), strict=True
    ):
        own = own[: sphere.n_vertices]
        known = np.isfinite(own)[sphere.faces].all(axis=1)
        for faces, coloured in ((sphere.faces[known], True), (sphere.faces[~known], False)):
            used, corners = np.unique(faces, return_inverse=True)
            colour = {"intensity": own[used], "coloraxis": "coloraxis"} if coloured else {"color": f"rgb{NO_VALUE}"}
            mesh = dict(zip("xyz", (shape[used] + np.array([shift, 0, 0], np.float32)).T, strict=True))
            mesh |= dict(zip("ijk", corners.reshape(-1, 3).astype(np.uint16).T, strict=True))
            traces.append(go.Mesh3d(name=side, text=regions[used], **mesh, **colour, **_LOOK))

    buttons = [
        {
            "label": name,
            "method": "update",
            "args": [{"visible": np.repeat(shown, 2).tolist()}, {"scene.camera": _camera(eye)}],
        }
        for name, (eye, shown) in CAMERAS.items()
    ]
    spans = {"xaxis": 85, "yaxis": 110, "zaxis": 85}
    layout = {
        "template": "none",
        "height": 420,
        "margin": {"l": 0, "r": 0, "t": 44, "b": 0},
        "font": {"color": INK},
        "scene": {
            **{axis: {"visible": False, "showspikes": False, "range": [-span, span]} for axis, span in spans.items()},
            "aspectratio": {axis[0]: span / 100 for axis, span in spans.items()},
            "camera": _camera(CAMERAS["Left"][0]),
        },
        "coloraxis": {
            "colorscale": [(share, to_hex(scale.cmap(share))) for share in np.linspace(0, 1, 21).tolist()],
            "cmin": scale.norm.vmin,
            "cmax": scale.norm.vmax,
            # Plotly reads tags in its text.
            "colorbar": {"title": {"text": escape(units, quote=False), "side": "right"}, "thickness": 12, "len": 0.8},
        },
        "hoverlabel": {"bgcolor": "white", "bordercolor": GREY, "font": {"color": INK}},
        "updatemenus": [
            {
                "type": "buttons",
                "direction": "right",
                "buttons": buttons,
                "x": 0,
                "xanchor": "left",
                "y": 1,
                "yanchor": "bottom",
            }
        ],
    }
    return go.Figure(traces, layout)


def _camera(eye: tuple[float, float, float]) -> dict[str, Any]:
    return {
        "eye": dict(zip("xyz", eye, strict=True)),
        "up": {"x": 0, "y": 0, "z": 1},
        "center": {"x": 0, "y": 0, "z": 0},
    }
