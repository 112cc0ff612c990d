"""Trying to get a training person's values back from a model's folder alone."""

import numpy as np
import pytest
import torch
from safetensors.numpy import load_file
from sklearn.linear_model import Ridge

import geosurf as gs
from geosurf.heads.projection import corresponding, nearest_patches

SPHERE = gs.Icosphere(2)


def people(count, seed):
    """Maps whose vertices are independent, so that nothing but a leak tells of a person's values."""
    ill = np.arange(count) % 2
    return (2.5 + 0.2 * np.random.default_rng(seed).normal(size=(count, 162, 1)) - 0.1 * ill[:, None, None]), ill


def recovered(tmp_path, encode, stored, **settings):
    """The share of the variance of the prototypes' own patches that a decoder gets from what the folder holds of them.

    The attacker has ``model/`` and other people's maps. ``encode`` gives, for those, what ``stored`` is of a prototype.
    """
    clf = gs.SurfaceClassifier(surface=SPHERE, progress=False, **settings).fit(*people(40, seed=0))
    clf.save(tmp_path / "run", overwrite=True)
    net, others = gs.load(tmp_path / "run" / "model").trained_.net, people(600, seed=1)[0]
    with torch.no_grad():
        codes, kept = encode(net.head, net.encode(torch.tensor(others).float()).local), stored(net.head).detach()
    errors, usual = [], others.mean(axis=0)[:, 0]
    for code, patch, truth in zip(kept, clf.prototypes_["patch"], clf.prototype_maps_[..., 0], strict=True):
        vertices = net.head.layout.vertices[patch]
        decoder = Ridge(1e-4).fit(codes[:, patch], others[:, vertices, 0])
        errors.append([decoder.predict(code[None])[0] - truth, usual[vertices] - truth])
    left, whole = np.square(errors).mean(axis=(0, 2))
    return 1 - left / whole


@pytest.mark.parametrize("head", ["psp", "psp-contrastive", "neural-tree"])
def test_a_trained_heads_prototypes_give_nobody_away(head, tmp_path):
    def attack(**options):
        def encode(head, local):
            return head.embedding(local).sigmoid() if hasattr(head, "embedding") else local

        options |= {"context": False, "prototype_width": 64} if head == "neural-tree" else {}
        settings = {"backbone": "contrast", "head": head, "max_epochs": 1, "validation_fraction": 0}
        return recovered(
            tmp_path, encode, lambda head: head.prototype_vectors.flatten(0, -2), **settings, options=options
        )

    assert attack(people=1) > 0.85
    # A mean of five unrelated patches explains a fifth of one, and more as they are chosen for being alike.
    assert attack() < 0.45


def test_the_default_model_gives_nobody_away(tmp_path):
    def stored(head):
        return head.prototype_coordinates[..., :1].flatten(0, 1)

    assert recovered(tmp_path, lambda head, local: head.coordinates(local)[..., :1], stored) < 0.1


def test_xsit_local_gives_nobody_away(tmp_path):
    def stored(head):
        return head.prototype_coordinates.flatten(0, 1)

    assert recovered(tmp_path, lambda head, local: head.coordinates(local), stored, model="xsit-local") < 0.1


def test_no_stored_map_is_the_mean_of_fewer_than_five(tmp_path):
    maps = people(12, seed=0)[0]
    labels = np.array(["CN"] * 2 + ["AD"] * 7 + ["FTD"] * 3)
    for name, control in enumerate(["CN", "AD"]):
        gs.SurfaceClassifier(surface=SPHERE, control=control).fit(maps, labels).save(tmp_path / str(name))
        arrays = load_file(tmp_path / str(name) / "model" / "weights.safetensors")
        stored = np.vstack([arrays["normalisation.mean"].T, np.nan_to_num(arrays["subtypes.maps"][..., 0])])
        weights = np.linalg.lstsq(maps[..., 0].T, stored.T, rcond=None)[0]
        assert 0 < np.abs(weights).max() <= 1 / 5


def test_fewer_than_five_people_are_refused():
    with pytest.raises(gs.InputError, match="at least 5 people"):
        gs.SurfaceClassifier(surface=SPHERE).fit(*people(4, seed=0))


def test_a_prototype_is_the_mean_of_different_people_and_prefers_its_class():
    values = torch.tensor([9.0, 8, 7, 6, 5, 20])[:, None, None]
    person, labels, rows = torch.tensor([0, 0, 1, 0, 2, 3]), torch.tensor([1, 1, 1, 1, 1, 0]), torch.arange(6)
    batches = [(gs.Tokens(values[part]), labels[part], part) for part in rows.split(2)]
    for count, mean in ((1, 9), (3, 7), (4, 41 / 4)):
        found = nearest_patches(batches, lambda local: corresponding(local[..., 0]), count, person, label=1)
        assert (found.encoding.item(), found.row.item()) == (mean, 0)
