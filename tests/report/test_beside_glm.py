import numpy as np
import pytest

import geosurf as gs
from geosurf.report.page import Image, Table


@pytest.fixture(scope="module")
def planted():
    """Healthy simulated brains, half of them thinned in one region."""
    cohort = gs.simulate({"CN": 60}, order=3).cohort
    atlas, ill = cohort.surface.atlas, np.arange(60) % 2
    maps = cohort.read()[..., :1] - 0.7 * np.outer(ill, atlas.labels == atlas.names.index("lh_precuneus"))[..., None]
    table = cohort.table.assign(diagnosis=np.where(ill, "AD", "CN"), score=ill + np.linspace(0, 0.2, 60))
    return gs.Cohort(table, maps.astype(np.float32), ["thickness"], cohort.surface, id=cohort.id_column)


@pytest.mark.parametrize(("estimator", "target"), [(gs.SurfaceClassifier, "diagnosis"), (gs.SurfaceRegressor, "score")])
def test_the_evidence_stands_beside_the_linear_models_clusters(planted, estimator, target):
    model = estimator(progress=False).fit(planted, target)
    blocks = gs.report.cohort_report(model, planted).sections["Group maps"]
    (beside,) = (each for each in blocks if isinstance(each, Image) and "linear model" in each.caption)
    (clusters,) = (each for each in blocks if isinstance(each, Table))
    assert f"{target} + age + sex + site" in beside.caption and "of the evidence" in beside.caption
    assert clusters.rows["Where"][0].startswith("left precuneus") and float(clusters.rows["Peak t"][0]) < -5
