"""The contract of a head, and the registry of them."""

from collections.abc import Callable, Iterator
from typing import Any, ClassVar, Literal, NamedTuple, Protocol

import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from geosurf.errors import InputError
from geosurf.nn.tokens import TokenLayout, Tokens
from geosurf.registry import Registry
from geosurf.tasks.base import Task
from geosurf.tasks.classification import Classification
from geosurf.tasks.regression import Regression

HeadTask = Literal["binary", "multiclass", "regression", "segmentation", "reconstruction"]
PER_VERTEX = ("segmentation", "reconstruction")
"""The tasks whose outputs are [B, V, K]."""
_EPOCHS_BETWEEN_SOLVES = 5


class Evidence(NamedTuple):
    """One output of a head, split into parts that add up to it. They are in the output's units.

    Parameters
    ----------
    local
        [B, N] each token's part.
    remainder
        [B] the part that belongs to no place, such as a bias.

    Examples
    --------
    >>> import torch
    >>> import geosurf as gs
    >>> evidence = gs.Evidence(torch.tensor([[0.5, 0.25]]), remainder=torch.tensor([1.0]))
    >>> evidence.local.sum(dim=1) + evidence.remainder
    tensor([1.7500])
    """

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


class Subtypes(NamedTuple):
    """The S kinds of patient that a head tells apart, ordered by class and then from the largest."""

    label: Tensor
    """[S] the class that each is a kind of."""
    stability: Tensor
    """[S] how well its members are found again in resamples of the training people: the mean Jaccard index."""
    of_prototype: Tensor
    """[P] for each of the head's :class:`Prototypes`, the subtype that it stands for or, as a control's, against."""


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

    @property
    def weights(self) -> Tensor:
        """[scans] the user's ``sample_weight``, 1 on average."""
        return torch.ones(len(self.people))

    @property
    def values(self) -> NDArray[Any]:
        """[scans, ...] the targets as the task reads them, where ``labels`` don't say enough."""
        return self.labels.numpy()

    def take(self, positions: Tensor) -> "Examples":
        """Some of the scans, by position or by a mask."""

    def of_class(self, label: int) -> "Examples":
        """The scans of one class alone."""
        return self.take(self.labels == label)


class Head(nn.Module):
    """Tokens to outputs. Class 0 is the control class.

    A subclass is built as ``cls(layout, num_outputs, **options)``, where every option has a default that JSON can
    hold. ``num_outputs`` is the number of classes, or 1 for regression. Only :meth:`forward` must be written.

    A head that is solved in closed form has a method ``solve(training)``, which takes :class:`Examples` and sets all
    its weights. Gradient descent leaves such a head alone, and runs only if the backbone has weights to train.

    Parameters
    ----------
    layout
        The :class:`TokenLayout` of the backbone's tokens.
    num_outputs
        The width of the result, [B, num_outputs].

    Examples
    --------
    >>> import torch
    >>> import geosurf as gs
    >>> @gs.register_head("strongest")
    ... class Strongest(gs.Head):
    ...     def __init__(self, layout, num_outputs):
    ...         super().__init__(layout, num_outputs)
    ...         self.score = torch.nn.Linear(layout.width, num_outputs)
    ...     def forward(self, tokens):
    ...         return self.score(tokens.local).amax(dim=1)
    >>> net = gs.create_model(backbone="local", head="strongest", surface=gs.Cortex(2), in_channels=1, num_classes=2)
    >>> net(torch.zeros(4, 324, 1)).shape
    torch.Size([4, 2])
    """

    tasks: ClassVar[tuple[HeadTask, ...]] = ("binary", "multiclass")
    output: ClassVar[Literal["logits", "probabilities"]] = "logits"
    prototypes_decide: ClassVar[bool] = True
    """False for a head that is linear in its tokens, and whose prototypes only illustrate. Reports then say so."""
    needs_control: ClassVar[bool] = False
    """Whether the head treats class 0 differently from the others, so that the user must say which that is."""
    needs_stages: ClassVar[bool] = False
    """Whether the head reads ``tokens.stages``: the normalised maps, then the backbone's earlier stages."""
    allows_dropout: ClassVar[bool] = False
    """Whether the head can train on a part of the local tokens. Otherwise the layout's ``dropout`` is set to 0."""

    def __init__(self, layout: TokenLayout, num_outputs: int) -> None:
        super().__init__()
        self.layout, self.num_outputs = layout, num_outputs
        # An estimator puts the task that it trains for in this one's place.
        self.task: Task = Regression() if num_outputs == 1 else Classification(names=tuple(range(num_outputs)))

    def forward(self, tokens: Tokens) -> Tensor:
        """[B, num_outputs]."""
        raise NotImplementedError

    @property
    def needs_local(self) -> bool:
        """False if :meth:`forward` reads only ``tokens.whole``, so that a backbone may leave the local ones empty."""
        return True

    @classmethod
    def is_per_vertex(cls) -> bool:
        """Whether all its tasks have an answer at each vertex."""
        return set(cls.tasks) <= set(PER_VERTEX)

    @property
    def is_solved(self) -> bool:
        return hasattr(self, "solve")

    @property
    def gives_probabilities(self) -> bool:
        return self.output == "probabilities" and self.num_outputs > 1

    def logits(self, outputs: Tensor) -> Tensor:
        """The outputs as a task takes them: probabilities become their logarithms."""
        return outputs.clamp_min(1e-7).log() if self.gives_probabilities else outputs

    def log_probabilities(self, outputs: Tensor) -> Tensor:
        """[B, classes] from the outputs, whichever kind they are."""
        return self.logits(outputs).log_softmax(dim=-1)

    def loss(self, outputs: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
        """The task's own loss: class-weighted cross-entropy for classes, and the Huber loss for a number.

        For those two, ``targets`` [B, num_outputs] are class shares (one-hot unless scans were mixed) or standardised
        values, and ``weights`` [num_outputs] are inverse class frequencies.
        """
        return self.task.loss(self.logits(outputs), targets, weights)

    def evidence(self, tokens: Tokens, target: int) -> Evidence | None:
        """An interpretable head's split of ``forward(tokens)[:, target]`` over the tokens."""
        return None

    def covariate_evidence(self, tokens: Tokens) -> Tensor | None:
        """[B, covariates, outputs] the parts of the evidence's remainder that come from the layout's covariates."""
        return None

    def prototypes(self) -> Prototypes | None:
        """The training patches that a case-based head reasons from, once it is trained."""
        return None

    def subtypes(self) -> Subtypes | None:
        """The kinds of patient, for a head that finds them. It then also has :meth:`subtype_scores`."""
        return None

    def subtype_scores(self, tokens: Tokens) -> Tensor:
        """[B, S] the log odds of each of :meth:`subtypes` against the controls. Their softmax gives a scan's shares."""
        raise NotImplementedError

    def before_training(self, training: Examples) -> None:
        """Hook: called once, before the first epoch."""

    def after_epoch(self, training: Examples, epoch: int) -> bool | None:
        """Hook: called after each epoch, counted from 1. Training goes on from the changed head.

        True says that it has done the work of :meth:`before_scoring`, which this epoch's validation then skips.
        """
        if due := self.is_solved and epoch % _EPOCHS_BETWEEN_SOLVES == 1:
            self.before_scoring(training)
        return due

    def before_scoring(self, training: Examples) -> None:
        """Hook: bring the head into the form that is scored and saved. Training goes on from the unchanged head."""
        if solve := getattr(self, "solve", None):
            solve(training)

    def calibrate(self, held_out: Examples) -> None:
        """Hook: called once on the final model, with the validation scans."""


HEADS = Registry(Head, "geosurf.heads")


def register_head(name: str, *, listed: bool = True) -> Callable[[type[Head]], type[Head]]:
    """A class decorator that makes a :class:`Head` available to estimators, commands and benchmarks.

    Parameters
    ----------
    name
        What ``head=`` then takes, and what a saved model records.
    listed
        False leaves it out of :func:`list_heads`, for a part that only one preset can use.

    Examples
    --------
    >>> import geosurf as gs
    >>> @gs.register_head("first-entries")
    ... class FirstEntries(gs.Head):
    ...     def forward(self, tokens):
    ...         return tokens.local.mean(dim=1)[:, : self.num_outputs]
    >>> "first-entries" in gs.list_heads()
    True
    """
    return HEADS.register(name, listed=listed)


def list_heads(*, per_vertex: bool = False) -> list[str]:
    """The names that ``head=`` takes, sorted, with those of your own.

    Parameters
    ----------
    per_vertex
        Name the heads that answer at each vertex, and not those that answer for a whole scan.

    Examples
    --------
    >>> import geosurf as gs
    >>> "psp" in gs.list_heads(), "unet" in gs.list_heads(per_vertex=True)
    (True, True)
    """
    return [name for name in HEADS.names() if _is_per_vertex(name) == per_vertex]


def _is_per_vertex(name: str) -> bool:
    try:
        return HEADS.get(name).is_per_vertex()
    except InputError:
        # A plug-in that fails to import stays listed, and says why when it is used.
        return False
