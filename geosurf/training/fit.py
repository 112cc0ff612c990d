"""One quiet Lightning run."""

import logging
import warnings
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from lightning.pytorch import Callback, Trainer
from lightning.pytorch.callbacks import Checkpoint, ProgressBar

from geosurf.errors import InputError
from geosurf.models.recipe import Recipe
from geosurf.progress import track
from geosurf.training.cluster import KeepTermination, placement
from geosurf.training.module import SurfaceTraining
from geosurf.training.scans import Scans

_NOT_FOR_USERS = (
    r"[GT]PU available but not used",  # the user chose the device
    r"Found \d+ module\(s\) in eval mode",  # a frozen backbone
    r"The `srun` command is available",
    r"`isinstance\(treespec, LeafSpec\)` is deprecated",  # Lightning's own use of torch
)


def fit_network(
    training: Scans,
    validation: Scans,
    recipe: Recipe,
    *,
    seed: int,
    device: torch.device,
    progress: bool,
    checkpoint: tuple[Path, str] | None = None,
    callbacks: Callback | Sequence[Callback] | None = None,
    logger: Any = None,
) -> pd.DataFrame:
    """Train ``training.model.net`` in place, and return a row per epoch; ``kept`` marks the one whose weights it has.

    ``checkpoint`` is a file and this fit's fingerprint. A fit that finds its own there goes on from it.
    """
    processes, own = training.processes, list(callbacks) if isinstance(callbacks, Sequence) else [callbacks]
    own = [] if callbacks is None else own
    if wrong := [each for each in own if not isinstance(each, Callback)]:
        raise InputError(f"callbacks takes instances of lightning.pytorch.Callback; got {wrong[0]!r}.")
    if len(training) < processes.count:
        raise InputError(f"{processes.count} processes can't share {len(training)} training scans. Start fewer.")
    module = SurfaceTraining(training, validation, recipe, seed, checkpoint if processes.writes else None)
    steps = track(range(recipe.max_epochs * module.steps_per_epoch), "Training", show=progress and processes.writes)
    with _quiet(), closing(steps):
        trainer = Trainer(
            max_epochs=recipe.max_epochs,
            callbacks=[KeepTermination(), _Advance(steps), *own],
            **(_watched(own, logger) if own or logger else {"barebones": True}),
            use_distributed_sampler=False,
            **placement(processes, device),
        )
        try:
            trainer.fit(module)
        except SystemExit as stop:
            # Lightning answers Ctrl-C by leaving Python, which a caller or a notebook doesn't expect.
            raise (stop.__context__ if isinstance(stop.__context__, KeyboardInterrupt) else stop) from None
    module.net.eval()
    history = pd.DataFrame(module.history)
    return history.assign(kept=history["epoch"] == module.best_epoch)


def _watched(callbacks: Sequence[Callback], logger: Any) -> dict[str, Any]:
    """A ``Trainer``'s arguments for these callbacks and this logger, and for none of its default ones."""
    return {
        "logger": logger or False,
        "log_every_n_steps": 1,
        "enable_checkpointing": any(isinstance(each, Checkpoint) for each in callbacks),
        "enable_progress_bar": any(isinstance(each, ProgressBar) for each in callbacks),
        "enable_model_summary": False,
    }


class _Advance(Callback):
    """Moves a progress bar by one with each batch."""

    def __init__(self, steps: Iterator[int]) -> None:
        self.steps = steps

    def on_train_start(self, trainer: Trainer, module: SurfaceTraining) -> None:
        for _ in range(len(module.history) * module.steps_per_epoch):
            next(self.steps)

    def on_train_batch_start(self, *_: Any) -> None:
        next(self.steps)


@contextmanager
def _quiet() -> Iterator[None]:
    """Hide Lightning's banners, and those warnings that speak of settings which our users don't have."""
    loggers = {log: log.level for log in map(logging.getLogger, ("lightning.pytorch", "lightning.fabric"))}
    try:
        with warnings.catch_warnings():
            for message in _NOT_FOR_USERS:
                warnings.filterwarnings("ignore", message, module=r"lightning\.")
            for log in loggers:
                log.setLevel(max(log.getEffectiveLevel(), logging.WARNING))
            yield
    finally:
        for log, level in loggers.items():
            log.setLevel(level)
