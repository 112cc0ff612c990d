"""Figures, each a function that returns one, and the two HTML reports."""

from geosurf.lazy import lazy_exports

__getattr__, __dir__, __all__ = lazy_exports(
    __name__,
    {
        "surface": ["plot_surface", "plot_surfaces"],
        "viewer": ["plot_surface_3d"],
        "prototypes": ["plot_activation", "plot_looks_like", "plot_prototypes"],
        "subtypes": ["plot_subtypes"],
        "tree": ["plot_tree_path"],
        "groups": ["plot_cluster_map", "plot_spaces"],
        "prognosis": ["plot_neighbours", "plot_survival", "plot_trajectories"],
        "findings": ["plot_findings"],
        "performance": ["plot_calibration", "plot_predictions", "plot_training"],
        "statistics": ["plot_deviation", "plot_group_map", "plot_norm_calibration"],
        "group_maps": ["write_group_map"],
        "cue": ["Cue"],
        "sources": ["read_patient"],
        "page": ["Report"],
        "person": ["person_report"],
        "cohort": ["cohort_report"],
        "folder": ["write_reports"],
    },
)
