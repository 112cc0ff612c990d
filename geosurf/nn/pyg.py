"""Any torch-geometric convolution as a layer on a fixed mesh."""

import inspect

import numpy as np
import torch
from torch import Tensor, nn

from geosurf.errors import InputError
from geosurf.mesh.mesh import Mesh
from geosurf.nn.convolution import check_maps
from geosurf.nn.graph import edge_coordinates
from geosurf.nn.precision import without_autocast


class PygConv(nn.Module):
    """``conv(x, edge_index)`` on the edges of ``mesh``, with the batch as one graph. [B, V, in] → [B, V, out].

    A convolution that needs ``pos`` gets the vertices [V, 3]. One that needs ``edge_attr``, or was built with a
    ``dim``, ``edge_dim`` or ``nn`` for it, gets :func:`edge_coordinates` [2E, 3]. Autocast is off inside, because some
    of torch-geometric's layers fail under it.

    Parameters
    ----------
    mesh
        The surface, with V vertices.
    conv
        A layer of torch-geometric.

    Examples
    --------
    >>> import torch
    >>> import geosurf as gs
    >>> from torch_geometric.nn import SAGEConv
    >>> gs.nn.PygConv(gs.Icosphere(2), SAGEConv(3, 8))(torch.randn(4, 162, 3)).shape
    torch.Size([4, 162, 8])
    """

    edge_index: Tensor

    def __init__(self, mesh: Mesh, conv: nn.Module) -> None:
        super().__init__()
        if getattr(conv, "cached", False):
            raise InputError("A convolution with cached=True would remember the size of its first batch. Leave it off.")
        self.conv, self.n_parts, self.n_vertices = conv, mesh.n_parts, mesh.part.n_vertices
        entries = mesh.part.adjacency.tocoo()
        self.register_buffer("edge_index", torch.tensor(np.stack([entries.col, entries.row])).long(), persistent=False)
        arguments = inspect.signature(conv.forward).parameters
        needs = {name for name, argument in arguments.items() if argument.default is argument.empty}
        if "edge_attr" in arguments and any(getattr(conv, name, None) for name in ("dim", "edge_dim", "nn")):
            needs.add("edge_attr")
        geometry = {"pos": mesh.part.vertices, "edge_attr": edge_coordinates(mesh.part)}
        self.geometry = sorted(needs & set(geometry))
        for name in self.geometry:
            self.register_buffer(name, torch.tensor(geometry[name], dtype=torch.float32), persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        check_maps(x, self.n_parts * self.n_vertices)
        count = x.shape[0] * self.n_parts
        first = self.n_vertices * torch.arange(count, device=x.device)
        edge_index = (self.edge_index[:, None] + first[:, None]).flatten(1)
        geometry = {name: self.get_buffer(name).repeat(count, 1) for name in self.geometry}
        if torch.is_autocast_enabled(x.device.type):
            x = x.to(torch.promote_types(x.dtype, torch.float32))
        with without_autocast(x):
            return self.conv(x.flatten(0, 1), edge_index=edge_index, **geometry).unflatten(0, x.shape[:2])
