"""The gap between predicted and true age, without the bias that regression to the mean gives it."""

import numpy as np
from numpy.typing import ArrayLike, NDArray


def corrected_gap(age: ArrayLike, predicted: ArrayLike, people: ArrayLike, reference: ArrayLike) -> NDArray[np.float64]:
    """Each scan's age gap, less the gap that a line through *other* people expects at that age.

    A model makes the young older and the old younger, so that the plain gap follows age.

    Parameters
    ----------
    age, predicted
        [scans] in years. The predictions are held-out ones.
    people
        [scans] the person or family of each scan, which is left out of its own line.
    reference
        [scans] True for those whom the line is fitted to, such as the controls.

    Returns
    -------
    [scans] years; positive where the brain looks older than others of that age.

    Examples
    --------
    >>> age = np.array([20.0, 30, 40, 50, 60])
    >>> corrected_gap(age, 20 + age / 2 + [0, 0, 0, 0, 3], range(5), age < 60).round(6).tolist()[-1]
    3.0
    """
    age, person = np.asarray(age, dtype=float), np.unique(people, return_inverse=True)[1]
    gap, x = np.asarray(predicted) - age, age - age.mean()
    terms = np.column_stack([np.ones_like(x), x, x * x, gap, x * gap]) * np.asarray(reference)[:, None]
    own = np.zeros((person.max() + 1, terms.shape[1]))
    np.add.at(own, person, terms)
    count, *sums = (terms.sum(axis=0) - own[person]).T
    mean_x, mean_xx, mean_gap, mean_product = sums / count
    variance = mean_xx - mean_x**2
    slope = np.divide(mean_product - mean_x * mean_gap, variance, out=np.zeros_like(x), where=variance > 1e-9)
    return gap - mean_gap - slope * (x - mean_x)
