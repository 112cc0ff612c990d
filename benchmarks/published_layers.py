"""The mesh networks in their published forms, written from the papers and on torch-geometric, as peers to time."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch_geometric import nn as geometric
from torch_geometric.data import Batch
from torch_geometric.transforms import Cartesian

import geosurf as gs
from geosurf.nn.spherical import one_ring


class GatherLinear(nn.Module):
    """Gather every neighbourhood, then one linear layer: the convolution of SpiralNet++ and the Spherical U-Net."""

    def __init__(self, table: np.ndarray, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.register_buffer("table", torch.tensor(table))
        self.linear = nn.Linear(table.shape[1] * in_channels, out_channels)

    def forward(self, x: Tensor) -> Tensor:
        return self.linear(x.index_select(1, self.table.flatten()).view(len(x), len(self.table), -1))


class OnGraph(nn.Module):
    """A torch-geometric layer on a batch joined into one graph. The joined edges are made once for a batch size."""

    def __init__(self, mesh: gs.Mesh, conv: nn.Module) -> None:
        super().__init__()
        self.mesh, self.conv = mesh, conv
        self.graphs: dict[int, list[Tensor]] = {}

    def forward(self, x: Tensor) -> Tensor:
        if len(x) not in self.graphs:
            graph = Batch.from_data_list([Cartesian()(self.mesh.to_pyg())] * len(x)).to(x.device)
            with_attributes = isinstance(self.conv, geometric.GMMConv)
            self.graphs[len(x)] = [graph.edge_index, graph.edge_attr][: 1 + with_attributes]
        return self.conv(x.flatten(0, 1), *self.graphs[len(x)]).unflatten(0, x.shape[:2])


class ScatterPool(nn.Module):
    """Pooling as SpiralNet++ does it: gather, weight, and scatter into the coarse vertices."""

    def __init__(self, mesh: gs.Mesh) -> None:
        super().__init__()
        entries = mesh.pooling.down.tocoo()
        self.count = entries.shape[0]
        self.register_buffer("value", torch.tensor(entries.data, dtype=torch.float32)[:, None])
        self.register_buffer("row", torch.tensor(entries.row).long())
        self.register_buffer("column", torch.tensor(entries.col).long())

    def forward(self, x: Tensor) -> Tensor:
        terms = x.index_select(1, self.column) * self.value
        return terms.new_zeros(len(x), self.count, x.shape[2]).scatter_add(1, self.row[:, None].expand_as(terms), terms)


class RingPool(nn.Module):
    """Pooling as the Spherical U-Net does it: gather seven slots and take their mean."""

    def __init__(self, mesh: gs.Mesh) -> None:
        super().__init__()
        self.register_buffer("table", torch.tensor(one_ring(mesh)[mesh.pooling.kept]))

    def forward(self, x: Tensor) -> Tensor:
        return x.index_select(1, self.table.flatten()).unflatten(1, self.table.shape).mean(dim=2)


class FlatBatchNorm(nn.BatchNorm1d):
    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x.flatten(0, 1)).view_as(x)


def convolution(kind: str, mesh: gs.Mesh, narrow: int, wide: int) -> nn.Module:
    if kind in ("spiral", "spherical"):
        return GatherLinear(mesh.spirals(9) if kind == "spiral" else one_ring(mesh), narrow, wide)
    makers = {
        "gcn": lambda: geometric.GCNConv(narrow, wide),
        "chebnet": lambda: geometric.ChebConv(narrow, wide, K=3),
        "monet": lambda: geometric.GMMConv(narrow, wide, dim=3, kernel_size=3),
    }
    return OnGraph(mesh, makers[kind]())


def encoder(kind: str, sphere: gs.Mesh, narrow: int, channels: Sequence[int]) -> nn.Sequential:
    """The layers of the backbone ``kind``, for one hemisphere."""
    layers: list[nn.Module] = []
    for mesh, wide in zip(sphere.hierarchy(len(channels)), channels, strict=True):
        if kind == "spherical":
            for width in (narrow, wide):
                layers += [convolution(kind, mesh, width, wide), FlatBatchNorm(wide), nn.LeakyReLU(0.2, inplace=True)]
            layers += [RingPool(mesh)]
        else:
            layers += [convolution(kind, mesh, narrow, wide), nn.ELU() if kind == "spiral" else nn.ReLU()]
            layers += [ScatterPool(mesh) if kind == "spiral" else RingPool(mesh)]
        narrow = wide
    return nn.Sequential(*layers[: -1 if kind == "spherical" else None])
