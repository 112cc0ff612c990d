from types import SimpleNamespace

import numpy as np
import pytest

import geosurf as gs
from geosurf.estimators.training_run import train_run


@pytest.fixture(scope="session")
def study():
    return gs.simulate({"CN": 44, "MCI": 12, "AD": 28, "FTD": 12}, order=3, effect=2)


@pytest.fixture(scope="session")
def fitted(study, tmp_path_factory):
    """A run of the default model with held-out people, and its analysis."""
    folder = tmp_path_factory.mktemp("fitted")
    classifier = train_run(
        gs.SurfaceClassifier(classes=["CN", "AD"], options={"subtypes": 1}), study.cohort, "diagnosis", folder / "run"
    ).estimator
    crossfit = gs.CrossFit(classifier, n_splits=3).fit(study.cohort)
    space = gs.analysis.ExplanationSpace(bootstrap=20).fit(
        gs.analysis.Records.from_cohort(study.cohort, relevance=crossfit)
    )
    return SimpleNamespace(
        folder=folder / "run", run=classifier.run_, analysis={"analysis": space, "crossfit": crossfit}
    )


@pytest.fixture(scope="session")
def lesioned():
    """A model, and a new person, whose only disease is a thin left superior temporal gyrus and its neighbours."""
    healthy = gs.simulate({"CN": 41}, order=4).cohort
    atlas, sick = healthy.surface.atlas, np.arange(41) % 2 == 0
    lesion = np.isin(atlas.labels, [atlas.names.index(f"lh_{name}temporal") for name in ("superior", "middle")])
    maps = healthy.read() * (1 - 0.35 * np.outer(sick, lesion))[..., None].astype(np.float32)
    table = healthy.table.assign(diagnosis=np.where(sick, "lesion", "CN"))
    cohort = gs.Cohort(table, maps, ["thickness"], healthy.surface, id="participant_id", simulated=True)
    return gs.SurfaceClassifier().fit(cohort[1:], "diagnosis"), cohort[0]
