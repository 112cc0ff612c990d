import shutil
import subprocess

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse.csgraph import connected_components
from statsmodels.stats.multitest import multipletests

import geosurf as gs
from geosurf.stats.enhancement import Graph
from geosurf.stats.permutation import Shuffles

pytestmark = pytest.mark.filterwarnings("ignore:Beside")


@pytest.fixture(scope="module")
def study():
    random = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "dx": random.choice(["AD", "CN", "MCI"], 60),
            "age": random.uniform(50, 90, 60),
            "sex": random.choice(["F", "M"], 60),
            "site": random.choice([3, 10, 20], 60),
            "head size": random.normal(1.5e6, 1e5, 60),
            "CDR": random.choice([0, 0.5, 1], 60),
        }
    )
    return 1000 + random.normal(size=(60, 4)) - (table[["dx"]].to_numpy() == "AD"), table


DX = "C(dx, Treatment('CN'))"


@pytest.mark.parametrize(
    ("formula", "test", "theirs", "columns"),
    [
        ("age + sex + site", None, "age + sex + C(site)", ["age"]),
        ("y ~ dx + age + `head size`", "dx[AD]", f"{DX} + age + Q('head size')", [f"{DX}[T.AD]"]),
        ("age + dx", "dx", f"age + {DX}", [f"{DX}[T.AD]", f"{DX}[T.MCI]"]),
        ("sex * age + head size", "age:sex", "sex * age + Q('head size')", ["sex[T.M]:age"]),
        ("sex * center(age)", "sex", "sex * center(age)", ["sex[T.M]"]),
        (
            "(CDR > 0) + age + I(age**2) + np.log(age)",
            None,
            "I(CDR > 0) + age + I(age**2) + np.log(age)",
            ["I(CDR > 0)[T.True]"],
        ),
        ("C(CDR) + (sex + site):age", "CDR", "C(CDR) + (sex + C(site)):age", ["C(CDR)[T.0.5]", "C(CDR)[T.1.0]"]),
        ("(dx == 'ad') + age", None, "I(dx == 'AD') + age", ["I(dx == 'AD')[T.True]"]),
    ],
)
def test_statistics_equal_those_of_statsmodels(study, formula, test, theirs, columns):
    X, table = study
    X = np.where(np.arange(60)[:, None] < [0, 0, 0, 7], np.nan, X)
    ours = gs.stats.glm(X, table, formula, test=test, permutations=0)
    fits = [smf.ols(f"y ~ {theirs}", table.assign(y=y)).fit() for y in X.T]
    tests = [fit.f_test(np.eye(len(fit.params))[fit.params.index.get_indexer(columns)]) for fit in fits]
    np.testing.assert_allclose(ours.f, [each.fvalue for each in tests], rtol=1e-5)
    np.testing.assert_allclose(ours.p, p := [float(each.pvalue) for each in tests], rtol=1e-4)
    np.testing.assert_allclose(ours.p_fdr, multipletests(p, method="fdr_bh")[1], rtol=1e-4)
    if len(columns) == 1:
        np.testing.assert_allclose(ours.t, [fit.tvalues[columns[0]] for fit in fits], rtol=1e-5)
        np.testing.assert_allclose(ours.effect, [fit.params[columns[0]] for fit in fits], rtol=1e-5)
    assert np.isnan(ours.p_fwe).all()


def test_the_effect_size_of_two_groups_is_cohens_d(study):
    X, table = study
    men, women = X[table.sex == "M"], X[table.sex == "F"]
    pooled = np.sqrt((men.var(axis=0) * len(men) + women.var(axis=0) * len(women)) / 58)
    result = gs.stats.glm(X, table, "sex", control="M", permutations=0)
    np.testing.assert_allclose(result.effect_size, (women.mean(axis=0) - men.mean(axis=0)) / pooled)
    assert result.contrast == ("sex: F − M",)


def test_corrected_p_is_that_of_plain_freedman_lane(study):
    X, table = study
    random, nuisance = np.random.default_rng(1), np.column_stack([np.ones(60), table.age])
    design = np.column_stack([table.sex == "M", nuisance])
    residuals = X - nuisance @ np.linalg.lstsq(nuisance, X)[0]

    def t(values):
        fit, squares = np.linalg.lstsq(design, values)[:2]
        return np.abs(fit[0]) / np.sqrt(squares / 57 * np.linalg.inv(design.T @ design)[0, 0])

    null = np.array([t(random.permutation(residuals)).max() for _ in range(3000)])
    result = gs.stats.glm(X, table, "sex + age", permutations=3000)
    np.testing.assert_allclose(result.p_fwe, (null[:, None] >= t(X)).mean(axis=0), atol=0.035)
    np.testing.assert_array_equal(result.p_fwe, gs.stats.glm(X, table, "sex + age", permutations=3000).p_tfce)


def test_a_planted_patch_is_found_named_and_nothing_else():
    cohort = gs.simulate({"CN": 60}, order=3).cohort
    atlas, ill = cohort.surface.atlas, np.arange(60) % 2 == 1
    patch = atlas.labels == atlas.names.index("rh_superiortemporal")
    maps = cohort.read()[..., 0] - 0.6 * np.outer(ill, patch)
    table = cohort.table.assign(diagnosis=np.where(ill, "AD", "CN"))
    result = gs.stats.glm(maps, table, "diagnosis + age", surface=cohort.surface, permutations=200)
    assert result.clusters[["cluster", "piece", "region"]].values.tolist() == [[1, "rh", "rh_superiortemporal"]]
    assert result.clusters.effect[0] == pytest.approx(-0.6, abs=0.15) and result.significant[patch].mean() > 0.9
    wall = ~cohort.surface.mask
    assert (result.p_tfce[wall] == 1).all() and not result.t[wall].any() and "rh_superiortemporal" in result.summary()


@pytest.mark.parametrize("column", ["subject", "Family_ID"])
def test_scans_that_belong_together_give_no_more_false_findings(column):
    random, found = np.random.default_rng(0), []
    unit = np.repeat(np.arange(24), np.where(np.arange(24) < 12, 4, 2))  # the groups differ in their numbers of scans
    table = pd.DataFrame({column: [f"u{each:02}" for each in unit], "ill": unit < 12})
    for seed in range(40):
        X = random.normal(size=(24, 30))[unit] + 0.2 * random.normal(size=(len(unit), 30))
        result = gs.stats.glm(X, table, "ill", permutations=99, random_state=seed)
        found.append([(result.p_fwe <= 0.05).any(), (result.p <= 0.05).mean(), (np.abs(result.t) > 3.3).any()])
    family_wise, uncorrected, naive = np.mean(found, axis=0)
    assert result.n_groups == 24 and family_wise <= 0.15 and 0.02 < uncorrected < 0.08 and naive > 0.7
    with pytest.raises(gs.InputError, match="only permutations"):
        gs.stats.glm(X, table, "ill", permutations=0)
    with pytest.raises(gs.InputError, match="only 3 people or families"):
        gs.stats.glm(X, table, "ill", groups=unit % 3)


def test_a_change_within_people_is_found():
    random = np.random.default_rng(0)
    table = pd.DataFrame({"subject": np.repeat([f"s{each:02}" for each in range(15)], 2), "years": [0, 1] * 15})
    X = np.repeat(random.normal(size=(15, 5)), 2, axis=0) + 0.1 * random.normal(size=(30, 5))
    X[:, 2] -= 0.3 * table.years
    assert gs.stats.glm(X, table, "years + subject").significant.tolist() == [False, False, True, False, False]


def test_blocks_keep_their_site_and_their_order():
    groups, sites = np.repeat(np.arange(16), 2), np.repeat([0, 1], 16)
    rows, signs = Shuffles.of(groups, groups, sites).draw(np.random.default_rng(0), 20)
    assert (sites[rows] == sites).all() and (rows[:, 1::2] == rows[:, ::2] + 1).all() and rows.std(axis=0).all()
    assert (signs[:, ::2] == signs[:, 1::2]).all() and (np.sort(rows) == np.arange(32)).all()


@pytest.mark.parametrize(
    "formula",
    [
        "age + open('written', 'w')",
        "I(__import__('pathlib').Path('written').touch())",
        "age + I(age.to_csv('written'))",
        "Q('age').to_csv('written')",
        "I([open('written', 'w') for _ in age])",
        "I(9**9**9**9)",
        "(" * 500 + "age" + ")" * 500,
        "age - 1",
        "0 + age",
        "age +",
        "(age + sex)**2",
    ],
)
def test_a_formula_is_never_run(study, formula, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(gs.InputError, match=r"Can't read|can't be worked out|Nobody has"):
        gs.stats.glm(*study, formula, permutations=0)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("weight + age", {}, "no column 'weight'"),
        ("dx + age", {"test": "sex"}, "one of the formula's terms, dx, age"),
        ("dx", {"test": "dx[FTD]"}, "no class 'FTD'"),
        ("age + I(12 * age)", {}, "age follows"),
        ("dx + (dx == 'AD')", {}, "in whole or in part"),
        ("age + C(`head size`)", {}, "60 coefficients for 60 scans"),
        ("log(dx)", {}, "dx has .*, which is not a number"),
        ("age", {"permutations": 10**9}, "up to 1,000,000"),
    ],
)
def test_what_cannot_be_tested_is_refused(study, formula, options, message):
    with pytest.raises(gs.InputError, match=message):
        gs.stats.glm(*study, formula, **options)


def test_scans_without_a_variable_are_left_out_aloud(study):
    X, table = study
    with pytest.warns(UserWarning, match="3 of 60 scans are left out, for lack of age"):
        result = gs.stats.glm(pd.DataFrame(X, columns=list("abcd")), table.assign(age=table.age[3:]), "dx + age")
    np.testing.assert_allclose(result.f, gs.stats.glm(X[3:], table[3:], "dx + age").f)
    assert set(result.clusters.region) <= set("abcd") and len(result.clusters)


@settings(max_examples=20, deadline=None)
@given(st.integers(0, 1000), st.sampled_from([0.5, 1.0]), st.sampled_from([1.0, 2.0]))
def test_tfce_is_the_integral_over_thresholds(seed, extent, height):
    random, sphere = np.random.default_rng(seed), gs.Icosphere(1)
    mesh = gs.Mesh(sphere.vertices, sphere.faces[random.random(80) < 0.6], mask=random.random(42) < 0.9)
    values, expected = random.integers(-3, 4, 42).astype(float), np.zeros(42)
    for sign in (1, -1):
        for level in (1, 2, 3):
            inside = np.flatnonzero((sign * values >= level) & mesh.mask)
            clusters = connected_components(mesh.adjacency[inside][:, inside])[1]
            step = (level ** (height + 1) - (level - 1) ** (height + 1)) / (height + 1)
            expected[inside] += sign * np.bincount(clusters, mesh.vertex_areas[inside])[clusters] ** extent * step
    np.testing.assert_allclose(gs.stats.tfce(values, mesh, extent=extent, height=height), expected)
    largest = Graph.of(mesh, mesh.mask).largest(values[mesh.mask].astype(np.float32))
    assert largest == pytest.approx(np.abs(gs.stats.tfce(values, mesh)).max())


@pytest.mark.skipif(not shutil.which("wb_command"), reason="needs Connectome Workbench")
def test_tfce_equals_workbenchs(brains, tmp_path):
    maps, cortex = brains[0], gs.Cortex(5)
    values = (10 * (maps[:3] - maps[3:6]) * cortex.mask).astype(np.float32)
    gs.io.write_surface(cortex.piece("lh"), tmp_path / "lh.surf.gii")
    arrays = [nib.gifti.GiftiDataArray(each[:10242]) for each in values]
    nib.GiftiImage(darrays=arrays).to_filename(tmp_path / "in.func.gii")
    subprocess.run(
        ["wb_command", "-metric-tfce", "lh.surf.gii", "in.func.gii", "out.func.gii"], cwd=tmp_path, check=True
    )
    ours = gs.stats.tfce(values)
    np.testing.assert_allclose(ours[:, :10242], nib.load(tmp_path / "out.func.gii").agg_data(), rtol=1e-4, atol=1e-4)
    graph = Graph.of(cortex, cortex.mask)
    np.testing.assert_allclose(
        [graph.largest(each[cortex.mask]) for each in values], np.abs(ours).max(axis=1), rtol=1e-4
    )
