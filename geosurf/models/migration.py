"""Bringing the manifest of a model that an earlier release stored to today's form."""

from typing import Any

from geosurf.models.network import Architecture


def upgraded(stored: dict[str, Any]) -> dict[str, Any]:
    """The content of ``model.json`` in the newest format."""
    return _from_format_1(stored) if stored["format_version"] == 1 else stored


def _from_format_1(stored: dict[str, Any]) -> dict[str, Any]:
    """Format 1 knew classes and one number, and stored None for whatever was left at that release's default."""
    settings = stored["settings"]
    task: dict[str, Any] = {"columns": [stored["target"]]}
    if stored["classes"]:
        task |= {"kind": "classification", "names": stored["classes"], "has_control": stored["control"] is not None}
        task["selection"] = settings.get("classes")
    else:
        task |= {"kind": "regression", "offsets": [stored["output_offset"]], "scales": [stored["output_scale"]]}
    if stored["architecture"]["head"] in ("psp", "psp-contrastive", "neural-tree"):
        stored["architecture"]["head_options"]["people"] = 1
    resolved = {
        "model": settings.get("model") or (None if settings.get("backbone") else "xsit-local"),
        "options": Architecture(**stored["architecture"]).options,
        "recipe": "published",
        "adjust_method": "linear",
    }
    return stored | {"task": task, "covariates": None, "settings": settings | resolved}
