"""Scans on their way into a network: shuffled for training, or encoded for a head's hooks and for validation."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, distributed

from geosurf.data.batch import Batch
from geosurf.data.cohort import Cohort
from geosurf.heads.base import Examples
from geosurf.models.processes import Processes
from geosurf.models.trained import TrainedModel
from geosurf.nn.tokens import Tokens
from geosurf.tasks.base import Values


@dataclass(frozen=True)
class Scans(Examples):
    """Some rows of a cohort with their targets. Iterating encodes them, which makes this a head's ``Examples``."""

    model: TrainedModel
    cohort: Cohort
    rows: NDArray[np.int64]
    all_values: Values
    """[scans of the whole cohort, ...] the targets as the task reads them."""
    groups: Tensor
    """[scans of the whole cohort] each one's person."""
    all_weights: Tensor
    all_covariates: Tensor
    """[scans of the whole cohort, T] the terms of the covariates that are inputs."""
    processes: Processes
    bf16: bool = False

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def values(self) -> Values:
        return self.all_values[self.rows]

    @property
    def labels(self) -> Tensor:
        return self.model.task.labels(self.values)

    @property
    def people(self) -> Tensor:
        return self.groups[self.rows]

    @property
    def persons(self) -> NDArray[np.int64]:
        """[scans] a number for each person, where :attr:`people` has one for all who must stay together."""
        return self.cohort.identity().persons[self.rows]

    @property
    def weights(self) -> Tensor:
        return self.all_weights[self.rows]

    @property
    def covariates(self) -> Tensor:
        return self.all_covariates[self.rows]

    def take(self, positions: Tensor) -> "Scans":
        return replace(self, rows=self.rows[positions.numpy()])

    def maps(self) -> Iterator[Tensor]:
        """Batches of the network's inputs, on the CPU."""
        for start in range(0, len(self), self.model.batch_size):
            yield self.model.read(self.cohort, self.rows[start : start + self.model.batch_size])

    def __iter__(self) -> Iterator[tuple[Tokens, Tensor, Tensor]]:
        """Each process encodes its share of a batch and receives the others', so a head sees every scan once."""
        device, count = self.model.device, self.processes.count
        size = self.model.batch_size * count
        for start in range(0, len(self), size):
            rows = self.rows[start : start + size]
            own = np.resize(rows, (count, -(-len(rows) // count)))[self.processes.rank]
            with torch.no_grad(), torch.autocast(device.type, torch.bfloat16, enabled=self.bf16):
                tokens = self.model.net.encode(self.model.read(self.cohort, own).to(device))
            labels = self.model.task.labels(self.all_values[rows])
            gathered = tokens.map(partial(self._gather, count=len(rows)))
            yield gathered, labels.to(device), torch.as_tensor(rows, device=device)

    def count_batches(self, batch_size: int) -> int:
        count = self.processes.count
        return min(-(-len(self) // (batch_size * count)), len(self) // count)

    def shuffled(self, batch_size: int, random: np.random.Generator) -> Iterator[Batch]:
        """This process's batches for one epoch, of nearly equal size."""
        for rows in np.array_split(random.permutation(self.rows), self.count_batches(batch_size)):
            own = replace(self, rows=np.sort(rows[self.processes.rank :: self.processes.count]))
            maps, targets = self.model.read(self.cohort, own.rows), self.model.task.encode(own.values)
            yield Batch(maps, own.covariates, targets, own.weights, torch.from_numpy(own.rows))

    def _gather(self, part: Tensor, count: int) -> Tensor:
        part = part.float().contiguous()
        if self.processes.count == 1:
            return part
        parts = [torch.empty_like(part) for _ in range(self.processes.count)]
        distributed.all_gather(parts, part)
        return torch.cat(parts)[:count]
