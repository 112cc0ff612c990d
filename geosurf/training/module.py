"""The Lightning module that trains any backbone with any head."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np
import torch
from lightning.pytorch import LightningModule
from torch import Tensor, nn

from geosurf.data.augmentation import Augmentation
from geosurf.data.batch import Batch
from geosurf.errors import GeosurfError, InputError
from geosurf.models.network import SurfaceModel
from geosurf.models.recipe import Recipe
from geosurf.training.checkpoint import Checkpoint
from geosurf.training.scans import Scans
from geosurf.training.scoring import finish, merit, validation_scores

_SECONDS_BETWEEN_CHECKPOINTS = 2


class SurfaceTraining(LightningModule):
    """Minimises the head's loss, calls its hooks, and leaves the network at its best validated epoch."""

    def __init__(
        self, training: Scans, validation: Scans, recipe: Recipe, seed: int, checkpoint: tuple[Path, str] | None
    ) -> None:
        super().__init__()
        self.automatic_optimization = False
        self.predictor, self.task = training.model.predictor, training.model.task
        self.scans, self.validation, self.recipe, self.seed, self.checkpoint = (
            training,
            validation,
            recipe,
            seed,
            checkpoint,
        )
        kinds = [each.name for each in fields(Augmentation)]
        if unknown := sorted(set(recipe.augmentation) - set(kinds)):
            raise InputError(f"There is no augmentation {', '.join(unknown)}. Choose from {', '.join(kinds)}.")
        norm = self.net.normalisation
        self.augment = Augmentation(**recipe.augmentation).on(self.net.surface, norm.mean, norm.scale)
        self.register_buffer("output_weights", self.task.output_weights(training.values))
        self.history: list[dict[str, Any]] = []
        self.best: dict[str, Tensor] = {}
        self.steps_per_epoch = training.count_batches(recipe.batch_size)

    @property
    def net(self) -> SurfaceModel:
        return self.predictor.net

    def train_dataloader(self) -> "_Epochs":
        return _Epochs(self)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        trained = [each for each in self.predictor.parameters() if each.requires_grad]
        groups = [
            {"params": [each for each in trained if each.ndim > 1], "weight_decay": self.recipe.weight_decay},
            {"params": [each for each in trained if each.ndim <= 1], "weight_decay": 0},
        ]
        self.optimizer = torch.optim.AdamW(groups, lr=self.recipe.learning_rate, fused=True)
        return self.optimizer

    def on_train_start(self) -> None:
        found = self.checkpoint and Checkpoint.read(*self.checkpoint)
        if found := self.trainer.strategy.broadcast(found):
            self._resume(found)
        else:
            with _inference(self.net):
                self.net.head.before_training(self.scans)
        self.saved_at = time.monotonic()

    def on_train_epoch_start(self) -> None:
        torch.manual_seed(int(self.random(1 + self.global_rank).integers(2**62)))
        if not any(each.requires_grad for each in self.net.backbone.parameters()):
            self.net.backbone.eval()  # A frozen backbone keeps its running statistics too.
        self.loss_sum = torch.zeros((), device=self.device)
        self.started_at = time.monotonic()

    def random(self, stream: int) -> np.random.Generator:
        """A generator that depends on the seed and the epoch alone, so that a resumed fit goes on as it would have."""
        return np.random.default_rng([self.seed, len(self.history), stream])

    def on_train_batch_start(self, batch: Any, batch_idx: int) -> None:
        done = (len(self.history) + (batch_idx + 0.5) / self.steps_per_epoch) / self.recipe.max_epochs
        for group in self.optimizer.param_groups:
            group["lr"] = self.recipe.learning_rate * min(10 * done, 1) * (1 + math.cos(math.pi * done)) / 2

    def training_step(self, batch: Batch, batch_idx: int) -> None:
        batch = self.task.augment(batch._replace(maps=self.net.normalisation(batch.maps)), self.augment)
        count = len(batch.maps)
        size = (self.device.type == "cpu" and self.net.backbone.scans_per_pass) or count
        pieces = [Batch(*parts) for parts in zip(*(field.split(size) for field in batch), strict=True)]
        for number, piece in enumerate(pieces, start=1):
            with torch.autocast(self.device.type, torch.bfloat16, enabled=self.scans.bf16):
                tokens = self.net.tokenise(piece.maps)
            outputs = _weighted(
                self.predictor.with_covariates(self.net.decode(tokens), piece.covariates), piece.weights
            )
            loss = self.net.head.loss(outputs, piece.targets, self.output_weights) * (len(piece.maps) / count)
            # Processes may differ in their number of pieces, so they exchange gradients only after the last.
            waits = number < len(pieces) and self.scans.processes.count > 1
            with self.trainer.strategy.block_backward_sync() if waits else nullcontext():
                self.manual_backward(loss)
            self.loss_sum += loss.detach()
        self.optimizers().step()
        self.optimizer.zero_grad()

    def on_train_epoch_end(self) -> None:
        epoch = len(self.history) + 1
        loss = float(self.trainer.strategy.reduce(self.loss_sum)) / self.steps_per_epoch
        if not math.isfinite(loss):
            raise GeosurfError(
                f"The loss became {loss} in epoch {epoch}. Lower the learning rate ({self.recipe.learning_rate:g}), "
                "or train with precision fp32."
            )
        if self.scans.processes.count > 1:
            # Running statistics, unlike weights, differ between processes after a step.
            for buffer in filter(torch.is_floating_point, self.net.buffers()):
                if buffer.layout == torch.strided:
                    torch.distributed.broadcast(buffer, 0)
        row = {"epoch": epoch, "loss": loss}
        with _inference(self.net):
            ready = self.net.head.after_epoch(self.scans, epoch)
            if len(self.validation) and (epoch % self.recipe.validate_every == 0 or epoch == self.recipe.max_epochs):
                row |= self._validate(ready is True)
        self.history.append(row | {"seconds": time.monotonic() - self.started_at})
        stale = self.best and epoch - self.best_epoch >= self.recipe.patience
        self.trainer.should_stop |= bool(stale) or epoch == self.recipe.max_epochs
        if not self.trainer.barebones:
            self.log_dict({name: value for name, value in self.history[-1].items() if name != "epoch"}, sync_dist=True)
        due = time.monotonic() - self.saved_at > _SECONDS_BETWEEN_CHECKPOINTS
        if self.checkpoint and due and not self.trainer.should_stop:
            self._save(*self.checkpoint)

    def on_train_end(self) -> None:
        if self.best:
            self.predictor.load_state_dict(self.best)
        finish(self.scans, self.validation)

    @property
    def best_epoch(self) -> int:
        """The epoch whose weights are kept."""
        scored = [row for row in self.history if "validation_loss" in row]
        return max(scored, key=lambda row: merit(self.task, row))["epoch"] if scored else len(self.history)

    def _validate(self, ready: bool) -> dict[str, float]:
        """Score the form of the model that would be saved, keep it if it is the best so far, and go on as before."""
        head = self.net.head
        unchanged = _copy_state(head)
        if not ready:
            head.before_scoring(self.scans)
        scores = validation_scores(self.validation, self.output_weights)
        if not self.best or merit(self.task, scores) > merit(self.task, self.history[self.best_epoch - 1]):
            self.best = _copy_state(self.predictor)
        head.load_state_dict(unchanged)
        return scores

    def _save(self, path: Path, job: str) -> None:
        started = time.monotonic()
        states = self.optimizer.state_dict()["state"]
        flat = {f"{number}.{name}": value for number, state in states.items() for name, value in state.items()}
        Checkpoint(job, self.history, self.best, self.predictor.state_dict(), flat).write(path)
        # A large model is saved less often, so that saving stays under a twentieth of the time.
        self.saved_at = time.monotonic() + 20 * (time.monotonic() - started)

    def _resume(self, found: Checkpoint) -> None:
        self.history, self.best = found.history, found.best
        self.predictor.load_state_dict(found.weights)
        states: dict[int, dict[str, Tensor]] = {}
        for key, value in found.optimizer.items():
            number, _, name = key.partition(".")
            states.setdefault(int(number), {})[name] = value
        self.optimizer.load_state_dict({**self.optimizer.state_dict(), "state": states})


class _Epochs:
    """The training batches, shuffled anew each time that Lightning iterates over them."""

    def __init__(self, module: SurfaceTraining) -> None:
        self.module = module

    def __len__(self) -> int:
        return self.module.steps_per_epoch

    def __iter__(self) -> Iterator[Batch]:
        yield from self.module.scans.shuffled(self.module.recipe.batch_size, self.module.random(0))


def _weighted(outputs: Tensor, weights: Tensor) -> Tensor:
    """The same ``outputs``, with each scan's gradient times its weight. That weighs the scans in any head's loss."""
    return outputs.detach() + weights.view(-1, *[1] * (outputs.ndim - 1)) * (outputs - outputs.detach())


def _copy_state(module: nn.Module) -> dict[str, Tensor]:
    return {name: value.clone() for name, value in module.state_dict().items()}


@contextmanager
def _inference(net: nn.Module) -> Iterator[None]:
    net.eval()
    with torch.no_grad():
        yield
    net.train()
