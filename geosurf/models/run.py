"""A model together with the private record of its training."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from geosurf.data.cohort import Cohort
from geosurf.data.roster import Roster
from geosurf.errors import InputError
from geosurf.io import write_table
from geosurf.models.traces import predictions_agree, prototypes_agree, roster_of
from geosurf.models.trained import TrainedModel
from geosurf.storage import PathLike, new_folder, open_store, write_manifest
from geosurf.tables.identity import rows_by_key

FORMAT_VERSION = 2
FAMILIARITY = "seen_in_training"
"""The column of a prediction table that holds :meth:`Run.familiarity`."""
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
    rosters: tuple[Roster, ...] = ()
    """What recognises people: first the scans of :attr:`split`, then those of any pretraining or adaptation."""
    complete: bool = True
    """False if the model has also learned from people of whom there is no record."""

    init: "Run | None" = None
    """The run whose backbone this one started from, without which it could not be fitted again."""

    def with_seen(self, source: "Cohort | Run", rows: Any = slice(None), labels: Any = None) -> "Run":
        """This run, whose model has also seen the ``rows`` of a cohort, or everyone whom another run's model has.

        ``labels`` [scans] are what it learned of a cohort, by which a result from other labels is told apart.
        """
        if isinstance(source, Cohort):
            return replace(self, rosters=(*self.rosters, Roster.of(source, rows, labels)))
        theirs = [replace(each, scans=each.scans.assign(label=None)) for each in source.rosters]
        return replace(self, rosters=(*self.rosters, *theirs), complete=self.complete and source.knows_everyone)

    @property
    def knows_everyone(self) -> bool:
        """Whether there is a record of all the people whom the model has seen."""
        return self.split is not None and self.complete

    def familiarity(self, cohort: Cohort, rows: Any = slice(None)) -> NDArray[np.str_]:
        """[scans] whether the model has seen this person, in training, validation, pretraining or adaptation.

        ``yes``; ``related`` for a relative of such a person, or a scan that is too like one of theirs; ``no``; or
        ``unknown`` where the record is missing, as with ``model/`` alone. With ``rows``, only those are judged, but a
        run in format 1 still looks at the whole cohort to tell whether it is another study.
        """
        rosters = self.rosters[1:] if self._has_ids_of_others(cohort) else self.rosters
        scans = cohort[rows]
        same, near = np.any([each.saw(scans) for each in rosters] or np.zeros((1, 2, len(scans))), axis=0)
        return np.select([same, near], ["yes", "related"], "no" if self.knows_everyone else "unknown")

    def saw(self, cohort: Cohort) -> NDArray[np.bool_]:
        """[scans] whether the model is known to have seen this person or a relative, so that they are not held out."""
        return np.isin(self.familiarity(cohort), ["yes", "related"])

    def prediction_table(self, cohort: Cohort, predicted: NDArray[np.float64]) -> pd.DataFrame:
        """The model's prediction table, with each scan's :meth:`familiarity` in the column ``seen_in_training``."""
        return self.model.prediction_table(cohort, predicted).assign(**{FAMILIARITY: self.familiarity(cohort)})

    def held_out_rows(self, cohort: Cohort) -> NDArray[np.int64] | None:
        """[predictions] where the scans of :attr:`predictions` are in ``cohort``, if those very scans all are."""
        return None if self.predictions is None else self._rows_in(cohort, self.predicted_rows)

    def training_rows(self, cohort: Cohort) -> NDArray[np.int64] | None:
        """Where the scans of training and validation are in ``cohort``, if those very scans all are."""
        return None if self.split is None else self._rows_in(cohort, np.flatnonzero(self.rosters[0].scans.seen))

    @property
    def predicted_rows(self) -> NDArray[np.int64]:
        """[predictions] the rows of :attr:`split` that :attr:`predictions` has."""
        assert self.split is not None and self.predictions is not None
        keys = list(self.split.columns.drop("part"))
        return rows_by_key(self.predictions[keys], self.split[keys])

    def _rows_in(self, cohort: Cohort, ours: NDArray[np.int64]) -> NDArray[np.int64] | None:
        assert self.split is not None
        rows = rows_by_key(self.split.drop(columns="part"), cohort.keys)[ours]
        if min(ours.min(), rows.min()) < 0 or self._has_ids_of_others(cohort):
            return None
        return rows if self.rosters[0].holds(ours, cohort[rows]) else None

    def _has_ids_of_others(self, cohort: Cohort) -> bool:
        """Format 1 has no sketches, but its prototypes and predictions may show that its ids are others' here."""
        if self.split is None or not self.rosters or self.rosters[0].sketches is not None:
            return False
        keys = list(self.split.columns.drop("part"))
        agree = prototypes_agree(self.model, self.prototypes, self.prototype_maps, len(keys), cohort)
        return (predictions_agree(self.model, self.predictions, keys, cohort) if agree is None else agree) is False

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
        if self.init is not None:
            self.init.save(folder / "init", overwrite=True)
        rosters = [each.write_into(folder, f"people-{number}") for number, each in enumerate(self.rosters)]
        content = {"tables": tables, "rosters": rosters, "complete": self.complete, "init": self.init is not None}
        write_manifest(folder, "run", FORMAT_VERSION, content)

    @classmethod
    def load(cls, folder: PathLike) -> "Run":
        """Open a run's folder, or its ``model/`` part alone."""
        folder, model = Path(folder), TrainedModel.load(folder)
        if not (folder / "run.json").exists():
            return cls(model)
        with open_store(folder, "run", FORMAT_VERSION) as stored:
            tables = {name: pd.read_parquet(folder / f"{name}.parquet") for name in _TABLES if name in stored["tables"]}
            maps = np.load(folder / "prototype_maps.npy") if "prototypes" in tables else None
            rosters = tuple(Roster.read(folder, each) for each in stored.get("rosters", ()))
            if not rosters and "split" in tables:
                rosters = (roster_of(tables["split"], tables.get("predictions"), tables.get("prototypes")),)
            init, complete = cls.load(folder / "init") if stored.get("init") else None, stored.get("complete", True)
            return cls(model, **tables, prototype_maps=maps, rosters=rosters, complete=complete, init=init)


def as_run(run: Any) -> Run:
    """The run in a folder, or of a fitted estimator."""
    if isinstance(run, str | os.PathLike):
        return Run.load(run)
    if not isinstance(found := getattr(run, "run_", run), Run):
        raise InputError(f"A run is a folder from `geosurf train` or a fitted estimator; got {run!r}.")
    return found


def prototype_sources(model: TrainedModel, cohort: Cohort) -> tuple[pd.DataFrame | None, NDArray[np.float32] | None]:
    """A run's ``prototypes`` and ``prototype_maps``, from the cohort that the model was fitted on."""
    found = model.net.head.prototypes()
    if found is None:
        return None, None
    row, patch, label, weight = (field.detach().cpu().numpy() for field in found)
    labels = [model.classes[each] if each >= 0 else None for each in label]
    table = pd.DataFrame({"prototype": range(len(row)), "patch": patch, "label": labels, "weight": weight})
    if model.subtypes and model.subtypes.split and (kinds := model.net.head.subtypes()):
        table["subtype"] = np.array(model.subtypes.names, dtype=object)[kinds.of_prototype.cpu().numpy()]
    vertices = model.net.backbone.layout.vertices[patch]
    maps = np.empty((*vertices.shape, len(model.features)), dtype=np.float32)
    for source in np.unique(row):
        maps[row == source] = model.read(cohort, [source])[0].numpy()[vertices[row == source]]
    maps[vertices < 0] = np.nan
    return table.join(cohort.keys.iloc[row].reset_index(drop=True), rsuffix="_source"), maps
