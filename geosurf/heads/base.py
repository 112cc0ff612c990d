"""The contract of a head, and the registry of them."""

from collections.abc import Iterator
from typing import ClassVar, Literal, NamedTuple, Protocol

import torch
from torch import Tensor, nn
from torch.nn import functional

from geosurf.nn.registry import Registry
from geosurf.nn.tokens import TokenLayout, Tokens

Task = Literal["binary", "multiclass", "regression"]


class Evidence(NamedTuple):
    """One output split into parts: ``local`` [B, N] summed over tokens, plus ``remainder`` [B], is that output."""

    local: Tensor
    remainder: Tensor


class Prototypes(NamedTuple):
    """Where each of a head's P prototypes came from. All fields are [P]."""

    row: Tensor
    """The training scan, as :class:`Examples` numbered it."""
    token: Tensor
    """The place in that scan."""
    label: Tensor
    """The class that the prototype stands for, or −1. Of a regression's two at a place, the low one comes first."""
    weight: Tensor
    """Its weight in the decision; 0 if it is unused."""

    @classmethod
    def of_places(cls, rows: Tensor, labels: Tensor, weights: Tensor) -> "Prototypes | None":
        """For a head with a prototype at every token for each of ``labels`` [K]: ``rows`` and ``weights`` are [K, N].

        None while a row is still −1, as it is before training.
        """
        if rows.min() < 0:
            return None
        places = torch.arange(rows.shape[1], device=rows.device).expand_as(rows)
        label = labels.to(rows)[:, None].expand_as(rows)
        return cls(rows.flatten(), places.flatten(), label.flatten(), weights.detach().flatten())


class Examples(Protocol):
    """Scans that a head may look at in its hooks, which run without gradients, dropout or augmentation."""

    def __iter__(self) -> Iterator[tuple[Tokens, Tensor, Tensor]]:
        """Batches of tokens, targets [B] and row numbers [B]."""

    @property
    def labels(self) -> Tensor:
        """[scans] the targets, on the CPU and in the order of the batches."""

    @property
    def people(self) -> Tensor:
        """[scans] a number that is the same for scans that must stay together in any split."""

    def take(self, positions: Tensor) -> "Examples":
        """Some of the scans, by position or by a mask."""

    def of_class(self, label: int) -> "Examples":
        """The scans of one class alone."""
        return self.take(self.labels == label)


class Head(nn.Module):
    """Tokens to outputs. Class 0 is the control class.

    A subclass is built as ``cls(layout, num_outputs, **options)``, where every option has a default that JSON can
    hold. ``num_outputs`` is the number of classes, or 1 for regression. Only :meth:`forward` must be written.
    """

    tasks: ClassVar[tuple[Task, ...]] = ("binary", "multiclass")
    output: ClassVar[Literal["logits", "probabilities"]] = "logits"
    needs_control: ClassVar[bool] = False
    """Whether the head treats class 0 differently from the others, so that the user must say which that is."""
    needs_stages: ClassVar[bool] = False
    """Whether the head reads ``tokens.stages``: the normalised maps, then the backbone's earlier stages."""

    def __init__(self, layout: TokenLayout, num_outputs: int) -> None:
        super().__init__()
        self.layout, self.num_outputs = layout, num_outputs

    def forward(self, tokens: Tokens) -> Tensor:
        """[B, num_outputs]."""
        raise NotImplementedError

    def log_probabilities(self, outputs: Tensor) -> Tensor:
        """[B, classes] from the outputs, whichever kind they are."""
        return outputs.log_softmax(dim=1) if self.output == "logits" else outputs.clamp_min(1e-7).log()

    def loss(self, outputs: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
        """Class-weighted cross-entropy, or the Huber loss for regression.

        ``targets`` [B, num_outputs] are class shares (one-hot unless scans were mixed) or standardised values;
        ``weights`` [num_outputs] are inverse class frequencies.
        """
        if self.num_outputs == 1:
            return functional.huber_loss(outputs, targets)
        return -torch.sum(weights * targets * self.log_probabilities(outputs), dim=1).mean()

    def evidence(self, tokens: Tokens, target: int) -> Evidence | None:
        """An interpretable head's split of ``forward(tokens)[:, target]`` over the tokens."""
        return None

    def covariate_evidence(self, tokens: Tokens) -> Tensor | None:
        """[B, covariates, outputs] the parts of the evidence's remainder that come from the layout's covariates."""
        return None

    def prototypes(self) -> Prototypes | None:
        """The training patches that a case-based head reasons from, once it is trained."""
        return None

    def before_training(self, training: Examples) -> None:
        """Hook: called once, before the first epoch."""

    def after_epoch(self, training: Examples, epoch: int) -> bool | None:
        """Hook: called after each epoch, counted from 1. Training goes on from the changed head.

        True says that it has done the work of :meth:`before_scoring`, which this epoch's validation then skips.
        """
        return None

    def before_scoring(self, training: Examples) -> None:
        """Hook: bring the head into the form that is scored and saved. Training goes on from the unchanged head."""

    def calibrate(self, held_out: Examples) -> None:
        """Hook: called once on the final model, with the validation scans."""


HEADS = Registry(Head, "geosurf.heads")
register_head = HEADS.register
list_heads = HEADS.names
