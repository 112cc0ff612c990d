"""A bare training step and a prediction of each preset, beside its peer at the same precision, with their memory.

python benchmarks/steps.py [sit diffusionnet …] [--order 6] [--batch 8] [--device cpu] [--option depth=2]

The peers are vit-pytorch for the transformers, and the published forms of the others, each under our head. Both sides
take the same simulated batch at once, which the peer gets already normalised and cut into patches. They take turns,
and each is given its best time. Memory is the growth during a side's first step.
"""

import argparse
import copy
import json
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

import geosurf as gs
from geosurf.backbones.base import BACKBONES
from geosurf.benchmark.usage import measured
from geosurf.models.presets import preset

FEATURES = ("thickness", "sulc", "curv")
CONVOLUTIONS = ("spiral", "spherical", "gcn", "chebnet", "monet")
WITH_PEERS = ("sit", "xsit", "sit-net", "spiralnet", "sunet", "gcn", "chebnet", "monet", "diffusionnet")
HEADER = f"{'preset':14}{'work':14}{'peer ms':>9}{'ours ms':>9}{'faster':>8}{'peer MB':>9}{'ours MB':>9}"


class Peer(nn.Module):
    """``head(tokens(encoder(x)))``, with the head in fp32 as in our networks."""

    def __init__(self, encoder: nn.Module, tokens: Callable[[Tensor], gs.Tokens], head: gs.Head) -> None:
        super().__init__()
        self.encoder, self.tokens, self.head = encoder, tokens, copy.deepcopy(head)

    def forward(self, x: Tensor) -> Tensor:
        tokens = self.tokens(self.encoder(x))
        with torch.autocast(x.device.type, enabled=False):
            return self.head(tokens.map(Tensor.float))


def vit(count: int, size: int, channels: int, width: int, depth: int, heads: int) -> nn.Module:
    """SiT on vit-pytorch: patches [B, C, count, size] to the class token and the others, [B, 1 + count, width]."""
    from vit_pytorch import ViT

    shape = {"dim": width, "depth": depth, "heads": heads, "dim_head": width // heads, "mlp_dim": 4 * width}
    encoder = ViT(image_size=(count, size), patch_size=(1, size), channels=channels, num_classes=0, **shape)
    # SiT embeds a patch by one linear layer, with no norms around it.
    encoder.to_patch_embedding = encoder.to_patch_embedding[::2]
    return encoder


def peer_of(net: gs.SurfaceModel, x: Tensor) -> tuple[Peer, Tensor]:
    """The same architecture in its published form, and the maps ``x`` as that takes them."""
    kind, options, layout = net.architecture.backbone, net.architecture.backbone_options, net.backbone.layout
    if kind == "sit":
        heads = net.backbone.blocks[0].attention[1].heads
        encoder = vit(*layout.vertices.shape, x.shape[2], layout.width, options["depth"], heads)
        return Peer(encoder, lambda y: gs.Tokens(y[:, 1:], y[:, :1]), net.head), x.mT[:, :, layout.vertices]
    if kind in CONVOLUTIONS:
        from published_layers import encoder as published

        encoder = published(kind, net.surface.part, x.shape[2], options["channels"])
        sides = x.reshape(2 * len(x), -1, x.shape[2])
        return Peer(encoder, lambda y: gs.Tokens(y.unflatten(0, (-1, 2)).flatten(1, 2)), net.head), sides
    from published_diffusionnet import DiffusionNet

    encoder = DiffusionNet(net.surface, x.shape[2], *(options[name] for name in ("width", "depth", "modes")))
    return Peer(encoder, gs.Tokens, type(net.head)(layout, 2, pool="mean")), x


def built(model: str, surface: gs.Mesh, options: dict[str, Any]) -> gs.SurfaceModel:
    """The preset, seeded, with those of ``options`` that its backbone has."""
    torch.manual_seed(0)
    known = BACKBONES.options(preset(model).backbone)
    own = {name: value for name, value in options.items() if name in known}
    return gs.create_model(model, surface=surface, in_channels=len(FEATURES), num_classes=2, backbone_options=own)


def simulated(order: int, count: int) -> tuple[gs.Mesh, Tensor]:
    """A cortex, and the standardised maps of ``count`` simulated people on it."""
    cohort = gs.simulate({"CN": count, "AD": count}, order=order, features=FEATURES).cohort
    maps = torch.tensor(cohort.read())
    return cohort.surface, ((maps - maps.mean(dim=0)) / maps.std(dim=0).clamp_min(1e-6))[::2].contiguous()


def step(net: nn.Module, x: Tensor, bf16: bool, optimizer: torch.optim.Optimizer | None) -> float:
    """The seconds of one step of training or, without an optimizer, of one prediction."""
    started, training = time.perf_counter(), optimizer is not None
    with torch.set_grad_enabled(training), torch.autocast(x.device.type, torch.bfloat16, enabled=bf16):
        outputs = net.train(training)(x)
    if optimizer is not None:
        nn.functional.cross_entropy(outputs.float(), torch.arange(len(outputs), device=x.device) % 2).backward()
        optimizer.step()
        optimizer.zero_grad()
    if x.is_cuda:
        torch.cuda.synchronize()
    return time.perf_counter() - started


def megabytes(work: Callable[[], float], device: torch.device) -> float:
    before = torch.cuda.memory_allocated() / 1e6 if device.type == "cuda" else 0
    with measured() as usage:
        work()
    return usage["gpu_memory_mb" if device.type == "cuda" else "memory_mb"] - before


def compare(net: gs.SurfaceModel, name: str, x: Tensor, precisions: Sequence[str], rounds: int) -> Iterator[str]:
    """Rows under :data:`HEADER`, on the device of ``x``."""
    sides = [(each.to(x.device), maps) for each, maps in (peer_of(net, x), (net, x))]
    for precision in precisions:
        for work in ("train", "predict"):
            steps = []
            for side, maps in sides:
                optimizer = torch.optim.AdamW(side.parameters(), lr=1e-5, fused=True) if work == "train" else None
                steps.append(partial(step, side, maps, precision == "bf16", optimizer))
            their_peak, our_peak = (megabytes(each, x.device) for each in steps)
            theirs, ours = 1000 * np.min([[each() for each in steps] for _ in range(rounds)], axis=0)
            times = f"{theirs:9.1f}{ours:9.1f}{theirs / ours:7.2f}×"
            yield f"{name:14}{precision + ' ' + work:14}{times}{their_peak:9.0f}{our_peak:9.0f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=WITH_PEERS)
    for name, default in {"order": 6, "batch": 8, "rounds": 3}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--precision", nargs="+", default=["fp32", "bf16"], choices=["fp32", "bf16"])
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--option", action="append", default=[], help="of the backbone, as NAME=JSON")
    given = parser.parse_args()
    options = {name: json.loads(value) for name, value in (each.split("=", 1) for each in given.option)}
    surface, x = simulated(given.order, given.batch)
    print(f"{given.device}, {torch.get_num_threads()} threads\n{HEADER}")
    for model in given.models:
        for row in compare(built(model, surface, options), model, x.to(given.device), given.precision, given.rounds):
            print(row, flush=True)


if __name__ == "__main__":
    main()
