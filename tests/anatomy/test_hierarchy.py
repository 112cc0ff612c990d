from geosurf.anatomy.hierarchy import CHILDREN, ancestors, leaves, membership, readable
from geosurf.anatomy.templates import desikan_killiany


def test_24_parents_hold_every_atlas_region_once():
    assert len(CHILDREN) == 24
    assert len(set(leaves())) == len(leaves())
    assert set(desikan_killiany(5).names) < set(leaves())


def test_ancestors_run_up_to_the_brain():
    assert ancestors("lh_hippocampus") == ("lh_temporal_lobe", "lh_cerebrum", "cerebrum", "brain")
    assert ancestors("rh_insula")[0] == "rh_cerebrum"
    assert ancestors("ptau") == ()


def test_membership_lists_only_parents_with_a_leaf():
    parents, inside = membership(["lh_cuneus", "cc_central", "ptau"])
    assert parents == ["brain", "cerebrum", "lh_cerebrum", "lh_occipital_lobe", "white_matter", "corpus_callosum"]
    assert inside.astype(int).tolist() == [[1, 1, 1, 1, 0, 0], [1, 1, 0, 0, 1, 1], [0] * 6]


def test_readable_names_are_distinct():
    assert readable("rh_inf_lat_vent") == "right inferior lateral ventricle"
    assert readable("lh_temporal_lobe") == "left temporal lobe"
    names = [*CHILDREN, *leaves()]
    assert len(set(map(readable, names))) == len(names)
