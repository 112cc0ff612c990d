"""Comparing models under one protocol."""

from geosurf.lazy import lazy_exports

__getattr__, __dir__, __all__ = lazy_exports(
    __name__, {"config": ["Suite"], "results": ["Results"], "runner": ["run_suite"]}
)
