"""SiT-tiny and X-SiT at the paper's size (ico6, 640 patches, 3 channels), beside the same models on vit-pytorch.

python benchmarks/sit.py [--scans 16] [--epochs 6] [--rounds 3] [sit xsit]

Each side runs in a process of its own, on random maps, in batches of 8. Ours goes through ``fit`` and ``predict``; the
peer is a bare loop over patches that were cut beforehand. An epoch's time is the mean of all epochs but the first, and
X-SiT projects its prototypes every fifth epoch on both sides. The sides take turns for some rounds, and each is given
its best one. The share of the peak counts the published model's operations. steps.py times a bare step on both sides.
"""

import argparse
import resource
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from multiprocessing import get_context
from typing import NamedTuple

import numpy as np
import torch
from steps import vit
from torch import Tensor, nn

import geosurf as gs
from geosurf.heads.base import HEADS
from geosurf.nn.products import product

BATCH, CHANNELS, WIDTH, DEPTH, PATCHES, PATCH_SIZE = 8, 3, 192, 12, 640, 153
TOKENS = PATCHES + 1
EMBEDDING_FLOP = 2 * PATCHES * PATCH_SIZE * CHANNELS * WIDTH
BLOCKS_FLOP = DEPTH * 2 * TOKENS * WIDTH * (12 * WIDTH + 2 * TOKENS)
FLOP = {"fit": 2 * EMBEDDING_FLOP + 3 * BLOCKS_FLOP, "predict": EMBEDDING_FLOP + BLOCKS_FLOP}


class Measured(NamedTuple):
    fit: float
    """Scans a second."""
    predict: float
    megabytes: float
    """How far the process's peak memory rose above its imports and the maps."""


def random_maps(scans: int) -> tuple[np.ndarray, np.ndarray]:
    maps = np.random.default_rng(0).standard_normal((scans, gs.Cortex(6).n_vertices, CHANNELS), dtype=np.float32)
    return maps, np.arange(scans) % 2


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def ours(model: str, precision: str, scans: int, epochs: int) -> Measured:
    maps, y = random_maps(scans)
    cohort = gs.Cohort.from_array(maps, surface=gs.Cortex(6))
    clf = gs.SurfaceClassifier(model, recipe="published", precision=precision, device="cpu", progress=False)
    clf.set_params(max_epochs=epochs, batch_size=BATCH, validation_fraction=0, augmentation={})
    baseline = peak_megabytes()
    clf.fit(cohort, y)
    clf.predict(cohort[:BATCH])
    started = time.perf_counter()
    clf.predict(cohort)
    predict = scans / (time.perf_counter() - started)
    return Measured(scans / clf.history_["seconds"][1:].mean(), predict, peak_megabytes() - baseline)


@dataclass(frozen=True)
class PeerScans:
    """Patches [scans, C, N, M] through vit-pytorch's encoder, a batch at a time."""

    encoder: nn.Module
    patches: Tensor
    y: Tensor
    rows: Tensor
    bf16: bool

    def of_class(self, label: int) -> "PeerScans":
        return replace(self, rows=self.rows[self.y[self.rows] == label])

    def __iter__(self) -> Iterator[tuple[gs.Tokens, Tensor, Tensor]]:
        for rows in self.rows.split(BATCH):
            with torch.autocast("cpu", torch.bfloat16, enabled=self.bf16):
                tokens = self.encoder(self.patches[rows]).float()
            yield gs.Tokens(tokens[:, 1:], tokens[:, :1]), self.y[rows], rows


def peer(model: str, precision: str, scans: int, epochs: int) -> Measured:
    (maps, y), cortex = random_maps(scans), gs.Cortex(6)
    patches = torch.from_numpy(maps).mT[:, :, cortex.patches(2)]
    baseline = peak_megabytes()
    encoder = vit(PATCHES, PATCH_SIZE, CHANNELS, WIDTH, DEPTH, heads=3)
    head = HEADS.get("psp" if model == "xsit" else "linear")(gs.TokenLayout(cortex, cortex.patches(2), WIDTH, 1), 2)
    optimizer = torch.optim.AdamW([*encoder.parameters(), *head.parameters()], lr=1e-4)
    data = PeerScans(encoder, patches, torch.from_numpy(y), torch.arange(scans), precision == "bf16")
    ends = []
    for epoch in range(1, epochs + 1):
        for tokens, labels, _ in data:
            head.loss(head(tokens), torch.eye(2)[labels], torch.ones(2)).backward()
            optimizer.step()
            optimizer.zero_grad()
        with torch.no_grad():
            head.after_epoch(data, epoch)
        ends.append(time.perf_counter())
    encoder.eval()
    with torch.no_grad():
        head.eval()(next(iter(data))[0])
        started = time.perf_counter()
        for tokens, _, _ in data:
            head(tokens)
    predict = scans / (time.perf_counter() - started)
    return Measured(scans / np.diff(ends).mean(), predict, peak_megabytes() - baseline)


def peak_flops(dtype: torch.dtype) -> float:
    """The best rate of a large matrix product, by either of torch's libraries."""
    matrix, best = torch.randn(1536, 1536).to(dtype), float("inf")
    for multiply in [torch.mm, product] * 15:
        started = time.perf_counter()
        multiply(matrix, matrix)
        best = min(best, time.perf_counter() - started)
    return 2 * len(matrix) ** 3 / best


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=["sit", "xsit"])
    parser.add_argument("--scans", type=int, default=16)
    parser.add_argument("--epochs", type=int, default=6)
    parser.add_argument("--rounds", type=int, default=3)
    given = parser.parse_args()
    peaks = {"fp32": peak_flops(torch.float32), "bf16": peak_flops(torch.bfloat16)}
    print(
        f"{torch.get_num_threads()} threads; peak GFLOP/s:",
        *(f"{name} {each / 1e9:.0f}" for name, each in peaks.items()),
    )
    context = get_context("forkserver")
    context.set_forkserver_preload(["vit_pytorch", "geosurf.estimators.classifier", "geosurf.training.fit"])
    with ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool:
        for model in given.models:
            print(f"\n{model:<14}peer scans/s  ours scans/s  faster  than fp32 peer  of peak")
            for precision, peak in peaks.items():
                job = model, precision, given.scans, given.epochs
                rounds = [[pool.submit(side, *job).result() for side in (peer, ours)] for _ in range(given.rounds)]
                theirs, own = (Measured(*best) for best in np.max(rounds, axis=0))
                if precision == "fp32":
                    published = theirs
                for work, flop in FLOP.items():
                    slow, fast, first = (getattr(each, work) for each in (theirs, own, published))
                    print(
                        f"{precision} {work:<9}{slow:12.2f}{fast:14.2f}{fast / slow:7.2f}×{fast / first:15.2f}×"
                        f"{fast * flop / peak:9.0%}"
                    )
                print(
                    f"     a training step: {BATCH / theirs.fit:.2f} s against our {BATCH / own.fit:.2f} s; "
                    f"memory: {theirs.megabytes:.0f} MB against our {own.megabytes:.0f} MB",
                    flush=True,
                )


if __name__ == "__main__":
    main()
