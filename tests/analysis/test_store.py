import json
import shutil
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from geosurf.analysis import ExplanationSpace
from geosurf.analysis.store import build, read_trees, write_tree


@dataclass
class Leaf:
    values: np.ndarray


@dataclass
class Written:
    leaves: dict[str, Leaf]
    spare: Leaf | None


@dataclass
class RenamedLeaf:
    values: np.ndarray
    added: list[str] = field(default_factory=list)


@dataclass
class Renamed:
    leaves: dict[str, RenamedLeaf]
    spare: RenamedLeaf | None


def test_a_tree_opens_after_its_classes_were_renamed_and_gained_a_field(tmp_path):
    written = Written({"../array": Leaf(np.arange(3)), "table": Leaf(np.ones(2))}, None)
    manifest = json.loads(json.dumps({"format_version": 2, "tree": write_tree(written, tmp_path, "tree")}))
    opened = build(Renamed, read_trees(manifest, tmp_path)["tree"])
    assert (opened.leaves["../array"].values.tolist(), opened.leaves["table"].added) == ([0, 1, 2], [])
    assert opened.spare is None


def test_format_1_saved_again_is_format_2_with_the_same_results_and_no_class_name(tmp_path):
    shutil.unpack_archive(Path(__file__).parents[1] / "stored" / "analysis_1.tar.xz", tmp_path / "old", filter="data")
    old = ExplanationSpace.load(tmp_path / "old")
    old.save(tmp_path / "new")
    new, manifest = ExplanationSpace.load(tmp_path / "new"), (tmp_path / "new" / "analysis.json").read_text()
    assert json.loads(manifest)["format_version"] == 2
    assert not any(name in manifest for name in ("Scorer", "Subspace", "Reference", '"record"'))
    volumes = {"lh_hippocampus": 2500, "rh_hippocampus": 3000, "lh_amygdala": 1100, "rh_amygdala": 1100}
    scan = pd.DataFrame([volumes]).add_prefix("volume:").assign(id="p", age=70, sex="F", etiv=1.5e6, field_strength=3)
    assert new.explain(scan).summary() == old.explain(scan).summary()
    assert new.reference_.summary() == old.reference_.summary()
