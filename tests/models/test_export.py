"""The exported file gives the estimator's predictions, in a process that can't import geosurf."""

import json
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
from typer.testing import CliRunner

import geosurf as gs
from geosurf.cli.app import app
from geosurf.models.export import Standalone

ELSEWHERE = """
import pathlib, sys
sys.modules["geosurf"] = None
import numpy as np, torch
for path in pathlib.Path().glob("*.pt2"):
    model = torch.export.load(path).module()
    inputs = [torch.from_numpy(each) for each in np.load(path.with_suffix(".npz")).values()]
    pieces = zip(*(each.split([1, 2, len(each) - 3]) for each in inputs))
    np.save(path.with_suffix(".npy"), torch.cat([model(*piece) for piece in pieces]))
"""


@pytest.fixture(scope="module")
def cohort():
    cohort = gs.simulate({"CN": 70, "AD": 30}, order=2).cohort
    return cohort.assign(site=np.resize(["Oslo", "Lund", "Bern"], 100), education=np.resize([9, 12, np.nan, 17], 100))


@pytest.fixture(scope="module")
def adjusted(cohort):
    return gs.SurfaceClassifier(adjust=["age", "site"], covariates=["sex", "age", "education"]).fit(cohort, "diagnosis")


def covariates(columns, table):
    """As the manual tells a stranger to make them."""
    codes = [{level: code for code, level in enumerate(each["levels"])} for each in columns]
    values = [table[each["name"]].map(c) if c else table[each["name"]] for each, c in zip(columns, codes, strict=True)]
    return [np.column_stack(values).astype(np.float32)] if columns else []


def test_the_file_predicts_alone_at_any_batch_size(cohort, adjusted, tmp_path):
    maps, ill = cohort.read(), cohort.table["diagnosis"].to_numpy() == "AD"
    assert adjusted.trained_.adjustment.covariates[0].curves
    quick = {"max_epochs": 1, "options": {"channels": [4, 4]}, "progress": False, "surface": cohort.surface}
    moved = gs.SurfaceClassifier(surface=cohort.surface).fit(maps, ill).adapt(1.2 * maps[~ill])
    several = gs.SurfaceRegressor("gcn", **quick).fit(cohort, ["age", "mmse"])
    lesions = gs.SurfaceSegmenter(**quick).fit(maps[:12], (maps[:12, :, 0] > 3).astype(int))
    encoder = gs.SurfaceEncoder(max_epochs=1, adjust=["age"], progress=False).fit(cohort)
    cases = {
        "encoder": (encoder, cohort, encoder.transform(cohort)),
        "adjusted": (adjusted, cohort, adjusted.predict_proba(cohort)),
        "moved": (moved, 1.2 * maps, moved.predict_proba(1.2 * maps)),
        "several": (several, cohort, several.predict(cohort)),
        "lesions": (lesions, maps[:6], lesions.predict_proba(maps[:6])),
    }
    for name, (estimator, data, _) in cases.items():
        columns = estimator.export(tmp_path / f"{name}.pt2")["covariates"]
        np.savez(tmp_path / name, maps if data is cohort else data, *covariates(columns, cohort.table))
    subprocess.run([sys.executable, "-c", ELSEWHERE], cwd=tmp_path, check=True)
    for name, (_, _, wanted) in cases.items():
        np.testing.assert_allclose(np.load(tmp_path / f"{name}.npy"), wanted, atol=1e-4, rtol=1e-4)


def test_a_scan_that_cannot_be_adjusted_has_no_prediction(cohort, adjusted):
    given = torch.tensor([[70, 0, 0, torch.nan], [torch.nan, 0, 0, 12], [70, 3, 0, 12]])
    assert Standalone(adjusted.trained_)(torch.tensor(cohort.read([0, 1, 2])), given)[:, 0].isnan().tolist() == [
        0,
        1,
        1,
    ]


def test_the_command_describes_a_file_that_names_nobody(cohort, adjusted, tmp_path):
    adjusted.save(tmp_path / "run")
    out = tmp_path / "model.pt2"
    result = CliRunner().invoke(app, ["export", str(tmp_path / "run"), "--out", str(out)], catch_exceptions=False)
    assert "site, as 0 for Bern, 1 for Lund, 2 for Oslo" in result.output and "(maps, covariates)" in result.output
    with zipfile.ZipFile(out) as archive:
        content = b"".join(map(archive.read, archive.namelist()))
    torch.export.load(out, extra_files=(files := {"model.json": ""}))
    assert json.loads(files["model.json"])["outputs"] == list(adjusted.classes_) == ["AD", "CN"]
    assert not any(each.encode() in content for each in [*cohort.ids, str(Path(gs.__file__).parent)])
    assert not any(scan[100:104].tobytes() in content for scan in cohort.read() if scan[100:104].all())
    with pytest.raises(gs.StoreError, match="already exists"):
        adjusted.export(out)
    with pytest.raises(gs.InputError, match=r"end in \.pt2"):
        adjusted.export(tmp_path / "model.onnx")


def test_a_head_that_fixes_the_batch_size_is_named(cohort, tmp_path):
    @gs.register_head("fixed-batch", listed=False)
    class FixedBatch(gs.Head):
        def forward(self, tokens):
            return tokens.local.reshape(len(tokens.local), -1)[:, :2]

    with pytest.raises(gs.InputError, match=r"'fixed-batch'.*x\.shape\[0\]"):
        gs.SurfaceClassifier(head="fixed-batch").fit(cohort, "diagnosis").export(tmp_path / "model.pt2")
    assert not list(tmp_path.iterdir())


def test_the_predictor_works_with_torchs_tools(cohort, adjusted):
    model = adjusted.trained_
    predictor, maps, terms = model.predictor, torch.tensor(cohort.read([0, 1, 2])), model.covariate_terms(cohort[:3])
    wanted = predictor(maps.requires_grad_(), terms)
    torch.testing.assert_close(torch.vmap(predictor)(maps[:, None], terms[:, None])[:, 0], wanted)
    torch.testing.assert_close(torch.compile(predictor, fullgraph=True, backend="aot_eager")(maps, terms), wanted)
    (slope,) = torch.autograd.grad(wanted[:, 1].log().sum(), maps, create_graph=True)
    assert torch.autograd.grad(slope.square().sum(), maps)[0].any()
