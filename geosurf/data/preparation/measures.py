"""A scan as a loader gives it, with the few numbers by which it is compared with the others."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

MEASURES = ("mean", "spread", "roughness", "likeness to the template")


@dataclass(frozen=True)
class Loaded:
    """``values`` [V, C] or [sides, V, C], and ``measures`` [C, sides, MEASURES]. With ``problems`` they are void."""

    values: NDArray[np.float32]
    measures: NDArray[np.float64]
    problems: list[str]


def sample_edges(edges: NDArray[np.int64], mask: NDArray[np.bool_]) -> NDArray[np.int64]:
    """[2, E] the ends of about 5,000 of the ``edges`` inside ``mask``."""
    edges = edges[mask[edges].all(axis=1)]
    return np.array(edges[:: max(1, len(edges) // 5000)].T, order="C")


def measure(values: NDArray[np.float32], edges: NDArray[np.int64]) -> tuple[float, ...]:
    """A map's mean, standard deviation, and root mean square difference between the ends of ``edges`` [2, E]."""
    start, end = (values.take(vertices) for vertices in edges)
    mean = start.mean()
    return float(mean), *(float(np.linalg.norm(gap) / np.sqrt(len(gap))) for gap in (start - mean, start - end))
