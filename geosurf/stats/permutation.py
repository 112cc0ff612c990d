"""The null distribution of a map, by Freedman and Lane's permutation of the nuisance model's residuals."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

from geosurf.errors import InputError
from geosurf.progress import track
from geosurf.stats.curves import Array
from geosurf.stats.sample import Rows

if TYPE_CHECKING:
    from geosurf.stats.enhancement import Graph

FEWEST_UNITS = 8
_BATCH_VALUES = 6_000_000
_LARGEST_BATCH = 50


@dataclass(frozen=True, eq=False)
class Shuffles:
    """The rearrangements under which, with no effect, the data are as likely as they were.

    A person's or a family's scans move as one block, in their order, to the place of a block with as many people and
    scans at the same site. Such a block may also change its sign, which is all that one of a kind can do. So nothing
    is assumed of how a block's scans depend on each other (Winkler et al. 2014, 2015).
    """

    blocks: list[Rows]
    """For each kind of block, [blocks, scans in each] their rows."""

    @classmethod
    def of(cls, groups: Rows, persons: Rows, sites: Rows) -> "Shuffles":
        """Each argument is [scans]. Raises if the groups are too few to permute."""
        if (count := len(np.unique(groups))) < FEWEST_UNITS and count < len(groups):
            raise InputError(
                f"The {len(groups):,} scans are of only {count} people or families, whose scans are not independent. "
                f"Permuting them takes at least {FEWEST_UNITS}. Add people, or check the columns of ids and families."
            )
        # In a site of one or two, nobody would move.
        sites = np.where(np.bincount(sites)[sites] < 4, -1, sites)
        order = np.lexsort([persons, groups])
        kinds: dict[Any, list[Rows]] = {}
        for rows in np.split(order, np.flatnonzero(np.diff(groups[order])) + 1):
            members = tuple(pd.factorize(persons[rows])[0]) if len(rows) > 1 else ()
            kinds.setdefault((members, tuple(sites[rows])), []).append(rows)
        return cls([np.array(each) for each in kinds.values()])

    @property
    def independent(self) -> bool:
        """Whether each scan is of another person and family."""
        return all(each.shape[1] == 1 for each in self.blocks)

    def draw(self, random: np.random.Generator, count: int) -> tuple[Rows, NDArray[np.float32]]:
        """[count, scans] the row that takes each place, and its sign."""
        scans = sum(each.size for each in self.blocks)
        rows, signs = np.empty((count, scans), np.int64), np.ones((count, scans), np.float32)
        for each in self.blocks:
            rows[:, each] = each[random.permuted(np.tile(np.arange(len(each)), (count, 1)), axis=1)]
            if each.shape[1] > 1:
                signs[:, each] = random.choice([-1, 1], (count, len(each), 1))
        return rows, signs


@dataclass(frozen=True, eq=False)
class NullDistribution:
    """What permutations give for the statistic √F, which is |t| for a single contrast."""

    largest: Array
    """[permutations] over the whole map."""
    largest_enhanced: Array
    """[permutations] after TFCE, or the same as ``largest`` without a surface."""
    exceeded: Rows
    """[features] how often a feature's observed value was reached; only counted where scans are not independent."""


def permute(
    residuals: NDArray[np.float32],
    tested: Array,
    nuisance: Array,
    observed: Array,
    shuffles: Shuffles,
    graph: "Graph | None",
    *,
    count: int,
    seed: int | None,
    progress: bool,
) -> NullDistribution:
    """``residuals`` [scans, features] of the nuisance model have length 1, and ``observed`` [features] is √F.

    ``tested`` and ``nuisance`` together are orthonormal, and the intercept comes first in ``nuisance``. Permuting them
    is the same as permuting the residuals, so a batch of fits is one matrix product.
    """
    rank, freedom = tested.shape[1], len(tested) - tested.shape[1] - nuisance.shape[1]
    # Residuals sum to 0 in any order, unless signs change.
    basis = np.hstack([tested, nuisance[:, shuffles.independent :]]).T.astype(np.float32)
    size = int(np.clip(_BATCH_VALUES // (len(basis) * max(residuals.shape)), 1, _LARGEST_BATCH))
    entropy, threshold = int(np.random.default_rng(seed).integers(2**63)), (observed * (1 - 1e-5)).astype(np.float32)

    def batch(start: int) -> tuple[Any, Any, Any]:
        rows, signs = shuffles.draw(np.random.default_rng([entropy, start]), min(size, count - start))
        moved = (basis[:, rows] * signs).transpose(1, 0, 2).reshape(-1, len(residuals))
        largest, enhanced, exceeded = np.empty(len(rows)), np.empty(len(rows)), np.zeros(len(observed), np.int64)
        for number, fit in enumerate((moved @ residuals).reshape(len(rows), len(basis), -1)):
            unexplained = np.maximum(1 - np.einsum("pf,pf->f", fit, fit), np.float32(1e-7))
            explained = fit[0] if rank == 1 else np.sqrt(np.einsum("pf,pf->f", fit[:rank], fit[:rank]))
            statistic = explained * np.sqrt(np.float32(freedom / rank) / unexplained)
            largest[number] = max(statistic.max(), -statistic.min())
            enhanced[number] = graph.largest(statistic) if graph else largest[number]
            if not shuffles.independent:
                exceeded += np.abs(statistic) >= threshold
        return largest, enhanced, exceeded

    starts = range(0, count, size)
    null = NullDistribution(np.empty(count), np.empty(count), np.zeros(len(observed), np.int64))
    results = track(_in_threads(batch, starts), "Permuting", total=len(starts), show=progress)
    for start, (largest, enhanced, exceeded) in zip(starts, results, strict=True):
        null.largest[start : start + size], null.largest_enhanced[start : start + size] = largest, enhanced
        null.exceeded[:] += exceeded
    return null


def p_values(observed: Array, null: Array) -> Array:
    """The share of permutations that reach each observed value, counting the data as one of them."""
    reached = len(null) - np.searchsorted(np.sort(null), observed * (1 - 1e-4))
    return (1 + reached) / (1 + len(null))


def _in_threads(work: Any, items: range) -> Iterator[Any]:
    """``map``, on as many threads as BLAS would use, and with no more results in memory than that."""
    blas = ThreadpoolController().select(user_api="blas")
    threads = max((each["num_threads"] for each in blas.info()), default=1)
    pending: deque[Future[Any]] = deque()
    with blas.limit(limits=1), ThreadPoolExecutor(threads) as pool:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > threads:
                yield pending.popleft().result()
        yield from (each.result() for each in pending)
