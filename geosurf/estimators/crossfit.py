"""Relevance for a whole cohort, in which nobody is explained by a model that trained on them."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from geosurf.anatomy.regions import atlas_for
from geosurf.attribution.cohort import CohortExplainer
from geosurf.data.cohort import Cohort
from geosurf.data.roster import Roster
from geosurf.data.splits import PersonSplit, Rows, people_of
from geosurf.errors import InputError
from geosurf.estimators.fold_training import FoldTrainer
from geosurf.estimators.harmonisation import harmonised
from geosurf.estimators.nesting import nested
from geosurf.estimators.subtypes import subtype_relevance
from geosurf.explanation.explanation import Explanation, join
from geosurf.mesh.atlas import Atlas
from geosurf.models.run import Run
from geosurf.models.trained import TrainedModel
from geosurf.storage import PathLike, new_folder, open_store, write_manifest
from geosurf.tables.identity import connect, find_people
from geosurf.tasks.targets import Targets

if TYPE_CHECKING:
    from geosurf.estimators.base import SurfaceEstimator

FORMAT_VERSION = 2
MAX_REFERENCE_SCANS = 200
"""This many training controls fix a model's mean and spread of relevance well enough."""
_SETTINGS = ("n_splits", "method", "target", "options", "random_state")
_BLOCK = 64


@dataclass(eq=False)
class CrossFit:
    """Train a model without each fold of people, so that everyone is explained by one that never saw them.

    People whose class the estimator leaves out, such as MCI, are dealt into the folds too. A new person is explained by
    one of the fold models, chosen by a hash of their id. The mean of all models would be less noisy than the reference
    people's relevance, and so shrink the new person's w-scores.

    Parameters
    ----------
    estimator
        It may be fitted or loaded; only its settings are used.
    n_splits
        The number of folds.
    method, target, options
        Those of the estimator's ``explain``.
    atlas
        The regions of the tables, in place of the cohort's.
    random_state
        The seed of the folds.

    Attributes
    ----------
    relevance_
        [scans, regions] per mm², in columns ``relevance:region``; negative where abnormal, and on one scale across the
        folds. If a class has several subtypes, ``relevance:subtype_<name>`` is the whole scan's for each.
    probabilities_
        [scans, classes] out-of-fold probabilities; for regression, the predictions.
    keys_, folds_, observed_, targets_
        Each scan's id and visit; its fold; and its target as the models learned it (None where they left it out) and as
        the task reads it.
    roster_
        What recognises these people later, under any id.
    runs_
        Each fold's model with the record of its training.

    Examples
    --------
    >>> import geosurf as gs
    >>> cohort = gs.simulate({"CN": 20, "AD": 20}, order=2).cohort
    >>> gs.CrossFit(gs.SurfaceClassifier(), n_splits=2).fit(cohort, "diagnosis").probabilities_.shape
    (40, 2)
    """

    estimator: "SurfaceEstimator | None"
    n_splits: int = 5
    method: str | None = None
    target: Any = None
    _: KW_ONLY
    options: Mapping[str, Any] | None = None
    atlas: Atlas | None = None
    random_state: int = 0

    def fit(self, X: Any, y: Any = None, groups: Any = None, *, checkpoints: PathLike | None = None) -> Self:
        """Train the folds on ``y``, by default a fitted estimator's own target column, and explain everyone.

        Finished folds are kept in the folder ``checkpoints``, from which the same call goes on after an interruption.
        A fold that was kept for other people, labels, maps or settings is never taken up.
        """
        template, cohort, targets = self._inputs(X, y, groups)
        if targets.task.per_vertex:
            raise InputError("Cross-fitting explains a target of each scan. To score a segmenter, train with --folds.")
        self.atlas_ = atlas_for(cohort.surface, self.atlas or cohort.atlas)
        self.keys_, self._digests = cohort.keys, _digests(cohort)
        self.targets_ = targets.values
        self.folds_ = np.empty(len(cohort), dtype=np.int64)
        self.runs_: list[Run] = []
        self._explainers: dict[int, CohortExplainer] = {}
        people = people_of(cohort, groups)
        self.roster_ = Roster.of(cohort)
        self.roster_.scans["group"] = people
        splits = list(PersonSplit(self.n_splits, self.random_state).split(cohort, _strata(cohort, targets), groups))
        self._checkpoints = None if checkpoints is None else Path(checkpoints)
        trainer = FoldTrainer(template, cohort, targets, people, self._checkpoints)
        self._check(trainer, [train for train, _ in splits])
        for fold, (train, test) in enumerate(splits):
            self.folds_[test] = fold
            self.runs_.append(trainer.fit(train))
        references = [
            self._own_relevance(self._explainer(fold), cohort[self._reference(targets, train)])
            for fold, (train, _) in enumerate(splits)
        ]
        self._means = np.array([table.mean() for table in references])
        self._spreads = np.array([table.std() for table in references])
        self.relevance_ = self._relevance(cohort, self.folds_)
        self.probabilities_ = self._probabilities(cohort, self.folds_)
        return self

    @property
    def observed_(self) -> pd.Series | pd.DataFrame:
        return pd.DataFrame(self.runs_[0].model.task.observed(self.targets_)).squeeze(axis=1)

    def rows_of(self, data: Any) -> Rows:
        """[scans] the row of the cross-fitted cohort that has the very same maps, or −1."""
        rows = dict(zip(self._digests, range(len(self._digests)), strict=True))
        return np.array([rows.get(each, -1) for each in _digests(self._cohort(data))], dtype=np.int64)

    def find(self, data: Any) -> Rows:
        """[scans] a row of the cross-fitted cohort that is of the same person or a relative, under any id; or −1."""
        cohort = self._cohort(data)
        rows = self.rows_of(cohort)
        if (rows >= 0).all():
            return rows
        own = pd.Series(rows).groupby(cohort.identity(maps=False).groups).transform("max").to_numpy()
        return np.select([rows >= 0, own >= 0], [rows, own], self.roster_.find(cohort).near)

    def folds(self, data: Any) -> Rows:
        """[scans] each scan's model. Someone who is known gets the one that never saw them."""
        cohort = self._cohort(data)
        rows = self.find(cohort)
        return np.where(rows >= 0, self.folds_[rows], [self._drawn(id) for id in cohort.ids])

    def groups(self, data: Any) -> Rows:
        """[scans] a number for the scans that belong together, by the cohort and by the ``groups`` of :meth:`fit`."""
        cohort = self._cohort(data)
        rows = self.find(cohort)
        return connect(people_of(cohort), np.where(rows >= 0, self.roster_.scans.group.to_numpy()[rows], -1))

    def run_for(self, id: str) -> Run:
        """The run of the model that explains the person with this id. :meth:`folds` goes by the maps too."""
        self._require_fitted()
        row = find_people([id], self.keys_.iloc[:, 0])[0]
        return self.runs_[self.folds_[row] if row >= 0 else self._drawn(str(id))]

    def nested_relevance(self, data: Any, parts: Rows) -> list[pd.DataFrame] | None:
        """For a cross-validation over ``parts`` [scans]: a table of relevance for each, which owes it no label.

        A model is trained for each pair of parts. A scan of part −1 is never held out. None if the models have learned
        from none of these scans, so that :meth:`relevance` serves every part.
        """
        from sklearn.base import clone

        from geosurf.estimators.loading import restore

        cohort, model = self._cohort(data), self.runs_[0].model
        rows, people = self.find(cohort), self.groups(cohort)
        targets = Targets(model.task, self.targets_[rows], model.task.known(self.targets_[rows]) & (rows >= 0))
        if not targets.usable[parts >= 0].any():
            return None
        template = restore(self.runs_[0]) if self.estimator is None else clone(self.estimator)
        trainer = FoldTrainer(template, cohort, targets, people, self._checkpoints)

        def can_fit(train: NDArray[np.bool_]) -> bool:
            return trainer.shortfall(np.flatnonzero(train)) is None

        def explain(train: NDArray[np.bool_], shown: NDArray[np.bool_]) -> NDArray[np.float64]:
            fitted = trainer.fit(np.flatnonzero(train)).model
            return self._own_relevance(self._explainer_of(fitted), cohort[shown]).to_numpy()

        tables = nested(self.relevance(cohort).to_numpy(), parts, can_fit, explain, template.progress)
        return [pd.DataFrame(table, columns=self.relevance_.columns) for table in tables]

    def relevance(self, data: Any) -> pd.DataFrame:
        """The table of :attr:`relevance_`, for any people."""
        return self._relevance(self._cohort(data), self.folds(data))

    def predict_proba(self, data: Any) -> pd.DataFrame:
        """The table of :attr:`probabilities_`, for any people."""
        return self._probabilities(self._cohort(data), self.folds(data))

    def explain(self, data: Any) -> Explanation:
        """Each scan's map from its one model, in that model's own units."""
        return join(self.batches(data), len(data))

    def batches(self, data: Any) -> Iterator[Explanation]:
        """:meth:`explain` for consecutive blocks of scans, in constant memory."""
        return self._batches(self._cohort(data), self.folds(data))

    def save(self, folder: PathLike, *, overwrite: bool = False) -> None:
        """Write the fold models and the cohort's tables. The folder is private, like the cohort."""
        self._require_fitted()
        with new_folder(folder, overwrite=overwrite) as staging:
            for fold, run in enumerate(self.runs_):
                run.save(staging / f"fold-{fold}")
            self.keys_.to_parquet(staging / "keys.parquet")
            self.relevance_.to_parquet(staging / "relevance.parquet")
            targets = self.targets_ if self.targets_.ndim == 1 else list(self.targets_)
            scans = {"fold": self.folds_, "target": targets, "digest": self._digests}
            pd.DataFrame(scans).to_parquet(staging / "scans.parquet")
            arrays = {"means": self._means, "spreads": self._spreads, "atlas": self.atlas_.labels}
            for name, values in {**arrays, "probabilities": self.probabilities_.to_numpy()}.items():
                np.save(staging / f"{name}.npy", values)
            chosen = self._explainer(0)
            # Names in place of defaults, so that new people are explained like these after a default has changed.
            fixed = {"method": chosen.explainer.method, "target": chosen.explained.label}
            settings = {name: getattr(self, name) for name in _SETTINGS} | fixed
            content = {"regions": self.atlas_.names, "roster": self.roster_.write_into(staging, "people")}
            write_manifest(staging, "crossfit", FORMAT_VERSION, settings | content)

    @classmethod
    def load(cls, folder: PathLike) -> "CrossFit":
        """Open a saved cross-fit, or the one inside a folder of explanations or an analysis."""
        folder = Path(folder) / "crossfit" if (Path(folder) / "crossfit").is_dir() else Path(folder)
        with open_store(folder, "crossfit", FORMAT_VERSION) as stored:
            fit = cls(None, **{name: stored[name] for name in _SETTINGS})
            fit.runs_, fit._explainers = [Run.load(folder / f"fold-{fold}") for fold in range(fit.n_splits)], {}
            fit.keys_, fit.relevance_, scans = (
                pd.read_parquet(folder / f"{name}.parquet") for name in ("keys", "relevance", "scans")
            )
            fit.folds_, fit._digests = scans["fold"].to_numpy(), scans["digest"].tolist()
            fit.roster_ = (
                Roster.read(folder, stored["roster"]) if "roster" in stored else Roster.of_ids(fit.keys_.iloc[:, 0])
            )
            fit._checkpoints = None
            fit.targets_ = np.array(scans["target"].tolist(), dtype=float)
            fit._means, fit._spreads, labels, probabilities = (
                np.load(folder / f"{name}.npy") for name in ("means", "spreads", "atlas", "probabilities")
            )
            fit.atlas_, fit.probabilities_ = Atlas(labels, tuple(stored["regions"])), fit._by_class(probabilities)
            return fit

    def _inputs(self, X: Any, y: Any, groups: Any) -> tuple["SurfaceEstimator", Cohort, Targets]:
        """An unfitted copy of the estimator, the cohort as it takes it, and the targets."""
        from sklearn.base import clone

        if self.estimator is None:
            raise InputError("A loaded cross-fit can't be fitted again. Make a new one from an estimator.")
        template = clone(self.estimator)
        cohort = X if isinstance(X, Cohort) else Cohort.from_array(X, groups=groups, surface=template.surface)
        if run := getattr(self.estimator, "run_", None):
            cohort, y = run.model.cohort_of(cohort), run.model.target if y is None else y
            if template.get_params(deep=False).get("classes", ()) is None:
                # This cohort may hold classes that the estimator never learned.
                template.set_params(classes=list(run.model.classes))
        return template, cohort, template.targets(cohort, y)

    def _check(self, trainer: FoldTrainer, training_rows: list[Rows]) -> None:
        """Refuse now what would otherwise fail after the training."""
        try:
            json.dumps(dict(self.options or {}))
        except TypeError as error:
            raise InputError(f"A cross-fit stores its options, so they must be numbers or text: {error}.") from None
        for train in training_rows:
            if cause := trainer.shortfall(train):
                raise InputError(f"One of {self.n_splits} folds leaves too few; use more folds. {cause}")
        trainer.check_pretraining()
        self._explainer_of(trainer.untrained)

    def _reference(self, targets: Targets, train: NDArray[np.int64]) -> NDArray[np.int64]:
        """The rows on which a model's relevance is put on the common scale: its controls, or else all that it saw."""
        rows = train[targets.controls[train]]
        return np.sort(np.random.default_rng(self.random_state).permutation(rows)[:MAX_REFERENCE_SCANS])

    def _require_fitted(self) -> None:
        if not hasattr(self, "probabilities_"):
            raise InputError("This cross-fit has no models yet. Call fit(cohort, column) first.")

    def _cohort(self, data: Any) -> Cohort:
        self._require_fitted()
        cohort = self.runs_[0].model.cohort_of(data)
        if not len(cohort):
            raise InputError("The cohort has no scans to explain.")
        return cohort

    def _drawn(self, id: str) -> int:
        return int.from_bytes(hashlib.sha256(id.encode()).digest()) % self.n_splits

    def _explainer(self, fold: int) -> CohortExplainer:
        if fold not in self._explainers:
            self._explainers[fold] = self._explainer_of(self.runs_[fold].model)
        return self._explainers[fold]

    def _explainer_of(self, model: TrainedModel) -> CohortExplainer:
        return CohortExplainer(model, self.method, self.target, **(self.options or {}))

    def _batches(self, cohort: Cohort, folds: NDArray[np.int64]) -> Iterator[Explanation]:
        for start in range(0, len(cohort), _BLOCK):
            block = folds[start : start + _BLOCK]
            members = {int(fold): start + np.flatnonzero(block == fold) for fold in np.unique(block)}
            parts = (part for fold, rows in members.items() for part in self._explainer(fold).batches(cohort[rows]))
            yield join(parts, len(block))[np.argsort(np.concatenate(list(members.values())))]

    def _relevance(self, cohort: Cohort, folds: NDArray[np.int64]) -> pd.DataFrame:
        parts = [self._own_relevance(self._explainer(fold), cohort[folds == fold]) for fold in np.unique(folds)]
        own = pd.concat(parts).iloc[np.argsort(np.argsort(folds, kind="stable"))]
        return pd.DataFrame(harmonised(own.to_numpy(), folds, self._means, self._spreads), columns=own.columns)

    def _own_relevance(self, explainer: CohortExplainer, cohort: Cohort) -> pd.DataFrame:
        """[scans, regions and subtypes] on the scale of one model."""
        regions = pd.concat([part.relevance(self.atlas_) for part in explainer.batches(cohort)])
        return regions.assign(**subtype_relevance(explainer.trained, [run.model for run in self.runs_], cohort))

    def _probabilities(self, cohort: Cohort, folds: NDArray[np.int64]) -> pd.DataFrame:
        parts = [self.runs_[fold].model.predict(cohort[folds == fold]) for fold in np.unique(folds)]
        return self._by_class(np.concatenate(parts)[np.argsort(np.argsort(folds, kind="stable"))])

    def _by_class(self, predicted: NDArray[np.float64]) -> pd.DataFrame:
        task, count = self.runs_[0].model.task, predicted.shape[1]
        names = task.classes or (task.columns if len(task.columns) == count else list(task.table(predicted))[:count])
        return pd.DataFrame(predicted, columns=list(names))


def _strata(cohort: Cohort, targets: Targets) -> Any:
    """For classes, the labels before selection, so that people whose class is left out are spread evenly too."""
    task = targets.task
    return cohort.column(task.name) if task.classes and task.is_in(cohort) else targets.strata


def _digests(cohort: Cohort) -> list[str]:
    """What tells a scan under another id, or in an array that has none."""
    return [hashlib.sha256(scan.tobytes()).hexdigest()[:32] for block in cohort.blocks() for scan in block]
