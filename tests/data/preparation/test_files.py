import shutil
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from scipy.spatial.transform import Rotation

import geosurf as gs
from geosurf.data.preparation.loading import Loader
from geosurf.data.provenance import check_compatible

from_files = gs.Cohort.from_files


def assert_holds(cohort, maps):
    np.testing.assert_array_equal(cohort.read()[..., 0], np.reshape(maps, (len(maps), -1)))


def test_maps_are_matched_by_id_in_any_format(study, write, brain):
    for person in "abc":
        write(f"{person}.{{H}}.gii", brain(person, "sulc"))
        write(f"{{hemi}}.{person}.curv", brain(person, "curv", 6))
    cohort = from_files(
        study["table"], maps={**study["maps"], "sulc": "{id}.{H}.gii", "curv": "{hemi}.{id}.c*"}, order=5
    )
    assert (cohort.ids.tolist(), cohort.features) == (["c", "a", "b"], ("thickness", "sulc", "curv"))
    assert_holds(cohort, [brain(person) for person in "cab"])
    np.testing.assert_array_equal(cohort.read(1)[:, 1], brain("a", "sulc").ravel())


@pytest.mark.parametrize(("source", "stored", "wanted"), [(7, 6, 4), (5, 6, 4), (5, 5, 6)])
def test_at_order_gives_the_very_values_of_preparing_at_that_order(write, brain, source, stored, wanted):
    write("a_{hemi}.mgh", brain("a", order=source))
    options = {"table": pd.DataFrame({"id": ["a"]}), "maps": {"thickness": "{id}_{hemi}.mgh"}, "fwhm": 6}
    cohort = from_files(**options, order=stored)
    np.testing.assert_array_equal(cohort.at_order(wanted), from_files(**options, order=wanted))
    if source > stored:
        with pytest.raises(gs.InputError, match="--order 7"):
            cohort.at_order(7)


@pytest.fixture
def faulty(study, write, brain):
    holed = brain("nan")
    holed[1, 0] = np.nan
    faults = {"nan": holed, "swap": brain("swap")[::-1], "six": brain("six", order=6), "four": brain("four", order=4)}
    faults |= {
        "order": brain("order")[:, ::-1],
        "native": np.ones((2, 120_000)),
        "cut": brain("cut"),
        "twice": brain("twice"),
    }
    for person, maps in faults.items():
        write(f"maps/{person}_{{hemi}}.mgh", maps)
    Path("maps/cut_lh.mgh").write_bytes(Path("maps/cut_lh.mgh").read_bytes()[:9000])
    return {**study, "table": pd.DataFrame({"id": ["absent", "a", *faults, "b", "twice", "c"]})}


def test_all_problems_are_listed_at_once_and_nothing_is_written(faulty):
    before = set(Path().iterdir())
    with pytest.raises(gs.InputError) as error:
        from_files(**faulty, out="cohort")
    causes = {"absent": "does not exist", "nan": "NaN", "swap": "swapped", "six": "40,962 values", "cut": "truncated"}
    causes |= {"four": "no stated vertex order", "order": "vertex order", "native": "--subjects-dir", "twice": "twice"}
    lines = str(error.value).splitlines()
    for person, cause in causes.items():
        assert any(line.startswith(f"  - {person}:") and cause in line for line in lines), person
    assert set(Path().iterdir()) == before


def test_skipping_keeps_the_others_with_their_own_maps(faulty, brain):
    cohort = from_files(**faulty, skip_failed=True, out="cohort", jobs=2)
    assert cohort.ids.tolist() == ["a", "b", "c"]
    assert_holds(cohort, [brain(person) for person in "abc"])
    assert "absent: maps/absent_lh.mgh does not exist" in cohort.summary()


def test_the_template_check_can_be_switched_off(study, write):
    write("maps/a_{hemi}.mgh", np.random.default_rng(0).normal(2.5, 0.1, (2, 10_242)))
    with pytest.raises(gs.InputError, match="--no-template-check"):
        from_files(**study)
    assert len(from_files(**study, template_check=False)) == 3


def test_a_blank_map_is_refused(study, write):
    write("{hemi}.a.curv", np.zeros((2, 10_242)))
    with pytest.raises(gs.InputError, match="is 0 on the whole cortex"):
        from_files(pd.DataFrame({"id": ["a"]}), maps={"curv": "{hemi}.{id}.curv"})


def test_small_maps_need_their_order_stated(study, write, brain):
    for person in "abc":
        write(f"maps/{person}_{{hemi}}.mgh", brain(person, order=3))
    with pytest.raises(gs.InputError, match="642 values, in no stated vertex order"):
        from_files(**study)
    assert from_files(**study, vertex_order="nested").surface.order == 3


@pytest.mark.parametrize(("factor", "cause"), [(10, "another scale"), (-1, "opposite sign")])
def test_sulcal_depth_has_one_convention_in_a_cohort_and_with_its_model(study, write, brain, factor, cause):
    for person in "abc":
        write(f"{person}_{{hemi}}.mgh", brain(person, "sulc") * (factor if person == "b" else 1))

    def load(people):
        return from_files(pd.DataFrame({"id": list(people)}), maps={"sulc": "{id}_{hemi}.mgh"}).provenance

    with pytest.raises(gs.InputError, match=f"b: sulc.*{cause}"):
        load("abc")
    check_compatible(load("a"), load("c"))
    with pytest.raises(gs.InputError, match=cause):
        check_compatible(load("ac"), load("b"))


def test_smoothing_must_be_that_of_the_model(study):
    plain, added = (from_files(**study, fwhm=fwhm).provenance for fwhm in (None, 40))
    stated, topped_up = (from_files(**study, smoothed=30, fwhm=fwhm).provenance for fwhm in (None, 50))
    assert topped_up["features"]["thickness"]["added_fwhm"] == 40
    check_compatible(added, topped_up)
    for model, cohort in ((plain, added), (stated, topped_up), (added, stated)):
        with pytest.raises(gs.InputError, match="--fwhm"):
            check_compatible(model, cohort)


def test_a_wildcard_mixes_no_smoothing_levels(write, brain):
    write("a_fwhm5_{hemi}.mgh", brain("a"))
    write("b_fwhm10_{hemi}.mgh", brain("b"))
    with pytest.raises(gs.InputError, match="mix smoothing levels"):
        from_files(pd.DataFrame({"id": ["a", "b"]}), maps={"thickness": "{id}_*_{hemi}.mgh"})


@pytest.mark.parametrize(
    ("stack", "name", "order"),
    [
        ("{hemi}.mgh", "ids.txt", "b\nz\nc\na\n"),
        ("{hemi}.mgz", "group.fsgd", "GroupDescriptorFile 1\nClass x\nInput b x\nInput z x\nInput c x\nInput a x\n"),
        ("{hemi}.gii", "ids.csv", "id\nb\nz\nc\na\n"),
    ],
)
def test_a_stack_is_matched_by_id_and_never_by_position(study, write, brain, stack, name, order):
    write(stack, np.stack([brain(person) for person in "bzca"], axis=2))
    with pytest.raises(gs.InputError, match="nothing says whose"):
        from_files(study["table"], maps={"thickness": stack})
    with pytest.raises(gs.InputError, match="4 maps, but --stack-order lists 3"):
        from_files(study["table"], maps={"thickness": stack}, stack_order=list("bca"))
    cohort = from_files(study["table"], maps={"thickness": stack}, stack_order=write(name, order))
    assert_holds(cohort, [brain(person) for person in "cab"])


def test_a_stacks_ids_may_be_listed_by_powershell(study, write, brain):
    write("{hemi}.mgh", np.stack([brain(person) for person in "bca"], axis=2))
    Path("ids.txt").write_bytes("b\r\nc\r\na\r\n".encode("utf-16"))
    cohort = from_files(study["table"], maps={"thickness": "{hemi}.mgh"}, stack_order="ids.txt")
    assert_holds(cohort, [brain(person) for person in "cab"])


def test_a_gifti_stack_may_name_its_people(study, brain):
    for side, hemi in enumerate(("lh", "rh")):
        gs.io.write_map(np.stack([brain(person)[side] for person in "abc"], axis=1), f"{hemi}.gii", names="abc")
    assert_holds(from_files(study["table"], maps={"thickness": "{hemi}.gii"}), [brain(person) for person in "cab"])


def test_real_cifti_arrives_on_fsaverage(real_data, brain):
    path = next((real_data / "subjects/cifti").glob("*.nii"))
    options = {"table": pd.DataFrame({"id": ["hcp"]}), "maps": {"thickness": path, "other": f"{path}#1"}, "order": 5}
    with pytest.raises(gs.InputError, match="fs_LR"):
        from_files(**options)
    cohort = from_files(**options, sphere=real_data / "templates/fs_LR/*.{H}.sphere.32k_fs_LR.surf.gii")
    thickness, myelin = cohort.read(0)[cohort.surface.mask].T
    assert np.corrcoef(thickness, brain("a").ravel()[cohort.surface.mask])[0, 1] > 0.7
    assert thickness.min() > 1
    assert myelin.mean() < 2 < thickness.mean()


def test_paths_may_start_from_the_tables_folder_unless_that_is_ambiguous(study):
    shutil.copytree(".", "elsewhere")
    with pytest.raises(gs.InputError, match="full path"):
        from_files("elsewhere/people.csv", maps=study["maps"])
    shutil.rmtree("maps")
    assert len(from_files("elsewhere/people.csv", maps=study["maps"])) == 3


def test_an_interrupted_run_resumes_and_rereads_only_what_changed(study, write, brain, monkeypatch):
    load, read = Loader.__call__, []

    def watched(self, scan):
        read.append(scan.sources[0][0].path.name[0])
        if read == ["c", "a", "b"]:
            raise KeyboardInterrupt
        return load(self, scan)

    monkeypatch.setattr(Loader, "__call__", watched)
    with pytest.raises(KeyboardInterrupt):
        from_files(**study, out="cohort", jobs=1)
    assert not Path("cohort").exists()
    write("maps/a_{hemi}.mgh", brain("mended"))
    cohort = from_files(**study, out="cohort", jobs=1)
    assert read[3:] == ["a", "b"]
    assert_holds(cohort, [brain(person) for person in ("c", "mended", "b")])


def test_the_summary_names_outliers_and_copies(write, brain):
    for person in range(14):
        write(f"{person}_{{hemi}}.mgh", brain(str(max(person, 1))) * (0.5 if person == 9 else 1))
    cohort = from_files(pd.DataFrame({"id": range(14), "dx": ["AD", "CN"] * 7}), maps={"thickness": "{id}_{hemi}.mgh"})
    assert [line.split(":")[0] for line in cohort.notes["outliers"]] == ["9"]
    assert "dx: AD 7, CN 7" in cohort.summary()
    assert "same maps as another" in cohort.summary()


def test_an_own_atlas_is_kept_and_gives_regional_thickness(study, real_data, brain):
    cohort = from_files(**study, atlas=real_data / "templates/fsaverage6/label/{hemi}.aparc.annot", out="cohort")
    inside = (cohort.atlas.labels == cohort.atlas.names.index("rh_precuneus")) & cohort.surface.mask
    expected = np.average(brain("c").ravel()[inside], weights=cohort.surface.vertex_areas[inside])
    assert cohort.regions.loc[0, "thickness:rh_precuneus"] == pytest.approx(expected)


def test_too_many_scans_are_refused_before_any_file_is_read():
    with pytest.raises(gs.InputError, match="limit is 100,000"):
        from_files(pd.DataFrame({"id": range(100_001)}), maps={"thickness": "{id}_{hemi}.mgh"})


def averaged(values, surface, rounds):
    """FreeSurfer's smoother, written out: inside the cortex, each vertex takes the mean of itself and its ring."""
    rings = np.column_stack([np.arange(surface.n_vertices), surface.rings])
    counted = (rings >= 0) & surface.mask[rings] & surface.mask[:, None]
    for _ in range(rounds):
        values = (values[rings] * counted).sum(axis=1) / counted.sum(axis=1).clip(1)
    return values


@pytest.mark.parametrize(("order", "fwhm", "rounds"), [(5, 20, 18), (5, 45, 93), (6, 10, 18)])
def test_fwhm_is_freesurfers_smoothing(write, brain, order, fwhm, rounds):
    write("a_{hemi}.mgh", maps := brain("a", order=order))
    cohort = from_files(pd.DataFrame({"id": ["a"]}), maps={"thickness": "{id}_{hemi}.mgh"}, fwhm=fwhm)
    np.testing.assert_allclose(cohort.read(0)[:, 0], averaged(maps.ravel(), cohort.surface, rounds), atol=2e-5)
    assert cohort.provenance["features"]["thickness"]["smoother"] == "freesurfer"


def test_two_smoothers_never_count_as_equal(study):
    ours, heat = (from_files(**study, smoothed=0, fwhm=15, smoother=name) for name in (None, "heat"))
    np.testing.assert_array_equal(heat.read(0), gs.smooth(from_files(**study).read(0), heat.surface, 15))
    made = {key: value for key, value in heat.provenance["features"]["thickness"].items() if key != "smoother"}
    format_1 = {"route": "maps", "features": {"thickness": made}}
    check_compatible(format_1, heat.provenance)
    for model in (format_1, heat.provenance):
        with pytest.raises(gs.InputError, match="--fwhm 15 --smoother heat"):
            check_compatible(model, ours.provenance)
    with pytest.raises(gs.InputError, match="another smoother"):
        check_compatible(ours.provenance, format_1)


def test_one_scan_in_other_units_is_refused(study, write, brain):
    write("maps/b_{hemi}.mgh", brain("b") / 10)
    with pytest.raises(gs.InputError, match="b: thickness is in other units"):
        from_files(**study)


def test_maps_without_the_wall_are_put_on_the_vertices_of_their_mask(write, brain):
    masks = gs.Cortex(5).mask.reshape(2, -1) | (np.arange(10_242) % 9 == 0)
    write("a_{hemi}.gii", [values[mask] for values, mask in zip(brain("a"), masks, strict=True)])
    write("a.txt", "\n".join(map(str, brain("a")[masks])))
    write("{hemi}.mask.mgh", masks)
    table = pd.DataFrame({"id": ["a"]})
    with pytest.raises(gs.InputError, match=r"medial wall.*--mask"):
        from_files(table, maps={"thickness": "{id}_{hemi}.gii"})
    for path in ("{id}_{hemi}.gii", "{id}.txt"):
        assert_holds(from_files(table, maps={"thickness": path}, mask="{hemi}.mask.mgh"), [brain("a")])


def test_a_cifti_file_for_each_hemisphere_must_be_of_that_hemisphere(write, brain):
    for side in ("lh", "rh"):
        piece = gs.Cortex(5).piece(side)
        gs.io.write_maps(brain("a")[int(side == "rh")], piece, f"a.{side}", formats=["cifti"])
        gs.io.write_maps(brain("a")[int(side == "rh")], piece, f"b.{'lh' if side == 'rh' else 'rh'}", formats=["cifti"])
    maps = {"thickness": "{id}.{hemi}.dscalar.nii"}
    assert_holds(from_files(pd.DataFrame({"id": ["a"]}), maps=maps), [brain("a")])
    with pytest.raises(gs.InputError, match="swapped"):
        from_files(pd.DataFrame({"id": ["b"]}), maps=maps)


@pytest.mark.parametrize("feature", ["thickness", "myelin"])
def test_a_persons_own_sphere_must_be_registered(study, feature):
    sphere = gs.Icosphere(5)
    for person, degrees in (("a", 0), ("b", 50)):
        turned = 100 * sphere.vertices @ Rotation.from_euler("y", degrees, degrees=True).as_matrix()
        for side in ("lh", "rh"):
            nib.freesurfer.write_geometry(f"{person}.{side}.sphere", turned, sphere.faces)
    options = {"maps": {feature: "maps/{id}_{hemi}.mgh"}, "sphere": "{id}.{hemi}.sphere", "skip_failed": True}
    cohort = from_files(pd.DataFrame({"id": ["a", "b"]}), **options)
    assert cohort.ids.tolist() == ["a"]
    assert "not registered to fsaverage" in cohort.notes["skipped"][0]
