import shutil
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
import pytest

import geosurf as gs

from_files = gs.Cohort.from_files
TWO = pd.DataFrame({"id": ["sub-a", "sub-b"]})


def assert_recovers(cohort, row, maps):
    """Resampling blurs a little, but the person's own noise must still be there."""
    mask = cohort.surface.mask
    assert np.abs(cohort.read(row)[mask, 0] - maps.ravel()[mask]).mean() < 0.06


@pytest.fixture
def recon_all(write, brain, native):
    def make(name, levels=(), with_native=False):
        for level in levels:
            write(f"subjects/{name}/surf/{{hemi}}.thickness.fwhm{level}.fsaverage5.mgh", brain(f"{name}{level}"))
        if with_native:
            write(f"subjects/{name}/surf/{{hemi}}.thickness", native[1](brain(name)))
            for hemi in ("lh", "rh"):
                nib.freesurfer.write_geometry(
                    f"subjects/{name}/surf/{hemi}.sphere.reg", native[0].vertices, native[0].faces
                )

    return make


def test_qcache_is_used_at_a_level_that_everyone_has(recon_all, brain):
    recon_all("sub-a", [0, 10, 15], with_native=True)
    recon_all("SUB-B", [10, 15])
    for fwhm, level in ((None, 10), (15, 15)):
        cohort = from_files(TWO, subjects_dir="subjects", fwhm=fwhm)
        assert (cohort.provenance["route"], cohort.provenance["features"]["thickness"]["fwhm"]) == ("qcache", level)
        np.testing.assert_array_equal(cohort.read(0).ravel(), brain(f"sub-a{level}").ravel())


def test_one_person_without_qcache_makes_everyone_native(recon_all, brain):
    recon_all("sub-a", [10], with_native=True)
    recon_all("sub-b", with_native=True)
    cohort = from_files(TWO, subjects_dir="subjects", order=5)
    assert cohort.provenance["route"] == "native"
    assert_recovers(cohort, 0, brain("sub-a"))
    assert_recovers(cohort, 1, brain("sub-b"))
    patient = gs.Cohort.from_subject("subjects/sub-a/", cohort.provenance, order=5, values={"age": 72})
    np.testing.assert_array_equal(patient.read(0), cohort.read(0))
    assert patient.table.to_dict("records") == [{"id": "sub-a", "age": 72}]


@pytest.mark.parametrize("other", [{"levels": [5]}, {"with_native": True}])
def test_routes_and_levels_are_never_mixed(recon_all, other):
    recon_all("sub-a", [10])
    recon_all("sub-b", **other)
    with pytest.raises(gs.InputError, match="does not exist"):
        from_files(TWO, subjects_dir="subjects")


def test_a_whole_real_subject_comes_back_from_a_real_native_sphere(real_data, write):
    sphere_path, table = real_data / "subjects/native/surf/lh.sphere.SD.reg", pd.DataFrame({"id": ["qcache"]})
    operator = gs.Resampler(gs.Icosphere(7), gs.io.read_surface(sphere_path))
    for kind in ("thickness", "curv", "sulc"):
        sides = [
            gs.io.read_map(real_data / f"subjects/qcache/surf/{hemi}.{kind}.fwhm10.fsaverage.mgh")
            for hemi in ("lh", "rh")
        ]
        write(f"subjects/qcache/surf/{{hemi}}.{kind}", [operator(side, side != 0, fill=0) for side in sides])
    for hemi in ("lh", "rh"):
        shutil.copy(sphere_path, f"subjects/qcache/surf/{hemi}.sphere.reg")
    direct, recovered = (from_files(table, subjects_dir=root) for root in (real_data / "subjects", "subjects"))
    assert direct.shape == recovered.shape == (1, 81_924, 3)
    errors, scale = np.abs(direct.read(0) - recovered.read(0)), direct.read(0).std(axis=0)
    assert (errors.mean(axis=0) < 0.02 * scale).all()
    assert np.quantile(errors[:, 0], 0.999) < 0.2


def test_what_lies_outside_a_persons_cortex_label_stays_out(write, native, recon_all, brain):
    recon_all("sub-a", with_native=True)
    maps = native[1](brain("sub-a"))
    expected = from_files(TWO[:1], subjects_dir="subjects")
    write("subjects/sub-a/surf/{hemi}.thickness", [np.where(side == 0, 0.01, side) for side in maps])
    for hemi, side in zip(("lh", "rh"), maps, strict=True):
        lines = [f"{vertex} 0 0 0 0" for vertex in np.flatnonzero(side)]
        write(f"subjects/sub-a/label/{hemi}.cortex.label", "\n".join(["#!ascii label", str(len(lines)), *lines]))
    np.testing.assert_array_equal(from_files(TWO[:1], subjects_dir="subjects"), expected)


def test_vertex_areas_keep_their_sum(write, native, recon_all):
    recon_all("sub-a", with_native=True)
    write("subjects/sub-a/surf/{hemi}.area", [native[0].vertex_areas] * 2)
    cohort = from_files(TWO[:1], subjects_dir="subjects", features=["area"], order=7)
    assert cohort.read().sum() == pytest.approx(2 * native[0].vertex_areas.sum() * cohort.surface.mask.mean(), rel=0.01)


def test_stats_of_freesurfer_and_fastsurfer_share_one_parcellation(recon_all, real_data):
    for name, version in (("sub-a", "v6"), ("sub-b", "v7")):
        recon_all(name, [0])
        shutil.copytree(real_data / "stats" / version, f"subjects/{name}/stats")
    assert from_files(TWO, subjects_dir="subjects").regions["thickness:lh_bankssts"].notna().all()
    fastsurfer = Path("subjects/sub-b/stats")
    (fastsurfer / "aseg.stats").rename(fastsurfer / "aseg+DKT.stats")
    for hemi in ("lh", "rh"):
        (fastsurfer / f"{hemi}.aparc.stats").unlink()
        (fastsurfer / f"{hemi}.aparc.DKTatlas.stats").rename(fastsurfer / f"{hemi}.aparc.DKTatlas.mapped.stats")
    cohort = from_files(TWO, subjects_dir="subjects")
    assert "thickness:lh_bankssts" not in cohort.regions
    assert cohort.regions[["thickness:rh_insula", "volume:lh_thalamus"]].notna().all(axis=None)
    assert cohort.table.etiv.tolist() == [1518751.858856, 1420434.160521]


def test_folders_are_found_by_session_or_by_a_scans_own_id(recon_all, brain):
    for name in ("sub-a_ses-1", "sub-a_ses-2", "sub-b_ses-1", "X_MR1", "X_MR2"):
        recon_all(name, [0])
    assert from_files(TWO, subjects_dir="subjects").keys.to_numpy().tolist() == [
        ["sub-a", "ses-1"],
        ["sub-a", "ses-2"],
        ["sub-b", "ses-1"],
    ]
    oasis = pd.DataFrame({"Subject ID": "X", "MRI ID": ["X_MR2", "X_MR1"], "Visit": [3, 1], "MR Delay": [730.5, 0]})
    cohort = from_files(oasis, subjects_dir="subjects")
    np.testing.assert_array_equal(cohort.read(0).ravel(), brain("X_MR20").ravel())
    assert cohort.table.months.tolist() == [24, 0]


def test_bids_sessions_with_their_tables(write, brain):
    for person, session in (("a", "1"), ("a", "2"), ("b", "1")):
        name = f"sub-{person}_ses-{session}_hemi-{{H}}_space-fsaverage_den-10k_thickness.shape.gii"
        write(f"prep/sub-{person}/ses-{session}/anat/{name}", brain(person + session))
    write("raw/sub-a/sub-a_sessions.tsv", "session_id\tage\tacq_time\nses-2\t72\t2022-03-01\nses-1\t70\t2020-03-01\n")
    cohort = from_files(write("raw/participants.tsv", "participant_id\tage\nsub-a\t70\nsub-b\t89+\n"), bids="prep")
    assert cohort.table[["participant_id", "session_id", "age"]].to_numpy().tolist() == [
        ["sub-a", "ses-1", 70],
        ["sub-a", "ses-2", 72],
        ["sub-b", "ses-1", 89],
    ]
    assert cohort.table.months[1] == pytest.approx(24, abs=0.1)
    np.testing.assert_array_equal(cohort.read(1).ravel(), brain("a2").ravel())


@pytest.mark.parametrize("space", ["space-fsaverage_", ""])
def test_fmripreps_native_maps_go_through_the_right_sphere(write, brain, native, space):
    write("prep/sub-a/anat/sub-a_run-1_hemi-{H}_thickness.shape.gii", native[1](brain("a")))
    for side in "LR":
        for name, sphere in ((space, native[0]), ("space-fsLR_", gs.Icosphere(6))):
            arrays = [
                nib.gifti.GiftiDataArray(sphere.vertices.astype(np.float32), "pointset", encoding="B64BIN"),
                nib.gifti.GiftiDataArray(sphere.faces.astype(np.int32), "triangle", encoding="B64BIN"),
            ]
            nib.GiftiImage(darrays=arrays).to_filename(
                f"prep/sub-a/anat/sub-a_run-1_hemi-{side}_{name}desc-reg_sphere.surf.gii"
            )
    assert_recovers(from_files(TWO[:1], bids="prep", order=5), 0, brain("a"))


def test_the_longitudinal_stream_is_used_where_it_was_run(recon_all, brain):
    for name in ("k", "k_y0", "k_y2", "k_y0.long.k", "k_y2.long.k", "j_y0"):
        recon_all(name, [0])
    expected = [brain(f"k_{visit}.long.k0").ravel() for visit in ("y0", "y2")]
    for table in ({"id": ["k_y0", "k_y2"]}, {"id": "k", "visit": ["y0", "y2"]}, {"id": ["k"]}):
        np.testing.assert_array_equal(from_files(pd.DataFrame(table), subjects_dir="subjects").read()[..., 0], expected)
    mixed = pd.DataFrame({"id": ["k_y0", "j_y0"]})
    with pytest.raises(gs.InputError, match=r"j_y0.*two streams"):
        from_files(mixed, subjects_dir="subjects")
    cross_sectional = from_files(mixed, subjects_dir="subjects", folder="{id}")
    np.testing.assert_array_equal(cross_sectional.read(0).ravel(), brain("k_y00").ravel())


@pytest.mark.parametrize("bids", ["out", "out/smriprep"])
@pytest.mark.parametrize("has_maps", [True, False])
def test_freesurfers_folder_beside_the_derivatives_is_found(write, brain, real_data, bids, has_maps):
    write("out/smriprep/sub-a/anat/sub-a_desc-preproc_T1w.json", "{}")
    write("out/freesurfer/sub-a/surf/{hemi}.thickness.fwhm0.fsaverage5.mgh", brain("freesurfer"))
    shutil.copytree(real_data / "stats/v7", "out/freesurfer/sub-a/stats")
    if has_maps:
        write("out/smriprep/sub-a/anat/sub-a_hemi-{H}_space-fsaverage_thickness.shape.gii", brain("smriprep"))
    cohort = from_files(TWO[:1], bids=bids)
    np.testing.assert_array_equal(cohort.read(0).ravel(), brain("smriprep" if has_maps else "freesurfer").ravel())
    assert cohort.table.etiv.tolist() == [1420434.160521]


@pytest.mark.parametrize("start", [0, 10])
def test_a_new_patient_gets_the_heat_diffusion_that_format_1_did(recon_all, brain, start):
    recon_all("sub-a", [0, 10, 15])
    added = (15**2 - start**2) ** 0.5
    like = {"route": "qcache", "features": {"thickness": {"fwhm": 15.0, "added_fwhm": round(added, 2)}}}
    expected = gs.smooth(brain(f"sub-a{start}").ravel(), gs.Cortex(5), added)
    np.testing.assert_allclose(gs.Cohort.from_subject("subjects/sub-a", like).read(0)[:, 0], expected, atol=1e-5)


def test_one_hemisphere_needs_only_its_own_files(recon_all):
    recon_all("sub-a", [0])
    both = from_files(TWO[:1], subjects_dir="subjects", fwhm=10, order=4)
    Path("subjects/sub-a/surf/lh.thickness.fwhm0.fsaverage5.mgh").unlink()
    right = from_files(TWO[:1], subjects_dir="subjects", fwhm=10, order=4, hemisphere="right")
    np.testing.assert_array_equal(right.read(0), both.read(0)[2562:])
    np.testing.assert_array_equal(right.surface.mask, both.surface.mask[2562:])
    np.testing.assert_array_equal(gs.Cohort.from_subject("subjects/sub-a", right.provenance), right)
