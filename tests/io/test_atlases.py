import struct

import nibabel as nib
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from geosurf import Cortex, Icosphere, InputError, io


def names_by_vertex(atlas):
    return np.array([*atlas.names, ""])[atlas.labels]


def test_freesurfers_annotation_is_the_bundled_atlas(real_data):
    left, right = (real_data / f"templates/fsaverage5/label/{side}.aparc.annot" for side in ("lh", "rh"))
    np.testing.assert_array_equal(names_by_vertex(io.read_atlas(left, right)), names_by_vertex(Cortex(5).atlas))
    with pytest.raises(InputError, match="swapped"):
        io.read_atlas(right, left)


def test_a_label_gifti_on_another_sphere_is_an_atlas(tmp_path):
    sphere, table = Icosphere(3), nib.gifti.GiftiLabelTable()
    for key, name in ((0, "???"), (5, "North-Cap")):
        table.labels.append(label := nib.gifti.GiftiLabel(key))
        label.label = name
    keys = nib.gifti.GiftiDataArray(np.where(sphere.vertices[:, 2] > 0.5, 5, 0).astype(np.int32), intent="label")
    nib.GiftiImage(darrays=[keys], labeltable=table).to_filename(labels := tmp_path / "a.label.gii")
    nib.freesurfer.write_geometry(flipped := tmp_path / "sphere", sphere.vertices * [1, -1, -1], sphere.faces)
    atlas = io.read_atlas(labels, labels, order=2, spheres=(flipped, flipped))
    assert atlas.names == ("lh_north_cap", "rh_north_cap")
    height = Cortex(2).vertices[:, 2]
    assert (atlas.labels[height < -0.6] >= 0).all()
    assert (atlas.labels[height > -0.4] == -1).all()


def test_a_workbench_metric_of_whole_numbers_is_an_atlas(tmp_path):
    ball, table = Icosphere(2), nib.gifti.GiftiLabelTable()
    table.labels.append(label := nib.gifti.GiftiLabel(0))
    label.label = "???"
    keys = np.arange(ball.n_vertices) % 3
    array = nib.gifti.GiftiDataArray(keys.astype(np.float32))
    nib.GiftiImage(darrays=[array], labeltable=table).to_filename(path := tmp_path / "thirds.func.gii")
    np.testing.assert_array_equal(
        names_by_vertex(io.read_atlas(path, surface=ball)), np.array(["", "region_1", "region_2"])[keys]
    )


def annotation(path, regions, entries, *, records=None, numbered=True, colours=None):
    """As FreeSurfer's file format page lays it out. ``entries`` has the names, in bytes, by their numbers."""
    colours = colours or {number: (place + 1, 7, 200) for place, number in enumerate(entries)}

    def text(word):
        return struct.pack(">i", len(word) + 1) + word + b"\0"

    content = struct.pack(">i", len(regions))
    for vertex in range(len(regions)) if records is None else records:
        content += struct.pack(">ix3B", vertex, *colours[regions[vertex]][::-1])
    content += struct.pack(">3i", 1, -2, max(entries) + 1) if numbered else struct.pack(">2i", 1, len(entries))
    content += text(b"table") + struct.pack(">i", len(entries)) * numbered
    for number, name in entries.items():
        content += struct.pack(">i", number) * numbered + text(name) + struct.pack(">4i", *colours[number], 0)
    path.write_bytes(content)
    return path


@given(st.lists(st.integers(0, 3000), min_size=2, max_size=6, unique=True), st.permutations(range(42)), st.booleans())
def test_each_vertex_gets_its_own_name_whatever_the_numbers_and_their_order(
    tmp_path_factory, numbers, records, numbered
):
    regions, entries = np.resize(numbers, 42), {number: f"area{number}".encode() for number in numbers}
    path = annotation(tmp_path_factory.mktemp("a") / "a.annot", regions, entries, records=records, numbered=numbered)
    assert list(names_by_vertex(io.read_atlas(path, surface=Icosphere(1)))) == [f"area{number}" for number in regions]


@pytest.mark.parametrize(
    ("titles", "names"),
    [
        ([b"CD4+", b"CD4-", b"CD4"], ("cd4_plus", "cd4_minus", "cd4")),
        ([b"7Pm", b"7PM", b"7pm_2"], ("7pm_3", "7pm", "7pm_2")),
        ([b"a24'", b"a24", b"a24"], ("a24_prime", "a24")),
        (["höcker".encode("latin-1"), "côté".encode(), b"b"], ("höcker", "côté", "b")),
    ],
)
def test_regions_with_different_names_stay_apart(tmp_path, titles, names):
    path = annotation(tmp_path / "a.annot", np.arange(42) % 3, dict(enumerate(titles)))
    assert io.read_atlas(path, surface=Icosphere(1)).names == names


def test_two_regions_of_one_colour_are_refused(tmp_path):
    path = annotation(tmp_path / "a.annot", np.arange(42) % 2, {0: b"a", 1: b"b"}, colours={0: (1, 2, 3), 1: (1, 2, 3)})
    with pytest.raises(InputError, match="gives a and b the same colour"):
        io.read_atlas(path, surface=Icosphere(1))


def test_one_dlabel_file_is_an_atlas_of_both_hemispheres(tmp_path):
    cortex = Cortex(5)
    left, right = map(nib.cifti2.BrainModelAxis.from_mask, np.split(cortex.mask, 2), ("CortexLeft", "CortexRight"))
    titles = ["???", *(f"{name[0].upper()}{name[2:]}" for name in cortex.atlas.names)]
    rows = nib.cifti2.LabelAxis(["dk"], [{key: (title, (1, 1, 1, 1)) for key, title in enumerate(titles)}])
    keys = 1 + cortex.atlas.labels[None, cortex.mask].astype(np.float32)
    nib.Cifti2Image(keys, (rows, left + right)).to_filename(path := tmp_path / "dk.dlabel.nii")
    np.testing.assert_array_equal(names_by_vertex(io.read_atlas(path)), names_by_vertex(cortex.atlas))
