"""Zennit and Captum behind one call, and measures of how faithful their maps are."""

from geosurf.lazy import lazy_exports

__getattr__, __dir__, __all__ = lazy_exports(
    __name__,
    {
        "methods": ["Explainer", "attribute", "list_methods"],
        "cohort": ["CohortExplainer", "explain_cohort"],
        "volumes": ["attribute_volumes", "volume_relevance"],
        "layers": ["register_rule"],
        "metrics": ["Deletion", "deletion", "mass", "match", "soft_patches"],
        "comparison": ["Faithfulness", "faithfulness"],
    },
)
