"""Taking the effects of age, sex, site or other covariates out of the maps."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import linalg

from geosurf.data.cohort import Cohort
from geosurf.data.covariates import Covariate, columns_for
from geosurf.errors import InputError
from geosurf.io import find_column
from geosurf.mesh.mesh import Mesh

# With fewer, a level's effect would be close to one person's own maps, in a model that can be shared.
MIN_PER_LEVEL = 3
_DEGREES = 10
_BATCH_VALUES = 4_000_000
_STORED = "adjustment.effects"


@dataclass(frozen=True, eq=False)
class Adjustment:
    """``maps − terms · effects``: each scan as if it had the average control's covariates, in the maps' own units."""

    covariates: tuple[Covariate, ...]
    effects: NDArray[np.float32]
    """[terms, V, C] the change for one SD of a number, or a level's difference from the average control."""

    @classmethod
    def fit(
        cls, cohort: Cohort, names: str | Sequence[str], targets: Any, rows: Any, *, denoise: bool = True
    ) -> "Adjustment":
        """Regress the maps of the controls among the training ``rows`` (of all, without a control class) on ``names``.

        Each person counts once, however many scans they have. The controls' effects are free of disease, but their
        sampling error is subtracted from every scan of a site, and a model reads that as easily as the site itself.
        ``denoise`` therefore compares them with the effects among all the training people, whose error no model can
        use, and keeps the difference, which is the disease, only at the spatial scales where it exceeds the error.
        """
        training = cohort[rows]
        is_control = np.ones(len(training), bool) if targets.control is None else targets.values[rows] == 0
        controls = training[is_control]
        who = "training people" if targets.control is None else "training controls"
        wanted = [name.strip() for name in names.split(",")] if isinstance(names, str) else names
        covariates = tuple(dict.fromkeys(Covariate.learn(controls, name) for name in wanted))
        _check(covariates, training, controls, targets.name, who)
        terms = _terms(covariates, training)
        own = _Regression.of(terms, training.ids, is_control)
        freedom = _degrees_of_freedom(covariates, terms[is_control] - own.centre, len(set(controls.ids)), who)
        mean, slopes = own.fit(training)
        # A level's effect is its contrast with the average control. A number is centred on that control instead.
        contrasts = linalg.block_diag(*_contrasts(covariates, own.centre))
        effects = np.tensordot(contrasts, slopes, 1)
        if denoise and not is_control.all():
            pooled = _Regression.of(terms, training.ids, np.ones_like(is_control))
            anchor = np.tensordot(contrasts, pooled.fit(training)[1], 1)
            bands, noise = _Bands.of(cohort.surface, mean), np.zeros(1)
            for batch in _batches(training, np.flatnonzero(is_control)):
                residuals = training.read(batch) - mean - np.tensordot(terms[batch] - own.centre, slopes, 1)
                noise = noise + np.tensordot(own.weights[batch], bands.power(residuals), 1)
            # A person's scans are taken to share their error.
            shares = pd.DataFrame((contrasts @ (own.operator - pooled.operator)).T).groupby(training.ids).sum()
            variance = np.square(shares.to_numpy()).sum(axis=0) / freedom
            effects = anchor + bands.shrink(effects - anchor, variance[:, None, None] * noise)
        return cls(_recentred(covariates, own.centre), (effects * cohort.surface.mask[:, None]).astype(np.float32))

    def terms(self, cohort: Cohort) -> NDArray[np.float64]:
        """[scans, terms]. Raises if a scan lacks a covariate, or comes from a site that is not known here."""
        return _terms(self.covariates, cohort)

    def apply(self, maps: NDArray[np.float32], terms: NDArray[np.float64]) -> NDArray[np.float32]:
        """Adjusted copies of ``maps`` [scans, V, C], given the same scans' rows of :meth:`terms`."""
        return maps - np.tensordot(terms.astype(np.float32), self.effects, 1)

    def stored(self) -> tuple[list[dict[str, Any]], dict[str, NDArray[np.float32]]]:
        """What JSON holds, and the arrays by name. Neither says anything of one person."""
        return [asdict(covariate) for covariate in self.covariates], {_STORED: self.effects}

    @classmethod
    def restore(cls, description: Sequence[Mapping[str, Any]], arrays: dict[str, Any]) -> "Adjustment":
        """The inverse of :meth:`stored`. It takes its own entry out of ``arrays``."""
        covariates = tuple(Covariate(**{**each, "levels": tuple(each["levels"])}) for each in description)
        return cls(covariates, np.asarray(arrays.pop(_STORED)))


@dataclass(frozen=True)
class _Regression:
    """Least squares on some of a cohort's scans, as weights on their maps, so that these can pass a batch at a time."""

    weights: NDArray[np.float64]
    """[scans] give the mean over people."""
    centre: NDArray[np.float64]
    """[terms] that mean of the terms."""
    operator: NDArray[np.float64]
    """[terms, scans] gives the slopes."""

    @classmethod
    def of(cls, terms: NDArray[np.float64], ids: NDArray[np.str_], used: NDArray[np.bool_]) -> "_Regression":
        _, person, scans = np.unique(ids[used], return_inverse=True, return_counts=True)
        weights = np.zeros(len(ids))
        weights[used] = 1 / scans[person] / len(scans)
        centre, roots = weights @ terms, np.sqrt(weights)
        return cls(weights, centre, linalg.pinv((terms - centre) * roots[:, None], atol=1e-7) * roots)

    def fit(self, cohort: Cohort) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """The mean [V, C] and the slopes [terms, V, C]."""
        both = np.vstack([self.weights, self.operator])
        sums = np.zeros((len(both), *cohort.shape[1:]))
        for batch in _batches(cohort, np.flatnonzero(self.weights)):
            sums += np.tensordot(both[:, batch], cohort.read(batch), 1)
        return sums[0], sums[1:]


def _batches(cohort: Cohort, rows: NDArray[np.int64]) -> Iterator[NDArray[np.int64]]:
    size = max(1, _BATCH_VALUES // (cohort.shape[1] * cohort.shape[2]))
    return (rows[start : start + size] for start in range(0, len(rows), size))


def _terms(covariates: Sequence[Covariate], cohort: Cohort) -> NDArray[np.float64]:
    if absent := [each.name for each in covariates if find_column(cohort.table, each.name) is None]:
        raise InputError(
            f"The model adjusts the maps for {', '.join(each.name for each in covariates)}, but the cohort has no "
            f"column for {', '.join(absent)}. Add it to the table from which the cohort is prepared."
        )
    parts, problems = [each.matrix(cohort) for each in covariates], []
    for covariate, part in zip(covariates, parts, strict=True):
        if not (unusable := np.isnan(part[:, 0])).any():
            continue
        values, name = covariate.values(cohort), covariate.name
        if (empty := values.isna().to_numpy()).any():
            problems.append(f"{name} is empty for {_few(cohort.ids[empty])}. Fill it in, or leave those scans out.")
        if (unknown := unusable & ~empty).any():
            problems.append(
                f"{_few(cohort.ids[unknown])}: the adjustment has seen no one with {name} {_few(values[unknown])}, "
                f"so it can't tell that {name} from disease. It knows {_few(covariate.levels)}. Train with controls of "
                f"that {name}, or without adjusting for {name}."
            )
    if problems:
        raise InputError.listing(problems)
    return np.hstack(parts)


def _few(values: Any) -> str:
    distinct = list(dict.fromkeys(values))
    return ", ".join(distinct[:5]) + (f" and {len(distinct) - 5:,} more" if len(distinct) > 5 else "")


def _check(covariates: Sequence[Covariate], training: Cohort, controls: Cohort, target: str, who: str) -> None:
    problems = [] if covariates else ["Name at least one column to adjust for, such as age, sex or site."]
    for covariate in covariates:
        name, values = covariate.name, covariate.values(controls)
        if target in columns_for(training, name):
            problems.append(f"{target} is the target, so the maps can't be adjusted for it.")
        elif covariate.levels:
            people = pd.Series(controls.ids).groupby(values).nunique()
            people = people.reindex(covariate.values(training).dropna().unique(), fill_value=0)
            if len(rare := people[people < MIN_PER_LEVEL].sort_values()):
                problems.append(
                    f"Adjusting for {name} needs at least {MIN_PER_LEVEL} {who} of each {name}, or its effect can't be "
                    f"told from a person's own; too few are in {_few(f'{level} ({n})' for level, n in rare.items())}. "
                    "Merge small groups in a new column and adjust for that, or leave those scans out."
                )
        elif values.nunique() == 1:
            problems.append(f"{name} is {values.max():g} for all {who}, so its effect is unknown. Don't adjust for it.")
    if problems:
        raise InputError.listing(problems)


def _degrees_of_freedom(covariates: Sequence[Covariate], centred: NDArray[np.float64], people: int, who: str) -> float:
    """The share of them that the regression leaves to its residuals. Raises if the effects can't be told apart."""
    free = np.cumsum([len(each.terms) - bool(each.levels) for each in covariates])
    if people < 2 * (free[-1] + 1):
        raise InputError(
            f"There are {people} {who}, and this adjustment needs at least {2 * (free[-1] + 1)}. Adjust for less."
        )
    for number, end in enumerate(np.cumsum([len(each.terms) for each in covariates])):
        if np.linalg.matrix_rank(centred[:, :end], tol=1e-6 * np.sqrt(len(centred))) < free[number]:
            raise InputError(
                f"Among the {who}, {covariates[number].name} follows, in whole or in part, from "
                f"{', '.join(each.name for each in covariates[:number])}, so their effects can't be told apart. "
                "Adjust for one of them only."
            )
    return float(1 - (free[-1] + 1) / people)


def _own_parts(covariates: Sequence[Covariate], centre: NDArray[np.float64]) -> Iterator[tuple[Covariate, Any]]:
    return zip(covariates, np.split(centre, np.cumsum([len(each.terms) for each in covariates])[:-1]), strict=True)


def _contrasts(covariates: Sequence[Covariate], centre: NDArray[np.float64]) -> list[NDArray[np.float64]]:
    return [np.eye(len(own)) - own * bool(each.levels) for each, own in _own_parts(covariates, centre)]


def _recentred(covariates: Sequence[Covariate], centre: NDArray[np.float64]) -> tuple[Covariate, ...]:
    """The covariates with each number's mean taken over people, not scans."""
    return tuple(
        each if each.levels else Covariate(each.name, (), float(each.mean + own[0] * each.scale), each.scale)
        for each, own in _own_parts(covariates, centre)
    )


@dataclass(frozen=True)
class _Bands:
    """Orthogonal parts of a map, from its overall level down to fine detail.

    The first band holds each hemisphere's offset. The next ones each add a degree of polynomials in the vertices'
    coordinates, which on a sphere are the spherical harmonics. Then come multiples of the mean map, and all the rest.
    """

    mask: NDArray[np.bool_]
    basis: NDArray[np.float32]
    """[cortical vertices, K] orthonormal."""
    starts: NDArray[np.int64]

    @classmethod
    def of(cls, surface: Mesh, mean: NDArray[np.float64]) -> "_Bands":
        mask, part = surface.mask, np.repeat(np.eye(surface.n_parts), surface.part.n_vertices, axis=0)
        position = surface.vertices[mask] - surface.vertices[mask].mean(axis=0)
        position /= np.abs(position).max()
        bands = [linalg.orth(part[mask])]
        for _ in range(_DEGREES):
            raised = (bands[-1][:, :, None] * position[:, None]).reshape(len(position), -1)
            bands.append(_beyond(raised, bands))
        bands.append(_beyond(mean[mask] / np.linalg.norm(mean[mask], axis=0).clip(1e-30), bands))
        bands = [band for band in bands if band.size]
        sizes = [band.shape[1] for band in bands]
        return cls(mask, np.hstack(bands).astype(np.float32), np.cumsum([0, *sizes[:-1]]))

    def _split(self, maps: NDArray[Any]) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """[n, C, cortical vertices] the maps, and [n, C, K] their coordinates in the basis."""
        values = np.ascontiguousarray(maps[:, self.mask].transpose(0, 2, 1), dtype=np.float32)
        return values, np.tensordot(values, self.basis, 1)

    def power(self, maps: NDArray[Any]) -> NDArray[np.float64]:
        """[n, C, bands] sums of squares."""
        values, coordinates = self._split(maps)
        smooth = np.add.reduceat(coordinates.astype(float) ** 2, self.starts, axis=2)
        rest = np.square(values).sum(axis=2, keepdims=True, dtype=float) - smooth.sum(axis=2, keepdims=True)
        return np.concatenate([smooth, rest.clip(0)], axis=2)

    def shrink(self, maps: NDArray[np.float64], noise: NDArray[np.float64]) -> NDArray[np.float64]:
        """``maps`` with each band scaled by the share of its power that exceeds ``noise`` [n, C, bands].

        That is James and Stein's rule, but a band needs twice the noise to be kept at all: on real brains a band has
        few independent values, and often exceeds its expected noise by chance.
        """
        share = 1 - noise / self.power(maps).clip(1e-30)
        keep = np.where(share > 0.5, share, 0)
        values, coordinates = self._split(maps)
        of_column = np.repeat(keep[..., :-1], np.diff([*self.starts, self.basis.shape[1]]), axis=2)
        kept = keep[..., -1:] * values + np.tensordot((of_column - keep[..., -1:]) * coordinates, self.basis.T, 1)
        shrunk = np.zeros_like(maps)
        shrunk[:, self.mask] = kept.transpose(0, 2, 1)
        return shrunk


def _beyond(vectors: NDArray[np.float64], earlier: Sequence[NDArray[np.float64]]) -> NDArray[np.float64]:
    """An orthonormal basis of what ``vectors``, of length up to 1, add to the orthonormal ``earlier``."""
    known = np.hstack(earlier)
    vectors = vectors - known @ (known.T @ vectors)
    power, directions = np.linalg.eigh(vectors.T @ vectors)
    return vectors @ (directions[:, power > 1e-6] / np.sqrt(power[power > 1e-6]))
