"""The light decoder of masked pretraining."""

import numpy as np
import torch
from torch import Tensor, nn

from geosurf.heads.base import Head, register_head
from geosurf.nn.tokens import TokenLayout, Tokens


@register_head("patches")
class PatchDecoder(Head):
    """One linear layer from each token to the values of its patch: [B, V, num_outputs], to pretrain any backbone.

    A class token is first added to every token through weights of that place's own. So it learns to sum up the whole
    scan, and a later head that reads it alone has a good start.
    """

    tasks = ("reconstruction",)

    slot: Tensor

    def __init__(self, layout: TokenLayout, num_outputs: int) -> None:
        super().__init__(layout, num_outputs)
        table = layout.vertices
        self.values = nn.Linear(layout.width, table.shape[1] * num_outputs)
        has_class_token = layout.n_whole and not layout.covariates
        self.spread = nn.Linear(layout.width, layout.n_local * layout.width, bias=False) if has_class_token else None
        slot = np.zeros(layout.surface.n_vertices, dtype=np.int64)
        slot[table[table >= 0]] = np.flatnonzero(table >= 0)
        self.register_buffer("slot", torch.tensor(slot), persistent=False)

    def forward(self, tokens: Tokens) -> Tensor:
        local = tokens.local
        if self.spread is not None and tokens.whole is not None:
            local = local + self.spread(tokens.whole[:, 0]).view_as(local)
        return self.values(local).view(len(local), -1, self.num_outputs).index_select(1, self.slot)
