"""DiffusionNet as Sharp et al. (2022) describe it, as a peer to time and to compare numbers with."""

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

import geosurf as gs


class Block(nn.Module):
    """Spectral diffusion, sparse gradients, their products under a complex matrix, and an MLP on all three."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.times = nn.Parameter(torch.full((width,), 1e-8))
        self.real, self.imaginary = nn.Linear(width, width, bias=False), nn.Linear(width, width, bias=False)
        self.mlp = nn.Sequential(
            nn.Linear(3 * width, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width)
        )

    def forward(self, x: Tensor, shape: "Operators") -> Tensor:
        coefficients = shape.basis.T @ (x * shape.mass[:, None])
        diffused = shape.basis @ (torch.exp(-shape.values[:, None] * self.times) * coefficients)
        with torch.autocast(x.device.type, enabled=False):  # sparse products have no bf16 everywhere
            gx, gy = (torch.stack([torch.mm(way, scan) for scan in diffused.float()]) for way in (shape.x, shape.y))
        products = gx * (self.real(gx) - self.imaginary(gy)) + gy * (self.real(gy) + self.imaginary(gx))
        return x + self.mlp(torch.cat([x, diffused, products.tanh()], dim=2))


class Operators(nn.Module):
    """What is computed once for a shape, in the unit of length in which the last eigenvalue is 1."""

    def __init__(self, mesh: gs.Mesh, modes: int) -> None:
        super().__init__()
        values, basis = gs.eigenbasis(mesh, modes)
        dense = {"values": values / values[-1], "basis": basis, "mass": gs.mass_matrix(mesh).diagonal()}
        for name, table in dense.items():
            self.register_buffer(name, torch.tensor(table, dtype=torch.float32))
        for name, matrix in zip("xy", gs.gradient(mesh), strict=True):
            entries = sparse.coo_array(matrix / np.sqrt(values[-1]), dtype=np.float32)
            held = torch.sparse_coo_tensor(np.stack(entries.coords), entries.data, entries.shape, check_invariants=True)
            self.register_buffer(name, held.coalesce())


class DiffusionNet(nn.Module):
    """[B, V, C] → [B, V, width], with each named piece of ``surface`` as a shape."""

    def __init__(self, surface: gs.Mesh, in_channels: int, width: int = 128, depth: int = 4, modes: int = 128) -> None:
        super().__init__()
        plain = surface.replace()  # a cortex's pieces are then its spheres
        self.shapes = nn.ModuleList(Operators(plain.piece(name), modes) for name in plain.pieces)
        self.first, self.blocks = nn.Linear(in_channels, width), nn.ModuleList(Block(width) for _ in range(depth))

    def forward(self, x: Tensor) -> Tensor:
        results = []
        for features, shape in zip(x.split([len(each.mass) for each in self.shapes], dim=1), self.shapes, strict=True):
            features = self.first(features)
            for block in self.blocks:
                features = block(features, shape)
            results.append(features)
        return torch.cat(results, dim=1)
