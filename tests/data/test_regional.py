import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import StandardScaler

import geosurf as gs

CORTEX = ["entorhinal", "insula", "precuneus", "cuneus"]


def enigma(count=80, seed=0):
    """Patients have a thinner left entorhinal cortex and a smaller right hippocampus."""
    random, ill = np.random.default_rng(seed), np.arange(count) % 2
    table = pd.DataFrame({"SubjID": [f"s{seed}x{n:03}" for n in range(count)], "Dx": np.where(ill, "AD", "CN")})
    table = table.assign(Age=random.uniform(60, 85, count).round(), Sex=random.choice(["F", "M"], count))
    usual = {f"{side}_{region}_thickavg": 2.6 for side in "LR" for region in CORTEX}
    for name, size in (usual | {"Lhippo": 4000, "Rhippo": 4100, "Lamyg": 1600, "Ramyg": 1650}).items():
        loss = 0.08 * ill * (name in ("L_entorhinal_thickavg", "Rhippo"))
        table[name] = size * (1 - loss + 0.04 * random.normal(size=count))
    return table


def prepare(table, **options):
    return gs.Cohort.from_files(table, progress=False, **options)


@pytest.fixture(scope="module")
def model():
    return gs.SurfaceClassifier(progress=False).fit(prepare(enigma()), "Dx")


def test_a_table_alone_is_a_cohort_that_can_be_stored(tmp_path):
    table = enigma()
    prepare(table, out=tmp_path / "cohort")
    cohort = gs.Cohort.open(tmp_path / "cohort")
    assert (cohort.features, cohort.shape) == (("thickness", "volume"), (80, 12, 2))
    vertex = cohort.surface.regions.index("rh_hippocampus")
    np.testing.assert_allclose(cohort.read()[:, vertex], np.c_[np.zeros(80), table.Rhippo], rtol=1e-6)
    assert "from regional tables" in cohort.summary()
    assert prepare(table, features=["volume"]).shape == (80, 4, 1)


def test_the_model_is_logistic_regression_on_the_columns():
    table = enigma()
    ours = gs.SurfaceClassifier(options={"C": 0.3}, progress=False).fit(cohort := prepare(table), "Dx")
    scaled = StandardScaler().fit_transform(table.iloc[:, 4:])
    expected = LogisticRegression().fit(scaled, table.Dx, np.full(80, 0.3)).predict_proba(scaled)
    np.testing.assert_allclose(ours.predict_proba(cohort), expected, atol=2e-3)


def test_thickness_and_volume_are_both_used_and_explained(model):
    new = prepare(enigma(200, seed=1))
    assert roc_auc_score(new.column("Dx") == "CN", model.predict_proba(new)[:, 1]) > 0.93
    evidence = pd.Series(model.explain(new[new.column("Dx") == "AD"]).maps.mean(axis=0), new.surface.regions)
    assert set(evidence.nlargest(2).index) == {"lh_entorhinal", "rh_hippocampus"}


def test_a_saved_model_takes_its_measures_from_any_table_that_has_them(model, tmp_path):
    model.save(tmp_path / "run")
    table, loaded = enigma(6, seed=2), gs.load(tmp_path / "run" / "model")
    wider = table.assign(L_lingual_thickavg=2.0).iloc[:, ::-1]
    np.testing.assert_allclose(loaded.predict_proba(prepare(wider)), model.predict_proba(prepare(table)), atol=1e-6)
    with pytest.raises(gs.InputError, match=r"lacks 1 of the 12 .* volume:rh_amygdala"):
        loaded.predict(prepare(table.drop(columns="Ramyg").assign(Lput=5000)))
    with pytest.raises(gs.InputError, match=r"volume .* is 0\.00\d+ times .* same units"):
        loaded.predict(prepare(table.assign(**{name: table[name] / 1000 for name in table.columns[-4:]})))


def test_a_model_of_maps_refuses_a_table_and_a_table_refuses_convolutions():
    table = prepare(enigma(), features=["thickness"])
    maps = gs.simulate({"CN": 8, "AD": 8}, order=2).cohort
    with pytest.raises(gs.InputError, match="8 regions"):
        gs.SurfaceClassifier(progress=False).fit(maps, "diagnosis").predict(table)
    with pytest.raises(gs.InputError, match="read from regional tables"):
        gs.SurfaceClassifier(model="spiralnet", progress=False).fit(table, "Dx")


def test_gaps_are_filled_from_the_persons_own_other_side_or_named():
    table = enigma()
    table.loc[0, "Lhippo"] = table.loc[1, ["Lamyg", "Ramyg"]] = np.nan
    table.loc[20:50, ["L_cuneus_thickavg", "R_cuneus_thickavg"]] = np.nan
    table.iloc[2, 4:] = np.nan
    cohort = prepare(table)
    assert cohort.read(0)[cohort.surface.regions.index("lh_hippocampus"), 1] == pytest.approx(table.Rhippo[0])
    assert np.isnan(cohort.regions["volume:lh_hippocampus"][0])
    assert "lh_cuneus" not in cohort.surface.regions
    assert cohort.notes["skipped"] == [
        "s0x001: has no volume:lh_amygdala, volume:rh_amygdala.",
        "s0x002: has no regional measures.",
    ]


def test_a_code_among_the_measures_is_refused():
    table = enigma()
    table.loc[7, "L_insula_thickavg"] = 999
    with pytest.raises(gs.InputError, match=r"s0x007: thickness:lh_insula is 999"):
        prepare(table)


@pytest.mark.parametrize(
    ("options", "cause"), [({}, "Nothing says where the maps are"), ({"fwhm": 10}, "goes only with --map")]
)
def test_neither_maps_nor_measures_are_refused(options, cause):
    with pytest.raises(gs.InputError, match=cause):
        prepare(enigma().iloc[:, :4], **options)


def test_regions_are_drawn_on_the_cortex_and_other_structures_as_bars(model, tmp_path):
    surface = model.trained_.net.surface
    values = np.arange(1.0, 13)
    figure = gs.report.plot_surface(values, surface)
    bars = figure.axes[0].child_axes[0]
    shown = dict(zip([label.get_text() for label in bars.get_yticklabels()], bars.patches, strict=True))
    assert shown["right hippocampus"].get_width() == values[surface.regions.index("rh_hippocampus")]
    left = gs.io.read_map(gs.io.write_maps(values, surface, tmp_path / "map", formats=["mgh"])[0])
    atlas = gs.Cortex(5).atlas
    assert set(left[atlas.labels[:10_242] == atlas.names.index("lh_insula")]) == {
        1 + surface.regions.index("lh_insula")
    }


def test_dementia_in_the_published_oasis_tables(real_data):
    folder = real_data / "tables/oasis"
    cohort = prepare(
        folder / "oasis1_ants_people.csv",
        tables=folder / "oasis1_ants_thickness.csv",
        columns={"impaired": "CDR > 0"},
        where="Age > 60",
    )
    assert cohort.column("impaired").value_counts().to_dict() == {1: 100, 0: 96}
    scores = np.empty(len(cohort))
    for train, test in gs.PersonSplit(3).split(cohort, cohort.column("impaired")):
        fitted = gs.SurfaceClassifier(progress=False).fit(cohort[train], "impaired")
        scores[test] = fitted.predict_proba(cohort[test])[:, 1]
    assert roc_auc_score(cohort.column("impaired"), scores) > 0.65
