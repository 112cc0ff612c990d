"""Figures and HTML reports."""

from geosurf.lazy import lazy_exports

__getattr__, __dir__, __all__ = lazy_exports(
    __name__,
    {
        "surface": ["plot_surface", "plot_surfaces"],
    },
)
