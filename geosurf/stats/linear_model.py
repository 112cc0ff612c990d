"""The general linear model at each vertex or region."""

import warnings
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy import special

from geosurf.data.cohort import Cohort
from geosurf.data.splits import people_of
from geosurf.errors import InputError, some
from geosurf.io import find_column, require_column
from geosurf.mesh.mesh import Mesh
from geosurf.stats.covariates import People
from geosurf.stats.curves import Array
from geosurf.stats.formula import ModelMatrix
from geosurf.stats.group_map import GroupMap
from geosurf.stats.inputs import aligned_table, as_numbers, surface_of
from geosurf.stats.permutation import Shuffles, p_values, permute
from geosurf.stats.regional import is_table, regional_values
from geosurf.stats.sample import Rows, Sample
from geosurf.tables.identity import connect, from_table

MOST_PERMUTATIONS = 1_000_000
_BATCH_VALUES = 1_000_000


def glm(
    X: Any,
    table: pd.DataFrame | str | None = None,
    formula: str | None = None,
    *,
    test: str | None = None,
    permutations: int = 1000,
    control: Any = None,
    groups: ArrayLike | str | None = None,
    surface: Mesh | None = None,
    feature: str | None = None,
    regions: bool = False,
    alpha: float = 0.05,
    random_state: int | None = 0,
    progress: bool = True,
) -> GroupMap:
    """Fit a formula at each vertex or region, and test one of its terms with correction for multiple comparisons.

    Parameters
    ----------
    X
        An array [scans, vertices], a table with a column for each region, or a cohort.
    table
        The variables, with a row for each scan. A cohort has its own, and is followed by the formula at once.
    formula
        Such as ``"diagnosis + age + sex"``. It may hold interactions (``a * b``, ``a:b``), ``C(x)`` for a category,
        ``log``, ``sqrt``, ``center``, ``scale``, arithmetic as in ``I(age**2)``, comparisons as in ``(CDR > 0)``, and
        names in backticks. Text, sex and site are categories. Scans that lack a variable are left out.
    test
        The term to test, by default the first. A category of more than two levels gets an F-test, and
        ``"diagnosis[AD]"`` compares one of its levels with the controls.
    permutations
        How many, by Freedman and Lane's method. A person's or a family's scans move together, and if the formula has
        ``site``, within their site. 0 gives ``p`` and ``p_fdr`` alone.
    control
        The tested category's level with which the others are compared, unless it is 0 or a usual name such as CN.
    groups
        [scans] or a column's name: which scans belong together, beyond what columns of ids and families say.
    surface
        The mesh of an array that is not on fsaverage5, 6 or 7. Without one, its columns count as regions.
    feature
        Which of a cohort's features to test; by default the first.
    regions
        Test a cohort's regional measures, of every kind unless ``feature`` names one, and not its vertices.
    alpha
        The corrected p-value up to which a vertex is in a cluster.
    random_state, progress
        The seed of the permutations, and whether to show a bar.

    Returns
    -------
    GroupMap
        ``effect``, ``t``, ``f``, ``p``, ``p_fdr``, ``p_fwe`` and ``p_tfce``, each [vertices], and ``clusters``.

    Examples
    --------
    >>> import geosurf as gs
    >>> cohort = gs.simulate({"CN": 20, "AD": 20}, order=3).cohort
    >>> result = gs.stats.glm(cohort, "diagnosis + age", permutations=100)
    >>> result.contrast, result.t.shape
    (('diagnosis: AD − CN',), (1284,))
    """
    if not isinstance(permutations, Integral) or not 0 <= permutations <= MOST_PERMUTATIONS or not 0 < alpha < 1:
        raise InputError(
            f"permutations is a whole number up to {MOST_PERMUTATIONS:,}, and alpha lies between 0 and 1; got "
            f"{permutations!r} and {alpha!r}."
        )
    table, formula = (None, table) if isinstance(table, str) and formula is None else (table, formula)
    if formula is None or (table is None and not isinstance(X, Cohort)):
        raise InputError('Call glm(cohort, "diagnosis + age") or glm(X, table, "diagnosis + age").')
    people = X if table is None else aligned_table(X, table)
    model = ModelMatrix.of(people, formula, test, control)
    sample, described = _values(X, surface, feature, regions)
    surface, rows, notes = sample.surface, model.rows, list(model.notes)
    persons, together = (each[rows] for each in _who_is_who(X, people, groups, surface))
    shuffles = Shuffles.of(together, persons, model.sites)
    if not (permutations or shuffles.independent):
        raise InputError(
            f"The {len(rows):,} scans are of {len(set(together)):,} people or families, so only permutations give "
            "right p-values. Allow some, or keep one scan of each."
        )
    if 0 < permutations < 1 / alpha - 1:
        notes.append(f"With {permutations} permutations no p-value can be as small as {alpha:g}.")
    if surface is None and sample.shape[0] > 1000 and not described.get("regions"):
        notes.append("The array has no surface, so there is no TFCE and no cluster. Pass surface=.")
    basis = _Basis.of(model.tested, model.nuisance)
    basis.check(model)
    fit = _Fit.of(sample[rows], model, basis)
    rank, freedom = basis.tested.shape[1], basis.freedom
    p, unknown = special.fdtrc(rank, fit.freedom, np.square(fit.t)), np.full(len(fit.t), np.nan)
    p_fwe = p_tfce = unknown
    if permutations:
        from geosurf.stats.enhancement import Graph

        graph, size = surface and Graph.of(surface, fit.inside), np.abs(fit.t)
        options: dict[str, Any] = {"count": int(permutations), "seed": random_state, "progress": progress}
        null = permute(fit.residuals, basis.tested, basis.nuisance, size, shuffles, graph, **options)
        p_fwe = p_values(size, null.largest)
        p_tfce = p_values(np.abs(graph.enhance(fit.t)) if graph else size, null.largest_enhanced)
        p = p if shuffles.independent else (1 + null.exceeded) / (1 + permutations)
    for note in notes:
        warnings.warn(note, stacklevel=2)

    def everywhere(values: Array, elsewhere: float) -> Array:
        whole = np.full(len(fit.inside), np.nan if values is unknown else elsewhere)
        whole[fit.inside] = values
        return whole

    effect_size = fit.effect * (model.unit if rank == 1 else 1) / fit.sd
    return GroupMap(
        *(everywhere(each, 0.0) for each in (fit.effect, effect_size, fit.t, np.square(fit.t))),
        *(everywhere(each, 1.0) for each in (p, false_discovery_rate(p), p_fwe, p_tfce)),
        formula=formula.strip(),
        contrast=model.contrast,
        variable=model.variable,
        degrees_of_freedom=(rank, freedom),
        n_scans=len(rows),
        n_groups=len(set(together)),
        permutations=int(permutations),
        alpha=alpha,
        surface=surface,
        notes=tuple(notes),
        **described,
    )


def false_discovery_rate(p: Array) -> Array:
    """Benjamini and Hochberg's adjusted p-values."""
    order, adjusted = np.argsort(-p), np.empty_like(p)
    adjusted[order] = np.minimum.accumulate(p[order] * len(p) / np.arange(len(p), 0, -1))
    return adjusted


@dataclass(frozen=True, eq=False)
class _Basis:
    """Orthonormal columns for the nuisance terms, and for what the tested ones add to them."""

    nuisance: Array
    tested: Array
    scale: float
    """Turns the first tested column's coefficient into that of the column as it was given."""

    @classmethod
    def of(cls, tested: Array, nuisance: Array) -> "_Basis":
        constant = np.full((len(tested), 1), len(tested) ** -0.5)
        others = np.hstack([constant, _added(nuisance, constant)])
        added = _added(tested, others)
        lengths = added.T @ tested
        first = float(lengths.flat[np.abs(lengths).argmax()]) if added.size else 1.0
        return cls(others, added * np.sign(first), 1 / abs(first))

    @property
    def freedom(self) -> int:
        return len(self.tested) - self.tested.shape[1] - self.nuisance.shape[1]

    def check(self, model: ModelMatrix) -> None:
        if self.freedom < 2:
            raise InputError(
                f"The formula has {len(self.tested) - self.freedom} coefficients for {len(self.tested)} scans. Use "
                "fewer terms, and check that numbers were not read as categories."
            )
        # The cells of two categories without their main effects sum to the intercept, and lose only that.
        if self.tested.shape[1] < max(1, len(model.contrast) - (" − " not in model.contrast[0])):
            raise InputError(
                f"{some(model.contrast)} follows, in whole or in part, from the formula's other terms or is the same "
                "for all, so its effect can't be told from theirs. Leave out the term that it repeats."
            )


@dataclass(frozen=True, eq=False)
class _Fit:
    """Least squares for the features that are ``inside`` [features]: those on the surface's mask that vary."""

    inside: NDArray[np.bool_]
    effect: Array
    t: Array
    sd: Array
    freedom: Array
    residuals: NDArray[np.float32]
    """[scans, inside] of the nuisance model, of length 1, and 0 where a value is missing."""

    @classmethod
    def of(cls, sample: Sample, model: ModelMatrix, basis: _Basis) -> "_Fit":
        features = np.flatnonzero(sample.surface.mask) if sample.surface else np.arange(sample.shape[0])
        # Less the first scan, so that single precision holds the differences between people.
        first = np.nan_to_num(sample.read(np.arange(1))[0, features, 0])
        values = np.empty((len(sample), len(features)), np.float32 if sample.surface else np.float64)
        for rows in sample.batches():
            values[rows] = sample.read(rows)[..., 0].take(features, axis=1) - first
        results, step = np.zeros((4, len(features))), max(1, _BATCH_VALUES // len(sample))
        for start in range(0, len(features), step):
            block, found = values[:, start : start + step], results[:, start : start + step]
            missing = np.isnan(block)
            gaps = {each: block[:, each].copy() for each in np.flatnonzero(missing.any(axis=0) & ~missing.all(axis=0))}
            found[:], block[:] = _least_squares(np.where(missing, 0, block).astype(float, copy=False), basis)
            for each, column in gaps.items():
                has, found[:, each], block[:, each] = ~missing[:, each], 0, 0
                own = _Basis.of(model.tested[has], model.nuisance[has])
                if own.tested.shape[1] == basis.tested.shape[1] and own.freedom >= 2:
                    found[:, each, None], block[has, each, None] = _least_squares(column[has, None].astype(float), own)
        if not (varies := results[2] > 0).any():
            raise InputError("The values don't vary beyond what the formula explains, so there is nothing to test.")
        inside, count = np.zeros(sample.shape[0], bool), int(varies.sum())
        inside[features[varies]] = True
        for row in values if count < len(features) else ():  # in place, since a copy would double the memory
            row[:count] = row[varies]
        effect, t, sd, freedom = results[:, varies]
        return cls(inside, effect, t, sd, freedom, values[:, :count].astype(np.float32, copy=False))


def _least_squares(values: Array, basis: _Basis) -> tuple[Array, Array]:
    """[4, features] the effect, t, residual SD and degrees of freedom; and the nuisance model's unit residuals."""
    total = np.einsum("sf,sf->f", values, values)
    values -= basis.nuisance @ (basis.nuisance.T @ values)
    squares, fitted, rank = np.einsum("sf,sf->f", values, values), basis.tested.T @ values, basis.tested.shape[1]
    varies = squares > 1e-12 * total
    explained = fitted[0] if rank == 1 else np.linalg.norm(fitted, axis=0)
    sd = np.sqrt(np.maximum(squares - explained**2, 1e-14 * squares) / basis.freedom) * varies
    t = np.divide(explained / np.sqrt(rank), sd, out=np.zeros_like(sd), where=varies)
    effect = explained * (basis.scale if rank == 1 else len(values) ** -0.5)
    values *= varies / np.sqrt(squares.clip(1e-300))
    return np.array([effect, t, sd, np.full(len(t), basis.freedom)]), values


def _added(columns: Array, known: Array) -> Array:
    """An orthonormal basis of what ``columns`` add to the orthonormal ``known``."""
    columns = columns / np.linalg.norm(columns, axis=0).clip(1e-300)
    for _ in range(2):  # once more removes the rounding of the first time
        columns = columns - known @ (known.T @ columns)
    basis, lengths, _ = np.linalg.svd(columns, full_matrices=False)
    return basis[:, lengths > 1e-9]


def _values(X: Any, surface: Mesh | None, feature: str | None, regions: bool) -> tuple[Sample, dict[str, Any]]:
    """The values with one channel, and what the result says of them."""
    if isinstance(X, Cohort) and (regions or is_table(X)):
        sample, described = _values(regional_values(X, feature), None, None, True)
        return sample, described | {"feature": feature or "", "simulated": X.simulated}
    if isinstance(X, Cohort):
        if (name := feature or X.features[0]) not in X.features:
            raise InputError(f"The cohort has no feature {name!r}. It has {', '.join(X.features)}.")
        channel = [X.features.index(name)]
        sample = Sample(lambda rows: X.read(rows)[..., channel], (X.shape[1], 1), np.arange(len(X)), X.surface)
        return sample, {"feature": name, "atlas": X.atlas, "simulated": X.simulated}
    array, named = as_numbers(X), isinstance(X, pd.DataFrame)
    if array.ndim == 3 and array.shape[2] > 1:
        raise InputError(f"The array has {array.shape[2]} channels. Test one at a time, as X[..., 0].")
    array = array.reshape(len(array), -1, 1)
    surface = None if named and surface is None else surface_of(array.shape[1], surface)
    names = tuple(map(str, X.columns)) if named else ()
    return Sample(array.__getitem__, array.shape[1:], np.arange(len(array)), surface), {"regions": names}


def _who_is_who(X: Any, people: People, groups: Any, surface: Mesh | None) -> tuple[Rows, Rows]:
    """[scans] each one's person, and the set of scans with which it moves."""
    if isinstance(groups, str) and isinstance(people, pd.DataFrame):
        groups = people[require_column(people, groups)]
    together = people_of(X if surface or isinstance(X, Cohort) else np.arange(len(X))[:, None], groups)
    persons = X.identity().persons if isinstance(X, Cohort) else np.arange(len(X))
    if isinstance(people, pd.DataFrame):
        id = find_column(people, "id") or "row"
        named = from_table(people if id != "row" else people.assign(row=np.arange(len(people))), id)
        persons, together = connect(persons, named.persons), connect(together, named.groups)
    return persons, together
