"""Predicting a label at each vertex: lesions and parcellations."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from torch import Tensor

from geosurf.data.cohort import Cohort
from geosurf.errors import InputError
from geosurf.estimators.base import SurfaceEstimator
from geosurf.estimators.label_files import LabelFiles
from geosurf.io import write_table
from geosurf.models.run import FAMILIARITY
from geosurf.storage import PathLike, new_folder, write_manifest
from geosurf.tasks.segmentation import Segmentation

FORMAT_VERSION = 1


@dataclass(eq=False, repr=False, kw_only=True)
class SurfaceSegmenter(SurfaceEstimator):
    """A surface network for a label at each vertex. :class:`SurfaceEstimator` describes the parameters.

    ``y`` is the name of one of the cohort's label maps, or whole numbers [subjects, vertices] with −1 where a vertex is
    unlabelled. Where label 0 covers most of the surface the others are lesions; otherwise all are regions. The default
    model is ``unet``, and any other backbone gets the head ``unet`` or ``ms-sit``. It learns where labels lie only if
    the training people have them in the same places.

    Parameters
    ----------
    model, backbone, head
        A preset from ``list_models(per_vertex=True)``, or parts by name.
    options
        Theirs. ``{"place": True}`` or ``False`` says whether to learn where labels lie.

    Examples
    --------
    >>> import geosurf as gs
    >>> cohort = gs.simulation.draw_lesions(gs.simulate({"CN": 16}, order=3).cohort)
    >>> segmenter = gs.SurfaceSegmenter(max_epochs=2).fit(cohort[:12], "lesion")
    >>> segmenter.predict_proba(cohort[12:]).shape
    (4, 1284, 2)
    """

    task: str = field(default="segmentation", init=False)

    @property
    def classes_(self) -> NDArray[Any]:
        """The labels in the order of :meth:`predict_proba`: an array's numbers, or a label map's names."""
        return np.array(self._task.names)

    def predict_proba(self, X: Any) -> NDArray[np.float32]:
        """The probability of each label at each vertex. The medial wall is never a lesion.

        Parameters
        ----------
        X
            A cohort, or an array [subjects, vertices, channels].

        Returns
        -------
        numpy.ndarray
            [scans, vertices, labels], in the order of :attr:`classes_`.
        """
        cohort = self.trained_.cohort_of(X)
        probabilities = np.empty((*cohort.shape[:2], len(self.classes_)), np.float32)
        for rows, decoded in self._batches(cohort):
            probabilities[rows] = decoded.numpy()
        return probabilities

    def predict(self, X: Any) -> NDArray[np.int64]:
        """[scans, vertices] the most probable label: an array's own number, or a position in :attr:`classes_`.

        On the medial wall a parcellation has −1.
        """
        cohort, names = self.trained_.cohort_of(X), self.classes_
        numbers = np.r_[names if names.dtype.kind == "i" else np.arange(len(names)), -1]
        labels = np.empty(cohort.shape[:2], np.int64)
        for rows, decoded in self._batches(cohort):
            labels[rows] = numbers[self._task.compact(decoded)[..., 0].long().numpy()]
        return labels

    def clusters(self, X: Any, *, threshold: float | None = None, min_area: float = 0) -> pd.DataFrame:
        """Each scan's suspected lesions, the most confident first.

        Parameters
        ----------
        X
            A cohort, or an array [subjects, vertices, channels].
        threshold
            The least confidence of a vertex in a cluster. By default clusters are the lesions of :meth:`predict`.
        min_area
            Smaller clusters are left out; in mm².

        Returns
        -------
        pandas.DataFrame
            A row for each cluster: the scan's id; its rank ``cluster``, from 1; its ``piece`` (the hemisphere),
            ``region`` and ``regions``; its size in ``vertices`` and as an ``area`` in mm²; its ``peak_vertex`` within
            the piece, at ``x``, ``y``, ``z``; and the ``confidence`` there and its ``mean_confidence``, from 0 to 1.
        """
        cohort, task = self.trained_.cohort_of(X), self._task
        found = (
            task.clusters(scan, cohort.atlas, threshold=threshold, min_area=min_area)[1]
            for _, decoded in self._batches(cohort)
            for scan in task.compact(decoded).numpy()
        )
        return self._keyed(list(found), cohort)

    def write(
        self, X: Any, folder: PathLike, *, formats: Sequence[str] | None = None, overwrite: bool = False
    ) -> pd.DataFrame:
        """Write each scan's labels and their confidence as files for viewers, a few scans in memory at a time.

        Parameters
        ----------
        X
            A cohort, or an array [subjects, vertices, channels].
        folder
            A new folder. It gets ``labels/``, ``confidence/``, ``predictions.csv`` and, for lesions, ``clusters.csv``.
        formats
            Of ``gii`` (label GIFTI), ``annot``, ``label``, ``mgh`` (a mask) and ``cifti``. By default label GIFTI and
            the surface's usual one. Lesions go into .label files only where there are any.

        Returns
        -------
        pandas.DataFrame
            The table in ``predictions.csv``, with a row per scan.
        """
        cohort, task = self.trained_.cohort_of(X), self._task
        with new_folder(folder, overwrite=overwrite) as staging:
            files, columns, clusters = LabelFiles(staging, task, formats), [], []
            for rows, decoded in self._batches(cohort):
                predicted = task.compact(decoded).numpy()
                stems = [
                    files.write(key, scan) for key, scan in zip(cohort.keys[rows].to_numpy(), predicted, strict=True)
                ]
                columns.append(pd.DataFrame({**task.table(predicted), "file": stems}))
                if task.has_clusters:
                    clusters += [task.clusters(scan, cohort.atlas)[1] for scan in predicted]
            table = cohort.keys.join(pd.concat(columns, ignore_index=True))
            table[FAMILIARITY] = self.run_.familiarity(cohort)
            write_table(table := self._with_origin(table, cohort), staging / "predictions.csv")
            if clusters:
                write_table(self._keyed(clusters, cohort), staging / "clusters.csv")
            write_manifest(staging, "segmentation", FORMAT_VERSION, {"target": task.name, "labels": task.names})
        return table

    @property
    def _task(self) -> Segmentation:
        task = self.trained_.task
        assert isinstance(task, Segmentation)
        return task

    def _batches(self, cohort: Cohort) -> Iterator[tuple[slice, Tensor]]:
        if not len(cohort):
            raise InputError("The cohort has no scans to segment.")
        return self._placed().decoded(cohort, bf16=self.precision == "bf16", progress=self.progress)

    def _keyed(self, tables: list[pd.DataFrame], cohort: Cohort) -> pd.DataFrame:
        """Each scan's clusters as one table."""
        keys = cohort.keys.loc[np.repeat(np.arange(len(cohort)), [len(table) for table in tables])]
        joined = pd.concat([table for table in tables if len(table)] or tables[:1], ignore_index=True)
        return self._with_origin(keys.reset_index(drop=True).join(joined), cohort)

    def _with_origin(self, table: pd.DataFrame, cohort: Cohort) -> pd.DataFrame:
        return table.assign(simulated=True) if self.trained_.simulated or cohort.simulated else table
