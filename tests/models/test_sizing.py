import numpy as np
import pytest

import geosurf as gs
from geosurf.models.sizing import sized_options, sized_recipe
from geosurf.tasks.classification import Classification
from geosurf.tasks.survival import Survival

CORTEX = gs.Cortex(2)
X, Y = np.random.default_rng(0).normal(size=(40, CORTEX.n_vertices)), np.arange(40) % 2


def fitted(model="spiralnet", **settings):
    return gs.SurfaceClassifier(model, surface=CORTEX, max_epochs=1, progress=False, **settings).fit(X, Y)


def test_a_small_cohort_gets_a_small_network_that_learns_from_everyone():
    model, published = fitted(), fitted(recipe="published")
    assert set(model.split_.part) == {"train"}
    assert model.trained_.net.architecture.backbone_options["channels"] == [16]
    plain = gs.create_model("spiralnet", surface=CORTEX, in_channels=1, num_classes=2)
    assert published.trained_.net.architecture == plain.architecture
    assert (published.split_.part == "validation").sum() == 6
    assert not published.trained_.settings["recipe"]["augmentation"]


def test_an_explicit_option_always_wins():
    model = fitted(
        "sit", width=16, options={"pool": "whole", "backbone.depth": 2}, validation_fraction=0.25, augmentation={}
    )
    architecture = model.trained_.net.architecture
    assert [architecture.backbone_options[name] for name in ("width", "depth")] == [16, 2]
    assert architecture.head_options["pool"] == "whole"
    assert (model.split_.part == "validation").sum() == 10
    assert not model.trained_.settings["recipe"]["augmentation"]


def test_a_stored_model_is_fitted_again_as_it_was_whatever_the_cohort(tmp_path):
    for number, model in enumerate([fitted(), fitted(recipe="published")]):
        model.save(tmp_path / str(number))
        again = gs.load(tmp_path / str(number)).fit(X[:20], Y[:20])
        assert again.trained_.net.state_dict().keys() == model.trained_.net.state_dict().keys()
        assert again.trained_.net.architecture.head_options == model.trained_.net.architecture.head_options
        assert again.trained_.settings["recipe"] == model.trained_.settings["recipe"]


@pytest.mark.parametrize(("fwhm", "coarsen"), [(0, 0), (40, 1)])
def test_only_smooth_maps_are_pooled_before_the_first_convolution(fwhm, coarsen):
    cortex = gs.Cortex(5)
    maps = gs.smooth(np.random.default_rng(0).normal(size=(12, cortex.n_vertices)), cortex, fwhm)
    options = sized_options("spiral", "psp", gs.Cohort.from_array(maps), {})
    assert options == {"backbone.coarsen": coarsen, "backbone.channels": [16] * (2 - coarsen)}


@pytest.mark.parametrize(
    ("order", "head", "given", "dropped"),
    [
        (6, "psp", {"size": "tiny"}, 0.75),
        (5, "linear", {"backbone.size": "small"}, 0.5),
        (4, "linear", {"size": "tiny"}, 0),
        (4, "linear", {"width": 192, "grid": 2}, 0.75),
        (4, "linear", {"grid": 2}, None),
        (4, "neural-tree", {"size": "tiny", "grid": 2}, None),
        (4, "psp", {"size": "tiny", "grid": 2, "patch_dropout": 0.1}, None),
    ],
)
def test_only_a_transformer_of_the_papers_size_drops_patches(order, head, given, dropped):
    cohort = gs.Cohort.from_array(np.ones((2, gs.Cortex(order).n_vertices)), surface=gs.Cortex(order))
    assert sized_options("sit", head, cohort, given).get("backbone.patch_dropout") == dropped


def test_more_people_get_a_larger_network_and_less_noise():
    cohorts = [gs.Cohort.from_array(X, surface=CORTEX)[np.arange(count) % 40] for count in (100, 1000, 5000)]
    assert [sized_options("sit", "linear", each, {})["backbone.width"] for each in cohorts] == [32, 64, 128]
    few, many = (sized_recipe("linear", Classification(), count) for count in (100, 5000))
    assert few["augmentation"]["noise"] > many["augmentation"]["noise"]


def test_survival_times_are_never_mixed_and_keep_people_for_their_curves():
    assert set(recipe := sized_recipe("linear", Survival(), 100)) == {"max_epochs", "augmentation"}
    assert "mixing" not in recipe["augmentation"]
