"""The one way from a user's tables to people, visits, covariates and regional measures."""

from geosurf.lazy import lazy_exports

__getattr__, __dir__, __all__ = lazy_exports(
    __name__,
    {
        "conventions": ["head_size", "months_since_baseline", "sex_codes"],
        "regions": ["read_regions", "regional_measures"],
    },
)
