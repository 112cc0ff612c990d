"""Every registered backbone with every registered head, through the estimator that users call."""

import numpy as np
import pytest
import torch

import geosurf as gs
from geosurf.backbones.base import BACKBONES
from geosurf.heads.base import HEADS

CORTEX = gs.Cortex(2)
SMALL = {"width": 16, "depth": 1, "channels": [16, 16]}


def planted(count, seed, classes=2):
    """Noise, with patients lower by a fixed, uneven amount over the top of the left hemisphere."""
    y = np.arange(count) % classes
    maps = np.random.default_rng(seed).normal(size=(count, CORTEX.n_vertices, 2))
    place = (CORTEX.vertices[:, 2] > 0) & (np.arange(CORTEX.n_vertices) < CORTEX.n_vertices // 2)
    pattern = place[:, None] * np.random.default_rng(9).choice([0, 4], size=maps.shape[1:])
    maps -= y[:, None, None] * pattern
    return maps.astype(np.float32), y


def classifier(backbone, head, **settings):
    options = {name: value for name, value in SMALL.items() if name in BACKBONES.options(backbone)}
    return gs.SurfaceClassifier(
        backbone=backbone, head=head, options=options, surface=CORTEX, progress=False, **settings
    )


@pytest.mark.filterwarnings("ignore:This model is solved without epochs")
@pytest.mark.parametrize("head", gs.list_heads())
@pytest.mark.parametrize("backbone", gs.list_backbones())
def test_learns_survives_saving_and_ignores_its_batch(backbone, head, tmp_path):
    clf = classifier(backbone, head, max_epochs=15, batch_size=12, learning_rate=1e-2, validation_fraction=0)
    clf.fit(*planted(48, seed=0))
    new, y = planted(60, seed=1)
    assert clf.score(new, y) >= 0.85
    together = clf.predict_proba(new)
    clf.save(tmp_path / "run")
    np.testing.assert_array_equal(gs.load(tmp_path / "run").predict_proba(new), together)
    alone = np.vstack([clf.predict_proba(new[[row]]) for row in range(4)])
    np.testing.assert_allclose(alone, together[:4], atol=1e-5)


def test_psp_with_three_classes_says_what_to_use():
    with pytest.raises(gs.InputError, match=r"'psp' can't do 3 classes.*psp-contrastive"):
        classifier("sit", "psp").fit(*planted(30, seed=0, classes=3))


@pytest.mark.parametrize("head", [name for name in gs.list_heads() if "regression" not in HEADS.get(name).tasks])
def test_a_head_without_regression_says_what_to_use(head):
    with pytest.raises(gs.InputError, match=r"can't do regression.*linear"):
        gs.create_model(backbone="sit", head=head, surface=CORTEX, in_channels=1, num_classes=1, depth=1)


GLOBE = gs.Icosphere(3)
TORN = gs.join_surfaces(
    {
        "bowl": gs.Mesh(GLOBE.vertices * [1, 2, 3], GLOBE.faces[GLOBE.vertices[GLOBE.faces, 2].mean(axis=1) < 0.5]),
        "ball": gs.Icosphere(2).replace(mask=gs.Icosphere(2).vertices[:, 0] < 0.8),
    }
)


@pytest.mark.parametrize("backbone", sorted(set(gs.list_backbones()) - {"spherical"}))
def test_every_pair_runs_on_an_open_mesh_in_pieces(backbone):
    gs.check_backbone(backbone, TORN)
    options = {name: value for name, value in SMALL.items() if name in BACKBONES.options(backbone)}
    for head in gs.list_heads():
        net = gs.create_model(backbone=backbone, head=head, surface=TORN, in_channels=2, num_classes=2, **options)
        assert net(torch.randn(2, TORN.n_vertices, 2)).isfinite().all()


def test_the_spherical_backbone_says_what_to_use_on_another_mesh():
    with pytest.raises(gs.InputError, match="spiral backbone"):
        gs.create_model("sunet", surface=TORN, in_channels=1, num_classes=2)
