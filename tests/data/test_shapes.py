"""Shapes as input, from mesh files to explanations."""

import shutil

import numpy as np
import pandas as pd
import pytest
import trimesh
from safetensors.numpy import load_file

import geosurf as gs
from geosurf.simulation.shapes import simulate_shapes, write_posed


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return simulate_shapes(tmp_path_factory.mktemp("shapes") / "beans").parent


@pytest.fixture(scope="module")
def cohort(study):
    return prepared(study)


@pytest.fixture(scope="module")
def fitted(cohort):
    return gs.SurfaceClassifier(progress=False).fit(cohort[:44], "group")


def prepared(folder, table=None, meshes="shapes/{id}.ply", **options):
    meshes = {name: folder / path for name, path in meshes.items()} if isinstance(meshes, dict) else folder / meshes
    table = folder / "participants.csv" if table is None else table
    return gs.Cohort.from_files(table, meshes=meshes, progress=False, **options)


def rewritten(cohort, folder, shapes=None, faces=None, **options):
    """The cohort, or other ``shapes`` of its people, prepared apart from files in new poses."""
    shapes = cohort.read_shapes() if shapes is None else shapes
    write_posed(shapes, cohort.surface.faces if faces is None else faces, cohort.ids, folder / "shapes", seed=7)
    return prepared(folder, cohort.table, **options)


@pytest.mark.parametrize("winding", [1, -1])
def test_larger_balls_lie_outside_by_their_difference_in_radius(winding, tmp_path):
    ball, radii, table = gs.Icosphere(2), np.array([8, 10, 12]), pd.DataFrame({"id": list("abc")})
    write_posed(radii[:, None, None] * ball.vertices, ball.faces[:, ::winding], table.id, tmp_path / "shapes", 0)
    assert prepared(tmp_path, table).features == ("displacement",)
    cohort = prepared(tmp_path, table, features=["displacement", "expansion"])
    expected = np.c_[radii - 10, 2 * np.log(radii / 10)]
    np.testing.assert_allclose(cohort.read(), expected[:, None].repeat(162, axis=1), atol=0.005)
    volume = trimesh.Trimesh(ball.vertices, ball.faces).volume
    np.testing.assert_allclose(cohort.regions["volume:shape"], volume * radii**3, rtol=1e-5)
    np.testing.assert_allclose(prepared(tmp_path, table, keep_size=False).read(), 0, atol=1e-4)


def test_the_dent_is_inward_and_the_explanation_finds_it(study, cohort, fitted):
    dent, patients = gs.io.read_map(study / "dent.mgh"), cohort.table.group == "patient"
    difference = cohort.read()[patients].mean(axis=0) - cohort.read()[~patients].mean(axis=0)
    assert dent[difference[:, 0].argmin()] > 0.8
    assert -1.5 < difference[:, 0].min() < -0.75, "1.5 mm, less what aligning and smoothing take"
    assert fitted.score(cohort[44:], "group") > 0.8
    assert np.corrcoef(np.abs(fitted.explain(cohort[patients]).maps).mean(axis=0), dent)[0, 1] > 0.7


def test_one_new_person_in_any_pose_and_format_gets_the_same_probability(cohort, fitted, tmp_path):
    fitted.save(tmp_path / "run")
    model, person = gs.load(tmp_path / "run" / "model"), cohort[50]
    expected = fitted.predict_proba(cohort)[[50]]
    np.testing.assert_allclose(model.predict_proba(rewritten(person, tmp_path)), expected, atol=1e-5)
    listed_backwards = gs.Mesh(person.read_shapes()[0], cohort.surface.faces[::-1, ::-1])
    gs.io.write_surface(listed_backwards, tmp_path / "alone.vtk")
    alone = prepared(tmp_path, person.table, "alone.vtk", keep_size=False, features="expansion", fwhm=0)
    np.testing.assert_allclose(model.predict_proba(alone), expected, atol=1e-5)


def test_neither_poses_nor_numbering_change_a_fit(cohort, fitted, tmp_path):
    old = np.random.default_rng(0).permutation(642)
    other = rewritten(cohort, tmp_path, cohort.read_shapes()[:, old], old.argsort()[cohort.surface.faces])
    again = gs.SurfaceClassifier(progress=False).fit(other[:44], "group")
    np.testing.assert_allclose(again.predict_proba(other), fitted.predict_proba(cohort), atol=1e-4)


def test_the_people_left_out_leave_no_trace_in_the_model(study, cohort, fitted, tmp_path):
    fitted.save(tmp_path / "with")
    gs.SurfaceClassifier(progress=False).fit(prepared(study, cohort.table[:44]), "group").save(tmp_path / "without")
    one, other = (load_file(tmp_path / name / "model/weights.safetensors") for name in ("with", "without"))
    assert "mesh.vertices" in one
    for name in one:
        np.testing.assert_array_equal(one[name], other[name], name)


def test_a_reference_is_the_mean_of_at_least_five_people(cohort):
    with pytest.raises(gs.InputError, match=r"5|five"):
        gs.SurfaceRegressor(progress=False).fit(cohort[:4], "age")


def test_a_training_person_is_recognised_under_another_id_and_pose(cohort, fitted, tmp_path):
    returning = rewritten(cohort[[3, 50]].assign(id=["anna", "bruno"]), tmp_path)
    assert fitted.run_.saw(returning).tolist() == [True, False]


def test_saving_and_joining_keep_the_shapes(cohort, tmp_path):
    cohort[:40].save(tmp_path / "first")
    joined = gs.Cohort.concat([gs.Cohort.open(tmp_path / "first"), rewritten(cohort[40:], tmp_path)])
    np.testing.assert_allclose(joined.read(), cohort.read(), atol=1e-4)


def test_several_structures_are_aligned_each_on_its_own(cli, study, cohort, tmp_path):
    ball = gs.Icosphere(2)
    radii = np.random.default_rng(0).normal(5, 0.3, (60, 1, 1))
    write_posed(radii * ball.vertices * [1, 1.2, 1.5], ball.faces, cohort.ids, tmp_path / "balls", seed=3)
    paths = f"bean={study}/shapes/{{id}}.ply", f"ball={tmp_path}/balls/{{id}}.ply"
    result = cli("prepare", study / "participants.csv", "--mesh", paths[0], "--mesh", paths[1], "--out", tmp_path / "c")
    assert not result.code
    both = gs.Cohort.open(tmp_path / "c")
    assert both.surface.pieces == {"bean": slice(0, 642), "ball": slice(642, 804)}
    assert list(both.regions) == ["volume:bean", "volume:ball"]
    np.testing.assert_allclose(both.read()[:, :642], cohort.read(), atol=1e-3)
    assert both.surface.piece("bean").vertices[:, 0].max() < both.surface.piece("ball").vertices[:, 0].min()


def test_flat_sheets_with_opposite_bumps_are_no_mirror_images(tmp_path):
    x, y = np.divmod(np.arange(100), 10)
    corners = np.flatnonzero((x < 9) & (y < 9))[:, None]
    faces, table = (
        np.vstack([corners + step for step in ([0, 10, 1], [1, 10, 11])]),
        pd.DataFrame({"id": list("abcde")}),
    )
    heights = np.outer([0.5, 0.6, 0.4, 0.5, -0.5], np.exp(-((x - 4) ** 2 + (y - 5) ** 2) / 4))
    write_posed(np.array([np.c_[x, y, height] for height in heights]), faces, table.id, tmp_path / "shapes", seed=0)
    cohort = gs.Cohort.from_files(table, meshes=[tmp_path / "shapes/{id}.ply"], progress=False)
    assert np.sign(cohort.read()[:, 45, 0]).tolist() == [1, 1, 1, 1, -1]
    assert cohort.features == ("displacement", "expansion")
    assert not len(cohort.regions.columns), "an open sheet has no volume"


def turned_over(mesh):
    """The same shape, parametrised from its other pole: the faces stay, and every vertex lies elsewhere."""
    sphere = gs.Icosphere(3).vertices
    return mesh.replace(vertices=mesh.vertices[(sphere @ (sphere * [-1, 1, -1]).T).argmax(axis=1)])


SHUFFLED = np.random.default_rng(0).permutation(642)
FAULTS = {
    "162 vertices, but .* has 642": lambda mesh: gs.Icosphere(2),
    "1,279 faces, but .* has 1,280": lambda mesh: mesh.replace(faces=mesh.faces[1:]),
    "other faces": lambda mesh: gs.Mesh(mesh.vertices[SHUFFLED], SHUFFLED.argsort()[mesh.faces]),
    "renumbered without its faces": lambda mesh: mesh.replace(vertices=mesh.vertices[SHUFFLED]),
    "flipped parametrisation": turned_over,
    "mirror image": lambda mesh: gs.Mesh(mesh.vertices * [-1, 1, 1], mesh.faces[:, ::-1]),
    "other units": lambda mesh: mesh.replace(vertices=mesh.vertices / 10),
}


@pytest.mark.parametrize("cause", FAULTS)
def test_a_mesh_that_does_not_correspond_is_refused_by_name(cause, study, cohort, fitted, tmp_path):
    table, path = cohort.table[:12], tmp_path / "shapes/sub-001.ply"
    shutil.copytree(study / "shapes", tmp_path / "shapes")
    gs.io.write_surface(FAULTS[cause](gs.io.read_surface(path)), path)
    with pytest.raises(gs.InputError, match=f"^sub-001: .*sub-001.ply .*{cause}"):
        prepared(tmp_path, table)
    assert prepared(tmp_path, table, skip_failed=True).ids.tolist() == table.id[1:].tolist()
    with pytest.raises(gs.InputError, match=f"sub-001.*{cause}"):
        fitted.predict(prepared(tmp_path, table[:1]))


def test_a_model_refuses_a_whole_cohort_in_voxels_unless_told(cohort, fitted, tmp_path):
    larger = 1.35 * cohort.read_shapes()
    with pytest.raises(gs.InputError, match=r"these people is 1.3\d times as long"):
        fitted.predict(rewritten(cohort, tmp_path, larger))
    assert len(fitted.predict(prepared(tmp_path, cohort.table, template_check=False))) == 60


def test_no_real_hippocampus_is_refused_or_taken_for_another(real_data, tmp_path):
    table, left = (
        read(real_data / "hippocampus" / name)
        for read, name in ((pd.read_csv, "participants.csv"), (np.load, "left.npz"))
    )
    write_posed(left["vertices"], left["faces"], table.id, tmp_path / "shapes", seed=0)
    cohort = prepared(tmp_path, table)
    assert len(set(cohort.identity().groups)) == 277
    model = gs.SurfaceClassifier(classes=["control", "ipsilateral"], progress=False).fit(cohort[::2], "group")
    assert not model.run_.saw(cohort[1::2]).any()
    assert model.score(cohort[1::2], "group") > 0.8


def test_a_cohort_of_shapes_is_recognised_by_its_volumes_where_those_are_the_inputs(study, cohort):
    sizes = {f"volume:part_{part}": np.random.default_rng(part).uniform(900, 1100, len(cohort)) for part in range(3)}
    table = cohort.table.assign(**sizes)
    shapes = prepared(study, table)
    volumes = gs.Cohort.from_files(table, progress=False)
    converted = shapes[5:].on_regions(volumes.surface)
    np.testing.assert_array_equal(converted.sketches(), volumes[5:].sketches())
