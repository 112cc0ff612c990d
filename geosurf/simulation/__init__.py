"""A dementia study with a known truth, on real fsaverage anatomy."""

from geosurf.lazy import lazy_exports

__getattr__, __dir__, __all__ = lazy_exports(
    __name__, {"study": ["Simulation", "simulate"], "labels": ["draw_lesions", "warped_templates"]}
)
