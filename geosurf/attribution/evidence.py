"""An interpretable head's own account of its output."""

import torch
from torch import Tensor

from geosurf.attribution.base import Attribution, Method, onto_vertices
from geosurf.errors import InputError
from geosurf.models.network import SurfaceModel
from geosurf.nn.tokens import Tokens


@torch.no_grad()
def has_evidence(net: SurfaceModel) -> bool:
    """Whether the head splits its output over the tokens."""
    layout, like = net.backbone.layout, net.normalisation.mean
    whole = like.new_ones(1, layout.n_whole, layout.width) if layout.n_whole else None
    return net.head.evidence(Tokens(like.new_ones(1, layout.n_local, layout.width), whole), 0) is not None


def evidence(net: SurfaceModel, target: int) -> Method:
    """The head's evidence for each token, such as X-SiT's w_i · cos(x_i, ξ_i), spread over the token's vertices."""
    if not has_evidence(net):
        raise InputError(
            f"The head {net.architecture.head!r} gives no evidence of its own. Use another method, such as "
            f"{net.backbone.attribution}."
        )

    @torch.no_grad()
    def explain(x: Tensor) -> Attribution:
        tokens = net.backbone(x)
        found = net.head.evidence(tokens, target)
        assert found is not None
        return Attribution(onto_vertices(net, found.local), net.decode(tokens)[:, target])

    return explain
