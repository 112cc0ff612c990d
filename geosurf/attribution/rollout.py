"""Attention rollout (Abnar and Zuidema 2020), for comparison: it is the same for every class."""

import torch
from torch import Tensor

from geosurf.attribution.base import Attribution, Method, onto_vertices
from geosurf.errors import InputError
from geosurf.models.network import SurfaceModel
from geosurf.nn.attention import AttentionMixing
from geosurf.nn.tokens import Tokens


def rollout(net: SurfaceModel, target: int) -> Method:
    """The product over blocks of ½(mean attention + identity), from the tokens that the head reads to the patches."""
    layout = net.backbone.layout
    attended = getattr(net.backbone, "attended", None)
    patches = torch.arange(layout.n_local) if attended is None else attended.cpu()
    sequence = torch.cat([torch.arange(layout.n_whole), layout.n_whole + patches])
    refusal = InputError(
        f"Attention rollout needs attention between all patches, as in sit; the backbone "
        f"{net.architecture.backbone!r} has none. Use {net.backbone.attribution}."
    )
    attention: list[Tensor] = []

    def record(mixing: AttentionMixing, inputs: tuple[Tensor, ...]) -> None:
        if inputs[0].shape[2] != len(sequence):
            raise refusal
        attention.append(mixing.weights(*inputs[:2]).mean(dim=1))

    for module in net.backbone.modules():
        if isinstance(module, AttentionMixing):
            module.register_forward_pre_hook(record)

    @torch.enable_grad()
    def explain(x: Tensor) -> Attribution:
        attention.clear()
        tokens = net.backbone(x)
        if not attention:
            raise refusal
        joined = torch.cat([part for part in (tokens.whole, tokens.local) if part is not None], dim=1).requires_grad_()
        whole = joined[:, : layout.n_whole] if layout.n_whole else None
        output = net.decode(Tokens(joined[:, layout.n_whole :], whole))[:, target]
        read = torch.autograd.grad(output.sum(), joined)[0].any(dim=2).to(x)[:, None]
        flow = read[..., sequence] / read[..., sequence].sum(dim=2, keepdim=True).clamp_min(1)
        for weights in reversed(attention):
            flow = (flow @ weights + flow) / 2
        flow = torch.zeros_like(read).index_copy(2, sequence.to(read.device), flow)
        return Attribution(onto_vertices(net, flow[:, 0, layout.n_whole :]), output)

    return explain
