"""The one call that draws maps, explanations and regional values on any surface."""

from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection
from matplotlib.colors import Colormap
from matplotlib.image import AxesImage
from matplotlib.patheffects import withStroke
from matplotlib.ticker import MaxNLocator

from geosurf.anatomy.hierarchy import readable
from geosurf.errors import InputError
from geosurf.mesh.atlas import Atlas
from geosurf.mesh.mesh import Mesh
from geosurf.report.canvas import BARE
from geosurf.report.maps import DrawnMap, colour_scale, is_regional
from geosurf.report.style import GREY, INK, PAGE_WIDTH, SETTINGS, SIMULATED, Picture
from geosurf.report.views import View, ViewName

MOST_PIXELS = 1600
"""Across or down one view."""
_TALLEST = 2.4
"""Inches for a row of views in a figure of our own."""
_LABEL = 0.2
_HALO = withStroke(linewidth=1.5, foreground="white")
_MOST_BARS = 8


def plot_surface(
    values: Any,
    surface: Mesh | None = None,
    *,
    views: ViewName | Sequence[ViewName] | None = None,
    axes: Axes | Sequence[Axes] | None = None,
    threshold: float = 0,
    cmap: str | Colormap | None = None,
    limits: tuple[float, float] | None = None,
    signed: bool | None = None,
    outlines: Any = None,
    atlas: Atlas | None = None,
    title: str | None = None,
    units: str | None = None,
    colorbar: bool | Axes = True,
    labels: bool = True,
    columns: int = 1,
    dpi: float | None = None,
    simulated: bool = False,
) -> Picture:
    """Draw a map, an explanation or regional values on a surface, or several of them on one colour scale.

    The surface is pixels; text, outlines and the colour bar stay vectors in PDF and SVG. Masked vertices and NaN are
    dark grey.

    Parameters
    ----------
    values
        An array [vertices]; an ``Explanation``, whose scans are averaged; a series or dict of numbers by region, named
        like ``lh_insula`` or ``thickness:lh_insula``; or a dict from titles to any of those, for a grid.
    surface
        The mesh, drawn inflated if it has that geometry. By default an explanation's own, or else the fsaverage cortex.
    views
        One or more of ``lateral``, ``medial``, ``dorsal``, ``ventral``, ``anterior``, ``posterior``, ``left`` and
        ``right``, which take the coordinates as right, front, up; ``side a``, ``opposite a``, ``side b`` and
        ``opposite b``, along a shape's principal axes; or (azimuth, elevation) in degrees. A piece's name in front, as
        in ``"lh ventral"``, shows it alone. By default lateral and medial for a cortex, and otherwise the four sides.
    axes
        Your own matplotlib axes, one for each map. Its views are arranged to fit.
    threshold
        Values smaller than this in size leave the surface bare.
    cmap, limits
        A matplotlib colour map, and its lowest and highest value: by default the 1st and 99th percentile.
    signed
        Whether to centre the colours on zero. By default, if there are negative values.
    outlines
        True for the regions' borders; an ``Atlas``; a mask or cluster numbers [vertices]; or a dict of those by title.
        Patches that stand in for regions show their numbers.
    atlas
        The regions of regional values and of ``outlines=True``, in place of the surface's own.
    title, units
        The heading, and the colour bar's label.
    colorbar
        False for none, or your own axes to draw it in.
    labels
        Whether to name the views.
    columns
        How many maps stand side by side in a grid.
    dpi
        The surface's resolution: by default 200, or 300 in your own axes.
    simulated
        Write "Simulated data" in a corner of the figure, or of each of your axes. An explanation of simulated scans
        gets that without being asked; an array does not know where it is from.

    Returns
    -------
    matplotlib.figure.Figure
        A new figure nine inches wide, or the one that ``axes`` belong to.

    Examples
    --------
    >>> import geosurf as gs
    >>> regions = {"lh_entorhinal": -3.1, "lh_fusiform": -1.2, "rh_entorhinal": -2.4}
    >>> figure = gs.report.plot_surface(regions, views=["medial", "ventral"], threshold=2, outlines=True, units="z")
    >>> figure.axes[-1].get_xlabel()
    'z'
    """
    is_grid = isinstance(values, Mapping) and not (values and is_regional(values))
    given = dict(values) if is_grid else {title or "": values}
    if not given:
        raise InputError("There is no map to draw.")
    if not threshold >= 0 or columns < 1:
        raise InputError(f"threshold is a size, 0 or more, and columns at least 1; got {threshold!r} and {columns!r}.")
    maps = {name: DrawnMap.of(each, surface, atlas) for name, each in given.items()}
    first, heading = next(iter(maps.values())), title if is_grid else None
    chosen = [each.canvas.views(views) for each in maps.values()]
    shown = [np.append(each.values, list(each.unplaced.values())) for each in maps.values()]
    scale = colour_scale(shown, signed=signed, limits=limits, cmap=cmap, threshold=threshold)

    with matplotlib.rc_context(SETTINGS if axes is None else {"text.parse_math": False}):
        if axes is None:
            names = any(map(str, maps))
            panels, bar = _new_figure(first, chosen[0], len(maps), columns, heading, names, colorbar is True)
        else:
            panels, bar = list(np.ravel(np.array(axes, dtype=object))), None
            if len(panels) != len(maps):
                raise InputError(f"Give one axes for each of the {len(maps)} maps; got {len(panels)}.")
        for place, (panel, (name, drawn), own) in enumerate(zip(panels, maps.items(), chosen, strict=True)):
            lines = outlines.get(name) if isinstance(outlines, Mapping) else outlines
            named = labels and (axes is not None or place >= len(maps) - columns or len(own) > 4)
            if room := _with_bars(panel, drawn, scale):
                fineness = dpi or (200 if axes is None else 300)
                _draw(room, drawn, own, scale, threshold, lines, named, fineness, axes is None)
            if name != "" and axes is None:
                panel.text(0.01, 1, str(name), transform=panel.transAxes, va="bottom", size=10)
            elif name != "":
                panel.set_title(str(name))
            if axes is not None and (simulated or drawn.simulated):  # its other panels may show real data
                _mark_simulated(panel)
        figure: Any = panels[0].figure.figure
        if colorbar is not False:
            bar = colorbar if isinstance(colorbar, Axes) else bar
            _colour_bar(panels, bar, scale, shown, threshold, first.units if units is None else units)
        return figure if axes is not None else figure.marked(simulated or any(each.simulated for each in maps.values()))


def plot_surfaces(maps: Mapping[str, Any], surface: Mesh | None = None, **options: Any) -> Picture:
    """Draw several maps on one colour scale.

    Parameters
    ----------
    maps
        Values [V], explanations or regional values, by title.
    surface, **options
        As for :func:`plot_surface`.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> import geosurf as gs
    >>> x, y, _ = gs.Cortex(2).vertices.T
    >>> figure = gs.report.plot_surfaces({"x": x, "y": y}, gs.Cortex(2), views="lateral")
    """
    return plot_surface(dict(maps), surface, **options)


def _new_figure(
    drawn: DrawnMap, views: list[View], count: int, columns: int, title: str | None, names: bool, bar: bool
) -> tuple[list[Axes], Axes | None]:
    """Laid out by hand, in inches: a layout engine would draw everything twice."""
    columns = min(columns, count)
    across = min(len(views), 4 if columns == 1 else 2)
    down, (width, height) = -(-len(views) // across), drawn.canvas.extent(views)
    cell = min(PAGE_WIDTH / columns / across * height / width, _TALLEST)
    strip = down * cell + _LABEL * (down - 1)
    heading, gap, foot = (
        0.35 * bool(title),
        (0.28 if names else 0.05) + _LABEL * (down > 1 and count > columns),
        0.85 if bar else 0.3,
    )
    rows = -(-count // columns)
    total = heading + rows * (gap + strip) + foot
    figure = Picture(figsize=(PAGE_WIDTH, total))
    if title:
        figure.text(0.01, 1 - 0.08 / total, title, va="top", size=11, weight="bold")
    panels = [
        figure.add_axes(
            (column / columns, (foot + (rows - 1 - row) * (gap + strip)) / total, 1 / columns, strip / total)
        )
        for row, column in (divmod(place, columns) for place in range(count))
    ]
    return panels, figure.add_axes((0.35, 0.46 / total, 0.3, 0.11 / total)) if bar else None


def _with_bars(axes: Axes, drawn: DrawnMap, scale: ScalarMappable) -> Axes | None:
    """Draw the largest values that have no place on the cortex as bars, and return the room for the rest, if any."""
    if not drawn.unplaced:
        return axes
    alone = bool(np.isnan(drawn.values).all())
    names = sorted(drawn.unplaced, key=lambda name: abs(drawn.unplaced[name]))[-_MOST_BARS:]
    values = np.array([drawn.unplaced[name] for name in names])
    axes.set_axis_off()
    bars = axes.inset_axes((0.4, 0.1, 0.4, 0.85) if alone else (0.88, 0.1, 0.11, 0.85))
    bars.barh(range(len(names)), values, color=scale.to_rgba(values), edgecolor=GREY, linewidth=0.3)
    bars.set_yticks(range(len(names)), list(map(readable, names)))
    bars.tick_params(labelsize=8 if alone else 6, length=0)
    bars.grid(False)
    return None if alone else axes.inset_axes((0, 0, 0.73, 1))


def _draw(
    axes: Axes,
    drawn: DrawnMap,
    views: list[View],
    scale: ScalarMappable,
    threshold: float,
    outlines: Any,
    named: bool,
    dpi: float,
    labels_below: bool,
) -> None:
    """The views as one image, in as many rows as make them largest."""
    wide, high = np.array(axes.bbox.size) / axes.figure.dpi
    (width, height), count = drawn.canvas.extent(views), len(views)
    high += _LABEL * (labels_below or not named)

    def inches(across: int) -> float:
        down = -(-count // across)
        return min(wide / across, max(high / down - _LABEL, 0.05) * width / height)

    across = max(range(count, 0, -1), key=lambda across: round(inches(across), 2))
    pixels = int(np.clip(inches(across) * dpi, 32, MOST_PIXELS * min(1, width / height)))
    rasters = drawn.canvas.rasters(views, pixels)
    tall, gap = rasters[0].shape[0], round(_LABEL * pixels / inches(across))
    corners = [(column * pixels, row * (tall + gap)) for row, column in (divmod(n, across) for n in range(count))]
    image = np.zeros((corners[-1][1] + tall, across * pixels, 4), np.uint8)
    regions = None if outlines is None or outlines is False else drawn.outlines(outlines)
    for view, raster, (left, top) in zip(views, rasters, corners, strict=True):
        painted = drawn.canvas.paint(raster, drawn.values, scale, threshold, drawn.smooth)
        image[top : top + tall, left : left + pixels] = painted
        if regions is not None:
            lines = list(raster.borders(regions) + np.array([left, top]))
            thin = min(0.7, 0.3 * inches(across))
            axes.add_collection(LineCollection(lines, colors=INK, linewidths=thin, capstyle="round"), autolim=False)
            for number, (row, column) in raster.centres(regions, drawn.numbers(outlines)).items():
                axes.text(left + column, top + row, number, ha="center", va="center", size=7, path_effects=[_HALO])
        if named:
            size = np.clip(6.5 * inches(across), 5, 9)
            axes.text(
                left + pixels / 2, top + tall + 0.1 * gap, view.name, ha="center", va="top", color=GREY, size=size
            )
    axes.add_image(
        _Pixels(axes, origin="upper", data=image, extent=(-0.5, image.shape[1] - 0.5, len(image) - 0.5, -0.5))
    )
    axes.set(aspect="equal", xlim=(-0.5, image.shape[1] - 0.5))
    axes.set_ylim(len(image) - 0.5 + gap * (named and not labels_below), -0.5)
    axes.set_axis_off()


def _mark_simulated(axes: Axes) -> None:
    """In a strip that is added above the views."""
    bottom, top = axes.get_ylim()
    if axes.images:
        axes.apply_aspect()
        axes.set_ylim(bottom, top - (bottom - top) * 0.6 * _LABEL * axes.figure.dpi / axes.bbox.height)
    axes.text(0, 1, SIMULATED, transform=axes.transAxes, va="top", size=6.5, color=GREY)


class _Pixels(AxesImage):
    """An image that is smoothed into a bitmap, and goes into a vector file at its own resolution."""

    def draw(self, renderer: Any) -> None:
        self.set_interpolation("none" if renderer.option_scale_image() else "bilinear")
        super().draw(renderer)


def _colour_bar(
    panels: list[Axes], axes: Axes | None, scale: ScalarMappable, maps: list[Any], threshold: float, units: str
) -> None:
    low, high = scale.get_clim()
    under, over = any(np.any(values < low) for values in maps), any(np.any(values > high) for values in maps)
    upright = axes is not None and axes.bbox.height > axes.bbox.width
    bar = (axes or panels[0]).figure.colorbar(
        scale,
        orientation="vertical" if upright else "horizontal",
        extend=("neither", "min", "max", "both")[under + 2 * over],
        ticks=MaxNLocator(5, steps=[1, 2, 5, 10]),
        format="%.4g",
        **({"cax": axes} if axes else {"ax": panels, "shrink": 0.6, "fraction": 0.07, "pad": 0.03, "aspect": 25}),
    )
    bar.set_label(units, labelpad=2)
    if max(low, -threshold) < min(high, threshold):
        span = bar.ax.axhspan if upright else bar.ax.axvspan
        span(max(low, -threshold), min(high, threshold), color=np.divide(BARE, 255), linewidth=0)
