"""Statistics without a network: norms, sites, and the linear model at each vertex."""

from geosurf.lazy import lazy_exports

__getattr__, __dir__, __all__ = lazy_exports(
    __name__,
    {
        "norms": ["Norms"],
        "calibration": ["calibration_table"],
        "linear_model": ["glm"],
        "group_map": ["GroupMap"],
        "enhancement": ["tfce"],
    },
)
