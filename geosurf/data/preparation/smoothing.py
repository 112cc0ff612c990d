"""The smoothing that takes a feature from its files' level to the one that was asked for."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from geosurf.data.preparation.options import Options
from geosurf.errors import InputError
from geosurf.mesh.mesh import Mesh
from geosurf.mesh.smoothing import Smoother, freesurfer_rounds


@dataclass(frozen=True)
class Smoothing:
    """``rounds`` of FreeSurfer's averaging, then ``heat`` diffusion of that FWHM in millimetres.

    The result is smoothed by ``fwhm`` in all, if known, of which ``added`` was the last step's, by ``smoother``.
    """

    rounds: int
    heat: float
    fwhm: float | None
    added: float
    smoother: str | None
    remark: str | None = None

    def steps(self, surface: Mesh) -> list[Smoother]:
        averaging = [Smoother.averaging(surface, self.rounds)] if self.rounds else []
        return averaging + ([Smoother.heat(surface, self.heat)] if self.heat else [])

    def record(self) -> dict[str, Any]:
        """Its part of the provenance."""
        return {
            "fwhm": self.fwhm and round(self.fwhm, 2),
            "added_fwhm": round(self.added, 2),
            "smoother": self.smoother,
        }


def plan_smoothing(
    feature: str, present: float | None, by_freesurfer: bool, surface: Mesh, options: Options
) -> Smoothing:
    """For files on ``surface`` that are smoothed by ``present`` millimetres, or None where nothing says."""
    start, asked = present or 0.0, options.smoothed_of(feature) or 0
    wanted = float(max(start, asked) if (fwhm := options.fwhm_of(feature)) is None else fwhm)
    if (most := max(start, asked)) > wanted:
        raise InputError(f"The {feature} maps are already smoothed by {most:g} mm, more than {wanted:g} mm.")
    if wanted == start:
        return Smoothing(0, 0, present, 0.0, "freesurfer" if by_freesurfer and start else None)
    smoother = options.smoother or ("heat" if options.surface else "freesurfer")
    averaged = wanted if smoother == "freesurfer" else most
    # Gaussians add in squares, and rounds of averaging simply add.
    rounds = freesurfer_rounds(surface, averaged) - freesurfer_rounds(surface, start)
    heat, remark = float(np.sqrt(wanted**2 - averaged**2)), None
    if not rounds and not heat:
        remark = (
            f"On a mesh as coarse as these files', FreeSurfer's smoother leaves maps as they are at {wanted:g} mm. "
            "--smoother heat has no smallest step."
        )
    if options.surface and (radius := _radius(surface)):
        if not 50 <= radius <= 150:
            raise InputError(f"--fwhm is in millimetres, but the template is a sphere of radius {radius:.2g}. {_SHAPE}")
        remark = f"The template is a sphere, so --fwhm was measured on that. {_SHAPE}"
    added = heat or float(np.sqrt(wanted**2 - start**2))
    return Smoothing(rounds, heat, None if present is None else wanted, added, "heat" if heat else "freesurfer", remark)


_SHAPE = "For anatomical distances, give --surface the template's midthickness or white surface."


def _radius(surface: Mesh) -> float | None:
    """Of the surface's first piece, if that is a sphere."""
    points = surface.vertices[next(iter(surface.pieces.values()))]
    radii = np.linalg.norm(points - (points.min(axis=0) + points.max(axis=0)) / 2, axis=1)
    return float(radii.mean()) if radii.std() < 0.01 * radii.mean() else None
