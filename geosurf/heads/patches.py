"""The light decoder of masked pretraining."""

import numpy as np
import torch
from torch import Tensor, nn

from geosurf.heads.base import Head, register_head
from geosurf.nn.tokens import TokenLayout, Tokens


@register_head("patches")
class PatchDecoder(Head):
    """One linear layer from each token to the values of its patch: [B, V, num_outputs], to pretrain any backbone."""

    tasks = ("reconstruction",)

    slot: Tensor

    def __init__(self, layout: TokenLayout, num_outputs: int) -> None:
        super().__init__(layout, num_outputs)
        table = layout.vertices
        self.values = nn.Linear(layout.width, table.shape[1] * num_outputs)
        slot = np.zeros(layout.surface.n_vertices, dtype=np.int64)
        slot[table[table >= 0]] = np.flatnonzero(table >= 0)
        self.register_buffer("slot", torch.tensor(slot), persistent=False)

    def forward(self, tokens: Tokens) -> Tensor:
        return self.values(tokens.local).view(len(tokens.local), -1, self.num_outputs).index_select(1, self.slot)
