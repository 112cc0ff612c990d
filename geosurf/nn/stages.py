"""The levels of a surface on which the stages of a convolutional network work."""

from collections.abc import Sequence
from numbers import Integral

from geosurf.errors import InputError
from geosurf.mesh.mesh import Mesh


def stage_meshes(surface: Mesh, channels: Sequence[int]) -> list[Mesh]:
    """A mesh for each of ``channels``, each coarser than the last, or fewer where ``surface`` runs out."""
    listed = isinstance(channels, Sequence) and len(channels) > 0
    if not listed or not all(isinstance(width, Integral) and width > 0 for width in channels):
        raise InputError(f"channels lists the width of each stage, such as [16, 32, 64]; got {channels!r}.")
    return surface.hierarchy(len(channels))
