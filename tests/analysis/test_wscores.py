import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

from geosurf import InputError
from geosurf.analysis import WScore


@pytest.fixture
def people():
    rng = np.random.default_rng(0)
    covariates = pd.DataFrame(
        {
            "age": rng.normal(70, 7, 60),
            "sex": rng.choice(["F", "M"], 60),
            "etiv": rng.normal(1.5e6, 1e5, 60),
            "site": rng.choice([3, 7, 20], 60),
        }
    )
    features = pd.DataFrame(rng.normal(size=(60, 3)) + covariates[["age"]].to_numpy() / 10, columns=["a", "b", "c"])
    return features, covariates


def test_equal_to_statsmodels_for_each_region_on_its_own_controls(people):
    features, covariates = people
    features.loc[[1, 5], "b"] = np.nan
    with pytest.warns(UserWarning, match="2 values are missing"):
        ours = WScore().fit(features[:40], covariates[:40]).transform(features, covariates)
    design = sm.add_constant(pd.get_dummies(covariates, columns=["sex", "site"], drop_first=True).astype(float))
    for name in features:
        fit = sm.OLS(features[name][:40], design[:40], missing="drop").fit()
        np.testing.assert_allclose(ours[name], (features[name] - fit.predict(design)) / np.sqrt(fit.scale), atol=1e-7)


def test_oasis_hippocampus(real_data):
    table = pd.read_csv(real_data / "tables/oasis/oasis1_aseg.csv").query("Age >= 60")
    volume, covariates = table["Left-Hippocampus"] + table["Right-Hippocampus"], table[["Age", "M/F", "ICV"]]
    controls = table.CDR == 0
    w = WScore().fit(volume[controls], covariates[controls]).transform(volume, covariates)
    assert controls.sum() == 95
    assert [w[table.CDR == 0.5].mean(), w[table.CDR >= 1].mean()] == pytest.approx([-1.16, -1.67], abs=0.005)


def test_arrays_and_redundant_covariates_give_the_same_scores(people):
    features, covariates = people
    numbers = covariates[["age", "etiv"]]
    expected = WScore().fit(features, numbers).transform(features, numbers)
    arrays = features.to_numpy(), numbers.to_numpy()
    np.testing.assert_allclose(WScore().fit(*arrays).transform(*arrays), expected)
    padded = numbers.assign(field_strength=3.0, **{"np.exit(1) + `x": 12 * numbers.age})
    fitted = WScore().fit(features, padded)
    np.testing.assert_allclose(fitted.transform(features, padded), expected)
    with pytest.warns(UserWarning, match="field_strength is 3 in all controls"):
        fitted.transform(features, padded.assign(field_strength=1.5))


def test_a_region_without_variance_is_dropped_aloud(people):
    features, covariates = people
    features["b"] = 0.0
    with pytest.warns(UserWarning, match="don't vary among controls: b"):
        fitted = WScore().fit(features, covariates)
    assert list(fitted.transform(features, covariates)) == ["a", "c"]
    with pytest.raises(InputError, match="don't vary"):
        WScore().fit(features.to_numpy(), covariates)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"site": 4}, "site is '4', but the controls have only"),
        ({"sex": "X"}, "sex is 'X'"),
        ({"etiv": 1500.0}, "same units"),
        ({"age": np.nan}, "age is missing"),
    ],
)
def test_covariates_without_a_norm_are_refused(people, change, message):
    features, covariates = people
    with pytest.raises(InputError, match=message):
        WScore().fit(features, covariates).transform(features, covariates.assign(**change))


def test_too_few_controls_and_misaligned_rows_are_refused(people):
    features, covariates = people
    for count in (0, 12):
        with pytest.raises(InputError, match=f"There are {count} controls"):
            WScore().fit(features[:count], covariates[:count])
    with pytest.raises(InputError, match="different orders"):
        WScore().fit(features, covariates[::-1])
