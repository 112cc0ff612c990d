import json
import re
import shlex
from pathlib import Path

import pandas as pd
import pytest

from geosurf.cli.app import app

PAGE = Path(__file__).parents[2] / "docs/how-to/train-from-tables.md"


def geosurf(line):
    assert not app(shlex.split(line), standalone_mode=False)


def test_the_manuals_oasis_study_gives_what_it_says(real_data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    block = re.search(r"OASIS tables -->\n```sh\n(.*?)```", PAGE.read_text("utf-8"), re.DOTALL)[1].replace("\\\n", "")
    for line in block.replace("oasis1_", f"{real_data}/tables/oasis/oasis1_").splitlines():
        geosurf(line.removeprefix("geosurf "))
    assert json.loads(Path("oasis-run/metrics.json").read_text())["auc"] == pytest.approx(0.71, abs=0.03)
    clusters = pd.read_csv("oasis-map/clusters.csv")
    assert len(clusters) == pytest.approx(39, abs=2)
    assert (clusters.region[0], round(clusters.peak[0], 1)) == ("thickness:lh_middletemporal", -5.9)

    geosurf("report oasis-run oasis --out pages")
    page = Path("pages/cohort.html").read_text("utf-8")
    assert "Regional tables without maps" in page
    assert "62 vertices" not in page
