"""Whole epochs of the spiral, spherical and graph presets through ``fit``, beside their published forms.

python benchmarks/convolutional.py [--order 6] [--scans 16] [--epochs 3] [--precision auto fp32] [spiralnet sunet ...]

Both sides train the same architecture on random maps of both hemispheres, with 3 channels, in batches of 8. The peer
is a bare loop in fp32, as published. An epoch's time is the least of all epochs but the first.
"""

import argparse
import time

import numpy as np
import torch
from published_layers import encoder
from torch import nn

import geosurf as gs
from geosurf.models.presets import preset

BATCH, CHANNELS = 8, 3


def published_seconds(model: str, cortex: gs.Cortex, maps: torch.Tensor, y: torch.Tensor, epochs: int) -> float:
    ours = gs.create_model(model, surface=cortex, in_channels=CHANNELS, num_classes=2)
    layers = encoder(preset(model).backbone, cortex.part, CHANNELS, ours.architecture.backbone_options["channels"])
    optimizer = torch.optim.AdamW([*layers.parameters(), *ours.head.parameters()], lr=1e-4)
    times = []
    for _ in range(epochs):
        started = time.perf_counter()
        for x, labels in zip(maps.split(BATCH), y.split(BATCH), strict=True):
            tokens = layers(x.view(2 * len(x), -1, CHANNELS)).unflatten(0, (-1, 2)).flatten(1, 2)
            nn.functional.cross_entropy(ours.head(gs.Tokens(tokens)), labels).backward()
            optimizer.step()
            optimizer.zero_grad()
        times.append(time.perf_counter() - started)
    return min(times[1:])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=["spiralnet", "sunet", "gcn", "chebnet", "monet"])
    parser.add_argument("--order", type=int, default=6)
    parser.add_argument("--scans", type=int, default=16)
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--precision", nargs="+", default=["auto", "fp32"])
    given = parser.parse_args()
    cortex = gs.Cortex(given.order)
    maps = np.random.default_rng(0).standard_normal((given.scans, cortex.n_vertices, CHANNELS), dtype=np.float32)
    y = np.arange(given.scans) % 2
    print(f"{torch.get_num_threads()} threads\nmodel      precision  peer scans/s  ours scans/s  faster")
    for model in given.models:
        theirs = published_seconds(model, cortex, torch.from_numpy(maps), torch.from_numpy(y), given.epochs)
        for precision in given.precision:
            clf = gs.SurfaceClassifier(
                model, recipe="published", surface=cortex, precision=precision, device="cpu", progress=False
            )
            clf.set_params(max_epochs=given.epochs, batch_size=BATCH, validation_fraction=0, augmentation={})
            ours = clf.fit(maps, y).history_["seconds"][1:].min()
            rates = f"{given.scans / theirs:14.2f}{given.scans / ours:14.2f}"
            print(f"{model:11}{precision:9}{rates}{theirs / ours:7.1f}×", flush=True)


if __name__ == "__main__":
    main()
