"""A package apart from geosurf, which offers it a backbone and a head through entry points alone."""

import geosurf as gs
import torch
from torch import nn


class PatchMeans(gs.Backbone):
    """The mean of each patch."""

    def __init__(self, surface, in_channels, grid=1):
        super().__init__()
        patches = surface.patches(grid)
        self.layout = gs.TokenLayout(surface, patches, in_channels, field=patches)
        self.register_buffer("patches", torch.tensor(patches))

    def forward(self, x):
        return gs.Tokens(x[:, self.patches].mean(dim=2))


class Votes(gs.Head):
    """A linear vote from each place."""

    def __init__(self, layout, num_outputs, gain=1.0):
        super().__init__(layout, num_outputs)
        self.gain = gain
        self.weight = nn.Parameter(torch.zeros(num_outputs, layout.n_local, layout.width))

    def votes(self, tokens):
        return self.gain * torch.einsum("bnd,knd->bkn", tokens.local, self.weight)

    def forward(self, tokens):
        return self.votes(tokens).sum(dim=2)

    def evidence(self, tokens, target):
        votes = self.votes(tokens)[:, target]
        return gs.Evidence(votes, votes.new_zeros(len(votes)))
