"""Finding kinds of patient from the Gram matrix of patients and controls, one row a person.

A patient is taken to be a control plus a non-negative mix of a few patterns. What the controls can't explain of the
patients then has one large eigenvalue for each pattern, and the patients of one kind point the same way.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, special

from geosurf.privacy import FEWEST_PEOPLE

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]

SHARPNESS = 1.5
"""A subtype's score has this SD among the controls. Memberships are the softmax of the scores."""
_PERMUTATIONS, _RESAMPLES, _STARTS = 40, 20, 10
# To split the patients at all, and to split them further, an eigenvalue must exceed chance by so many of chance's SD,
# and by this share of the main pattern's excess: in a large study even slight variation stands out.
_FIRST, _FURTHER = (2.0, 0.12), (0.5, 0.05)
# Where the kernel has a mean diagonal of 1: the variance of the intercept, and that of the noise in two regressions.
_INTERCEPT, _NOISE_OF_CONTROLS, _NOISE_OF_MEMBERS = 10.0, 0.03, 0.2


def count_subtypes(kernel: Floats, is_patient: Mask, most: int) -> int:
    """How many eigenvalues exceed those of people who are called patients at random (parallel analysis)."""
    most = min(most, int(is_patient.sum() / (1.5 * FEWEST_PEOPLE)))
    if most < 2 or (~is_patient).sum() < FEWEST_PEOPLE:
        return 1
    values = linalg.eigvalsh(_unexplained(kernel, is_patient))[::-1]
    heights = np.array([values[number] / values[number:].mean() for number in range(most)])
    random, chance = np.random.default_rng(0), np.empty(_PERMUTATIONS)
    for draw in range(_PERMUTATIONS):
        gram = _unexplained(kernel, random.permutation(is_patient))
        gram -= gram.mean(axis=0)
        gram -= gram.mean(axis=1, keepdims=True)
        top = linalg.eigvalsh(gram, subset_by_index=[len(gram) - 1] * 2)[0]
        chance[draw] = top / max(gram.trace() / (len(gram) - 1), 1e-12)
    excess = heights - chance.mean()
    needed = (np.array([_FIRST] + [_FURTHER] * (most - 2)) * [chance.std(ddof=1), excess[0]]).max(axis=1)
    return 1 + int(np.cumprod(excess[1:] > needed).sum())


def memberships(kernel: Floats, is_patient: Mask, rows: NDArray[np.int64], count: int) -> Floats:
    """[scans, subtypes] shares that sum to 1, learned from the scans ``rows``, with the largest subtype first.

    There are fewer than ``count`` subtypes if one would have fewer than five people.
    """
    if count < 2 or is_patient[rows].sum() < count * FEWEST_PEOPLE or (~is_patient[rows]).sum() < 2:
        return np.ones((len(kernel), 1)) if count < 2 else memberships(kernel, is_patient, rows, count - 1)
    own, patients = kernel[np.ix_(rows, rows)], is_patient[rows]
    gram = _unexplained(own, patients)
    values, vectors = linalg.eigh(gram, subset_by_index=[len(gram) - count, len(gram) - 1])
    targets = np.zeros((len(rows), count))
    targets[patients] = _directions(vectors * np.sqrt(values.clip(0)))
    precision = linalg.inv(own + _INTERCEPT + _NOISE_OF_MEMBERS * max(1, len(own) / 200) * np.eye(len(own)))
    # Each person is judged without themselves: a regression reproduces its own targets, so nobody would ever move.
    for _ in range(3):
        dual = precision @ targets
        scores = (kernel[:, rows] + _INTERCEPT) @ dual
        scores[rows] = targets - dual / precision.diagonal()[:, None]
        controls = scores[rows[~patients]]
        shares = special.softmax(SHARPNESS * (scores - controls.mean(axis=0)) / (controls.std(axis=0) + 1e-9), axis=1)
        targets = shares[rows] * patients[:, None]
    sizes = np.bincount(targets[patients].argmax(axis=1), minlength=count)
    if sizes.min() < FEWEST_PEOPLE:
        return memberships(kernel, is_patient, rows, count - 1)
    return shares[:, np.argsort(-sizes, kind="stable")]


def stability(kernel: Floats, is_patient: Mask, rows: NDArray[np.int64], shares: Floats) -> Floats:
    """[subtypes] the mean Jaccard index with the most alike subtype found in 80% of the people (after Hennig 2007)."""
    count, patients, random = shares.shape[1], rows[is_patient[rows]], np.random.default_rng(0)
    if count < 2:
        return np.ones(1)
    members, found = np.eye(count)[shares[patients].argmax(axis=1)], []
    for _ in range(_RESAMPLES):
        again = memberships(kernel, is_patient, random.permutation(rows)[: round(0.8 * len(rows))], count)
        others = np.eye(count)[again[patients].argmax(axis=1)]
        both = members.T @ others
        found.append((both / (members.sum(axis=0)[:, None] + others.sum(axis=0) - both)).max(axis=1))
    return np.asarray(np.mean(found, axis=0))


def _unexplained(kernel: Floats, is_patient: Mask) -> Floats:
    """[patients, patients] the correlations between what is left of the patients after regression on the controls."""
    kernel, is_control = kernel + _INTERCEPT, ~is_patient
    # Hundreds of controls span nearly all that smooth maps can be, and unshrunk would explain the patterns away too.
    noise = _NOISE_OF_CONTROLS * max(1, is_control.sum() / 100) ** 2
    among = kernel[is_control][:, is_control] + noise * np.eye(is_control.sum())
    explained = linalg.solve_triangular(
        linalg.cholesky(among, lower=True), kernel[is_control][:, is_patient], lower=True
    )
    gram = kernel[is_patient][:, is_patient] - explained.T @ explained
    sizes = np.sqrt(gram.diagonal().clip(1e-12))
    return np.asarray(gram / sizes / sizes[:, None])


def _directions(points: Floats) -> Floats:
    """[points, K] each point's length along the nearest of K rays from the origin, and 0 for the others (k-means)."""
    random, count = np.random.default_rng(0), points.shape[1]
    # The starts follow from the points' lengths, so that they don't depend on the order of the rows.
    longest = np.argsort(-np.square(points).sum(axis=1))[: max(count, len(points) // 2)]
    rays = points[np.array([random.choice(longest, count, replace=False) for _ in range(_STARTS)])]
    for _ in range(15):
        along = points @ (rays / (np.linalg.norm(rays, axis=2, keepdims=True) + 1e-12)).transpose(0, 2, 1)
        lengths = along.clip(0) * (along == along.max(axis=2, keepdims=True))
        rays = lengths.transpose(0, 2, 1) @ points
    return np.asarray(lengths[np.square(lengths).sum(axis=(1, 2)).argmax()])
