"""Norms from controls, and how far anyone deviates from them."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy import special

from geosurf.anatomy.surfaces import describe_surface, restore_surface
from geosurf.errors import InputError, some
from geosurf.mesh.mesh import Mesh
from geosurf.privacy import FEWEST_PEOPLE
from geosurf.stats.adaptation import adapt_norms
from geosurf.stats.calibration import fold_models
from geosurf.stats.covariates import People, row_names
from geosurf.stats.design import Design
from geosurf.stats.fitting import fit_curves, fit_line, require_controls, shaped
from geosurf.stats.inputs import Layout, Measured
from geosurf.stats.model import NormativeModel, restored_model, stored_model
from geosurf.stats.sample import Rows, Sample
from geosurf.stats.skew import choose_powers, powered, unpowered
from geosurf.storage import PathLike, new_folder, open_store, write_manifest

FORMAT_VERSION = 1
_MOST_REGIONS = 1500
"""An array with more columns holds maps, whether or not its surface is known."""
Batches = Iterator[tuple[Rows, NDArray[Any]]]


@dataclass(eq=False)
class Norms:
    """What is normal at each vertex or region for a person's age, sex and site, learnt from controls.

    The mean and the spread follow age as curves where the controls support that, and as a line and a constant where
    they don't. Sites differ in level and in spread, and a small site's are shrunk towards the average site's. The SD
    is that of a new control, so it allows for the error of the fit. A regional measure with a long upper tail, such as
    a ventricle's volume, is scored as its square root or logarithm. Whatever is stored covers at least five people.

    Parameters
    ----------
    curves
        False gives least squares on straight lines with one SD for everyone, and nothing is shrunk.
    surface
        The mesh of an array of maps that is not on fsaverage5, 6 or 7. It lets sites be shrunk scale by scale.

    Examples
    --------
    >>> import geosurf as gs
    >>> cohort = gs.simulate({"CN": 40, "AD": 5}, order=3).cohort
    >>> norms = gs.stats.Norms().fit(cohort[cohort.table["diagnosis"] == "CN"], ["age", "sex"])
    >>> norms.transform(cohort).shape[:2]
    (45, 1284)
    """

    curves: bool = True
    surface: Mesh | None = None

    def fit(self, values: Any, covariates: Any = None, groups: ArrayLike | None = None) -> Self:
        """Learn the norms from controls.

        Parameters
        ----------
        values
            A cohort, an array [people, vertices] or [people, vertices, channels], or a table with a column for each
            regional measure. A table may have missing values.
        covariates
            A table with a row per person, whose columns are all used. One named ``age`` bends, one named ``site`` is a
            site, and ``sex`` and columns of text are categories. For a cohort, the names of its columns will do, and
            the default is those of age, sex and site that it has.
        groups
            [rows] each row's person, so that someone with several scans counts once. A cohort knows, and so does a
            table of covariates with an id column.
        """
        self.layout_ = Layout.of(values, self.surface)
        data = self.layout_.measure(values, covariates, groups)
        design = Design.learn(data.people, data.covariates, curves=self.curves, rounded=self.curves)
        if self.curves:
            _check_levels(design, data.people)
        require_controls(terms := design.terms(data.people))
        self.powers_: NDArray[np.float64] | None = None
        if self.curves:
            if self.layout_.surface is None and np.prod(data.sample.shape) <= _MOST_REGIONS:
                self.powers_ = choose_powers(terms, data.sample)
            model = fit_curves(design, terms, self._powered(data).sample, shareable=True)
        else:
            model = fit_line(design, terms, data.sample)
        self.model_ = shaped(model, data.sample.shape, np.float64 if self.layout_.surface is None else np.float32)
        self.n_controls_ = data.sample.n_people
        gaps = self.model_.gaps(self.layout_.names) if self.layout_.surface is None else []
        if not (self.model_.sd > 0).any():
            raise InputError.listing(gaps or ["The maps don't vary among the controls, so there are no norms."])
        for gap in gaps if self.layout_.columns else ():
            warnings.warn(gap, stacklevel=2)
        return self

    def adapt(self, values: Any, covariates: Any = None, groups: ArrayLike | None = None) -> Self:
        """Add a new site from a few of its controls, at least five and better 30, and return these norms.

        The arguments are those of :meth:`fit`. The site is named by the column ``site``, and a known one is learnt
        anew. Without that column, everyone who is scored without it is from now on taken to be of the new site.
        """
        data = self._powered(self._measure(values, covariates, groups))
        self.model_ = adapt_norms(self.model_, data.people, data.sample)
        return self

    def transform(self, values: Any, covariates: Any = None) -> Any:
        """Z-scores: how many SDs each value lies above what is expected of a control with that person's covariates.

        Returns
        -------
        An array or table shaped like ``values``; for a cohort, [scans, vertices, channels]. The medial wall, and
        whatever else is the same in all, is 0. A missing value is NaN, and so is all of a person who lacks a covariate.
        """
        data = self._measure(values, covariates)
        return self._gathered(values, data, self.scored_batches(data))

    def cross_validate(self, values: Any, covariates: Any = None, groups: ArrayLike | None = None) -> Any:
        """Fit to controls, and return each one's z-scores under the norms of the other four fifths of them.

        Those compare fairly with patients' scores, and show how well the norms hold. The arguments are those of
        :meth:`fit`, and the result is shaped as by :meth:`transform`.
        """
        data = self.fit(values, covariates, groups)._measure(values, covariates, groups)
        return self._gathered(values, data, self.held_out_batches(data))

    def centiles(self, values: Any, covariates: Any = None) -> Any:
        """The percentage of such controls who lie below each value, 0 to 100, shaped as by :meth:`transform`."""
        return 100 * special.ndtr(self.transform(values, covariates))

    def at_centiles(self, covariates: People, centiles: ArrayLike = (2.5, 50, 97.5)) -> NDArray[Any]:
        """[centiles, rows, …] the values at these ``centiles`` of controls with these covariates: a growth chart."""
        terms, z = self._fitted().design.terms(covariates), special.ndtri(np.ravel(centiles) / 100)
        values = self.model_.expected(terms) + z[:, None, None, None] * np.nan_to_num(self.model_.spread(terms))
        values = values if self.powers_ is None else unpowered(values, self.powers_)
        return np.where(np.isnan(self.model_.sd), np.nan, values).reshape(len(z), len(terms), *self.layout_.shape)

    def scored_batches(self, data: Measured) -> Batches:
        """Pairs of rows and their z-scores [rows, V, C], for more people than fit in memory."""
        for each in self.model_.design.covariates:
            if each.limits and not each.varies and (each.values(data.people).dropna() != each.mean).any():
                warnings.warn(
                    f"{each.name} is {each.mean:g} in all controls, so other values are not adjusted for.", stacklevel=3
                )
        complete = self._complete(data.people)
        terms = np.full((len(complete), self.model_.design.size), np.nan)
        terms[complete] = self.model_.design.terms(data.people[complete])
        return self._scored(self.model_, terms, self._powered(data).sample, np.arange(len(terms)))

    def held_out_batches(self, data: Measured) -> Batches:
        """:meth:`scored_batches` for the controls themselves, each under the norms of the other folds."""
        terms, data = self.model_.design.terms(data.people), self._powered(data)
        for rows, model in fold_models(self.model_.design, data, self.curves):
            yield from self._scored(model, terms, data.sample, rows)

    def save(self, folder: PathLike, *, overwrite: bool = False) -> None:
        """Write the norms into a new folder, which holds no id and can be shared."""
        with new_folder(folder, overwrite=overwrite) as staging:
            self.write_into(staging)

    def write_into(self, folder: Path) -> None:
        """Write ``norms.json`` and ``norms.safetensors``."""
        from safetensors.numpy import save

        if not self.curves:
            raise InputError(
                "Plain least squares can give back a control's own values, so it is not saved. Fit with curves=True."
            )
        covariates, arrays = stored_model(self._fitted(), "norms")
        surface, mesh = describe_surface(self.layout_.surface) if self.layout_.surface else (None, {})
        arrays |= {f"mesh.{name}": np.ascontiguousarray(array) for name, array in mesh.items()}
        arrays |= {} if self.powers_ is None else {"powers": self.powers_}
        (folder / "norms.safetensors").write_bytes(save(arrays))
        content = {"covariates": covariates, "controls": self.n_controls_, **vars(self.layout_), "surface": surface}
        write_manifest(folder, "norms", FORMAT_VERSION, content)

    @classmethod
    def load(cls, folder: PathLike) -> "Norms":
        """Open what :meth:`save` or ``geosurf norms`` wrote."""
        from safetensors.numpy import load_file

        folder = Path(folder) / "norms" if (Path(folder) / "norms").is_dir() else Path(folder)
        with open_store(folder, "norms", FORMAT_VERSION) as content:
            arrays = load_file(folder / "norms.safetensors")
            surface = content["surface"] and restore_surface(content["surface"], lambda name: arrays[f"mesh.{name}"])
            norms = cls(surface=surface)
            norms.layout_ = Layout(
                tuple(content["shape"]), content["columns"], content["features"], content["provenance"], surface
            )
            norms.model_ = NormativeModel(**restored_model(content["covariates"], arrays, "norms"))
            norms.n_controls_, norms.powers_ = content["controls"], arrays.get("powers")
            return norms

    def _scored(self, model: NormativeModel, terms: NDArray[Any], sample: Sample, wanted: Rows) -> Batches:
        for rows in (wanted[batch] for batch in sample[wanted].batches()):
            values = sample.read(rows)
            same = (model.sd == 0) & ~np.isnan(terms[rows]).any(axis=1)[:, None, None]
            if self.layout_.surface is None:
                same &= np.isclose(values, model.mean)
            else:
                same |= ~self.layout_.surface.mask[:, None]
            yield rows, np.where(same, 0, model.w_scores(terms[rows], values))

    def _gathered(self, values: Any, data: Measured, batches: Batches) -> Any:
        scores = np.empty((len(data.sample), *data.sample.shape), self.model_.mean.dtype)
        for rows, part in batches:
            scores[rows] = part
        return self.layout_.like(values, scores)

    def _powered(self, data: Measured) -> Measured:
        return data if self.powers_ is None else replace(data, sample=powered(data.sample, self.powers_))

    def _fitted(self) -> NormativeModel:
        if not hasattr(self, "model_"):
            raise InputError(f"This {type(self).__name__} is not fitted. Call fit(values, covariates) on controls.")
        return self.model_

    def _measure(self, values: Any, covariates: Any, groups: ArrayLike | None = None) -> Measured:
        self._fitted()
        return self.layout_.measure(values, covariates, groups)

    def _complete(self, people: People) -> NDArray[np.bool_]:
        """[rows] who is scored. One person without an age does not hold up the others."""
        complete = self.model_.design.complete(people)
        if not complete.any():
            return ~complete
        if not complete.all():
            warnings.warn(
                f"{some(row_names(people)[~complete], 5)}: one of {', '.join(self.model_.design.varying)} is missing, "
                "so there are no scores.",
                stacklevel=4,
            )
        return complete


def _check_levels(design: Design, people: People) -> None:
    for each in design.covariates:
        counts = each.values(people).value_counts() if each.levels else pd.Series()
        if not len(rare := counts[counts < FEWEST_PEOPLE]):
            continue
        if each.role != "site" and rare.sum() > len(people) / 2:
            raise InputError(
                f"{each.name} has {len(counts):,} different values ({some(counts.index)}), most of them of fewer than "
                f"{FEWEST_PEOPLE} controls. Leave it out of the covariates, or give it as a number."
            )
        warnings.warn(
            f"{each.name} {some(rare.index, 5)}: fewer than {FEWEST_PEOPLE} controls, too few for norms of their own.",
            stacklevel=3,
        )
