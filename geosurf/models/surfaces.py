"""The surface that a stored result lies on."""

from pathlib import Path

from geosurf.data.cohort import Cohort
from geosurf.mesh.mesh import Mesh
from geosurf.storage import PathLike


def stored_surface(folder: PathLike) -> Mesh:
    """The surface, with its mask and atlas, of a cohort's, a run's or a model's folder."""
    if Path(folder, "cohort.json").exists():
        return Cohort.open(folder).surface
    from geosurf.models.trained import TrainedModel

    return TrainedModel.load(folder).net.surface
