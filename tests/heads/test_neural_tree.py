from itertools import product

import pytest
import torch

import geosurf as gs
from geosurf.heads.neural_tree import NeuralTreeHead

CORTEX = gs.Cortex(3)
LAYOUT = gs.TokenLayout(CORTEX, CORTEX.patches(1), 8)


def disturbed_tree(classes=3, **options):
    torch.manual_seed(0)
    head = NeuralTreeHead(LAYOUT, classes, prototype_width=6, **options).eval().requires_grad_(False)
    for parameter in head.parameters():
        parameter += 0.2 * torch.randn_like(parameter)
    return head, gs.Tokens(torch.randn(5, LAYOUT.n_local, LAYOUT.width))


def walk(head, local, turns):
    """One scan down one path, as the paper tells it. Gives the nodes, their patches and the path's probability."""
    patches = head.embedding(local[LAYOUT.on_surface]).sigmoid()
    nodes, matches, probability = [0], [], 1
    for level, turn in enumerate(turns):
        node = nodes[-1]
        distance, match = (patches - head.prototype_vectors[node]).norm(dim=1).min(dim=0)
        unusual = (distance - head.usual_distance[node]) / head.distance_spread[node]
        right = torch.sigmoid(head.log_sharpness[node].exp() * (head.threshold[node] - unusual.asinh()))
        probability *= right if turn else 1 - right
        matches.append(LAYOUT.on_surface.nonzero()[0][match])
        nodes.append(2 * node + 1 + turn)
        if level < len(head.edges):
            hidden, bias, out = (
                weights[nodes[-1] + 1 - 2 ** (level + 1)] for weights in head.edges[level].parameters()
            )
            patches = patches + 0.1 * torch.nn.functional.gelu((patches.mean(dim=0) - 0.5) @ hidden + bias) @ out
    return nodes, matches, probability


def test_outputs_and_paths_equal_a_walk_down_every_path():
    head, tokens = disturbed_tree(levels=3)
    path = head.decision_path(tokens)
    for scan, local in enumerate(tokens.local):
        walks = [walk(head, local, turns) for turns in product((0, 1), repeat=3)]
        probabilities = torch.stack([probability for *_, probability in walks])
        torch.testing.assert_close(path.reach[scan, 7:], probabilities)
        torch.testing.assert_close(head(tokens)[scan], probabilities @ path.leaves)
        assert path.likeliest[scan].tolist() == walks[probabilities.argmax()][0]
        for nodes, matches, _ in walks:
            assert path.token[scan, nodes[:-1]].tolist() == matches


@pytest.mark.parametrize("levels", [1, 4])
def test_path_probabilities_sum_to_one_even_at_distance_zero(levels):
    head, tokens = disturbed_tree(2, levels=levels, context=False)
    head.prototype_vectors[:] = head.embedding(tokens.local[0, LAYOUT.on_surface][0]).sigmoid()
    path = head.decision_path(tokens)
    assert 0 <= path.reach.min() <= path.reach.max() <= 1
    torch.testing.assert_close(path.reach[:, -(2**levels) :].sum(dim=1), torch.ones(5))
    tokens.local.requires_grad_()
    head.train()(tokens)[:, 0].sum().backward()
    assert tokens.local.grad.isfinite().all()


def test_evidence_adds_up_and_lies_on_the_matched_patches():
    head, tokens = disturbed_tree()
    matched = torch.zeros(5, LAYOUT.n_local).scatter(1, head.decision_path(tokens).token, 1).bool()
    for target in range(3):
        local, remainder = head.evidence(tokens, target)
        torch.testing.assert_close(local.sum(dim=1) + remainder, head(tokens)[:, target])
        assert torch.equal(local != 0, matched)


def test_the_wall_has_no_say_and_training_computes_the_same():
    head, tokens = disturbed_tree()
    assert not LAYOUT.on_surface.all()
    changed = tokens.local.clone()
    changed[:, ~LAYOUT.on_surface] *= -3
    expected = head(tokens)
    torch.testing.assert_close(head.train()(gs.Tokens(changed)), expected)


@pytest.mark.parametrize("context", [True, False])
def test_each_prototype_is_the_training_patch_that_its_provenance_names(context):
    cohort = gs.simulate({"CN": 10, "AD": 10, "FTD": 10}, order=2, effect=3).cohort
    options = {"context": context, "levels": 3, "people": 1}
    clf = gs.SurfaceClassifier("sit-net", width=8, depth=1, options=options, max_epochs=3, progress=False)
    model = clf.fit(cohort, "diagnosis").trained_
    head, sources = model.net.head, clf.prototypes_
    rows = [list(cohort.ids).index(person) for person in sources["participant_id"]]
    assert len(rows) == 7
    assert set(clf.split_["part"][rows]) == {"train"}
    assert list(cohort.table["diagnosis"][rows]) == list(sources["label"])
    with torch.no_grad():
        distance, token = head._match(head._embed(model.net.encode(torch.tensor(cohort.read(rows))).local))
    assert token.diag().tolist() == list(sources["patch"])
    assert distance.diag().max() < 1e-5 < distance.median()


def test_too_few_leaves_are_refused():
    with pytest.raises(gs.InputError, match="a leaf for each of 3 classes"):
        NeuralTreeHead(LAYOUT, 3, levels=1)
