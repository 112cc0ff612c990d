"""The neural tree decoder of ViT-NeT (Kim, Nam and Ko 2022), which X-SiT is compared with."""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from geosurf.errors import InputError
from geosurf.heads.base import Evidence, Examples, Head, Prototypes, register_head
from geosurf.heads.projection import candidates, nearest_patches
from geosurf.nn.tokens import TokenLayout, Tokens
from geosurf.privacy import FEWEST_PEOPLE

MAX_LEVELS = 8
_SAMPLE_SCANS = 256


class DecisionPath(NamedTuple):
    """The way of each scan through a tree. The root is node 0; node i has the children 2i + 1 (left) and 2i + 2."""

    right: Tensor
    """[B, nodes] the probability of turning right, which means that the node's prototype was found."""
    token: Tensor
    """[B, nodes] the patch nearest to the node's prototype."""
    reach: Tensor
    """[B, nodes + leaves] the probability of arriving at each node, and then at each leaf."""
    leaves: Tensor
    """[leaves, classes] each leaf's class probabilities."""

    @property
    def likeliest(self) -> Tensor:
        """[B, levels + 1] the nodes from the root to the most probable leaf."""
        nodes = self.right.shape[1]
        path = [nodes + self.reach[:, nodes:].argmax(dim=1)]
        for _ in range(nodes.bit_length()):
            path.insert(0, (path[0] - 1) // 2)
        return torch.stack(path, dim=1)


@register_head("neural-tree")
class NeuralTreeHead(Head):
    """A soft binary tree, each of whose nodes asks whether any patch looks like its prototype.

    A scan goes right with a probability that falls as the Euclidean distance of its nearest patch grows. With
    ``context``, each edge adds an MLP of the mean patch to all patches, so the nodes below see the whole surface too.
    The output is the mixture of the leaves' class probabilities, weighted by the probability of each path. The leaves
    are constants, so nothing reaches the output but the turns taken. Every ``project_every`` epochs, and before
    scoring, each prototype becomes the mean of the nearest training patches of five ``people`` of the class that its
    right turn speaks for.
    """

    output = "probabilities"

    off_surface: Tensor
    usual_distance: Tensor
    distance_spread: Tensor
    sources: Tensor

    def __init__(
        self,
        layout: TokenLayout,
        num_outputs: int,
        levels: int = 4,
        prototype_width: int = 32,
        context: bool = True,
        project_every: int = 5,
        people: int = FEWEST_PEOPLE,
    ) -> None:
        super().__init__(layout, num_outputs)
        if levels not in range(1, MAX_LEVELS + 1) or 2**levels < num_outputs:
            raise InputError(
                f"The neural tree has 1 to {MAX_LEVELS} levels, and needs a leaf for each of {num_outputs} classes; "
                f"got levels={levels!r}."
            )
        if min(prototype_width, project_every) < 1:
            raise InputError("The neural tree's prototype_width and project_every must be at least 1.")
        self.levels, self.project_every, self.n_nodes = levels, project_every, 2**levels - 1
        self.people = people
        self.embedding = nn.Linear(layout.width, prototype_width)
        self.prototype_vectors = nn.Parameter(0.5 + 0.1 * torch.randn(self.n_nodes, prototype_width))
        self.edges = nn.ModuleList(_Edges(2**level, prototype_width) for level in range(1, levels) if context)
        self.threshold = nn.Parameter(torch.zeros(self.n_nodes))
        self.log_sharpness = nn.Parameter(torch.zeros(self.n_nodes))
        self.leaf_logits = nn.Parameter(_voting_leaves(self.n_nodes, num_outputs))
        self.register_buffer("off_surface", torch.tensor(~layout.on_surface))
        self.register_buffer("usual_distance", torch.full((self.n_nodes,), 0.1 * prototype_width**0.5))
        self.register_buffer("distance_spread", torch.full((self.n_nodes,), 0.1))
        self.register_buffer("sources", torch.full((3, self.n_nodes), -1))

    def forward(self, tokens: Tokens) -> Tensor:
        """[B, classes] the path-weighted mixture of the leaves."""
        right, _ = self._route(tokens)
        return self._reach(right)[:, self.n_nodes :] @ self.leaf_logits.softmax(dim=1)

    def decision_path(self, tokens: Tokens) -> DecisionPath:
        """Each node's turn and the patch that it matched, and the probability of arriving at each node and leaf."""
        right, token = self._route(tokens)
        return DecisionPath(right, token, self._reach(right), self.leaf_logits.softmax(dim=1))

    def evidence(self, tokens: Tokens, target: int) -> Evidence:
        """How far each node moves the probability from where a coin toss would leave it, on the patch that it matched.

        These shifts add up exactly. The remainder is the mean leaf, which is the output if every turn is a coin toss.
        """
        path = self.decision_path(tokens)
        shifts = path.reach[:, : self.n_nodes] * (path.right - 0.5) * self._stakes()[:, target]
        local = shifts.new_zeros(len(shifts), self.layout.n_local).scatter_add(1, path.token, shifts)
        return Evidence(local, path.leaves[:, target].mean().expand(len(local)))

    def prototypes(self) -> Prototypes | None:
        """One for each node, weighted by the change in probability that its turn makes among coin tosses."""
        if self.sources.min() < 0:
            return None
        reach = self._reach(torch.full_like(self.threshold, 0.5)[None])[0, : self.n_nodes]
        weights = reach * self._stakes().detach().amax(dim=1)
        row, token, label = self.sources
        return Prototypes(row, token, label, weights / weights.sum())

    def before_training(self, training: Examples) -> None:
        """Start from real patches where the classes differ most, with each node sending half of the scans either way.

        A prototype stays near where it starts, and from a patch that says nothing the tree learns its scans by heart.
        """
        # Backbones differ widely in the size of their tokens. Distances must be large beside a prototype's steps.
        first = next(iter(training))[0].local[:, ~self.off_surface].flatten(0, 1)
        self.embedding.weight.div_(first.var(dim=0).mean().sqrt().clamp_min(1e-3))
        self.embedding.bias.copy_(-self.embedding.weight @ first.mean(dim=0))
        means = torch.stack([_mean_tokens(training.of_class(label)) for label in range(self.num_outputs)])
        differences = (means - means.mean(dim=0)).norm(dim=2).masked_fill(self.off_surface, -1)
        labels = self._stakes().argmax(dim=1)
        ranks = torch.arange(self.n_nodes, device=labels.device) // self.num_outputs % self.layout.n_local
        places = differences.argsort(dim=1, descending=True)[labels, ranks]
        self.prototype_vectors.copy_(self.embedding(means[labels, places]).sigmoid())
        usual, spread = _median_and_spread(self._project(training)[1])
        self.usual_distance.copy_(usual)
        self.distance_spread.copy_(spread.clamp_min(0.03))

    def after_epoch(self, training: Examples, epoch: int) -> bool:
        if due := epoch % self.project_every == 0:
            self.before_scoring(training)
        return due

    def before_scoring(self, training: Examples) -> None:
        """Projection. It changes all distances, so each node's scale follows, and it divides the scans as before."""
        (old_usual, old_spread), (usual, spread) = map(_median_and_spread, self._project(training))
        self.usual_distance.sub_(old_usual).mul_(spread / old_spread).add_(usual)
        self.distance_spread.mul_(spread / old_spread)

    def _embed(self, local: Tensor) -> Tensor:
        """[B, N, 2, P] each patch in the prototypes' space, beside its scan's mean patch."""
        patches = self.embedding(local).sigmoid()
        on_surface = ~self.off_surface[:, None]
        mean = (patches * on_surface).sum(dim=1, keepdim=True) / on_surface.sum()
        return torch.stack([patches, mean.expand_as(patches)], dim=2)

    def _contexts(self, mean: Tensor) -> Tensor:
        """[B, nodes, P] what the edges above each node have added to the patches of scans with this mean patch."""
        added = [torch.zeros_like(mean)[:, None]]
        for edges in self.edges:
            inherited = added[-1].repeat_interleave(2, dim=1)
            added.append(inherited + edges(mean[:, None] + inherited))
        return torch.cat(added, dim=1).expand(-1, self.n_nodes, -1)

    def _match(self, embedded: Tensor) -> tuple[Tensor, Tensor]:
        """[B, nodes] the distance from each prototype to the nearest patch, and that patch."""
        sought = self.prototype_vectors - self._contexts(embedded[:, 0, 1])
        patches = embedded[:, :, 0]
        a, b = sought - 0.5, patches - 0.5
        squares = a.square().sum(dim=2)[:, :, None] - 2 * a @ b.mT + b.square().sum(dim=2)[:, None]
        distances = squares.clamp_min(1e-12).sqrt()
        on_surface = distances.masked_fill(self.off_surface, torch.inf)
        token = on_surface.argmin(dim=2)
        # Measured again, because the matrix product loses most digits of a distance near zero.
        nearest = (patches.gather(1, token[..., None].expand_as(sought)) - sought).norm(dim=2)
        if self.training:
            # The same value, but runners-up share its gradient: one patch in hundreds is too few to learn from.
            shares = (-on_surface.detach() / self.distance_spread[:, None]).softmax(dim=2)
            nearest = nearest.detach() + (shares * (distances - distances.detach())).sum(dim=2)
        return nearest, token

    def _route(self, tokens: Tokens) -> tuple[Tensor, Tensor]:
        """[B, nodes] the probability of going right, and the matched patch."""
        distance, token = self._match(self._embed(tokens.local))
        # Between projections all distances can drift by many spreads; compressed, they never saturate the sigmoid.
        unusual = ((distance - self.usual_distance) / self.distance_spread).asinh()
        return (self.log_sharpness.exp() * (self.threshold - unusual)).sigmoid(), token

    def _reach(self, right: Tensor) -> Tensor:
        """[B, nodes + leaves] the product of the turns on the way to each. Every level sums to 1."""
        reach = [torch.ones_like(right[:, :1])]
        for turns in right.split([2**level for level in range(self.levels)], dim=1):
            reach.append(torch.stack([reach[-1] * (1 - turns), reach[-1] * turns], dim=2).flatten(1))
        return torch.cat(reach, dim=1)

    def _stakes(self) -> Tensor:
        """[nodes, classes] the mean leaf to the right of each node, less the mean leaf to its left."""
        leaves = self.leaf_logits.softmax(dim=1)
        sides = torch.cat([leaves.unflatten(0, (2**level, 2, -1)).mean(dim=2) for level in range(self.levels)])
        return sides[:, 1] - sides[:, 0]

    @torch.no_grad()
    def _project(self, training: Examples) -> tuple[Tensor, Tensor]:
        """Move the prototypes onto training patches. Returns a sample of scans' distances before and after."""
        sample: list[Tensor] = []

        def embedded(scans: Examples) -> Iterator[tuple[Tokens, Tensor, Tensor]]:
            room = max(_SAMPLE_SCANS // self.num_outputs, 1)
            for tokens, targets, rows in scans:
                patches = self._embed(tokens.local)
                if room > 0:
                    sample.append(patches[:room])
                    room -= len(patches)
                yield Tokens(patches), targets, rows

        def closeness(patches: Tensor) -> tuple[Tensor, Tensor]:
            distance, token = self._match(patches)
            return -distance, token

        labels = self._stakes().argmax(dim=1)
        nodes = torch.arange(self.n_nodes, device=labels.device)
        pools = (candidates(training, label, self.people) for label in range(self.num_outputs))
        by_class = [
            nearest_patches(embedded(own), closeness, self.people, own.people, label) for label, own in enumerate(pools)
        ]
        source, row, token = (torch.stack(field)[labels, nodes] for field in zip(*by_class, strict=True))
        scans = torch.cat(sample)
        before, _ = self._match(scans)
        self.prototype_vectors.copy_(source[:, 0] + self._contexts(source[:, 1])[nodes, nodes])
        self.sources.copy_(torch.stack([row, token, labels]))
        return before, self._match(scans)[0]


class _Edges(nn.Module):
    """An MLP for each edge into one level, from the mean patch to a shift of all patches. [B, E, P] → [B, E, P].

    The shifts start at zero and grow slowly, so that the patches themselves decide first.
    """

    def __init__(self, count: int, width: int) -> None:
        super().__init__()
        self.hidden = nn.Parameter(torch.randn(count, width, width) / (3 * width) ** 0.5)
        self.bias = nn.Parameter(torch.randn(count, width) / (3 * width) ** 0.5)
        self.out = nn.Parameter(torch.zeros(count, width, width))

    def forward(self, mean: Tensor) -> Tensor:
        hidden = functional.gelu(torch.einsum("bep,eph->beh", mean - 0.5, self.hidden) + self.bias)
        return 0.1 * torch.einsum("beh,ehp->bep", hidden, self.out)


def _voting_leaves(nodes: int, classes: int) -> Tensor:
    """[leaves, classes] starting logits: each node votes for one class on a right turn, and against it on a left.

    Equal leaves would give the nodes no gradient, and a few hundred steps are too few for them to drift apart.
    """
    votes = torch.eye(classes)
    logits = [torch.zeros(classes)]
    for node in range(nodes):
        vote = votes[(node + 1) % classes]
        logits += [logits[node] - vote, logits[node] + vote]
    return torch.stack(logits[nodes:])


def _mean_tokens(examples: Examples) -> Tensor:
    """[N, D]."""
    total, count = torch.zeros(()), 0
    for tokens, _, rows in examples:
        total, count = total + tokens.local.sum(dim=0), count + len(rows)
    return total / count


def _median_and_spread(distances: Tensor) -> tuple[Tensor, Tensor]:
    """Quartiles, because a prototype's own scan lies at distance zero, far from all others."""
    lower, median, upper = distances.quantile(distances.new_tensor([0.25, 0.5, 0.75]), dim=0)
    return median, (upper - lower).clamp_min(1e-3)
