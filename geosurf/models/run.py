"""A model together with the private record of its training."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from geosurf.data.cohort import Cohort
from geosurf.data.identity import find_people
from geosurf.io import write_table
from geosurf.models.trained import TrainedModel
from geosurf.storage import PathLike, new_folder, open_store, write_manifest

FORMAT_VERSION = 1
_TABLES = ("history", "split", "prototypes", "predictions")


@dataclass(frozen=True, eq=False)
class Run:
    """All but ``model`` is None when the shareable ``model/`` folder was opened alone."""

    model: TrainedModel
    history: pd.DataFrame | None = None
    """A row per epoch: ``loss``, the validation scores, ``seconds``, and ``kept`` for the epoch that was kept."""
    split: pd.DataFrame | None = None
    """A row per scan: its id (and visit), and its ``part``: train, validation, test or unused."""
    prototypes: pd.DataFrame | None = None
    """A row per prototype: its ``patch``, ``label`` and ``weight``, and the id (and visit) of the scan it is from."""
    prototype_maps: NDArray[np.float32] | None = None
    """[prototypes, M, C] that scan's values at ``layout.vertices[patch]``; NaN at padding."""
    predictions: pd.DataFrame | None = None
    """From ``geosurf train``, a row per held-out scan: its prediction, the ``observed`` target and the ``fold``."""

    def saw(self, cohort: Cohort) -> NDArray[np.bool_]:
        """[scans] whether the person is known to have been in training or validation."""
        if self.split is None:
            return np.zeros(len(cohort), dtype=bool)
        return find_people(cohort.ids, self.split[self.split["part"].isin(["train", "validation"])].iloc[:, 0]) >= 0

    def save(self, folder: PathLike, *, overwrite: bool = False) -> None:
        with new_folder(folder, overwrite=overwrite) as staging:
            self.write_into(staging)

    def write_into(self, folder: Path) -> None:
        """Parquet is read back, since it keeps types; CSV is for people."""
        self.model.save(folder / "model", overwrite=True)
        tables = [name for name in _TABLES if getattr(self, name) is not None]
        for name in tables:
            getattr(self, name).to_parquet(folder / f"{name}.parquet")
            write_table(getattr(self, name), folder / f"{name}.csv")
        if self.prototype_maps is not None:
            np.save(folder / "prototype_maps.npy", self.prototype_maps)
        write_manifest(folder, "run", FORMAT_VERSION, {"tables": tables})

    @classmethod
    def load(cls, folder: PathLike) -> "Run":
        """Open a run's folder, or its ``model/`` part alone."""
        folder, model = Path(folder), TrainedModel.load(folder)
        if not (folder / "run.json").exists():
            return cls(model)
        with open_store(folder, "run", FORMAT_VERSION) as stored:
            tables = {name: pd.read_parquet(folder / f"{name}.parquet") for name in _TABLES if name in stored["tables"]}
            maps = np.load(folder / "prototype_maps.npy") if "prototypes" in tables else None
            return cls(model, **tables, prototype_maps=maps)


def prototype_sources(model: TrainedModel, cohort: Cohort) -> tuple[pd.DataFrame | None, NDArray[np.float32] | None]:
    """A run's ``prototypes`` and ``prototype_maps``, from the cohort that the model was fitted on."""
    found = model.net.head.prototypes()
    if found is None:
        return None, None
    row, patch, label, weight = (field.detach().cpu().numpy() for field in found)
    labels = [model.classes[each] if each >= 0 else None for each in label]
    table = pd.DataFrame({"prototype": range(len(row)), "patch": patch, "label": labels, "weight": weight})
    vertices = model.net.backbone.layout.vertices[patch]
    maps = np.empty((*vertices.shape, len(model.features)), dtype=np.float32)
    for source in np.unique(row):
        maps[row == source] = model.read(cohort, [source])[0].numpy()[vertices[row == source]]
    maps[vertices < 0] = np.nan
    return table.join(cohort.keys.iloc[row].reset_index(drop=True), rsuffix="_source"), maps
