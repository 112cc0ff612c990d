"""Any map on the inflated cortex."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike, NDArray

from geosurf.anatomy.atlas import desikan_killiany
from geosurf.anatomy.orders import order_of
from geosurf.errors import InputError
from geosurf.mesh.icosphere import icosphere
from geosurf.report.raster import HEIGHT, VIEWS, WIDTH, raster
from geosurf.report.style import GREY, MEASURED, PAGE_WIDTH, RISING, SIGNED, Picture, styled

TEMPLATE_ORDER = 5
NO_VALUE = (172, 172, 172)


def plot_surface(
    values: ArrayLike,
    *,
    title: str | None = None,
    units: str | None = None,
    signed: bool | None = None,
    limits: tuple[float, float] | None = None,
    cmap: str | None = None,
) -> Picture:
    """Lateral and medial views of both hemispheres of ``values`` [V], left before right, with a colour bar.

    The medial wall and NaN are grey. A map with negative values, or with ``signed=True``, is centred on zero.
    ``limits`` default to the 1st and 99th percentile of the values that are not zero.
    """
    return plot_surfaces({title or "": values}, units=units, signed=signed, limits=limits, cmap=cmap)


@styled
def plot_surfaces(
    maps: Mapping[str, ArrayLike],
    *,
    title: str | None = None,
    units: str | None = None,
    signed: bool | None = None,
    limits: tuple[float, float] | None = None,
    cmap: str | None = None,
) -> Picture:
    """:func:`plot_surface` with one labelled row for each map, all on one colour scale."""
    if not maps:
        raise InputError("There is no map to draw.")
    rows = [on_cortex(values) for values in maps.values()]
    scale = colour_scale(rows, signed=signed, limits=limits, cmap=cmap)

    # Laid out by hand, in inches: a layout engine would draw everything twice.
    strip = PAGE_WIDTH * HEIGHT / WIDTH
    heading, label, foot = 0.35 * bool(title), 0.28 if any(maps) else 0.05, 0.85
    height = heading + len(rows) * (label + strip) + foot
    figure = Picture(figsize=(PAGE_WIDTH, height))
    if title:
        figure.text(0.01, 1 - 0.08 / height, title, va="top", size=11, weight="bold")
    for place, (name, values) in enumerate(zip(maps, rows, strict=True)):
        bottom = foot + (len(rows) - 1 - place) * (label + strip)
        axes = figure.add_axes((0, bottom / height, 1, strip / height))
        axes.set_axis_off()
        axes.imshow(paint(values, scale), interpolation="bilinear", aspect="auto")
        figure.text(0.01, (bottom + strip + 0.05) / height, str(name), size=10)
    for place, (name, *_) in enumerate(VIEWS):
        figure.text((place + 0.5) / len(VIEWS), (foot - 0.15) / height, name, ha="center", color=GREY, size=9)

    low, high = scale.get_clim()
    under = any(np.any(values < low) for values in rows)
    over = any(np.any(values > high) for values in rows)
    bar = figure.colorbar(
        scale,
        cax=figure.add_axes((0.35, 0.46 / height, 0.3, 0.11 / height)),
        orientation="horizontal",
        extend=("neither", "min", "max", "both")[under + 2 * over],
        ticks=MaxNLocator(5, steps=[1, 2, 5, 10]),
        format="%.4g",
    )
    bar.set_label(units or "", labelpad=2)
    return figure


def _order(values: NDArray[np.floating]) -> int:
    """The order of the cortex that has as many vertices as ``values``."""
    if values.ndim != 1 or (order := order_of(len(values) / 2)) is None:
        raise InputError(
            "A map to draw has one value for each vertex of both hemispheres, left before right, such as 20,484 for "
            f"fsaverage5 or 81,924 for fsaverage6; got shape {list(values.shape)}."
        )
    return order


def on_cortex(values: ArrayLike) -> NDArray[np.float32]:
    """``values`` [V] on fsaverage5 or finer, with NaN on the medial wall and wherever they are not finite."""
    given = np.asarray(values, dtype=np.float32)
    order = _order(given)
    known = _with_weights(np.where(desikan_killiany(order).labels >= 0, given, np.nan))
    finer = max(order, TEMPLATE_ORDER)
    known = np.concatenate([icosphere(order).upsample(side, finer) for side in np.split(known, 2)])
    return np.where(desikan_killiany(finer).labels >= 0, _weighted(known), np.nan)


def colour_scale(
    maps: Sequence[NDArray[np.float32]],
    *,
    signed: bool | None = None,
    limits: tuple[float, float] | None = None,
    cmap: str | None = None,
) -> ScalarMappable:
    """Blue to red around zero for signed maps, pale to red for those that rise from zero, viridis for the rest."""
    # Zeros are left out, so that a small lesion on an empty map still sets the scale.
    values = np.concatenate([values[np.isfinite(values)] for values in maps])
    low, high = np.quantile(values[values != 0], [0.01, 0.99]) if values.any() else (0, 1)
    if signed or (signed is None and (limits[0] if limits else values.min(initial=0)) < 0):
        reach = max(-low, high)
        usual, span = SIGNED, (-reach, reach)
    elif low >= 0 and (low == high or values.min(initial=high) <= 0.1 * high):
        usual, span = RISING, (0, high)
    else:
        usual, span = MEASURED, (low, high)
    low, high = limits or span
    return ScalarMappable(Normalize(float(low), float(high)), cmap or usual)


def paint(values: NDArray[np.float32], scale: ScalarMappable) -> NDArray[np.uint8]:
    """[HEIGHT, WIDTH, 3] the four lit views of a map from :func:`on_cortex`."""
    views = raster(_order(values))
    shares = np.asarray(scale.norm(values), dtype=np.float32)
    level = _weighted(views.interpolate @ _with_weights(shares))
    table = np.vstack([scale.cmap(np.linspace(0, 1, 256), bytes=True)[:, :3], NO_VALUE]).astype(np.float32)
    colour = table.take(np.where(np.isnan(level), 256, level.clip(0, 1) * 255 + 0.5).astype(np.int16), axis=0)
    image = np.full((HEIGHT * WIDTH, 3), 255, np.uint8)
    image[views.pixels] = colour * views.light[:, None]
    return image.reshape(HEIGHT, WIDTH, 3)


def _with_weights(values: NDArray[np.float32]) -> NDArray[np.float32]:
    """[V, 2] values and whether they are known, to be interpolated together so that gaps neither grow nor bleed."""
    known = np.isfinite(values)
    return np.stack([np.where(known, values, 0), known], axis=1, dtype=np.float32)


def _weighted(pairs: NDArray[np.float32]) -> NDArray[np.float32]:
    total, weight = pairs.T
    return total / np.where(weight >= 0.5, weight, np.float32(np.nan))
