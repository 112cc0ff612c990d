import numpy as np
import pandas as pd
import pytest

from geosurf.analysis import describe
from geosurf.analysis.columns import columns_of
from geosurf.analysis.features import Features
from geosurf.analysis.findings import isolated
from geosurf.anatomy.hierarchy import CHILDREN, leaves
from geosurf.tables.regions import regional_columns


def region(name, **kinds):
    return {f"{kind}:{name}": w for kind, w in kinds.items()}


def test_the_papers_figure_7():
    low = {"relevance": -3.0, "volume": -2.5, "thickness": -2.6}
    scores = region("lh_inf_lat_vent", relevance=-4.0, volume=5.0)
    for name in ("lh_superiortemporal", "lh_middletemporal", "lh_temporal_lobe", "lh_cerebrum"):
        scores |= region(name, **low)
    findings = describe(scores).set_index("region")
    assert findings.sentence[findings.shown].tolist() == [
        "Strong enlargement of the left inferior lateral ventricle (w-scores: relevance -4.0, volume +5.0).",
        "Mild atrophy of the left temporal lobe, including the left superior temporal gyrus and the left middle "
        "temporal gyrus (w-scores: relevance -3.0, volume -2.5, thickness -2.6).",
    ]
    assert findings.folded_into["lh_middletemporal"] == "lh_temporal_lobe"


@pytest.mark.parametrize(
    ("kinds", "expected"),
    [
        ({"relevance": -5, "volume": -5, "thickness": -1.9}, []),
        ({"relevance": 5, "volume": -5}, []),
        ({"thickness": 5}, []),
        ({"volume": -2}, []),
        ({"volume": -3.5, "relevance": np.nan}, [["moderate", "atrophied"]]),
        ({"thickness": -2.1, "relevance": -6}, [["strong", "thinned"]]),
        ({"tau": 2.5}, [["mild", "raised"]]),
    ],
)
def test_a_region_is_judged_on_the_kinds_that_it_has(kinds, expected):
    assert describe(region("lh_hippocampus", **kinds))[["severity", "direction"]].to_numpy().tolist() == expected


def test_a_parent_never_hides_a_worse_child_or_one_that_goes_the_other_way():
    volumes = {"rh_temporal_lobe": -2.4, "rh_amygdala": -4.6, "rh_fusiform": -2.8, "rh_hippocampus": 2.2}
    findings = describe({f"volume:{name}": w for name, w in volumes.items()})
    assert [sentence.partition(" (")[0] for sentence in findings.sentence[findings.shown]] == [
        "Strong atrophy of the right amygdala",
        "Mild atrophy of the right temporal lobe, including the right fusiform gyrus",
        "Mild enlargement of the right hippocampus",
    ]


def test_the_whole_brain_is_shown_where_nothing_finer_is():
    assert describe({"volume:brain": -3.0}).shown.tolist() == [True]


def test_parents_sum_volumes_and_weight_thickness_by_area():
    rng = np.random.default_rng(0)
    lobe = CHILDREN["lh_occipital_lobe"]
    names = [f"volume:{leaf}" for leaf in leaves()] + [
        f"{kind}:{leaf}" for kind in ("thickness", "area") for leaf in lobe
    ]
    table = pd.DataFrame(rng.uniform(1, 5, (10, len(names))), columns=names)
    table.loc[0, "volume:lh_cuneus"] = np.nan
    features = Features.fit(table, None)
    values = pd.DataFrame(features.values(table), columns=features.names)
    assert {f"volume:{parent}" for parent in CHILDREN} < set(values)
    np.testing.assert_allclose(values["volume:brain"], table.filter(like="volume").sum(axis=1, skipna=False))
    mean = np.average(table.filter(like="thickness"), axis=1, weights=table.filter(like="area"))
    np.testing.assert_allclose(values["thickness:lh_occipital_lobe"], mean)
    assert "thickness:lh_cerebrum" not in values, "one lobe is not a hemisphere"


def test_a_parents_relevance_is_its_sum_over_its_size():
    lobe = CHILDREN["lh_basal_ganglia"]
    table = pd.DataFrame(
        [[1, 0, 0, -2, 4, 3, 2, 1]], columns=[f"{k}:{n}" for k in ("relevance", "volume") for n in lobe]
    )
    features = Features.fit(table, None)
    assert features.values(table)[0, features.names.index("relevance:lh_basal_ganglia")] == pytest.approx(2 / 10)


def test_headers():
    headers = ["Left-Thalamus-Proper", "lh_insula_thickness", "PET:Left-Putamen", "lh_MeanThickness_thickness", "Age"]
    expected = ["volume:lh_thalamus", "thickness:lh_insula", "pet:lh_putamen"]
    assert list(regional_columns(pd.DataFrame(columns=headers)).values()) == expected


def test_a_lesion_that_the_model_ignores_is_still_named():
    regions = ["lh_entorhinal", "rh_entorhinal", "lh_insula", "rh_insula"]
    w = pd.DataFrame(
        {"thickness": [-5.6, -4.5, 5, -3], "relevance": [0.1, -3, 0, -0.5]}, pd.Index(regions, name="region")
    )
    findings = describe({f"{kind}:{region}": w.at[region, kind] for kind in w for region in regions})
    assert list(findings.region) == ["rh_entorhinal"]
    assert isolated(columns_of(w), columns_of(findings)).endswith(": left entorhinal cortex thickness -5.6.")
    assert isolated(columns_of(w[1:]), columns_of(findings)) is None
