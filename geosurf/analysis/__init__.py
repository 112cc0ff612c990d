"""The context-enriched explanation space, on tables: groups, similar cases and findings in words."""

from geosurf.lazy import lazy_exports

__getattr__, __dir__, __all__ = lazy_exports(
    __name__,
    {
        "records": ["Records"],
        "wscores": ["WScore"],
        "selection": ["mutual_information"],
        "trajectories": ["Trajectories", "fit_trajectories"],
        "survival": ["Survival", "fit_survival"],
        "confidence": ["Calibration", "Calibrator"],
        "findings": ["describe"],
        "reference": ["Reference"],
        "result": ["PersonResult"],
        "settings": ["Settings"],
        "tables": ["write_people"],
        "space": ["ExplanationSpace"],
    },
)
