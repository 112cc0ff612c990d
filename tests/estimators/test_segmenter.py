"""Lesions and parcellations, from arrays and cohorts to files."""

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.base import clone
from sklearn.metrics import average_precision_score, f1_score

import geosurf as gs
from geosurf.training.checkpoint import Checkpoint

CORTEX = gs.Cortex(3)
MASK = CORTEX.mask
QUICK = {"progress": False, "precision": "fp32"}


@pytest.fixture(scope="module")
def lesions():
    healthy = gs.simulate({"CN": 60}, order=3, features=["thickness", "curv"]).cohort
    return gs.simulation.draw_lesions(healthy, area=(2000, 4000), depth=(0.15, 0.25), share=0.7)


@pytest.fixture(scope="module")
def finder(lesions):
    return gs.SurfaceSegmenter(max_epochs=12, **QUICK).fit(lesions[:40], "lesion")


@pytest.fixture(scope="module")
def regions():
    return gs.simulation.warped_templates(40, order=3, warp=7)


@pytest.fixture(scope="module")
def labeller(regions):
    return gs.SurfaceSegmenter(max_epochs=20, **QUICK).fit(regions[:30], "aparc")


def test_lesions_in_new_places_are_found_better_than_by_a_z_map(lesions, finder):
    truth = lesions.labels["lesion"].values[40:, MASK]
    ill, maps = truth.any(axis=1), lesions.read()[:, MASK, 0]
    z = (maps[:40].mean(axis=0) - maps[40:]) / maps[:40].std(axis=0)
    by_hand = average_precision_score(truth[ill].ravel(), (z - z.mean(axis=1, keepdims=True))[ill].ravel())
    ours = average_precision_score(truth[ill].ravel(), finder.predict_proba(lesions[40:])[ill][:, MASK, 1].ravel())
    assert not finder.trained_.task.place
    assert ours > by_hand + 0.1
    assert finder.score(lesions[40:]) == pytest.approx(ours, abs=5e-3)
    thickness, labels = lesions.read()[..., 0], lesions.labels["lesion"].values
    rival = gs.SurfaceSegmenter("z-map", surface=CORTEX, **QUICK).fit(thickness[:40], labels[:40])
    assert rival.score(thickness[40:], labels[40:]) == pytest.approx(by_hand, abs=0.01)


def test_regions_follow_each_persons_folds(regions, labeller):
    new, truth = regions[30:], regions.labels["aparc"].values[30:]
    found, template = labeller.predict(new), gs.SurfaceSegmenter("template-labels", **QUICK).fit(regions[:30], "aparc")
    dice = np.mean([f1_score(a[a >= 0], b[a >= 0], average="macro") for a, b in zip(truth, found, strict=True)])
    assert labeller.trained_.task.place
    assert labeller.score(new) == pytest.approx(dice)
    assert dice > template.score(new) + 0.02
    assert (found[:, ~MASK] == -1).all()
    # With another person's maps, it has nothing to add to the template.
    assert labeller.score(new.read()[::-1], truth) < template.score(new)


def test_clusters_are_the_predicted_lesions_in_order_of_confidence(lesions, finder):
    new = lesions[40:]
    table, labels, confidence = finder.clusters(new), finder.predict(new), finder.predict_proba(new)[..., 1]
    np.testing.assert_array_equal(labels, confidence > 0.5)
    for id, rows in table.groupby("participant_id"):
        scan = list(new.ids).index(id)
        assert rows["cluster"].tolist() == list(range(1, len(rows) + 1))
        assert rows["confidence"].is_monotonic_decreasing
        assert rows["area"].sum() == pytest.approx(labels[scan] @ CORTEX.vertex_areas)
        assert rows["peak_vertex"].iloc[0] + 642 * (rows["piece"].iloc[0] == "rh") == confidence[scan].argmax()
    assert set(table["participant_id"]) == set(new.ids[labels.any(axis=1)])
    assert finder.clusters(new, threshold=0.05)["area"].sum() > table["area"].sum()
    assert finder.clusters(new, min_area=1e6).empty


def test_an_arrays_own_numbers_come_back_and_unlabelled_vertices_teach_nothing(regions):
    north = np.where(CORTEX.vertices[:, 2] > 0, 1007, 3)
    labels = np.where(np.random.default_rng(0).random((20, CORTEX.n_vertices)) < 0.4, -1, north)
    labels[0] = -1
    segmenter = gs.SurfaceSegmenter(surface=CORTEX, max_epochs=1, **QUICK).fit(regions.read()[:20], labels)
    assert segmenter.classes_.tolist() == [3, 1007]
    assert segmenter.split_["part"].tolist() == ["unused"] + ["train"] * 19
    assert (segmenter.predict(regions.read()[20:22]) == north)[:, MASK].mean() > 0.97


@pytest.mark.parametrize(("backbone", "head"), [("ms-sit", "ms-sit"), ("sit", None), ("spiral", "ms-sit")])
def test_other_parts_learn_and_validate(lesions, backbone, head):
    options = {"channels": [8, 8]} if backbone == "spiral" else {"width": 16, "depth": 1}
    settings = {"max_epochs": 4, "learning_rate": 1e-2, "validation_fraction": 0.25, **QUICK}
    segmenter = gs.SurfaceSegmenter(backbone=backbone, head=head, options=options, **settings).fit(lesions, "lesion")
    held, history = (segmenter.split_["part"] == "validation").to_numpy(), segmenter.history_
    kept = history["validation_average_precision"][history["kept"]].item()
    assert kept == pytest.approx(segmenter.score(lesions[held]), abs=1e-3)
    assert kept > 0.2


def test_a_saved_segmenter_gives_the_same_and_keeps_its_recipe(regions, labeller, tmp_path):
    labeller.save(tmp_path / "run")
    loaded = gs.load(tmp_path / "run/model")
    assert isinstance(loaded, gs.SurfaceSegmenter)
    np.testing.assert_array_equal(loaded.predict_proba(regions[30:33]), labeller.predict_proba(regions[30:33]))
    assert (clone(loaded).options["place"], loaded.recipe["augmentation"]) == (True, {"warp": 5})


def test_a_killed_fit_goes_on_as_it_would_have(lesions, tmp_path, monkeypatch):
    segmenter, write = gs.SurfaceSegmenter(max_epochs=3, **QUICK), Checkpoint.write
    expected = clone(segmenter).fit(lesions[:12], "lesion").predict_proba(lesions[12:14])

    def write_and_stop(checkpoint, path):
        write(checkpoint, path)
        raise InterruptedError

    with monkeypatch.context() as patched:
        patched.setattr("geosurf.training.module._SECONDS_BETWEEN_CHECKPOINTS", -1)
        patched.setattr(Checkpoint, "write", write_and_stop)
        with pytest.raises(InterruptedError):
            segmenter.fit(lesions[:12], "lesion", checkpoint=tmp_path / "fit")
    segmenter.fit(lesions[:12], "lesion", checkpoint=tmp_path / "fit")
    np.testing.assert_allclose(segmenter.predict_proba(lesions[12:14]), expected, atol=1e-6)


def test_the_explanation_of_a_lesion_lies_on_it_and_in_its_feature(lesions, finder):
    scan = lesions[[40 + finder.predict(lesions[40:]).sum(axis=1).argmax()]]
    found = finder.explain(scan)
    assert found.output[0] == pytest.approx(np.log(finder.predict_proba(scan)[..., 1].sum()), abs=1e-4)
    thickness, curvature = found.channels[0, scan.labels["lesion"].values[0] > 0].sum(axis=0)
    assert thickness > max(3 * abs(curvature), 0.5 * found.maps.sum())
    with pytest.raises(gs.InputError, match="explained by integrated-gradients"):
        finder.explain(scan, "lrp")


@pytest.mark.parametrize("kind", ["gii", "annot", "label", "mgh", "cifti"])
def test_written_lesions_are_read_again_as_they_were_predicted(lesions, finder, tmp_path, kind):
    new = lesions[40:46]
    table = finder.write(new, tmp_path / "out", formats=[kind])
    for stem, expected in zip(table["file"], finder.predict(new), strict=True):
        for side, run in CORTEX.pieces.items():
            pattern = f"{stem}.dlabel.nii" if kind == "cifti" else f"{stem}_{side}.*"
            if paths := list((tmp_path / "out/labels").glob(pattern)):
                np.testing.assert_array_equal(
                    gs.io.read_labels(paths[0], 642, hemisphere=side).values > 0, expected[run]
                )
            else:
                assert kind == "label"
                assert not expected[run].any()
    assert len(pd.read_csv(tmp_path / "out/clusters.csv")) == table["clusters"].sum() > 0


def test_evaluation_compares_with_the_z_map(lesions, finder):
    result = gs.evaluate(finder, lesions, draws=20)
    row = result.comparison.set_index(["rival", "score"]).loc["z-map", "average_precision"]
    assert row["model"] == pytest.approx(finder.score(lesions[40:]))
    assert row["difference"] > 0


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ("tumour", "no label map 'tumour'; it has lesion"),
        (np.zeros(60), r"shape \[60 scans, 1,284 vertices\]"),
        (np.zeros((60, 1284)), "0 everywhere"),
        (np.full((60, 1284), 0.5), "whole numbers from 0"),
    ],
)
def test_labels_that_teach_nothing_are_refused(lesions, labels, message):
    with pytest.raises(gs.InputError, match=message):
        gs.SurfaceSegmenter().fit(lesions, labels)


def test_too_few_people_leave_no_labels_in_a_model(regions):
    with pytest.raises(gs.InputError, match="4 people have aparc"):
        gs.SurfaceSegmenter().fit(regions[:4], "aparc")
    labels = regions.labels["aparc"].values[:8].copy()
    labels[1:, :642] = -1
    prior = gs.SurfaceSegmenter("template-labels", **QUICK).fit(regions[:8], labels).trained_.net.head.prior
    torch.testing.assert_close(prior[:642], prior[:1].expand(642, -1))
