import re
from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text
from scipy.cluster.hierarchy import leaves_list
from sklearn.calibration import calibration_curve

import geosurf as gs
from geosurf.analysis.findings import describe
from geosurf.report import prototypes, sources
from geosurf.report.page import Image


def texts(figure):
    return [text.get_text().replace("\n", " ") for text in figure.findobj(Text) if text.get_text()]


def test_stitched_prototypes_are_their_source_patches_and_grey_elsewhere(study, fitted, monkeypatch):
    monkeypatch.setattr(prototypes, "plot_surface", drawn := Mock(wraps=prototypes.plot_surface))
    gs.report.plot_prototypes(fitted.folder)
    (maps, _), table = drawn.call_args.args, fitted.run.prototypes
    assert list(maps) == ["Prototypes of CN", "Prototypes of AD", "Mean CN"]
    used, patches = table[(table.label == "AD") & (table.weight > 0)], fitted.run.model.net.backbone.layout.vertices
    cover = np.bincount(patches[used.patch].ravel(), minlength=study.cohort.shape[1])
    np.testing.assert_array_equal(np.isnan(maps["Prototypes of AD"]), cover == 0)
    for patch, person in zip(used.patch, used.participant_id, strict=True):
        inner = patches[patch][cover[patches[patch]] == 1]
        np.testing.assert_allclose(
            maps["Prototypes of AD"][inner], study.cohort[study.cohort.ids == person].read(0)[inner, 0]
        )


def test_simulated_panels_say_so_in_ones_own_figure_and_real_ones_do_not(study, fitted):
    scans = study.cohort[:40]
    explanation, thickness = gs.load(fitted.folder).explain(scans), scans.read(0)[:, 0]
    figure = Figure()
    panels = figure.subplots(4)
    gs.report.plot_surface({"a": explanation, "b": thickness}, axes=panels[:2], colorbar=False)
    gs.report.plot_surface(thickness, axes=panels[2], simulated=True)
    gs.report.plot_group_map(gs.stats.glm(scans, "age", permutations=20), axes=panels[3], units="t")
    assert [texts(each).count("Simulated data") for each in panels] == [1, 0, 1, 1]
    assert [each.text for each in gs.report.plot_surface_3d(explanation).layout.annotations] == ["Simulated data"]
    assert not gs.report.plot_surface_3d(thickness).layout.annotations


def test_no_mean_in_the_cohorts_report_is_of_fewer_than_five_people(study, fitted):
    cohort, rare = study.cohort, np.flatnonzero(study.cohort.table.diagnosis == "MCI")[:2]
    cohort = cohort.assign(diagnosis=np.where(np.isin(np.arange(len(cohort)), rare), "PSP", cohort.table.diagnosis))
    sections = gs.report.cohort_report(fitted.folder, cohort).sections
    rows = sections["Data"][0].rows.set_index("")
    assert rows.loc["PSP", ["People", "Female", "Age", "MMSE"]].tolist() == ["2", "–", "–", "–"]
    assert "±" in rows.loc["MCI", "Age"]
    titles = " ".join(text for each in sections["Group maps"] if isinstance(each, Image) for text in texts(each.figure))
    counts = list(map(int, re.findall(r"mean of (\d+)", titles)))
    assert len(counts) == 4  # the thickness of AD, FTD and MCI, and the evidence of AD
    assert min(counts) >= 5
    assert "PSP" not in titles


def test_cropping_a_figure_keeps_its_simulated_mark():
    figure = gs.report.plot_surface(np.ones(324), views="lh lateral", simulated=True)
    (mark,) = figure.texts
    assert figure.get_tightbbox().x0 <= mark.get_window_extent().x0 / figure.dpi + 1e-9


@pytest.mark.parametrize(("region", "word"), [("thickness:lh_insula", "Outlined"), ("volume:lh_putamen", "In colour")])
def test_a_figure_says_how_it_shows_what_is_extreme(region, word):
    found = texts(gs.report.plot_deviation(pd.Series({region: -3.0}), simulated=True))
    assert any(text.startswith(f"z-score. {word}: outside") for text in found)
    assert "Simulated data" in found


@pytest.mark.parametrize(
    ("settings", "name"),
    [
        ({}, "xsit-mix"),
        ({"backbone": "contrast", "head": "psp-ridge"}, "xsit-local"),
        ({"model": "linear-table"}, "linear-table"),
        ({"backbone": "regions", "head": "psp-ridge"}, "regions + psp-ridge"),
    ],
)
def test_a_model_goes_by_its_presets_name(settings, name):
    cohort = gs.simulate({"CN": 10, "AD": 10}, order=2).cohort
    assert sources.describe(gs.SurfaceClassifier(**settings).fit(cohort, "diagnosis").trained_).endswith(f"({name}).")


def test_activation_by_group_has_a_row_for_each_and_says_simulated(study, fitted):
    explanation = gs.load(fitted.folder).explain(study.cohort)
    found = texts(gs.report.plot_activation(explanation, study.cohort.table.diagnosis))
    assert {"AD, mean of 28 scans", "CN, mean of 44 scans", "Simulated data"} < set(found)
    with pytest.raises(gs.InputError, match="each of the 96 scans"):
        gs.report.plot_activation(explanation, ["AD"])


def test_the_patches_that_look_alike_are_at_the_lesion(lesioned):
    figure = gs.report.plot_looks_like(*lesioned, most=2)
    titles = [axes.get_title().replace("\n", " ") for axes in figure.axes if axes.get_title()]
    assert len(titles) == 2
    assert all(title.startswith("left") and "temporal" in title and "to lesion" in title for title in titles)
    person, prototype, control = (axes.images[0].get_array().astype(int) for axes in figure.axes[1:4])
    redness = [np.mean(image[..., 0] - image[..., 2]) for image in (person, prototype, control)]
    assert min(redness[:2]) > 2 * abs(redness[2])


def test_the_cluster_map_follows_the_dendrogram(fitted):
    reference = fitted.analysis["analysis"].reference_
    figure = gs.report.plot_cluster_map(reference)
    tree, strips, heat = figure.axes[:3]
    ordered = reference.w_scores[reference.selected].to_numpy()[leaves_list(reference.linkage)]
    np.testing.assert_allclose(np.sort(heat.images[0].get_array()), np.sort(ordered))
    (border,) = np.flatnonzero(np.diff(strips.images[0].get_array()[:, 0, 0])) + 1
    root = max(tree.collections[0].get_segments(), key=lambda line: line[:, 0].max())
    assert root[0, 1] < border < root[-1, 1]


def test_survival_and_trajectories_show_the_analysis_s_numbers(fitted):
    reference = fitted.analysis["analysis"].reference_
    curves, numbers = gs.report.plot_survival(reference.survival).axes
    stable = reference.survival.curves.query("cluster == 'stable'")
    np.testing.assert_allclose(curves.lines[0].get_xydata(), stable[["months", "survival"]])
    assert curves.lines[0].get_drawstyle() == "steps-post"
    assert [int(text.get_text()) for text in numbers.texts] == reference.survival.at_risk.at_risk.tolist()

    first = gs.report.plot_trajectories(reference.trajectories["mmse"]).axes[0]
    assert first.get_title("left") == "CN at baseline"
    expected = reference.trajectories["mmse"].curves.query("cluster == 'stable' and diagnosis == 'CN'")
    np.testing.assert_allclose(first.lines[0].get_ydata(), expected.expected)
    assert first.collections[0].get_paths()[0].vertices[:, 1].min() == expected.lower.min()


def test_findings_stand_under_their_parents():
    scores = {"volume:lh_hippocampus": -2.9, "volume:lh_temporal_lobe": -2.5, "blood:ptau": 3.2, "volume:rh_caudate": 0}
    tree = gs.report.plot_findings(describe(scores)).axes[0]
    lines = [(text.get_text(), text.get_fontweight() == "bold") for text in tree.texts]
    assert lines[3:] == [
        ("left temporal lobe: mild, atrophied", True),
        ("left hippocampus", False),
        ("ptau: moderate, raised", True),
    ]
    assert tree.texts[4].get_position()[0] > tree.texts[3].get_position()[0]


def test_calibration_equals_scikit_learn_s():
    rng = np.random.default_rng(0)
    given = rng.random(300)
    sick = rng.random(300) < given**2
    figure = gs.report.plot_calibration(pd.DataFrame({"CN": 1 - given, "AD": given}), np.where(sick, "AD", "CN"))
    np.testing.assert_allclose(figure.axes[0].lines[1].get_xydata().T[::-1], calibration_curve(sick, given, n_bins=5))


def test_a_tree_shows_its_path_and_its_training(study):
    options = {"classes": ["CN", "AD"], "width": 16, "depth": 1, "max_epochs": 3, "options": {"levels": 2}}
    tree = gs.SurfaceClassifier("sit-net", **options).fit(study.cohort, "diagnosis")
    net, scan = tree.trained_.net, study.cohort[0]
    path = net.head.decision_path(net.encode(tree.trained_.read(scan, [0])))
    turned_right = (path.likeliest[0, 1:] % 2 == 0).tolist()
    titles = [axes.get_title() for axes in gs.report.plot_tree_path(tree, scan).axes[1:]]
    assert ["not found" not in title for title in titles] == turned_right
    assert "way through the model" in gs.report.person_report(tree, scan).html

    loss = gs.report.plot_training(tree.history_).axes[0]
    np.testing.assert_allclose(loss.lines[0].get_ydata(), tree.history_.loss)
    assert loss.lines[-1].get_xdata()[0] == tree.history_.epoch[tree.history_.kept].item()


def test_a_figure_says_what_it_lacks(study, fitted):
    with pytest.raises(gs.InputError, match="head that is a tree"):
        gs.report.plot_tree_path(fitted.run, study.cohort[0])
    with pytest.raises(gs.InputError, match="not model/ alone"):
        gs.report.plot_prototypes(replace(fitted.run, prototypes=None))
    with pytest.raises(gs.InputError, match="one scan"):
        gs.report.plot_looks_like(fitted.run, study.cohort)
